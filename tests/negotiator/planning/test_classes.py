"""NEGOTIATOR_SLOT_CLASS: each class of slots is shared on its own."""

from collections import Counter
from fractions import Fraction

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from negotiator.accounting.classes import ClassUsage
from negotiator.config.config import ConfigError
from negotiator.insight.recording.reader import read
from negotiator.insight.recording.replay import replay
from negotiator.lab.model.machines import matches
from negotiator.lab.model.schedds import user_of
from negotiator.planning.values import reasons
from tests.negotiator.insight.cycles import recorded
from tests.negotiator.planning.pools import Pool, busy_pools, groups, reason

BY_GPUS = {"NEGOTIATOR_SLOT_CLASS": 'ifThenElse(TotalGPUs > 0 =?= true, "GPU", "cpu")'}
ON_CPUS, ON_GPUS = (
    {"Requirements": "TARGET.TotalGPUs =?= undefined"},
    {"RequestGPUs": "1", "Requirements": "TARGET.GPUs > 0"},
)


def gpu_site(**knobs):
    pool = Pool(static=40, **BY_GPUS, **knobs)
    pool.add_slots(cpus=16, partitionable=True, gpus=4, startd="gpu")
    return pool


def sites(sizes, partitionable=False, **knobs):
    pool = Pool(NEGOTIATOR_SLOT_CLASS="Site", **knobs)
    for number, size in enumerate(sizes):
        shape = {"cpus": size, "partitionable": True} if partitionable else {"count": size}
        pool.add_slots(**shape, startd=f"site{number}", Site=f'"s{number}"')
    return pool


def running(pool, startd):
    machines = (machine for key, machine in pool.machines.items() if key.address == f"<{startd}>")
    return Counter(user_of(tenant.job) for machine in machines for tenant in machine.tenants)


@settings(max_examples=40, phases=[Phase.generate])
@given(st.lists(st.integers(1, 12), min_size=2, max_size=4), st.integers(2, 4), st.booleans(), st.booleans())
def test_shares_hold_in_each_class(sizes, users, partitionable, with_history):
    pool = sites(sizes, partitionable)
    if with_history:
        pool.submit("user0", 99, Requirements='TARGET.Site == "s0"')
        pool.run(5, seconds=50_000)
    pool.users([f"user{number}" for number in range(users)], jobs=99).cycle()

    for number, size in list(enumerate(sizes))[with_history:]:
        shares = running(pool, f"site{number}")
        assert shares.total() == size
        assert all(abs(shares[f"user{each}"] - Fraction(size, users)) < 1 for each in range(users))


@settings(max_examples=60, phases=[Phase.generate])
@given(busy_pools(NEGOTIATOR_SLOT_CLASS="Speed"))
def test_with_classes_every_job_is_granted_or_has_a_reason_and_a_replay_agrees(pool):
    recording = read(recorded(pool))
    result = replay(recording, {})

    assert result.reproduces_live_plan
    asked = sum(request.count for request in recording.without_slots.requests)
    assert len(result.matches) + sum(each.count for each in result.waiting) == asked


@settings(max_examples=40, phases=[Phase.generate])
@given(busy_pools(NEGOTIATOR_SLOT_CLASS="Speed", NEGOTIATOR_CONSIDER_PREEMPTION=False, NEGOTIATOR_RESERVATIONS=False))
def test_with_classes_no_job_is_told_that_slots_are_busy_while_one_is_free(pool):
    pool.cycle()
    plan = pool.cycle()

    for rejection in plan.rejections:
        if isinstance(rejection.reason, reasons.SlotsBusy) and not plan.grants:
            job = pool.idle.first_of(*rejection.request.kind)
            assert not any((slot := each.vacant()) and matches(job, slot, 0) for each in pool.machines.values())


@settings(max_examples=40, phases=[Phase.generate])
@given(
    st.lists(st.integers(1, 9), min_size=2, max_size=4),
    st.sampled_from(["true", "false", "RemoteUserPrio > 1.2 * SubmitterUserPrio", "RemoteUserResourcesInUse > 0"]),
    st.lists(st.sampled_from([100, 900, 3000]), min_size=1, max_size=3),
    st.sampled_from(["0", "TARGET.Favoured =?= true"]),
)
def test_each_class_is_preempted_as_a_pool_of_its_own_would_be(sizes, requirements, factors, rank):
    def after_newcomers(sizes):
        pool = sites(sizes, PREEMPTION_REQUIREMENTS=requirements)
        for machine in pool.machines.values():
            machine.set({"Rank": rank})
        pool.users(["first"], jobs=99).run(1, seconds=1)
        for number, factor in enumerate(factors):
            pool.set(f"user{number}", PriorityFactor=factor + number)
            pool.submit(f"user{number}", 99, Favoured=str(number == 1))
        pool.cycle()
        return [running(pool, f"site{number}") for number in range(len(sizes))]

    assert after_newcomers(sizes) == [after_newcomers([size])[0] for size in sizes]


