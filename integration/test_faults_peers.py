"""Real schedds that stop, and a real collector that dies."""

import os
import signal
from contextlib import contextmanager

import pytest

from integration.faults import claims, first_cycle, held_by
from negotiator.lab.layout import WITH_NEGOTIATOR, static


@contextmanager
def stopped(pool, daemon):
    pid = pool.pid(daemon)
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


@pytest.fixture
def two_schedds(make_pool, release):
    """Four slots. User a waits at schedd 1, and users b and c at schedd 2."""
    config = "NEGOTIATOR_TIMEOUT = 10\nSCHEDD_DEBUG = D_FULLDEBUG"
    pool = make_pool(release, slots=[static(4)], schedds=2, hold_negotiator=True, config=config)
    for user, schedd in [("a", 1), ("b", 2), ("c", 2)]:
        pool.submit(user, 4, schedd=schedd)
    pool.wait_for_submitters()
    return pool


def test_a_schedd_that_is_stopped_before_a_cycle_costs_one_timeout_and_is_tried_again(two_schedds):
    pool = two_schedds
    with stopped(pool, "schedd2"):
        pool.reconfig(WITH_NEGOTIATOR)

        (error,) = first_cycle(pool, "Error")
        assert "at schedd2@localhost, and that schedd's other submitters" in error and "timed out after 10 s" in error
        assert len(first_cycle(pool, "Matched 1.")) == 4
        pool.wait_for(lambda: claims(pool) == {"a@test": 4}, "a's jobs to run")

    pool.run("condor_rm", "-all", "-name", "schedd1@localhost")
    pool.wait_for_running({"b": 2, "c": 2})


def test_the_matches_of_a_schedd_that_stops_before_delivery_go_to_others_and_commands_are_answered(two_schedds):
    pool = two_schedds
    patient = "NEGOTIATOR_PREFETCH_REQUESTS_TIMEOUT = 600\nNEGOTIATOR_MAX_TIME_PER_SUBMITTER = 600"
    # While schedd 1 keeps the cycle waiting, schedd 2 sends its requests. Then they change places.
    with stopped(pool, "schedd"):
        pool.reconfig(f"{patient}\n{WITH_NEGOTIATOR}")
        pool.wait_for(lambda: pool.log("schedd2").count("Finished sending RRL") == 2, "schedd 2's requests")
        pool.wait_for(lambda: pool.ads("Negotiator", "Name"), "the negotiator's ad")
        assert "b@test" in pool.run("condor_userprio", "-negotiator", "-allusers").stdout
        assert pool.cycles() == 0
        os.kill(pool.pid("schedd2"), signal.SIGSTOP)

    with stopped(pool, "schedd2"):
        assert len(first_cycle(pool, "Error")) == 1
        pool.wait_for(lambda: claims(pool) == {"a@test": 4}, "a's jobs to run")
        assert [held_by(pool, user) for user in "abc"] == [4, 0, 0]

    # Awake again, the schedd reads its matches and tries claim ids that have been used since.
    pool.wait_for(lambda: "NOT accepted" in pool.log("schedd2"), "the late claim to be refused")
    pool.wait_for_cycles(2)
    assert pool.running() == {"a": 4}
    assert {job["NumShadowStarts"] for job in pool.jobs("NumShadowStarts", constraint="JobStatus == 2")} == {1}


def test_the_collector_is_killed_between_cycles_and_in_the_middle_of_a_query(make_pool, newest):
    pool = make_pool(newest, slots=[static(3)], config="MASTER_BACKOFF_CONSTANT = 3\nMASTER_BACKOFF_FACTOR = 1")
    pool.submit("a")
    pool.wait_for_running({"a": 1})
    negotiator = pool.pid()

    for running, mid_query in [(2, False), (3, True)]:
        collector, known = pool.pid("collector"), len(pool.log())
        if mid_query:
            os.kill(collector, signal.SIGSTOP)
            pool.wait_for(lambda: pool.log().rstrip().endswith("Obtaining ads from collector ..."), "a query")
        os.kill(collector, signal.SIGKILL)
        pool.wait_for(lambda known=known: "Aborting negotiation cycle: " in pool.log()[known:], "a cycle to fail")
        pool.wait_for(lambda: not pool.run("condor_status", "-any", check=False).returncode, "a new collector")
        pool.wait_for(lambda: pool.ads("Scheduler", "Name"), "the schedd's ad")
        pool.submit("a")
        pool.wait_for_running({"a": running})

    assert pool.pid() == negotiator
    assert not any(alarm in pool.log() for alarm in ("Traceback", "did not start"))
