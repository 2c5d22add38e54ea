"""What cannot be divided takes turns, and only a wait for a slot earns one."""

import pytest

from tests.negotiator.planning.pools import Pool, groups

LICENSED = {"ConcurrencyLimits": '"lic"'}
NEVER_ADAPTING = {"PRIORITY_HALFLIFE": 1e99, "CLAIM_WORKLIFE": 0}


@pytest.mark.parametrize("favoured", "ab")
@pytest.mark.parametrize("early", "ab")
def test_a_wait_behind_a_closed_limit_earns_no_slot(early, favoured):
    pool = Pool(pslots=[4, 4], LIC_LIMIT=0)
    pool.set(favoured, PriorityFactor=999.0)
    pool.users(early, **LICENSED).run(3).users(set("ab") - {early}, **LICENSED).run(1)

    pool.reconfigure(Pool(LIC_LIMIT=100).config)

    assert pool.run(1).running() == {"a": 4, "b": 4}


def test_a_running_job_is_no_debt_to_those_behind_a_closed_limit():
    pool = Pool(static=8, LIC_LIMIT=0).users("a", jobs=1, seconds=150).run(1).users("ab", **LICENSED).run(3)

    pool.reconfigure(Pool(LIC_LIMIT=100).config)

    assert pool.run(1).running() == {"a": 4, "b": 4}


def test_the_odd_slot_keeps_rotating_beside_a_user_behind_a_closed_limit():
    pool = Pool(static=21, LIC_LIMIT=0, **NEVER_ADAPTING).users("ab", jobs=500, seconds=50).users("c", **LICENSED)

    assert pool.run(40).finished == {"a": 420, "b": 420}


@pytest.mark.parametrize("slots", [4, 60])
@pytest.mark.parametrize("limit", [1, 4])
def test_the_units_of_a_limit_keep_rotating(slots, limit):
    pool = Pool(static=slots, LIC_LIMIT=limit, **NEVER_ADAPTING).users("abc", jobs=60, seconds=50, **LICENSED)

    assert pool.run(30).finished == dict.fromkeys("abc", 10 * limit)


def test_scarce_slots_keep_rotating_in_a_large_pool():
    pool = Pool(static=30, **NEVER_ADAPTING).users("z", jobs=1)
    pool.add_slots(4, Gpu="true")
    pool.run(1).users("abc", jobs=300, seconds=50, Requirements="Gpu")

    assert pool.run(90).finished == dict.fromkeys("abc", 120)


def test_one_unit_is_shared_by_groups_in_proportion_to_their_quotas():
    pool = Pool(static=40, LIC_LIMIT=1, **groups({"g": 30, "h": 10}), **NEVER_ADAPTING)

    assert pool.users(["g.a", "h.b"], jobs=60, seconds=50, **LICENSED).run(40).finished == {"g.a": 30, "h.b": 10}


def test_one_unit_passes_on_after_jobs_that_last_many_cycles():
    pool = Pool(static=30, LIC_LIMIT=1, **NEVER_ADAPTING).users("abc", seconds=590, **LICENSED)

    assert pool.run(60).finished == dict.fromkeys("abc", 2)
