"""Faults that show only in a large pool or a long run."""

import time

from benchmarks.slots import SlotMaker
from benchmarks.workloads import FILL
from integration.administration import journal, userprio
from integration.wire import UPDATE_STARTD_AD, advertising
from negotiator.accounting import journal_format
from negotiator.lab.layout import pslot, static
from negotiator.lab.pool import PATIENCE

SHORT_JOBS = 100  # 1000 take 20 minutes
COMPACTED_AT = 10_000


def saved(pool):
    return journal_format.parse(journal(pool).read_bytes())


def test_dynamic_slots_that_come_and_go_leave_nothing_in_the_saved_state(make_pool, newest):
    config = f"""
        CLAIM_WORKLIFE = 0
        NEGOTIATOR_INTERVAL = 1
        UPDATE_INTERVAL = 1
        MAX_ACCOUNTANT_DATABASE_SIZE = {COMPACTED_AT}
    """
    pool = make_pool(newest, slots=[pslot(4)], config=config)
    sizes = []

    def jobs_have_ended():
        sizes.append(journal(pool).stat().st_size)
        return not pool.jobs("ProcId")

    pool.submit("a", SHORT_JOBS, seconds=1)  # A claim less than a second old would be used again.
    pool.wait_for(lambda: journal(pool).exists() and "Resource." in journal(pool).read_text(), "a claim to be saved")
    pool.wait_for(jobs_have_ended, "the jobs to end", PATIENCE + 3 * SHORT_JOBS)

    pool.wait_for(lambda: "Number of Resources Used: 0" in userprio(pool, "-getreslist a@test"), "the usage to end")
    pool.wait_for(lambda: not any(key.startswith("Resource.") for key in saved(pool).records), "the file to follow")
    assert pool.log("startd").count("New dSlot") >= 0.9 * SHORT_JOBS
    assert max(sizes) < 2 * COMPACTED_AT
    assert saved(pool).sequence > 2
    assert "did not start" not in pool.log()


async def advertise_slots(pool, count, startd_port):
    version = pool.run("condor_version").stdout.splitlines()[0]
    async with advertising(pool, UPDATE_STARTD_AD, SlotMaker(FILL, startd_port, version, int(time.time())).ads(count)):
        pool.wait_for(lambda: len(pool.ads("Machine", "Name", constraint="Site =!= undefined")) == count, "the ads")


async def test_on_5000_slots_the_last_100_of_3000_distinct_requests_run(make_pool, newest, silent_port):
    """A real startd has 110 of the slots, and they rank first. The others fit as well, but exist only as ads."""
    config = """
        NEGOTIATOR_MAX_TIME_PER_SUBMITTER = 20
        NEGOTIATOR_PRE_JOB_RANK = Site =?= undefined
        UPDATE_INTERVAL = 300
    """
    pool = make_pool(newest, slots=[static(110)], hold_negotiator=True, config=config)
    await advertise_slots(pool, 4890, silent_port)
    disk = "ifThenElse($(Process) < 2900, 1000000000000, 1000) + $(Process)"
    pool.submit("a", 3000, request_disk=disk, should_transfer_files="YES")
    pool.submit("b", 10, should_transfer_files="YES")

    pool.start_negotiator()

    pool.wait_for_running({"a": 100, "b": 10})
    assert "Public ads include 2 submitter, 5000 startd" in pool.log()
    pool.wait_for(lambda: "Rejected 1.0 " in pool.log(), "the first request to be given its reason")
