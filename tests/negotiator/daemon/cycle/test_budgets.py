"""A time budget that cuts a cycle short is logged, and does not cut off the same requests for ever."""

import pytest

from negotiator.daemon.cycle.preparation_time import PreparationTime
from tests.negotiator.daemon.cycle.schedd import fall_silent, take
from tests.negotiator.daemon.cycle.wired_pool import TIMEOUT

BUDGET = 20
KNOBS = [
    "NEGOTIATOR_MAX_TIME_PER_SUBMITTER",
    "NEGOTIATOR_MAX_TIME_PER_SCHEDD",
    "NEGOTIATOR_MAX_TIME_PER_CYCLE",
    "NEGOTIATOR_PREFETCH_REQUESTS_MAX_TIME",
]


def submit_distinct(pool, unmatchable, fitting):
    for number in range(unmatchable + fitting):
        pool.submit("a", Requirements=f"{number} >= {unmatchable}")


def run_until(pool, expected, cycles):
    """Gives the number of cycles that it took."""
    for cycle in range(1, cycles + 1):
        pool.cycle()
        if pool.running() == expected:
            return cycle
        pool.wait(300)  # Time for a slow schedd's reading budget to recover.
    pytest.fail(f"after {cycles} cycles {dict(pool.running())} run, not {expected}")


@pytest.mark.parametrize("knob", KNOBS)
def test_a_slow_list_is_cut_off_and_continued(pool, knob):
    pool.configure(**{knob: BUDGET}, NEGOTIATOR_RESOURCE_REQUEST_LIST_SIZE=21)
    pool.add_slots(5)
    submit_distinct(pool, 300, 3)
    pool.submit("b", 2, schedd=2)
    pool.schedds[1].before_list = take(3)

    pool.cycle()

    assert pool.running() == {"b": 2}
    assert max(match.time for match in pool.matches) < BUDGET + TIMEOUT
    assert set(pool.warnings) == {f"Out of time for a@test at schedd1 ({knob}); the next cycle goes on from here"}
    run_until(pool, {"a": 3, "b": 2}, cycles=8)


def test_a_slow_throttled_queue_is_read_a_page_at_a_time_and_delays_nobody(pool):
    pool.add_slots(5)
    submit_distinct(pool, 300, 3)
    pool.submit("b", 2, schedd=2)
    pool.schedds[1].before_list, pool.schedds[1].throttle = take(3), 20

    pool.cycle()

    assert pool.running() == {"b": 2}
    assert max(match.time for match in pool.matches) < 10 and not pool.warnings
    run_until(pool, {"a": 3, "b": 2}, cycles=16)


@pytest.mark.parametrize("knob", KNOBS[1:])
def test_the_submitters_of_a_slow_schedd_take_turns(pool, knob):
    pool.configure(**{knob: BUDGET})
    pool.add_slots(12)
    for number in range(12):
        pool.submit(f"user{number:02}", Requirements=str(number >= 10))
    pool.schedds[1].before_list = take(3)

    pool.cycle()

    assert not pool.running()
    assert all(knob in warning for warning in pool.warnings) and pool.warnings
    run_until(pool, {"user10": 1, "user11": 1}, cycles=3)


@pytest.mark.parametrize("knob", ["NEGOTIATOR_MAX_TIME_PER_CYCLE", "NEGOTIATOR_MAX_TIME_PER_SUBMITTER"])
def test_of_3000_distinct_requests_the_last_100_run_though_planning_is_slow(pool, monkeypatch, knob):
    def slowly(budget, request):
        pool.clock.elapsed += BUDGET / 800 if (allowed := allows(budget, request)) else 0
        return allowed

    allows = PreparationTime.allows
    monkeypatch.setattr(PreparationTime, "allows", slowly)
    pool.configure(**{knob: BUDGET})
    pool.add_slots(110)
    submit_distinct(pool, 2900, 100)
    pool.submit("b", 10)

    pool.cycle()

    assert pool.running() == {"b": 10}
    (warning,) = pool.warnings
    assert f"a@test at schedd1 ({knob})" in warning
    run_until(pool, {"a": 100, "b": 10}, cycles=3)


def test_of_3000_distinct_requests_the_last_100_run_though_the_schedd_is_slow(pool):
    pool.configure(NEGOTIATOR_MAX_TIME_PER_SUBMITTER=BUDGET)
    pool.add_slots(110)
    submit_distinct(pool, 2900, 100)
    pool.submit("b", 10)
    pool.schedds[1].before_list = take(2)

    pool.cycle()

    assert pool.running() == {"b": 10}
    run_until(pool, {"a": 100, "b": 10}, cycles=6)


def test_a_timeout_longer_than_the_cycles_budget_does_not_starve_the_others(pool):
    pool.configure(NEGOTIATOR_MAX_TIME_PER_CYCLE=TIMEOUT - 1)
    pool.add_slots(2)
    pool.submit("a", 2)
    pool.submit("b", 2, schedd=2)
    pool.schedds[1].before_header = fall_silent

    pool.cycle()

    assert pool.running() == {"b": 2}


def test_requests_have_a_timeout_of_their_own(pool):
    pool.configure(NEGOTIATOR_TIMEOUT=60, NEGOTIATOR_PREFETCH_REQUESTS_TIMEOUT=2)
    pool.add_slots(1)
    pool.submit("a")
    pool.schedds[1].before_list = fall_silent

    assert pool.cycle().spent["whole"].seconds < 3
    assert "timed out after 2 s" in pool.warnings[0]


def test_a_schedd_that_takes_matches_slowly_gives_way_when_its_time_is_up(pool):
    pool.configure(NEGOTIATOR_MAX_TIME_PER_SCHEDD=10)
    pool.add_slots(20)
    for number in range(9):
        pool.submit(f"user{number}", 2)
    pool.submit("b", 20, schedd=2)
    pool.schedds[1].before_match = take(2)

    pool.cycle()

    assert len(pool.schedds[1].matches) == 6
    assert pool.running() == pool.charged() and pool.running()["b"] == 14


def test_follow_ups_end_at_their_budget_and_go_on_in_the_next_cycle(pool):
    pool.configure(NEGOTIATOR_FOLLOW_UP_TIME=3)
    pool.add_slots(cpus=6, partitionable=True)
    pool.submit("a", 6, ConcurrencyLimits='"lic"')

    pool.cycle()

    assert pool.running() == {"a": 3}
    pool.wait(20)
    run_until(pool, {"a": 6}, cycles=1)
