import pytest

from negotiator.matching.external import external_references, job_references
from protocol.ad import Ad


@pytest.mark.parametrize(
    ("expression", "names"),
    [
        ("Cpus > 0 && MY.Absent && CurrentTime > time()", set()),
        ("target.Cpus > cpus", {"Cpus"}),
        ("Start", {"Owner", "Project"}),
        ("Loop", {"Beyond"}),
        ('regexp("Quoted", Name)', {"Name"}),
        ("[inner = 1; sum = inner + Outer].sum", {"Outer"}),
        ('eval("TARGET.Hidden")', {"Hidden"}),
        ("1 +", set()),
    ],
)
def test_external_references_are_what_the_ad_cannot_resolve(expression, names):
    ad = Ad({"Cpus": "1", "Start": "Owner == TARGET.Project", "Loop": "Loop + Beyond"})

    assert external_references(expression, ad) == names


def test_a_name_that_one_slot_lacks_is_a_job_reference():
    slots = [Ad({"Start": "Site == 1", "Site": "1"}), Ad({"Start": "Site == 1"})]

    assert job_references(slots[:1], []) == set()
    assert job_references(slots, []) == {"Site"}


def test_job_references_cover_every_attribute_but_lists_and_name_each_once():
    slots = [Ad({"Unused": f"TARGET.Size > {n}", "Other": "TARGET.SIZE", "List": "{TARGET.Listed}"}) for n in range(3)]

    assert sorted(name.lower() for name in job_references(slots, ["TARGET.Knob + Unused"])) == ["knob", "size"]


def test_expressions_count_even_in_a_pool_without_slots():
    assert job_references([], ["TARGET.Knob"]) == {"Knob"}
