"""Bounds, leases and refills, where a schedd or a startd does not do what a plan would assume."""

import re
import time
from collections import Counter

import pytest

from negotiator.lab.layout import pslot, static

ONE_CYCLE = "NEGOTIATOR_INTERVAL = 3600\nNEGOTIATOR_CYCLE_DELAY = 3600\n"
"""So that refills do all the rest."""
FOUR_MACHINES = [pslot(4, startd=number) for number in (1, 2, 3, 4)]


def machines(pool):
    """How many jobs run on each machine."""
    jobs = pool.jobs("RemoteHost", constraint="JobStatus == 2")
    return Counter(job["RemoteHost"].partition("@")[2] for job in jobs if "RemoteHost" in job)


def cores(pool):
    return sum(slot["Cpus"] for slot in pool.ads("Machine", "Cpus", constraint='State == "Claimed"'))


def test_without_leftovers_four_jobs_start_at_once_on_four_machines(make_pool, release):
    config = ONE_CYCLE + "CLAIM_PARTITIONABLE_LEFTOVERS = false\nNEGOTIATOR_FOLLOW_UP_TIME = 0"
    pool = make_pool(release, slots=FOUR_MACHINES, config=config, hold_negotiator=True)
    pool.submit("ann", 4)

    pool.start_negotiator()

    pool.wait_for(lambda: list(machines(pool).values()) == [1, 1, 1, 1], "a job on each machine")


@pytest.mark.parametrize(
    "knobs",
    [
        "CLAIM_PARTITIONABLE_LEFTOVERS = false\nNEGOTIATOR.CLAIM_PARTITIONABLE_LEFTOVERS = true",
        "CLAIM_PARTITIONABLE_LEFTOVERS = false\nCONSUMPTION_POLICY = true",
    ],
    ids=["unknown to the negotiator", "consumption policy"],
)
def test_leftovers_that_never_come_hold_no_job_back(make_pool, release, knobs):
    pool = make_pool(release, slots=[pslot(8)], config=ONE_CYCLE + knobs, hold_negotiator=True)
    pool.submit("ann", 6)

    pool.start_negotiator()

    pool.wait_for_running({"ann": 6})


def test_a_quota_counts_the_cores_that_a_startd_rounds_requests_up_to(make_pool, release):
    config = "GROUP_NAMES = g\nGROUP_QUOTA_g = 6\nMODIFY_REQUEST_EXPR_REQUESTCPUS = quantize(RequestCpus, {2})"
    pool = make_pool(release, slots=[pslot(12)], config=config)

    pool.submit("g.ann", 10)

    pool.wait_for_running({"g.ann": 3})
    pool.wait_for_cycles(3)
    assert cores(pool) == 6


def test_rounding_that_only_the_startd_knows_of_is_learnt_from_one_match(make_pool, release):
    config = """
        GROUP_NAMES = g
        GROUP_QUOTA_g = 6
        NEGOTIATOR_CLAIM_LEASE = 4
        STARTD.MODIFY_REQUEST_EXPR_REQUESTCPUS = quantize(RequestCpus, {2})
    """
    pool = make_pool(release, slots=[pslot(16)], config=config)

    pool.submit("g.ann", 200, seconds=5)

    pool.wait_for(lambda: "gave 2 cpus to a job that asked for 1" in pool.log(), "the surprise")
    pool.wait_for(lambda: pool.running()["g.ann"] <= 3, "the first match to end")
    seen, until = set(), time.monotonic() + 15
    while time.monotonic() < until:
        seen.add(pool.running()["g.ann"])
        time.sleep(0.5)
    assert max(seen) == 3


def test_depth_first_leaves_whole_machines_for_whole_machine_jobs(make_pool, release):
    slots = [pslot(32, startd=number) for number in (1, 2, 3, 4)]
    pool = make_pool(release, slots=slots, config="NEGOTIATOR_DEPTH_FIRST = true", hold_negotiator=True)
    pool.submit("ann", 14)
    pool.submit("bea", 14)
    pool.start_negotiator()
    pool.wait_for_running({"ann": 14, "bea": 14})

    pool.submit("cy", 3, request_cpus=32)

    pool.wait_for_running({"ann": 14, "bea": 14, "cy": 3})


