"""The promises that hold over time, on generated pools at default timing."""

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from negotiator.planning.values.policy import Cutting
from tests.negotiator.matchmaker.living import cores, flood, live, mean_cores
from tests.negotiator.planning.pools import Pool, groups

generated = settings(max_examples=10, phases=[Phase.generate])
machines = st.lists(st.sampled_from([2, 4, 8]), min_size=2, max_size=4)
LEASE, LONGEST_JOB = 60, 30


@generated
@given(machines, st.integers(0, 3), st.integers(2, 4), st.integers(1, 2))
def test_fairness_costs_no_cores(pslots, static, users, schedds):
    pool, size = Pool(static, pslots), static + sum(pslots)
    for number in range(users):
        flood(pool, f"user{number}", schedd=1 + number % schedds)

    means = mean_cores(pool, 300, after=20)

    assert sum(means.values()) >= 0.97 * size
    assert list(means.values()) == pytest.approx([size / users] * users, rel=0.15, abs=1)


@generated
@given(machines, st.integers(1, 3), st.integers(0, 100))
def test_a_newcomers_wait_is_bounded(pslots, users, arrival):
    pool = Pool(pslots=pslots)
    for number in range(users):
        flood(pool, f"user{number}")
    mean_cores(pool, arrival + 1)

    pool.submit("newcomer", 10)

    assert any(cores(pool)["newcomer"] for _ in live(pool, LEASE + LONGEST_JOB))
    assert pool.evictions == 0


@generated
@given(machines, st.integers(1, 7), st.integers(1, 5), st.sampled_from([(1,), (1, 2), (2, 3)]))
def test_no_cap_is_passed_at_any_second(pslots, quota, limit, widths):
    pool = Pool(pslots=pslots, LIC_LIMIT=limit, **groups({"g": quota, "h": 100}))
    for width in widths * 3:
        flood(pool, "g.ann", 8, RequestCpus=str(width))
    flood(pool, "h.bob", ConcurrencyLimits='"lic"')

    for _ in live(pool, 200):
        assert cores(pool)["g.ann"] <= quota and cores(pool)["h.bob"] <= limit


def test_a_newcomer_is_not_repaid_for_its_wait_with_the_odd_slot():
    pool = Pool(pslots=[8, 8])
    flood(pool, "first")
    mean_cores(pool, 25)
    flood(pool, "newcomer")

    means = mean_cores(pool, 300, after=90)

    assert means == pytest.approx({"first": 8, "newcomer": 8}, abs=0.5)


def test_claims_that_dagman_keeps_idle_do_not_hold_a_limit():
    pool = Pool(pslots=[8], LIC_LIMIT=4)
    flood(pool, "ann", ConcurrencyLimits='"lic"', KeepClaimIdle="20")

    assert mean_cores(pool, 400, after=20)["ann"] > 3.8


def test_a_match_for_an_idle_claim_holds_its_limit_unit_while_the_old_ad_stands():
    pool = Pool(pslots=[8], LIC_LIMIT=1)
    pool.submit("ann", 9, seconds=10, ConcurrencyLimits='"lic"', KeepClaimIdle="20")
    pool.run(1, seconds=30).cycle(follow_up=False)

    pool.cycle(collector_lags=True)

    assert pool.running() == {"ann": 1}


def test_a_lease_of_zero_leaves_claims_to_their_worklife():
    pool = Pool(pslots=[8], NEGOTIATOR_CLAIM_LEASE=0, CLAIM_WORKLIFE=300)
    flood(pool, "ann")
    mean_cores(pool, 10)
    pool.submit("newcomer", 10)

    first = next(second for second in live(pool, 400) if cores(pool)["newcomer"])

    assert 290 <= first <= 290 + LONGEST_JOB


def test_without_refills_leases_grow_so_that_few_cores_wait_for_a_cycle():
    pool = Pool(pslots=[8, 8], NEGOTIATOR_REFILL_INTERVAL=0)
    flood(pool, "ann", 1000)

    assert mean_cores(pool, 600)["ann"] > 0.95 * 16


