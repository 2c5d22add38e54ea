"""Functions of an attribute that is different on every slot give the library's answers, without a call for each."""

import random

import pytest

from negotiator.matching.language import library
from negotiator.matching.single import sandbox
from negotiator.matching.table import Side, SlotTable
from protocol.ad import Ad, literal
from tests.negotiator.matching.naive import NaiveTable

NOW = 1_800_000_000
PIECES = [*"aaabbAB11,,  .@-:", "\t", "\n", "\v", "é", "É", "\udce9", '"x', "\\x"]
ATOMS = [
    *"aabAB1.@ -:|||()^$",
    "a*",
    "b+",
    ".?",
    r"\d",
    r"\w+",
    r"\s",
    r"\.",
    "[ab]",
    "[^a-b]*",
    "[:a:]",
    "[b-a]",
    "[,--]",
]
ODD = ["undefined", "error", "1", "2.5", "true", '{"a"}', "[a = 1]"]
CALLS = [
    *("member(Name, {list})", "identicalMember(Name, {list})", "member(Name, MY.Listed)", "member(Name, Listed)"),
    *("member(Name, split({string}))", "member(Name, Split)", 'member(Name, {{Name, "a"}})', "member(Number, {list})"),
    *("stringListMember(Name, {string})", "stringListIMember(Name, {string})", "stringListMember({word}, Name)"),
    *("stringListMember(Name, {string}, {word})", "stringListIMember({word}, Name, {word})"),
    *(
        "regexp({pattern}, Name)",
        'regexp({pattern}, Name, "i")',
        'regexp({pattern}, Name, "s")',
        "regexp(Name, {word})",
    ),
    *("member({word}, Allowed)", "member({word}, TARGET.Mixed)", "identicalMember({word}, Allowed)"),
    *(
        "stringListsIntersect(Name, {string})",
        "strcat(Name, {word})",
        "substr(Name, 1)",
        "Name < {word}",
        "split(Name)",
    ),
    *(
        "regexpMember(Name, {list})",
        "relTime(Number)",
        "pow(Number, -1)",
        "Number & 3",
        "regexps({pattern}, Name, {word})",
    ),
]


def string_from(rng, most):
    return literal("".join(rng.choices(PIECES, k=rng.randrange(most + 1))))


def list_from(rng):
    return "{" + ", ".join(string_from(rng, 2) if rng.random() < 0.95 else rng.choice(ODD[:5]) for _ in range(8)) + "}"


@pytest.mark.parametrize("call", CALLS)
def test_the_answers_are_the_library_s(call):
    rng = random.Random(call)
    names = [string_from(rng, rng.choice([1, 2, 6])) for _ in range(60)] + ODD[:5] * rng.randrange(2)
    slots = [Ad({"Name": name, "Number": str(n), "Allowed": list_from(rng)}) for n, name in enumerate(names)]
    slots = [slot.updated({"Mixed": rng.choice([list_from(rng), *ODD])}) for slot in slots] + [Ad()]
    table, oracle = SlotTable(slots, NOW), NaiveTable(slots, NOW)

    for _ in range(25):
        pattern = literal("".join(rng.choices(ATOMS, k=rng.randrange(6))))
        asked = call.format(list=list_from(rng), string=string_from(rng, 20), word=string_from(rng, 2), pattern=pattern)
        job = Ad({"Listed": list_from(rng), "Split": f"split({string_from(rng, 20)})"})
        for expression in (asked, f"isError({asked})"):
            ours, theirs = (each.values(expression, job, my=Side.JOB) for each in (table, oracle))
            assert (expression, ascii(ours)) == (expression, ascii(theirs))


@pytest.mark.parametrize(
    ("requirements", "most_calls"),
    [
        ('member(TARGET.Name, {"slot1@node7", "SLOT1@node8"})', 1),
        ("member(TARGET.Name, Wanted)", 1),
        ('stringListMember(TARGET.Name, "slot1@node7, slot1@node8")', 0),
        ('regexp("@(' + "|".join(f"other{n}" for n in range(100)) + '|node7|node8)$", TARGET.Name)', 0),
        ('member("user8", TARGET.Allowed)', 0),
        ('stringListsIntersect(TARGET.Name, "slot1@node7, slot1@node8")', 4),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_job_s_own_list_does_not_cost_a_library_call_for_each_slot(monkeypatch, requirements, most_calls):
    calls, run = [], library.run
    monkeypatch.setattr(sandbox, "run_each", library.run_each)
    monkeypatch.setattr(library, "run", lambda source, *ads: calls.append(source) or run(source, *ads))
    pool = [Ad.of(Name=f"slot1@node{n}", Allowed=[f"user{n}", f"user{n + 1}"], Requirements=True) for n in range(1000)]
    job = Ad({"Requirements": requirements, "Wanted": '{"slot1@node7", "slot1@node8"}'})

    assert SlotTable(pool, NOW).matches(job).nonzero()[0].tolist() == [7, 8]
    assert len(calls) <= most_calls
