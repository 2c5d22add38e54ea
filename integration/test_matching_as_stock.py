"""Recipes under which stock starts a job, because of something beyond the two ads' Requirements."""

import sys

import pytest

from negotiator.lab.layout import pslot, static

both = pytest.mark.parametrize("negotiator", ["stock", "ours"])
CREATE_OCU = """
import classad2, getpass, htcondor2
wanted = {"Owner": getpass.getuser(), "RequestCpus": 1, "RequestMemory": 128, "RequestDisk": 10240}
assert htcondor2.Schedd().create_ocu(classad2.ClassAd(wanted))["Result"] == 0
"""


@both
def test_a_slot_sees_the_negotiators_match_expressions(make_pool, release, negotiator):
    config = """
        NegotiatorName = "home"
        NEGOTIATOR_MATCH_EXPRS = NegotiatorName
        START = NegotiatorMatchExprNegotiatorName =?= "home"
    """
    pool = make_pool(release, negotiator=negotiator, slots=[static(1)], config=config)

    pool.submit("ann")

    pool.wait_for_running({"ann": 1})


@both
def test_common_files_take_their_disk_once(make_pool, newest, negotiator):
    config = "SLOT_TYPE_1 = cpus=4, memory=4096\nDISK = 46080\nRESERVED_DISK = 0"
    pool = make_pool(newest, negotiator=negotiator, slots=[pslot(4)], config=config)
    common = pool.write("common", "x" * 20 * 2**20)
    transfer = {"should_transfer_files": "YES", "MY.CommonInputFiles": f'"{common}"'}

    pool.submit("ann", 4, request_disk="26MB", **transfer)

    pool.wait_for_running({"ann": 4})
    (machine,) = pool.ads("Machine", "TotalSlotDisk", constraint="PartitionableSlot")
    assert machine["TotalSlotDisk"] < 2 * 26 * 1024


@both
def test_jobs_run_one_after_another_on_their_owners_capacity(make_pool, newest, negotiator):
    config = "NEGOTIATOR_CLAIM_LEASE = 1\nOCU_SUPER_USERS = nobody, root, $(USERNAME)"
    pool = make_pool(newest, negotiator=negotiator, slots=[pslot(4)], config=config)
    pool.submit("ann", 3, seconds=3, accounting_group_user="", **{"MY.OCUWanted": True})
    pool.wait_for_submitters()

    pool.run(sys.executable, "-c", CREATE_OCU)

    pool.wait_for(lambda: not pool.jobs("JobStatus"), "all jobs to end")


def test_a_change_that_was_merged_into_a_slots_ad_is_seen(make_pool, release):
    pool = make_pool(release, slots=[static(1)], config="UPDATE_INTERVAL = 3600\nUPDATE_OFFSET = 0")
    pool.submit("ann", requirements="TARGET.Merged =?= true")
    pool.wait_for_cycles(4)
    (slot,) = pool.ads("Machine", "Name", "MyAddress")
    change = f'MyType = "Machine"\nName = "{slot["Name"]}"\nMyAddress = "{slot["MyAddress"]}"\nMerged = true\n'

    pool.run("condor_advertise", "MERGE_STARTD_AD", stdin=change)

    pool.wait_for(lambda: "Matched 1.0" in pool.log(), "the match")


@both
def test_a_small_group_that_is_sorted_first_starts_its_job_at_once(make_pool, release, negotiator):
    config = """
        GROUP_NAMES = monitoring, production
        GROUP_QUOTA_DYNAMIC_monitoring = 0.01
        GROUP_QUOTA_DYNAMIC_production = 0.99
        GROUP_ACCEPT_SURPLUS = true
        GROUP_AUTOREGROUP = true
        GROUP_SORT_EXPR = ifThenElse(AccountingGroup =?= "monitoring", 0, 1)
    """
    pool = make_pool(release, negotiator=negotiator, slots=[static(20)], config=config, hold_negotiator=True)
    pool.submit("production.ann", 40)
    pool.submit("monitoring.bea")

    pool.start_negotiator()

    pool.wait_for_running({"production.ann": 19, "monitoring.bea": 1})
