from collections import Counter
from dataclasses import replace

import pytest

from negotiator.planning import check, planner
from negotiator.planning.values import reasons
from tests.negotiator.planning.pools import Pool, groups, reason

REFUSES = {"Start": 'State =!= "Claimed"'}


def without_limits(grant):
    return grant._replace(placement=grant.placement._replace(claim=grant.claim._replace(limits="")))


def jobs_per_machine(pool):
    return [len(machine.tenants) for machine in pool.machines.values()]


@pytest.mark.parametrize(
    ("knobs", "expected"),
    [
        ({}, [4, 0]),
        ({"NEGOTIATOR_PRE_JOB_RANK": "Cpus"}, [2, 2]),
        ({"NEGOTIATOR_PRE_JOB_RANK": "", "NEGOTIATOR_POST_JOB_RANK": ""}, [2, 2]),
        ({"NEGOTIATOR_PRE_JOB_RANK": "Cpus", "NEGOTIATOR_DEPTH_FIRST": True}, [4, 0]),
    ],
)
def test_a_cut_slot_is_ranked_again_unless_filling_is_depth_first(knobs, expected):
    grants = Pool(pslots=[8, 8], **knobs).users("a", 4).cycle().grants

    assert [sum(grant.slot.ad.integer("SlotID") == n for grant in grants) for n in (1, 2)] == expected


def test_ranks_are_not_rounded():
    pool = Pool(static=3, NEGOTIATOR_PRE_JOB_RANK="1e7 + (SlotID == 2) * 0.001").users("a", 1)

    assert pool.cycle().grants[0].slot.key.name == "slot2@model"


@pytest.mark.parametrize(("ignored", "expected"), [(False, "slot3@model"), (True, "slot1@model")])
def test_job_ranks_can_be_ignored(ignored, expected):
    pool = Pool(static=3, NEGOTIATOR_IGNORE_JOB_RANKS=ignored).users("a", 1, Rank="SlotID")

    assert pool.cycle().grants[0].slot.key.name == expected


def test_a_request_may_depend_on_the_slot():
    pool = Pool(pslots=[4, 6]).users("a", 5, RequestCpus="TARGET.TotalSlotCpus / 2")

    assert sorted(grant.claim.weight for grant in pool.cycle().grants) == [2, 2, 3, 3]


def test_custom_resources_run_out_too():
    pool = Pool().users("a", RequestGPUs="1").users("b", 3)
    pool.add_slots(cpus=8, partitionable=True, MachineResources='"Cpus Memory Swap GPUs"', GPUs="2")

    assert Counter(grant.claim.submitter for grant in pool.cycle().grants) == {"a@test": 2, "b@test": 3}


def test_a_consumption_policy_says_what_is_taken():
    pool = Pool().users("a")
    policy = {"ConsumptionCpus": "quantize(TARGET.RequestCpus, {4})", "ConsumptionMemory": "1", "ConsumptionDisk": "0"}
    pool.add_slots(cpus=8, partitionable=True, **policy)

    assert [grant.claim.weight for grant in pool.cycle().grants] == [4, 4]


@pytest.mark.parametrize("size", ["0", "-1", 'real("NaN")', 'real("INF")', '"many"', "RequestCpus", "1e300"])
@pytest.mark.parametrize("resource", ["RequestCpus", "RequestMemory"])
def test_an_odd_request_harms_nobody_and_overfills_nothing(resource, size):
    pool = Pool(pslots=[8], SLOT_WEIGHT="Memory / 1024", NEGOTIATOR_SINGLE_JOB_MATCHES=True)
    pool.users(["odd"], 3, **{resource: size}).users(["normal"], 4, RequestMemory="1024")
    pool.deliver = lambda matches: None

    granted = Counter(grant.claim.submitter for grant in pool.cycle().grants)

    assert granted["normal@test"] == 4
    assert granted.total() <= 8