def test_a_startds_own_rounding_passes_a_quota_once_and_never_again():
    pool = Pool(pslots=[16], **groups({"g": 6}))
    for machine in pool.machines.values():
        machine.cutting = Cutting(leftovers=True, rounding={"cpus": "quantize(RequestCpus, {2})"})
    flood(pool, "g.ann")

    held = [cores(pool)["g.ann"] for _ in live(pool, 400)]

    assert max(held[LEASE + LONGEST_JOB :]) == 6
    assert any("gave 2 cpus to a job that asked for 1" in line for line in pool.surprises)


def test_a_schedd_that_takes_no_leftovers_gets_a_match_for_each_job():
    pool = Pool(pslots=[8])
    for machine in pool.machines.values():
        machine.cutting = Cutting(leftovers=False, rounding={})
    pool.submit("ann", 8)

    assert any(cores(pool)["ann"] == 8 for _ in live(pool, 20))
    assert "took no leftovers" in pool.surprises[0]


def test_a_schedd_that_ignores_bounds_is_named_and_then_held_to_its_quota():
    pool = Pool(pslots=[4, 4, 4, 8], CLAIM_WORKLIFE=60, **groups({"g": 6}))
    pool.schedds_model.obeys_restrictions = False
    flood(pool, "g.ann", 1000)

    held = [cores(pool)["g.ann"] for _ in live(pool, 600)]

    assert any("ignores the bounds of matches" in line for line in pool.surprises)
    assert 0 < max(held[300:]) <= 6


@pytest.mark.parametrize("knobs", [{}, groups({"g": 6})], ids=["no cap", "hard quota"])
@pytest.mark.parametrize("newcomers", [["g.bob"], ["g.bob", "cy"]], ids=" and ".join)
@pytest.mark.parametrize("free", [1, 3, 5])
def test_a_schedd_is_not_blamed_for_the_claims_that_preemption_makes_on_the_same_machine(free, newcomers, knobs):
    pool = Pool(pslots=[16], PREEMPTION_REQUIREMENTS="RemoteUserPrio > 1.2 * SubmitterUserPrio", **knobs)
    pool.submit("ann", 16 - free)
    pool.set("ann", PriorityFactor=100_000.0)
    pool.run(1).users(newcomers)

    held = [cores(pool)["g.bob"] for _ in live(pool, 70)]

    assert pool.evictions
    assert held[-1] >= 6
    assert pool.surprises == []


def test_a_claim_that_was_seen_while_its_victim_left_is_not_counted_again_when_it_begins():
    pool = Pool(pslots=[6], PREEMPTION_REQUIREMENTS=True).users(["ann"], jobs=5).run(1).users(["bob"])
    pool.set("ann", PriorityFactor=1e6)
    pool.set("bob", Ceiling=4)
    arriving = {grant.slot.key: grant.claim for grant in pool.cycle(follow_up=False).grants if grant.victims}
    while_victims_leave = [slot._replace(arriving=arriving.get(slot.key)) for slot in pool.snapshot.slots]

    pool.matchmaker.observe(while_victims_leave, (), pool.now, pool.settings.patience, pool.policy.weighing)
    pool.run(2)

    assert (len(arriving), cores(pool)["bob"], pool.surprises) == (3, 4, [])


@pytest.mark.parametrize(("other_jobs", "taken"), [(0, 7), (9, 3)])
def test_cores_that_come_free_while_a_match_is_on_its_way_are_left_to_others_who_wait(other_jobs, taken):
    pool = Pool(pslots=[8], NEGOTIATOR_CLAIM_LEASE=1)
    pool.submit("ann", 8, seconds=[10, 10, 10, 21, 21, 21, 21, 999])
    pool.cycle()
    pool.wait(20)
    pool.cycle()
    pool.submit("ann", other_jobs)
    pool.submit("newcomer", 9)
    pool.wait(2)

    pool.cycle(collector_lags=True)

    assert cores(pool)["newcomer"] == taken
