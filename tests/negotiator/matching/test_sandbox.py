"""What crashes the ClassAd library, or takes all memory, is refused. What only resembles it still works."""

import multiprocessing
import resource
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest

from fuzz.targets import tangles
from negotiator.matching import library
from negotiator.matching.evaluate import evaluate, is_match
from negotiator.matching.syntax import library_source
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


FATAL = {
    "a computed list in a string": evaluating('countMatches(true, split("a b"))'),
    "a quoted function in a string": evaluating("""'count' 'Matches'(true, split("a b"))"""),
    "a comment in a string": evaluating('countMatches/**/(true, split("a b"))'),
    "a backslash in a string": evaluating(r'size("\\" ) + countMatches(true, split("a b" )) + size("" )'),
    "a computed name": {"X": 'eval(strcat("Hid", "den"))', "Hidden": 'countMatches(true, split("a b"))'},
    "a subscripted name": {"X": 'MY[strcat("Hid", "den")]', "Hidden": 'countMatches(true, split("a b"))'},
    "a list named like an ad": {"X": "countMatches(true, left)", "Left": 'split("a b")'},
    "a list named like a function": {"X": "countMatches(true, G.ifThenElse)", "G": '[ifThenElse = split("a b")]'},
    "a walk in a circle through eval": {"X": f'countMatches((eval(toUpper("x"))), {ADS})'},
    "a walk in a circle through a parent": {"X": f'countMatches((parent["X"]), {ADS})'},
    "walks inside walks": {"X": nested(12, "countMatches((@), L)", "true"), "L": ADS},
    "a collected list": {"X": "evalInEachContext({a}, L)[0][0]", "L": ADS},
    "a collected ad": {"X": "evalInEachContext(splitTime(0), L)[0].Year", "L": ADS},
    "a collected ad behind a name": {"X": "evalInEachContext(F, L)[0].Year", "F": "splitTime(0)", "L": ADS},
    "a subscript in a circle": {"X": 'MY["X"]'},
    "a subscript in a nested circle": {"X": 'G["f"]', "G": '[f = G["f"]]'},
    "a time in a circle": {"X": "formatTime([Seconds = X])"},
    "a list that sums itself": {"X": "sum(L)", "L": "{sum(L)}"},
    "a computed list that sums itself": {"X": "sum(L)", "L": 'eval("{sum(L)}")'},
    "a selection from a computed list": {"X": 'argsToList("a b").c'},
    "a selection from a named computed list": {"X": "L.c", "L": 'argsToList("a b")'},
    "a selection from a list in itself": {"X": "L.c", "L": "{L}"},
    "a redefined scope": {"X": '[my = argsToList("a b"); x = my.c].x'},
    "a match that starts backwards": {"X": r'replaceall("(?<=\Ka)", "aaa", "x")'},
    "a long sum in a string": evaluating("1+" * 500_000 + "1"),
    "deep calls along a chain": chain(390, nested(60, "substr(@, 0)", "@"), '"a"'),
    "deep calls along a chain of strings": chain(190, "eval(S@)", '"a"')
    | {f"Sa{n}": '"' + nested(150, "substr(@, 0)", f"a{n}") + '"' for n in range(1, 191)},
    "a doubling sum": chain(60, "sum({@, @})", "1"),
    "a doubling string": chain(20, "strcat(@, @)", f'"{"x" * 10_000}"'),
    "a doubling search for names": chain(60, "@ + @", "z") | {"X": "unresolved(a0)"},
    "a multiplying replacement": {"X": nested(6, 'replaceall(".", @, S)', "S"), "S": WORDS},
    "a multiplying join": {"X": nested(6, "join(S, split(@))", "S"), "S": WORDS},
    "quotes in quotes": {"X": nested(40, "listToArgs({@})", '"a \' b"')},
}


def cap_resources():
    in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    for kind, most in (
        (resource.RLIMIT_AS, in_use + (400 << 20)),
        (resource.RLIMIT_CPU, 100),
        (resource.RLIMIT_CORE, 0),
    ):
        resource.setrlimit(kind, (most, most))


def in_a_child(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork"), cap_resources) as child:
        return child.submit(function, *arguments).result()


def values_of_x(texts):
    job, slot = Ad(texts), Ad.of(Cpus=1)
    return [evaluate("X", job, slot), *SlotTable([slot], 0).values("TARGET.X", job)]


@pytest.mark.parametrize("name", FATAL)
def test_a_fatal_expression_has_no_value(name):
    assert in_a_child(values_of_x, FATAL[name]) == [None, None]


def test_a_walk_is_refused_whose_circle_leads_through_the_scope_of_a_nested_ad():
    assert in_a_child(values_of_x, {"X": f"countMatches((G.X), {ADS})", "G": "[f = 1]"})[0] is None


def survive_tangles(count):
    return len([tangles(b"%d" % seed) for seed in range(count)])


def test_random_tangles_of_attributes_are_survived():
    assert in_a_child(survive_tangles, 2000) == 2000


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


@pytest.mark.parametrize(
    "pattern",
    ["eval(@)", 'replace(@, "a1", "b")', 'regexps(@, "a1", "b")', "(@).a", "evalInEachContext((@), {[b = 1]})"],
)
def test_a_guard_changes_no_harmless_value(pattern):
    for argument in ["1", "-2.5", "true", "undefined", "error", '""', '"a"', '"1 + 1"', '"1 +"', '"é"', "absTime(9)"]:
        plain = pattern.replace("@", argument)
        assert (plain, library.run(library_source(plain, 0))) == (plain, library.run(plain))