@pytest.mark.parametrize("partitionable", [False, True])
def test_a_job_runs_elsewhere_once_its_preferred_slot_has_refused_it(partitionable):
    pool = Pool().users("a", 1, Rank="SlotID == 1")
    pool.add_slots(partitionable=partitionable, **REFUSES)
    pool.add_slots(partitionable=partitionable)

    assert jobs_per_machine(pool.run(2, seconds=3)) == [0, 1]


def test_a_stale_ad_wastes_one_match():
    pool = Pool(static=2).run(1).users("a", 1, Rank="SlotID == 1")
    preferred = next(iter(pool.machines.values()))
    preferred.ad = preferred.ad.updated({"Start": "false"})

    wasted, used = (pool.cycle(collector_lags=True).grants for _ in range(2))

    assert [grant.slot.key.name for grant in [*wasted, *used]] == ["slot1@model", "slot2@model"]
    assert jobs_per_machine(pool) == [0, 1]


def test_a_back_off_is_explained_expires_and_doubles():
    pool = Pool(NEGOTIATOR_REFUSAL_BACKOFF=100).users("a", 1)
    pool.add_slots(**REFUSES)

    assert reason(pool.run(1, seconds=10).cycle()) == reasons.BackingOff(("slot1@model",), seconds=100)
    pool.wait(100)
    assert reason(pool.run(1, seconds=10).cycle()) == reasons.BackingOff(("slot1@model",), seconds=200)


def test_jobs_that_end_between_two_cycles_are_no_refusals():
    pool = Pool(static=2, pslots=[3], CLAIM_WORKLIFE=0).users("a", 100, seconds=1).run(5)

    assert (pool.finished["a"], pool.snapshot.back_offs) == (25, [])


@pytest.mark.parametrize("shape", [{"static": 4}, {"pslots": [4]}])
def test_a_job_that_has_come_and_gone_holds_nothing_a_moment_later(shape):
    pool = Pool(**shape, CLAIM_WORKLIFE=0).users("a", 4, seconds=1).run(1, seconds=2)

    assert pool.users("ab").run(1).running() == {"a": 2, "b": 2}
    assert pool.snapshot.in_flight == []


def test_matches_in_flight_count_until_they_time_out():
    pool = Pool(static=4, LIC_LIMIT=2, NEGOTIATOR_MATCH_TIMEOUT=100).users("a", ConcurrencyLimits='"lic"').run(1)

    assert pool.cycle(collector_lags=True).grants == []
    pool.wait(40)
    assert len(pool.cycle(collector_lags=True).grants) == 2


def test_requests_cut_off_by_the_clock_are_first_in_the_next_cycle():
    pool = Pool().users("abcd", 1)
    pool.cycle()
    looked_at = []

    def has_time_for(request):
        looked_at.append(request.submitter)
        return len(looked_at) <= 2

    plan = planner.plan(pool.snapshot, pool.policy, has_time_for=has_time_for)
    pool.matchmaker.finish(plan)
    pool.cycle()
    planner.plan(pool.snapshot, pool.policy, has_time_for=has_time_for)

    assert [each.reason for each in plan.rejections[2:]] == [reasons.OutOfTime()] * 2
    assert "".join(name[0] for name in looked_at) == "abcd" + "cdab"


@pytest.mark.parametrize(
    ("spoil", "problem"),
    [
        (lambda grant, spare: grant, "the slot is not available"),
        (lambda grant, spare: grant._replace(slot=spare), "it breaks the limit of lic"),
        (lambda grant, spare: without_limits(grant)._replace(slot=spare), "the quota of g"),
    ],
)
def test_the_independent_check_catches_a_bad_plan(spoil, problem):
    pool = Pool(static=2, LIC_LIMIT=1, **groups({"g": 1})).users(["g.a"], ConcurrencyLimits='"lic"')
    plan = pool.cycle()
    extra = spoil(plan.grants[0], pool.snapshot.slots[1])

    found = check.faults(pool.snapshot, pool.policy, replace(plan, grants=[*plan.grants, extra]))

    assert all(fault.grant is extra for fault in found)
    assert any(problem in fault.problem for fault in found)
