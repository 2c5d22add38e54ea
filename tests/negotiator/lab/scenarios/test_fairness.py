import pytest

from negotiator.lab.scenarios.fairness import BrokenCap
from negotiator.lab.scenarios.files import find_scenario
from tests.negotiator.lab.scenarios.scripted import outcome_of


def entitled(outcome):
    return {name: share.entitled_cores for name, share in (outcome.groups | outcome.submitters).items()}


def test_subgroups_divide_their_parents_quota_in_proportion():
    outcome = outcome_of(find_scenario("group-quota").file.read_text())
    due = entitled(outcome)
    assert (due["vcs"], due["vcs.verify_single"], due["vcs.verify_list"]) == (13, 8.125, 4.875)


def test_entitlement_follows_factors_ceilings_limits_and_demand():
    outcome = outcome_of(
        """
        config = "LIC_LIMIT = 3"
        accounts = { capped.ceiling = 2, favoured.factor = 500 }
        step = [
            { submit = "capped", count = 20 }, { submit = "modest" },
            { submit = "licensed", count = 20, limits = "lic" },
            { submit = "favoured", count = 20 }, { submit = "plain", count = 20 }]
        """,
        slots=18,
    )
    assert entitled(outcome) == {"capped": 2, "modest": 1, "licensed": 3, "favoured": 8, "plain": 4}


def test_entitlement_is_in_cores_whatever_a_core_weighs():
    config = r"SLOT_WEIGHT = Cpus * 0.1\nGROUP_NAMES = g\nGROUP_QUOTA_g = 0.3"
    assert entitled(outcome_of(f'config = "{config}"\nstep = [{{ submit = "g.a", count = 9 }}]')) == {"g": 3, "g.a": 3}


@pytest.mark.parametrize(
    ("setting", "cap"),
    [
        (r'config = "GROUP_NAMES = g\nGROUP_QUOTA_g = 2"', BrokenCap("quota of g", 2, 3)),
        ("accounts.g.a.ceiling = 2", BrokenCap("ceiling of g.a", 2, 3)),
        ('config = "LIC_LIMIT = 0.2"', BrokenCap("limit lic", 0.2, 0.3)),
    ],
)
def test_a_cap_that_was_broken_for_a_moment_fails_the_scenario(setting, cap):
    text = f'{setting}\nstep = [{{ submit = "g.a", count = 9, limits = "lic:0.1" }}]'
    handed_over = outcome_of(text, [("g.a", 0), ("g.a", 0, 1), ("g.a", 1)])
    overlapping = outcome_of(text, [("g.a", 0), ("g.a", 0, 1.5), ("g.a", 1)])

    assert (handed_over.met, handed_over.caps_broken) == (None, [])
    assert (overlapping.met, overlapping.caps_broken) == (False, [cap])


def test_lowering_a_cap_below_what_runs_does_not_break_it():
    text = 'step = [{ submit = "a", count = 3, limits = "lic" }, { config = "LIC_LIMIT = 1", at = 2 }]'
    assert outcome_of(text, [("a", 0), ("a", 0)]).caps_broken == []
