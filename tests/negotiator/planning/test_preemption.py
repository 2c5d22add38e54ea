import pytest

from negotiator.planning.values import reasons
from negotiator.planning.values.plan import Vacancy
from negotiator.planning.values.reasons import NoEviction
from tests.negotiator.planning.pools import UNDER_DISPLACES_OVER, VCS, Pool, groups, reason

SINGLE, LIST = "group_vcs.single.u", "group_vcs.list.u"
ANY = {"PREEMPTION_REQUIREMENTS": True}
SEVERAL = ANY | {"ALLOW_PSLOT_PREEMPTION": True}


@pytest.mark.parametrize("shape", [{"static": 20}, {"static": 13}, {"pslots": [20]}])
@pytest.mark.parametrize(("policy", "evicted"), [("true", 5), (UNDER_DISPLACES_OVER, 3)])
def test_a_swap_inside_a_capped_group_costs_it_nothing(shape, policy, evicted):
    pool = Pool(**shape, **VCS, PREEMPTION_REQUIREMENTS=policy).users([SINGLE], 100).run(1)

    pool.users([LIST], 100).run(6)

    assert (pool.running(), pool.evictions) == ({SINGLE: 13 - evicted, LIST: evicted}, evicted)


def test_the_policy_sees_quotas_and_not_allocations():
    knobs = groups({"A": 5, "B": 5, "C": 5}, GROUP_ACCEPT_SURPLUS=True, PREEMPTION_REQUIREMENTS=UNDER_DISPLACES_OVER)
    pool = Pool(static=15, **knobs).users(["A.u"], 2).users(["B.u"], 13).run(1)

    assert pool.users(["C.u"], 10).run(3).running() == {"A.u": 2, "B.u": 8, "C.u": 5}


def test_groups_of_many_small_users_are_evened_out_too():
    pool = Pool(static=10, **groups({"a": 5, "b": 5}, GROUP_ACCEPT_SURPLUS=True), **ANY)
    pool.users(f"a.u{n}" for n in range(10)).run(1).users(f"b.u{n}" for n in range(20)).run(4)

    assert (sum(count for user, count in pool.running().items() if user[0] == "b"), pool.evictions) == (5, 5)


def test_by_default_nothing_is_evicted():
    pool = Pool(static=4).users("a", 4).run(1).users("b", 1)

    assert reason(pool.cycle()) == reasons.SlotsBusy(4, held=0, entitlement=1, eviction=NoEviction.POLICY)


def test_equal_users_do_not_pass_a_slot_to_and_fro():
    pool = Pool(static=1, **ANY).users("a", 1).run(1).users("b", 1).run(20)

    assert (pool.evictions, reason(pool.cycle()).eviction) == (0, NoEviction.FAIR_SHARE)


def test_two_users_do_not_take_a_full_limit_from_each_other_in_turn():
    pool = Pool(static=20, LIC_LIMIT=4, **ANY).users("a", 4, ConcurrencyLimits='"lic"').run(1)

    pool.users("b", 10, ConcurrencyLimits='"lic"').run(6)

    assert (pool.running(), pool.evictions) == ({"a": 2, "b": 2}, 2)


def test_a_far_better_priority_takes_the_only_slot():
    pool = Pool(static=1, **ANY).users("a").run(1).users("b")
    pool.set("b", PriorityFactor=500.0)

    assert (pool.run(5).running(), pool.evictions) == ({"b": 1}, 1)


def test_a_free_slot_is_preferred_to_an_equal_claimed_one():
    pool = Pool(static=1, **ANY, NEGOTIATOR_PRE_JOB_RANK="", NEGOTIATOR_POST_JOB_RANK="").users("a", 1).run(1)
    pool.add_slots(1)

    assert [grant.ranks.vacancy for grant in pool.users("b", 1).cycle().grants] == [Vacancy.FREE]


def test_the_preemption_rank_chooses_the_victim():
    pool = Pool(static=4, **ANY, PREEMPTION_RANK="SlotID == 3").users("a", 4).run(1).users("b", 1)

    assert [grant.slot.key.name for grant in pool.cycle().grants] == ["slot3@model"]


