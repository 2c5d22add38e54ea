"""What crashes the ClassAd library, or takes all time or memory, harms nothing else. All the rest keeps its value."""

import math
import os
import signal
import sys

import pytest

from fuzz.targets import tangles
from negotiator.matching.language import library
from negotiator.matching.single import sandbox
from negotiator.matching.single.evaluate import evaluate, is_match
from negotiator.matching.single.sandbox_failures import MOST_OF_A_PAIR, MOST_OF_ONE
from negotiator.matching.table import SlotTable
from protocol.ad import Ad

ADS = "{" + ", ".join(["[a = 1]"] * 10) + "}"
WORDS = '"' + "x " * 100 + '"'


def nested(depth, pattern, core):
    return core if depth == 0 else pattern.replace("@", nested(depth - 1, pattern, core))


def chain(length, pattern, last):
    return {"X": "a0", **{f"a{n}": pattern.replace("@", f"a{n + 1}") for n in range(length)}, f"a{length}": last}


def evaluating(source):
    return {"X": "eval(S)", "S": Ad.of(S=source)["S"]}


# Whether these crash or give an error depends on where the system happens to put the heap.
USES_FREED_MEMORY = {
    "a computed list": {"X": 'countMatches(true, split("a b"))'},
    "a computed list in a string": evaluating('countMatches(true, split("a b"))'),
    "a computed name": {"X": 'eval(strcat("Hid", "den"))', "Hidden": 'countMatches(true, split("a b"))'},
    "a list named like an ad": {"X": "countMatches(true, left)", "Left": 'split("a b")'},
    "a collected ad": {"X": "evalInEachContext(splitTime(0), L)[0].Year", "L": ADS},
    "a selection from a computed list": {"X": 'argsToList("a b").c'},
    "a quoted function in a string": evaluating("""'count' 'Matches'(true, split("a b"))"""),
    "a comment in a string": evaluating('countMatches/**/(true, split("a b"))'),
    "a backslash in a string": evaluating(r'size("\\" ) + countMatches(true, split("a b" )) + size("" )'),
    "a subscripted name": {"X": 'MY[strcat("Hid", "den")]', "Hidden": 'countMatches(true, split("a b"))'},
    "a list named like a function": {"X": "countMatches(true, G.ifThenElse)", "G": '[ifThenElse = split("a b")]'},
    "a collected ad behind a name": {"X": "evalInEachContext(F, L)[0].Year", "F": "splitTime(0)", "L": ADS},
    "a selection from a named computed list": {"X": "L.c", "L": 'argsToList("a b")'},
}
FATAL = {
    "a walk in a circle through a parent": {"X": f'countMatches((parent["X"]), {ADS})'},
    "walks inside walks": {"X": nested(12, "countMatches((@), L)", "true"), "L": ADS},
    "a subscript in a circle": {"X": 'MY["X"]'},
    "a time in a circle": {"X": "formatTime([Seconds = X])"},
    "a list that sums itself": {"X": "sum(L)", "L": "{sum(L)}"},
    "a match that starts backwards": {"X": r'replaceall("(?<=\Ka)", "aaa", "x")'},
    # With more repeats the library itself gives up, after a time that a fast machine can beat.
    "a match that backtracks": {"X": r'regexp("(a|aa){0,20}\d", S)', "S": f'"{"a" * 50_000}!1"'},
    "a long sum in a string": evaluating("1+" * 500_000 + "1"),
    "a doubling sum": chain(60, "sum({@, @})", "1"),
    "a doubling string": chain(20, "strcat(@, @)", f'"{"x" * 10_000}"'),
    "a string that doubles inside eval": chain(40, 'strcat(eval("@"), eval("@"))', WORDS),
    "a multiplying replacement": {"X": nested(6, 'replaceall(".", @, S)', "S"), "S": WORDS},
    "a walk in a circle through eval": {"X": f'countMatches((eval(toUpper("x"))), {ADS})'},
    "a subscript in a nested circle": {"X": 'G["f"]', "G": '[f = G["f"]]'},
    "a computed list that sums itself": {"X": "sum(L)", "L": 'eval("{sum(L)}")'},
    "a selection from a list in itself": {"X": "L.c", "L": "{L}"},
    "a redefined scope": {"X": '[my = argsToList("a b"); x = my.c].x'},
    "deep calls along a chain of strings": chain(190, "eval(S@)", '"a"')
    | {f"Sa{n}": '"' + nested(150, "substr(@, 0)", f"a{n}") + '"' for n in range(1, 191)},
    "a doubling search for names": chain(60, "@ + @", "z") | {"X": "unresolved(a0)"},
    "a multiplying join": {"X": nested(6, "join(S, split(@))", "S"), "S": WORDS},
    "quotes in quotes": {"X": nested(40, "listToArgs({@})", '"a \' b"')},
}
CRASHES = 'eval(strcat("[x = countMatches((x), {[a = ", 0 * Number, "]})].x"))'
NEEDS_THE_SANDBOX = "countMatches(a >= Number, {[a = 100]}) == 1"


