"""Reservations and backfill on real daemons. `benchmarks/scenarios` has the same at default timing."""

import pytest

from integration.asking import why
from negotiator.lab.layout import pslot


@pytest.mark.parametrize("bound", ["allowed_job_duration", "allowed_execute_duration"])
def test_short_jobs_use_held_cores_until_a_bounded_job_ends_and_the_wide_job_starts(make_pool, release, bound):
    pool = make_pool(release, slots=[pslot(4)])
    pool.submit("blocker", seconds=40, **{bound: 60})
    pool.wait_for_running({"blocker": 1})
    wide = pool.submit("wide", request_cpus=4)
    assert why(pool, wide, kind="waiting_for_room")["cause"]["figures"]["free"] == 3

    unbounded = pool.submit("small", 5, priority=1)
    pool.submit("small", 60, seconds=3, **{bound: 15})

    pool.wait_for(lambda: pool.running()["small"] >= 2, "backfill")
    assert why(pool, unbounded, kind="slots_reserved")["cause"]["figures"]["submitter"] == "wide@test"
    pool.wait_for_running({"wide": 1})
    assert not pool.jobs("ProcId", constraint=f"ClusterId == {unbounded} && NumJobStarts > 0")


def test_bounds_split_no_autocluster_while_nothing_is_reserved(make_pool, release):
    pool = make_pool(release, slots=[pslot(1)])
    pool.submit("ann", 6, allowed_job_duration="$INT(bound)", bound="1000 + $(Process)")
    pool.wait_for_running({"ann": 1})
    pool.wait_for_cycles(2)

    assert len({job["AutoClusterId"] for job in pool.jobs("AutoClusterId", constraint="JobStatus == 1")}) == 1


def test_a_draining_machine_is_not_held(make_pool, release):
    config = "MAXJOBRETIREMENTTIME = 3600"
    pool = make_pool(release, slots=[pslot(4), pslot(4, startd=2)], config=config)
    pool.submit("small", 1, requirements='TARGET.Name == "slot1@node1@localhost"')
    pool.submit("small", 3, requirements='TARGET.Name == "slot1@node2@localhost"')
    pool.wait_for_running({"small": 4})
    pool.run("condor_drain", "slot1@node1@localhost")
    pool.wait_for(lambda: pool.ads("Machine", "Name", constraint="Draining =?= true"), "the draining")

    wide = pool.submit("wide", request_cpus=4)

    assert why(pool, wide, kind="waiting_for_room")["cause"]["figures"]["slot"] == "slot1@node2@localhost"
