import pytest

from negotiator.lab.scenarios.runner import QUIET_SECONDS, play
from tests.negotiator.lab.scenarios.scripted import ScriptedTestbed, outcome_of, scenario_of

TWO_USERS = 'step = [{ submit = "g.a", count = 9 }, { submit = "g.b", name = "late", count = 9 }]\n'


def missed(outcome):
    return {check.what: check.observed for check in outcome.checks if not check.met}


def test_leading_submissions_meet_the_first_cycle_and_later_steps_keep_their_time():
    scenario = scenario_of("""step = [
        { submit = "a" }, { submit = "b" }, { submit = "c", at = 5 }, { wait.running.a = 1 },
        { reprioritize = "b", priority = 7 }, { wait.seconds = 2 }, { remove = "c" }]""")
    testbed = ScriptedTestbed(scenario, [("a", 8)])

    play(scenario, testbed)

    assert testbed.calls == [
        *[("submit a", -1), ("submit b", -1), ("start", -1)],
        *[("submit c", 5), ("priority 7 for b", 8), ("remove c", 10)],
    ]


def test_an_expectation_that_is_true_only_for_a_moment_is_not_met():
    outcome = outcome_of(TWO_USERS + "expect.running.g = 1", [("g.a", 0), ("g.b", 1)])
    assert missed(outcome) == {"running jobs of g": "2"}


def test_a_slow_pool_is_watched_for_as_long_as_it_changes():
    script = [("g.a", (QUIET_SECONDS - 1) * job) for job in range(4)]
    outcome = outcome_of(TWO_USERS + "expect.running.g.a = 4", script)

    assert outcome.met
    assert outcome.settle_seconds == script[-1][1]


def test_a_pool_that_never_rests_is_given_up_at_the_timeout():
    script = [("a", second, second + 1) for second in range(99)]
    outcome = outcome_of('step = [{ submit = "a", count = 99 }]\nwatch.timeout = 20\nexpect.running.a = 2', script)

    assert not outcome.met
    assert (outcome.history[-1].seconds, outcome.settle_seconds) == (20, None)


def test_a_wait_in_vain_fails_the_scenario():
    outcome = outcome_of('step = [{ submit = "a" }, { wait.running.a = 1 }]')
    assert missed(outcome) == {"running jobs of a, in step 2": "0"}


@pytest.mark.parametrize(
    ("condition", "right", "wrong"),
    [
        ("running.all", 3, 4),
        ("running.LATE", [1, 2], [2, 3]),
        ("started.g.a", 3, 2),
        ("peak.g", 3, 4),
        ("preempted.all", 0, 1),
        ("overtaken.late", 2, 3),
        ("slots.g.a", ["slot4@node1", "slot2@node1"], ["slot2@node1"]),
        ("split", [1, 2, 0], [3]),
        ("matches", 4, [0, 3]),
        ("matched_by_cycle", 3, 2),
        ("passes", 1, 2),
    ],
)
def test_each_condition_tells_right_from_wrong(condition, right, wrong):
    script = [("g.a", 0, 1), ("g.a", 0), ("g.b", 1), ("g.a", 2)]
    verdicts = [outcome_of(f"{TWO_USERS}expect.{condition} = {value}", script).met for value in (right, wrong)]
    assert verdicts == [True, False]