def test_a_claim_that_is_kept_idle_after_its_lease_goes_to_the_next_job(make_pool, release):
    config = ONE_CYCLE + "SCHEDD_INTERVAL = 3600\nLIC_LIMIT = 2\nNEGOTIATOR_CLAIM_LEASE = 1"
    pool = make_pool(release, slots=[pslot(4)], config=config, hold_negotiator=True, timing="default")
    pool.submit("ann", 6, seconds=2, concurrency_limits="lic", keep_claim_idle=3600)

    pool.start_negotiator()

    pool.wait_for(lambda: not pool.jobs("JobStatus"), "all jobs to end")


def test_victims_that_name_a_limit_are_all_replaced(make_pool, release):
    config = "PREEMPTION_REQUIREMENTS = true\nLIC_LIMIT = 100"
    pool = make_pool(release, slots=[static(8)], config=config)
    pool.submit("ann", 8, concurrency_limits="lic")
    pool.wait_for_running({"ann": 8})
    pool.run("condor_userprio", "-setfactor", "ann@test", "1000000")
    pool.run("condor_userprio", "-setfactor", "bea@test", "1")

    pool.submit("bea", 6)

    pool.wait_for_running({"ann": 2, "bea": 6})
    assert pool.log().count("Preempting") == 6


def test_a_schedd_is_not_blamed_for_preempting_beside_the_free_cores_that_it_was_given(make_pool, release):
    pool = make_pool(release, slots=[pslot(6)], config="PREEMPTION_REQUIREMENTS = true")
    pool.submit("ann", 5)
    pool.wait_for_running({"ann": 5})
    pool.run("condor_userprio", "-setfactor", "ann@test", "1000000")
    pool.run("condor_userprio", "-setfactor", "bea@test", "1")
    pool.run("condor_userprio", "-setceiling", "bea@test", "4")

    pool.submit("bea", 8)

    pool.wait_for_running({"ann": 2, "bea": 4})
    pool.wait_for_cycles(3)
    assert "more than its match allowed" not in pool.log()


def test_a_job_that_was_held_for_its_input_bars_nobody_from_the_machine(make_pool, release):
    pool = make_pool(release, slots=[pslot(4)])
    needs_input = {"should_transfer_files": "YES", "transfer_input_files": "input", "skip_filechecks": True}
    cluster = pool.submit("ann", **needs_input)
    pool.wait_for(lambda: pool.jobs("JobStatus", constraint="JobStatus == 5"), "the job to be held")

    pool.write("input", "here now")
    pool.run("condor_release", str(cluster))
    pool.submit("ann", 3, **needs_input)

    pool.wait_for_running({"ann": 4})
    assert "back off" not in pool.log()


def test_a_schedd_that_tests_the_slots_identity_still_runs_jobs(make_pool, release):
    pool = make_pool(release, slots=[pslot(4)], config="LIC_LIMIT = 2", hold_negotiator=True)
    (slot,) = pool.ads("Machine", "AuthenticatedIdentity")
    identity = slot["AuthenticatedIdentity"]
    pool.reconfig(f'START_VANILLA_UNIVERSE = SLOT.AuthenticatedIdentity == "{identity}"')
    pool.submit("ann", 4, concurrency_limits="lic", job_machine_attrs="AuthenticatedIdentity")

    pool.start_negotiator()

    pool.wait_for_running({"ann": 2})
    recorded = "MachineAttrAuthenticatedIdentity0"
    jobs = pool.wait_for(lambda: pool.jobs(recorded, constraint=f"{recorded} =!= undefined"), "the job's record")
    assert {job[recorded].lower() for job in jobs} == {identity.lower()}


def test_a_newcomer_is_found_long_before_its_schedd_would_advertise_it(make_pool, release):
    pool = make_pool(release, slots=[pslot(4)], config="NEGOTIATOR_CLAIM_LEASE = 5", timing="default")
    pool.submit("first", 200, seconds=5)
    pool.wait_for_running({"first": 4})

    pool.submit("newcomer", 2)

    pool.wait_for(lambda: pool.running()["newcomer"] == 2, "the newcomer's jobs")


def test_a_claim_that_was_won_by_preemption_ends_with_its_lease(make_pool, release):
    config = 'NEGOTIATOR_CLAIM_LEASE = 4\nRANK = TARGET.AccountingGroup =?= "bea"'
    pool = make_pool(release, slots=[static(1)], config=config)
    pool.submit("ann")
    pool.wait_for_running({"ann": 1})

    pool.submit("bea", 300, seconds=2)

    pool.wait_for(lambda: len(re.findall(r"Matched \S+ bea@", pool.log())) > 1, "a second match for bea")
