import pytest

from negotiator.matching.language.external import Formulas, external_references, job_references
from protocol.ad import Ad


@pytest.mark.parametrize(
    ("expression", "names"),
    [
        ("MY.Cpus > 0 && MY.Absent && CurrentTime > time()", set()),
        ("target.Cpus > MY.cpus", {"Cpus"}),
        ("Owner == TARGET.Project", {"Owner", "Project"}),
        ('regexp("Quoted", Name)', {"Name"}),
        ("[inner = 1; sum = inner + Outer].sum", {"Outer"}),
        ('eval("TARGET.Hidden")', {"Hidden"}),
        ("1 +", set()),
    ],
)
def test_external_references_are_what_an_expression_may_look_for_in_the_other_ad(expression, names):
    assert external_references(expression) == names


def references(slots, expressions, known=None):
    return job_references((known or Formulas()).by_layout(slots), expressions)


def test_a_name_that_one_slot_lacks_is_a_job_reference():
    slots = [Ad({"Start": "Site == 1", "Site": "1"}), Ad({"Start": "Site == 1"})]

    assert references(slots[:1], []) == set()
    assert references(slots, []) == {"Site"}


def test_job_references_cover_every_attribute_but_lists_and_name_each_once():
    slots = [Ad({"Unused": f"TARGET.Size > {n}", "Other": "TARGET.SIZE", "List": "{TARGET.Listed}"}) for n in range(3)]

    assert sorted(name.lower() for name in references(slots, ["TARGET.Knob + Unused"])) == [
        "knob",
        "size",
    ]


def test_expressions_count_even_in_a_pool_without_slots():
    assert references([], ["TARGET.Knob"]) == {"Knob"}


@pytest.mark.parametrize("text", ['"a" == TARGET.X', '"a" + X + "b"', "1 + X", "-X", "true && X", "1.5*X"])
def test_a_formula_that_begins_like_a_literal_counts(text):
    assert references([Ad({"Start": text})], []) == {"X"}


@pytest.mark.parametrize("plain", ['"a"', "-1.5", "true"])
@pytest.mark.parametrize("position", [0, 255, 256, 599])
def test_one_formula_among_many_literals_counts(plain, position):
    slots = [Ad({"Start": '"a" + X + "b"' if n == position else plain}) for n in range(600)]

    assert references(slots, []) == {"X"}


def test_a_formula_counts_for_as_long_as_any_slot_has_it():
    known, first, second, other = Formulas(), Ad({"Start": "X"}), Ad({"Start": "X"}), Ad({"Start": "Y"})

    assert references([first, second], [], known) == {"X"}
    assert references([second, other], [], known) == {"X", "Y"}
    assert references([other], [], known) == {"Y"}
