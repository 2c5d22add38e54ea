"""A cycle with healthy schedds."""

from collections import Counter
from dataclasses import replace

import pytest

from negotiator.daemon.cycle.schedds.delivery import BATCH_SECONDS


def test_a_cycle_matches_charges_and_then_explains_the_rest(pool):
    pool.add_slots(4)
    pool.submit("a", 3)
    pool.submit("b", 3, schedd=2)

    report = pool.cycle()

    assert pool.running() == pool.charged() == {"a": 2, "b": 2}
    assert (len(report.delivered), pool.warnings) == (4, [])
    assert sum(line.startswith("Matched ") for line in pool.log) == 4
    assert pool.schedds[1].rejections[-1].endswith(" |1|1.2|")


def test_the_header_names_the_submitter_and_what_the_slots_ask_about_jobs(pool):
    pool.configure(NEGOTIATOR_JOB_CONSTRAINT="Urgent =?= true")
    pool.add_slots(2, Start="TARGET.Project =!= 2")
    pool.submit("a")
    urgent = pool.submit("a", Urgent="true")

    pool.cycle()

    header = pool.schedds[1].headers[0]
    assert header.string("Owner") == "a@test"
    assert {"Project", "Urgent"} <= set(header.string("AutoClusterAttrs").split(","))
    assert [match.job.cluster for match in pool.matches] == [urgent]


def test_one_connection_serves_all_submitters_and_cycles(pool):
    pool.add_slots(1)
    for user in "abc":
        pool.submit(user, 2)

    pool.cycle()
    pool.cycle()

    assert pool.schedds[1].connections == 1


def test_the_connection_to_a_schedd_that_left_the_pool_is_closed(pool):
    pool.add_slots(1)
    cluster = pool.submit("a", 2)
    pool.cycle()
    pool.remove(cluster)

    pool.cycle()

    assert pool.schedds[1].open_connections == 0


@pytest.mark.parametrize("distinct", [False, True])
def test_jobs_that_match_nothing_do_not_hide_those_behind_the_throttle(pool, distinct):
    pool.schedds[1].throttle = 20
    pool.add_slots(3)
    for number in range(65):
        pool.submit("a", RequestMemory=str(5000 + distinct * number))
    runnable = pool.submit("a", 3)

    pool.cycle()

    assert [tenant.job.id.cluster for tenant in pool.tenants()] == [runnable] * 3


def test_a_throttled_schedd_gets_all_its_matches_in_one_cycle_but_in_batches(pool):
    pool.schedds[1].throttle = 20
    pool.add_slots(70)
    pool.submit("a", 70)

    pool.cycle()

    times = [match.time for match in pool.matches]
    assert pool.running() == {"a": 70}
    assert all(later - earlier >= BATCH_SECONDS for earlier, later in zip(times, times[20:], strict=False))


def test_a_submitter_ad_that_counts_too_many_jobs_costs_nobody_a_slot(pool):
    schedd = pool.schedds[1]
    schedd.throttle = 20
    pool.add_slots(60)
    pool.submit("a", 20)
    pool.submit("b", 60, schedd=2)
    stale = [ad.updated({"IdleJobs": "1000"}) for ad in schedd.submitter_ads()]
    schedd.submitter_ads = lambda: stale

    pool.cycle()

    assert pool.running() == pool.charged() == {"a": 20, "b": 40}


def test_a_shared_partitionable_slot_is_followed_up_as_its_claim_id_renews(pool):
    pool.add_slots(cpus=6, partitionable=True)
    for user in "abc":
        pool.submit(user, 6)

    pool.cycle()

    assert pool.running() == pool.charged() == {"a": 2, "b": 2, "c": 2}
    assert len({match.claim_id for match in pool.matches}) == len(pool.matches)


def test_a_slot_that_never_renews_its_id_is_left_to_the_next_cycle(pool):
    pool.configure(LIC_LIMIT=3)
    pool.add_slots(cpus=4, partitionable=True)
    pool.submit("a", 4, ConcurrencyLimits='"lic"')
    pool.lag = 50

    pool.cycle()

    assert pool.running() == pool.charged() == {"a": 1}
    pool.lag = 1
    pool.wait(60)
    pool.cycle()
    assert pool.running() == {"a": 3}


@pytest.mark.parametrize("partitionable", [False, True])
def test_a_claim_id_is_issued_once_however_the_collector_lags(pool, partitionable):
    pool.add_slots(2, partitionable=partitionable)
    pool.submit("a", 5)
    pool.lag = 100

    for _ in range(4):
        pool.cycle()
        pool.wait(20)

    assert list(Counter(match.claim_id for match in pool.matches).values()) == [1, 1]
    assert (pool.charged(), pool.warnings) == ({"a": 2}, [])


def test_a_refused_match_is_logged_and_the_job_runs_elsewhere(pool):
    pool.add_slots(1, Start='State =!= "Claimed"')
    pool.add_slots(1)
    pool.submit("a", Rank="-TARGET.SlotID")
    pool.cycle()
    pool.wait(10)

    pool.cycle()

    (warning,) = pool.warnings
    assert warning.startswith("Match of job 1.0 of a@test to slot1@model did not start")
    assert [tenant.slot.string("Name") for tenant in pool.tenants()] == ["slot2@model"]


def test_a_match_for_an_owners_capacity_starts_no_job_and_is_not_taken_for_refused(pool):
    def as_capacity(queue):
        return (replace(request, ad=request.ad.updated({"ProcId": "-99"})) for request in requests_of(queue))

    pool.add_slots(1, Start='State =!= "Claimed"')  # So that no user shows in its ad.
    pool.submit("a")
    requests_of, pool.requests_of = pool.requests_of, as_capacity
    pool.cycle()
    pool.wait(10)

    pool.cycle()

    assert (len(pool.matches), pool.warnings) == (2, [])


def test_a_slot_is_not_offered_while_a_schedd_takes_its_leftovers(pool):
    pool.add_slots(cpus=2, partitionable=True)
    pool.submit("a", 2)
    pool.schedds_model.take_leftovers = lambda *_: None
    pool.cycle(follow_up=False)
    pool.wait(2)  # The ads show the first claim, and the id that the schedd is about to use for the second.

    pool.cycle()

    assert len(pool.matches) == 1