@pytest.mark.parametrize("name", FATAL | USES_FREED_MEMORY)
def test_a_fatal_expression_has_no_value_and_is_reported(name):
    table, ad = SlotTable([Ad.of(Cpus=1)], 0), Ad((FATAL | USES_FREED_MEMORY)[name])

    assert table.values("TARGET.X", ad) == [None]
    assert table.problems or name in USES_FREED_MEMORY
    assert evaluate("X", ad, Ad.of(Cpus=1)) is None
    assert table.values("countMatches(true, {[a = 1]})", None) == [1]


@pytest.mark.parametrize("expression", ["evalInEachContext({a}, L)[0][0]", "countMatches((G.X), L)"])
def test_a_walk_that_loses_its_scope_has_no_value(expression):
    assert evaluate("X", Ad({"X": expression, "L": ADS, "G": "[f = 1]"}), Ad.of(Cpus=1)) is None


def test_random_tangles_of_attributes_are_survived():
    assert len([tangles(b"%d" % seed) for seed in range(2000)]) == 2000


@pytest.fixture
def crashes(monkeypatch):
    """The sandbox's abandoned questions."""

    def counted(*question):
        try:
            return run_each(*question)
        except sandbox.Abandoned:
            abandoned.append(question)
            raise

    abandoned, run_each = [], sandbox.run_each
    monkeypatch.setattr(sandbox, "run_each", counted)
    return abandoned


def slots(count, **texts):
    return [
        Ad.of(Name=f"a {n}", StartdIpAddr=f"<{n}>", Number=n, Requirements=True).updated(texts) for n in range(count)
    ]


def job(owner, requirements):
    return Ad.of(Owner=owner).updated({"Requirements": requirements})


def test_a_user_whose_jobs_crash_on_every_slot_gets_few_tries_and_shuts_out_nobody(crashes):
    table = SlotTable(slots(50), 0)

    for number in range(5):
        assert not table.matches(job("odd", f"{CRASHES} > {number}")).any()

    assert len(crashes) == MOST_OF_ONE
    assert table.matches(job("ann", NEEDS_THE_SANDBOX)).all()
    assert table.matches(job("odd", "Number < 10")).sum() == 10


def test_a_machine_that_crashes_with_every_job_gets_few_tries_and_shuts_out_nobody(crashes):
    table = SlotTable([*slots(1, Requirements=CRASHES), *slots(5)[1:]], 0)

    for number in range(30):
        assert table.matches(job("ann", f"{NEEDS_THE_SANDBOX} || {number} < 0")).tolist() == [False] + [True] * 4
    assert len(crashes) == MOST_OF_A_PAIR
    for number in range(30):
        assert table.matches(job(f"user{number}", NEEDS_THE_SANDBOX)).tolist() == [False] + [True] * 4
    assert len(crashes) == MOST_OF_ONE


def test_one_fatal_value_in_a_column_spoils_only_its_own_row():
    pool = slots(5, Pattern='"a"')
    pool[2] = pool[2].updated({"Pattern": r'"(?<=\Ka)"'})

    assert SlotTable(pool, 0).values("replaceall(Pattern, Name, Name)", None) == [
        None if n == 2 else f"a {n} {n}" for n in range(5)
    ]


@pytest.mark.parametrize(
    ("expression", "value", "is_sandboxed"),
    [
        ('versionGE(split("$CondorVersion: 25.14.1 $")[1], "23.9")', True, False),
        (r'regexp("^(a|b) [0-9]+$", Name)', True, False),
        (r'regexp("^A \d", Name, "i")', True, False),
        ('regexp("^(a+ )+1", Name)', False, True),
        ('regexp("(?i)A", Name)', True, True),
        (f'regexp("a*a*a*c", "{"a" * 100}")', False, True),
        (f'regexp("{"a?" * 30}c", Name)', False, True),
    ],
)
def test_only_what_might_be_slow_needs_the_sandbox(monkeypatch, expression, value, is_sandboxed):
    asked, run_each = [], sandbox.run_each
    monkeypatch.setattr(sandbox, "run_each", lambda *question: asked.append(question) or run_each(*question))

    assert SlotTable(slots(1), 0).values(expression, None) == [value]
    assert bool(asked) == is_sandboxed


