"""Dynamic slots that no job can take, for which their partitionable slot stands."""

from dataclasses import replace

import pytest
from hypothesis import Phase, given, settings

from negotiator.planning import planner
from negotiator.planning.values import reasons
from negotiator.planning.values.slots import ACCOUNTED, read_slot
from protocol.ad import Ad
from tests.negotiator.planning.pools import Pool, busy_pools, reason, slot_kinds
from tests.negotiator.planning.test_promises import summary

generated = settings(max_examples=60, phases=[Phase.generate])
machines = slot_kinds.map(lambda kind: kind | {"partitionable": kind["cpus"] > 1})


def full_machine(**attributes):
    pool = Pool()
    pool.add_slots(cpus=4, partitionable=True, **attributes)
    return pool.users(["old"], jobs=4).run(1)


@generated
@given(busy_pools(machines, PREEMPTION_REQUIREMENTS=False))
def test_the_grants_are_those_of_a_plan_that_looks_at_every_slot(pool):
    plan = pool.cycle()
    never = replace(pool.policy, preemption=replace(pool.policy.preemption, requirements="1 == 0"))

    assert summary(plan)[0] == summary(planner.plan(pool.snapshot, never))[0]


@generated
@given(busy_pools(machines, PREEMPTION_REQUIREMENTS=False))
def test_a_plan_reads_no_more_of_them_than_is_fetched(pool):
    plan = pool.cycle()
    slots = [
        slot._replace(ad=Ad({name: slot.ad[name] for name in ACCOUNTED if name in slot.ad}))
        if slot.rank_is_unbeatable
        else slot
        for slot in pool.snapshot.slots
    ]

    assert summary(plan) == summary(planner.plan(replace(pool.snapshot, slots=slots), pool.policy))


def test_a_newcomer_is_owed_its_share_of_a_full_machine():
    plan = full_machine().users(["new"]).cycle()

    assert plan.candidates == 1
    assert reason(plan) == reasons.SlotsBusy(1, 0, pytest.approx(2, abs=0.01), reasons.NoEviction.POLICY)


def test_a_job_that_the_empty_machine_would_refuse_matches_nothing():
    plan = full_machine().users(["new"], RequestCpus="5").cycle()

    assert reason(plan) == reasons.NoMatch(examined=1, unexamined=0)


def test_a_rank_that_reads_the_job_still_preempts():
    pool = full_machine(Rank="TARGET.Project =?= 1").users(["owner"], jobs=3, Project="1")

    assert pool.cycle().candidates == 5
    assert pool.running() == {"owner": 3, "old": 1}


def test_a_constant_rank_that_was_raised_since_the_claim_unsettles_it():
    pool = full_machine()
    pool.cycle()
    slots = [slot.ad.updated({"Rank": "1.0"}) for slot in pool.snapshot.slots]

    assert not any(read_slot(ad, pool.policy.weighing).rank_is_unbeatable for ad in slots)
