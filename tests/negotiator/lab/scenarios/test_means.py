import pytest

from negotiator.lab.scenarios.fairness import CapUse
from negotiator.lab.scenarios.means import Waits
from negotiator.lab.scenarios.runner import play
from tests.negotiator.lab.scenarios.scripted import ScriptedTestbed, outcome_of, scenario_of

SCENARIO = """
measure = [10, 30]
config = "LIC_LIMIT = 3"
step = [{ submit = "a", count = 9, cpus = 2 }, { at = 4, submit = "b", count = 9, limits = "lic" }]
"""
SCRIPT = [("a", 0, 15), ("a", 2), ("b", 20), ("b", 24, 26)]


def test_means_cover_the_measured_time_and_waits_the_whole_run():
    outcome = outcome_of(SCENARIO, SCRIPT)
    a, b = outcome.submitters.values()

    assert (outcome.measured_seconds, outcome.history[-1].seconds) == ((10, 30), 30)
    assert (a.mean_cores, b.mean_cores, outcome.mean_busy_cores) == (2.5, 0.6, 3.1)
    assert (a.mean_entitled_cores, b.mean_entitled_cores, outcome.mean_entitled_cores) == (7, 3, 10)
    assert a.core_hours == pytest.approx(2 * (15 + 28) / 3600, abs=1e-4)
    assert b.waits == Waits(2, 7, first_seconds=16, mean_seconds=18, median_seconds=18, longest_seconds=26)
    assert outcome.caps == [CapUse("limit lic", cap=3, peak=2, mean=0.6)]


@pytest.mark.parametrize(
    ("condition", "right", "wrong"),
    [("mean_cores.a", [2, 3], [3, 4]), ("first_wait.b", 16, 20), ("mean_wait.a", 1, 2), ("longest_wait.all", 30, 20)],
)
def test_each_condition_on_a_mean_tells_right_from_wrong(condition, right, wrong):
    verdicts = [outcome_of(f"{SCENARIO}expect.{condition} = {value}", SCRIPT).met for value in (right, wrong)]
    assert verdicts == [True, False]


def test_a_job_that_never_starts_has_no_short_wait():
    assert not outcome_of(f"{SCENARIO}expect.first_wait.b = [0, 1000]", [("a", 0)]).met


def test_those_who_want_one_limit_divide_it():
    text = 'config = "LIC_LIMIT = 5"\nstep = [{ submit = "u", submitters = 2, count = 9, limits = "lic" }]'
    assert [share.entitled_cores for share in outcome_of(text).submitters.values()] == [2.5, 2.5]


def test_job_lengths_follow_the_seed_and_differ_between_submitters():
    def lengths(seed):
        step = '{ submit = "u", submitters = 2, count = 50, seconds = [10, 30] }'
        scenario = scenario_of(f"seed = {seed}\nstep = [{step}]")
        play(scenario, testbed := ScriptedTestbed(scenario, []))
        return [batch.lengths for batch in testbed.timeline.batches]

    first, second = lengths(1)
    assert lengths(1) == [first, second] != lengths(2)
    assert first != second
    assert 10 <= min(first) < 12 < 28 < max(first) <= 30