def test_values_come_back_as_the_library_gave_them():
    sources = ["true", "1", "1.0", "-0.0", 'real("INF")', r'"\377\n"', "undefined", "error", "1 +", "[a = 1]"]
    sources += ["{}", '{1, 2.0, {"a", undefined}}', "relTime(5)", str(2**63 - 1)]

    assert repr(sandbox.run_each(sources, {}, {})) == repr(library.run_each(sources, {}, {}))
    assert math.isnan(sandbox.run_each(['real("NaN")'], {}, {})[0])


def end_the_child():
    sandbox.run_each([], {}, {})
    os.kill(sandbox._idle[0]._process.pid, signal.SIGKILL)


def test_a_child_that_was_killed_is_replaced():
    end_the_child()

    assert sandbox.run_each(["a + TARGET.a"], {"a": "1"}, {"a": "2"}) == [3]


@pytest.mark.parametrize("python", ["/nowhere/python", "/bin/false"])
def test_a_child_that_cannot_be_started_is_reported_and_tried_again(monkeypatch, python):
    table, wish = SlotTable(slots(1), 0), job("ann", NEEDS_THE_SANDBOX)
    end_the_child()
    with monkeypatch.context() as patch:
        patch.setattr(sys, "executable", python)
        assert not table.matches(wish).any()

    assert all("the process that evaluates it" in problem.message for problem in table.problems) and table.problems
    assert table.matches(wish).all()


SLOT = Ad(
    {
        "SlotID": "2",
        "slot2_State": '"Idle"',
        "AvailableGPUs": "{GPU_a, GPU_b}",
        "GPU_a": "[Capability = 7.0]",
        "GPU_b": "[Capability = 8.0]",
        "Catalogs": "{[CatalogID = 1; CatalogSize = 5], [CatalogID = 2; CatalogSize = 7]}",
        "WithinResourceLimits": "countMatches((Capability > 0), AvailableGPUs) >= 2"
        " && sum(evalInEachContext(member(CatalogID, RequestedCatalogIDs) ? CatalogSize : 0, Catalogs)) == 7",
        "Start": 'eval(strcat("slot", SlotID, "_State")) == "Idle"',
        "Requirements": "Start && WithinResourceLimits",
        "Bonus": "[ann = [cern = 3]]",
        "Earned": 'Bonus[TARGET.Owner]["cern"]',
        "Sibling": 'MY[strcat("slot", SlotID, "_State")]',
        "Epoch": "splitTime(40000000)",
    }
)
JOB = Ad(
    {
        "Requirements": "countMatches(MY.RequireGPUs, TARGET.AvailableGPUs) >= 1",
        "RequireGPUs": "Capability > 7",
        "RequestedCatalogIDs": "{2}",
        "Owner": '"ann"',
    }
)


def test_a_slot_with_gpus_and_a_computed_name_matches():
    assert is_match(JOB, SLOT, 0)
    assert SlotTable([SLOT], 0).matches(JOB).tolist() == [True]
    assert not is_match(JOB.updated({"RequireGPUs": "Capability > 8"}), SLOT, 0)


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ('eval(strcat("Within", "ResourceLimits"))', True),
        ('eval("Start")', True),
        (r'eval("regexp(\"[a-z]n.eval(x)|ann\", TARGET.Owner) && member(SlotID / 2, {1, .5})")', True),
        (r'eval("eval(\"SlotID\") + [a = 1].a")', 3),
        ('countMatches((eval("Capability > 7")), AvailableGPUs)', 1),
        ("Earned", 3),
        ("Sibling", "Idle"),
        ('TARGET["owner"]', "ann"),
        ("AvailableGPUs.Capability", [7.0, 8.0]),
        ("AvailableGPUs[SlotID - 1].Capability", 8.0),
        ("max(evalInEachContext(Capability, AvailableGPUs))", 8.0),
        ("Epoch.Year", 1971),
        (r'replace("a\Kn", Owner, "-")', "a-n"),
        ('join("-", split(replaceall("n", Owner, " x")))', "a-x-x"),
    ],
)
def test_ordinary_uses_keep_their_value(expression, value):
    assert evaluate(expression, SLOT, JOB) == value
    assert SlotTable([SLOT], 0).values(expression, JOB) == [value]
