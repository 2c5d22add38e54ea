from collections import Counter
from fractions import Fraction

import pytest

from negotiator.planning.values import reasons
from tests.negotiator.planning.pools import Pool, groups, reason

SHAPES = [{"static": 10}, {"pslots": [10]}]


@pytest.mark.parametrize(
    ("shape", "users", "expected"),
    [
        ({"static": 10}, 2, [5, 5]),
        ({"pslots": [10]}, 2, [5, 5]),
        ({"static": 10}, 3, [4, 3, 3]),
        ({"pslots": [10]}, 3, [4, 3, 3]),
        ({"pslots": [4] * 4}, 3, [6, 5, 5]),
        ({"static": 20}, 7, [3] * 6 + [2]),
        ({"static": 24}, 5, [5] * 4 + [4]),
        ({"pslots": [10]}, 100, [1] * 10),
    ],
)
def test_equal_users_fill_the_pool_in_one_cycle(shape, users, expected):
    assert Pool(**shape).users(f"u{n}" for n in range(users)).run(1).counts() == expected


@pytest.mark.parametrize("shape", SHAPES)
def test_submitters_take_turns_when_every_share_is_below_one_slot(shape):
    pool = Pool(**shape, NEGOTIATOR_CLAIM_LEASE=45).users((f"u{n}" for n in range(100)), jobs=50, seconds=50)

    pool.run(10)

    assert pool.finished == {f"u{n}": 1 for n in range(100)}


@pytest.mark.parametrize("shape", SHAPES)
def test_the_odd_slot_rotates(shape):
    pool = Pool(**shape, CLAIM_WORKLIFE=0).users("abc", jobs=150, seconds=50).run(9)

    assert pool.finished == {"a": 30, "b": 30, "c": 30}


@pytest.mark.parametrize("weight", ["0.1", "0.25", "1.5", "1e-9", "1.0/3"])
@pytest.mark.parametrize("shape", SHAPES)
def test_any_positive_weight_divides_evenly(shape, weight):
    assert Pool(**shape, SLOT_WEIGHT=f"Cpus * {weight}").users("ab").run(1).counts() == [5, 5]


def test_an_unmatchable_job_keeps_no_slot_idle():
    pool = Pool(static=5).users("ab", jobs=2).run(1).users("ab")
    pool.submit("c", Requirements="false")

    assert pool.run(1).counts() == [3, 2]


def test_a_large_share_is_not_rounded_away_by_many_small_ones():
    pool = Pool(static=10).users(f"u{n}" for n in range(10)).users(["big"])
    pool.set("big", PriorityFactor=1000 / 90)

    assert pool.run(1).running()["big"] == 9


def test_usage_feedback_settles_factors_of_one_to_four_at_two_to_one():
    pool = Pool(static=30, PRIORITY_HALFLIFE=600, CLAIM_WORKLIFE=0).users("ab", jobs=2000, seconds=50)
    pool.set("b", PriorityFactor=4000.0)

    pool.run(60).finished.clear()

    assert pool.run(20).finished["a"] / pool.finished["b"] == pytest.approx(2, rel=0.02)


def test_scarce_slots_are_shared_by_those_who_need_them():
    pool = Pool(static=50)
    pool.add_slots(4, Gpu="true")

    assert pool.users("ab", Requirements="Gpu").run(1).running() == {"a": 2, "b": 2}


def test_ignoring_priorities_serves_the_best_user_first_and_in_full():
    pool = Pool(static=10, NEGOTIATOR_IGNORE_USER_PRIORITIES=True).users("ab", jobs=8)
    pool.set("b", PriorityFactor=999.0)

    assert pool.run(1).running() == {"b": 8, "a": 2}


def test_a_submitters_schedds_take_turns():
    pool = Pool(static=4).users("a", schedd=1).users("a", schedd=2).run(1)

    assert Counter(tenant.job.queue.schedd for tenant in pool.tenants()) == {"schedd1": 2, "schedd2": 2}


@pytest.mark.parametrize("already", [0, 3])
def test_a_floor_counts_what_is_already_held(already):
    pool = Pool(static=10)
    pool.set("a", Floor=4, PriorityFactor=100000.0)
    pool.users("a", jobs=already).run(1).users("ab")

    assert pool.run(1).running() == {"a": 4, "b": 6}


def test_a_floor_is_served_before_other_groups():
    pool = Pool(static=10, **groups({"g": 1, "h": 9}, GROUP_ACCEPT_SURPLUS=True)).users(["g.a", "h.b"])
    pool.set("g.a", Floor=4)

    assert pool.run(1).running() == {"g.a": 4, "h.b": 6}


@pytest.mark.parametrize(
    ("shape", "weight", "ceiling", "expected"),
    [
        ({"static": 10}, 0.25, 1, 4),
        ({"static": 10}, 1.5, 4, 2),
        ({"pslots": [10]}, 1, 3, 3),
        ({"pslots": [8]}, 1, 0, 0),
    ],
)
def test_a_ceiling_counts_the_next_match(shape, weight, ceiling, expected):
    pool = Pool(**shape, SLOT_WEIGHT=f"Cpus * {weight}").users("a")
    pool.set("a", Ceiling=ceiling)

    plan = pool.cycle()

    assert pool.running()["a"] == expected
    assert reason(plan) == reasons.CeilingReached(expected * Fraction(weight), Fraction(weight), ceiling)


def test_a_wide_job_does_not_pass_a_ceiling():
    pool = Pool(pslots=[10]).users("b", jobs=1).run(1).users("a", jobs=1, RequestCpus="8")
    pool.set("a", Ceiling=4)

    assert reason(pool.cycle()) == reasons.CeilingReached(0, 8, 4)


def test_under_a_ceiling_a_lighter_slot_is_taken_in_place_of_the_best():
    pool = Pool(static=1, NEGOTIATOR_PRE_JOB_RANK="Cpus").users("a", jobs=1)
    pool.add_slots(cpus=8)
    pool.set("a", Ceiling=4)

    assert [grant.slot.key.name for grant in pool.cycle().grants] == ["slot1@model"]


def test_without_slot_weights_every_job_counts_one():
    pool = Pool(pslots=[12], NEGOTIATOR_USE_SLOT_WEIGHTS=False).users("a", RequestCpus="2").users("b")

    assert pool.run(1).running() == {"a": 4, "b": 4}


def test_a_forced_weight_replaces_the_slots_own():
    pool = Pool(FORCE_NEGOTIATOR_SLOT_WEIGHT=True, SLOT_WEIGHT=3)
    pool.add_slots(2, SlotWeight="7")

    assert pool.cycle().pool_size == 6


@pytest.mark.parametrize("weight", ["-1", 'real("NaN")', 'real("INF")', '"heavy"', "SlotWeight", "1 +"])
def test_an_unusable_weight_counts_as_one(weight):
    pool = Pool(static=1).users("a")
    pool.add_slots(SlotWeight=weight)

    assert pool.cycle().pool_size == 2
    assert pool.running()["a"] == 2