def test_a_user_who_has_long_filled_the_cpu_class_still_gets_half_of_the_gpus():
    pool = gpu_site()
    pool.submit("ann", 40, **ON_CPUS)
    pool.run(5, seconds=50_000).users(["ann", "bea"], **ON_GPUS).cycle()

    assert running(pool, "gpu") == {"ann": 2, "bea": 2}


def test_past_use_of_a_class_counts_in_that_class_and_survives_a_restart():
    pool = gpu_site()
    cluster = pool.submit("ann", 4, **ON_GPUS)
    pool.run(20, seconds=50_000).cycle()
    pool.remove(cluster)
    pool.users(["ann", "bea"], **ON_GPUS).users(["ann", "bea"], 40, **ON_CPUS).cycle()

    assert running(pool, "gpu")["ann"] < 2 and running(pool, "model") == {"ann": 20, "bea": 20}
    stored = ClassUsage(pool.matchmaker.ledger.table).by_class()
    assert stored == {"gpu": {"ann@test": pytest.approx(4, abs=0.01)}}


def test_a_job_that_fits_several_classes_goes_by_rank_and_starts_once():
    pool = sites([4, 4, 4])
    pool.submit("ann", 3, Rank='TARGET.Site == "s2"')
    pool.submit("bea", 99)

    plan = pool.cycle()

    assert running(pool, "site2")["ann"] == 2 and pool.running() == {"ann": 3, "bea": 9}
    assert plan.shares["submitter", "ann@test"].demand == 3


def test_dynamic_quotas_hold_in_each_class_and_a_prefix_overrides_them():
    pool = sites([10, 10], **groups({"a": 0.5, "b": 0.5}, "DYNAMIC_"), **{"S1.GROUP_QUOTA_DYNAMIC_a": 0.2})

    plan = pool.users(["a.ann"], 99).cycle()

    assert (running(pool, "site0"), running(pool, "site1")) == ({"a.ann": 5}, {"a.ann": 2})
    assert reason(plan) == reasons.QuotaReached("a", 2, 1, 2, "s1")


@pytest.mark.parametrize("cap", ["quota", "ceiling", "limit"])
def test_static_quotas_ceilings_and_limits_hold_across_the_pool(cap):
    pool = sites([4, 4, 4], True, LIC_LIMIT=6 if cap == "limit" else 99, **groups({"a": 6 if cap == "quota" else 99}))
    pool.set("a.ann", Ceiling=6 if cap == "ceiling" else -1)

    pool.users(["a.ann"], 99, ConcurrencyLimits='"lic"').run(2)

    assert pool.running() == {"a.ann": 6}


def test_a_class_may_weigh_its_slots_by_gpus():
    pool = gpu_site(**{"gpu.SLOT_WEIGHT": "GPUs"})
    pool.submit("ann", 9, RequestCpus="4", **ON_GPUS)
    pool.submit("bea", 9, **ON_GPUS)

    plan = pool.run(1).cycle()

    assert running(pool, "gpu") == {"ann": 2, "bea": 2}
    assert plan.classes["gpu"].size == 4 and plan.classes["gpu"].shares["submitter", "ann@test"].held == 2


def test_slots_without_a_class_form_one():
    pool = sites([2])
    pool.add_slots(3)

    assert {name: each.size for name, each in pool.cycle().classes.items()} == {"": 3, "s0": 2}


def test_too_many_classes_are_refused_and_the_pool_is_shared_as_one():
    pool = Pool(static=257, NEGOTIATOR_SLOT_CLASS="Name").users(["ann"], 300)

    plan = pool.cycle()

    assert (len(plan.grants), plan.classes) == (257, {})
    assert "gives 257 classes, and the most is 256" in plan.problems[0]


def test_a_wrong_value_is_named_with_its_prefix():
    with pytest.raises(ConfigError, match=r"gpu\.GROUP_QUOTA_DYNAMIC_a = 8: must be from 0 to 1"):
        gpu_site(GROUP_NAMES="a", **{"gpu.GROUP_QUOTA_DYNAMIC_a": 8})


def test_cards_that_are_all_in_use_are_busy_slots():
    pool = Pool()
    pool.add_slots(cpus=16, partitionable=True, gpus=4)

    assert isinstance(reason(pool.users(["ann"], **ON_GPUS).run(1).cycle()), reasons.SlotsBusy)