def test_those_above_their_share_are_evicted_before_those_within_it():
    pool = Pool(static=10, **ANY, PREEMPTION_RANK='RemoteUser == "a@test"').users("a", 2).users("b", 8).run(1)

    assert pool.users("c").run(3).running() == {"a": 2, "b": 4, "c": 4}


@pytest.mark.parametrize(("considered", "expected"), [(True, {"owner": 2}), (False, {"a": 2})])
def test_slot_rank_preempts_whatever_the_shares(considered, expected):
    pool = Pool(NEGOTIATOR_CONSIDER_PREEMPTION=considered)
    pool.add_slots(2, Rank="TARGET.Mine =?= true")
    pool.set("owner", PriorityFactor=1e9)

    assert pool.users("a").run(1).users(["owner"], Mine="true").run(3).running() == expected


def test_slot_rank_does_not_preempt_past_a_ceiling():
    pool = Pool()
    pool.add_slots(3, Rank="TARGET.Mine =?= true")
    pool.set("owner", Ceiling=1)

    assert pool.users("a").run(1).users(["owner"], Mine="true").run(2).running() == {"a": 2, "owner": 1}


def test_a_victims_limit_units_pass_to_its_preemptor():
    pool = Pool(LIC_LIMIT=1)
    pool.add_slots(2, Rank="TARGET.Mine =?= true")
    pool.users("a", ConcurrencyLimits='"lic"').run(1).users("b", Mine="true", ConcurrencyLimits='"lic"')

    assert pool.run(2).running() == {"b": 1}


@pytest.mark.parametrize(("early", "evicted"), [(False, 0), (True, 1)])
def test_a_claim_with_retirement_time_left_waits_for_early_preemption(early, evicted):
    pool = Pool(**ANY, NEGOTIATOR_CONSIDER_EARLY_PREEMPTION=early)
    pool.add_slots(2, MaxJobRetirementTime="600")

    assert pool.users("a").run(1).users("b").run(1).evictions == evicted


def test_usage_attributes_are_current_at_each_grant():
    pool = Pool(static=10, PREEMPTION_REQUIREMENTS="RemoteUserResourcesInUse > 8").users("a").run(1)

    assert pool.users("b").run(1).running() == {"a": 8, "b": 2}


def test_a_job_can_bound_its_own_submitters_usage():
    pool = Pool(static=10).users("a", Requirements="(SubmitterUserResourcesInUse ?: 0) < 3")

    assert len(pool.cycle().grants) == 3


def test_a_policy_can_read_the_priorities_of_sibling_slots():
    policy = "SlotID == 1 && slot2_RemoteUserPrio =?= 500.0"
    knobs = {"PREEMPTION_REQUIREMENTS": policy, "PRIORITY_HALFLIFE": 1e99}

    assert Pool(static=2, **knobs, NEGOTIATOR_CROSS_SLOT_PRIOS=True).users("a").run(1).users("b").run(1).evictions == 1
    assert Pool(static=2, **knobs).users("a").run(1).users("b").run(1).evictions == 0


def test_several_dynamic_slots_of_the_worst_user_make_room_for_one_job():
    pool = Pool(pslots=[4], **SEVERAL)
    for user, factor in [("good", 2.0), ("poor", 2000.0), ("wide", 20.0)]:
        pool.set(user, PriorityFactor=factor)
    pool.users(["good", "poor"], 2).run(1).users(["wide"], 1, RequestCpus="2")

    assert (pool.run(3).running(), pool.evictions) == ({"good": 2, "wide": 1}, 2)


def test_a_wide_job_preempts_once_and_stays():
    pool = Pool(pslots=[10], **SEVERAL).users(["small"], 30).run(1).users(["big"], 1, RequestCpus="8")
    pool.set("big", PriorityFactor=1.0)

    assert (pool.run(8).running(), pool.evictions) == ({"big": 1, "small": 2}, 8)


def test_without_the_knob_a_wide_job_waits_for_room():
    pool = Pool(pslots=[10], **ANY).users(["small"], 5).run(1).users(["big"], 1, RequestCpus="8")

    assert reason(pool.cycle()).free == 5
