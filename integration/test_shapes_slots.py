"""Kinds of slot: custom resources, consumption policies, claimed partitionable slots, and sleeping machines."""

import re
from collections import Counter

import pytest

from integration.administration import records, turn_off, turn_on
from integration.steering import (
    BRISK,
    assert_settles_at,
    borrowed,
    busy_slots,
    hosts,
    matches_by_cycle,
    together,
)
from negotiator.lab.layout import pslot, static

RESOURCES = """
MACHINE_RESOURCE_GPUs = GPU-a, GPU-b
MACHINE_RESOURCE_Tapes = 3
"""


class TestTwoPartitionableMachines:
    @pytest.fixture(scope="class")
    @classmethod
    def shared_pool(cls, make_shared_pool, release):
        return make_shared_pool(release, slots=[pslot(4), pslot(4, startd=2)], config=BRISK + RESOURCES)

    @pytest.fixture
    def pool(self, shared_pool):
        with borrowed(shared_pool):
            yield shared_pool

    def test_gpus_and_custom_resources_run_out_before_the_cores(self, pool):
        with together(pool):
            pool.submit("ann", 5, request_gpus=1)
            pool.submit("bea", 5, request_gpus=1)
            pool.submit("cy", 5, request_tapes=2)

        assert_settles_at(pool, {"ann": 2, "bea": 2, "cy": 2})
        gpus = [slot["AssignedGPUs"] for slot in busy_slots(pool, 6, "AssignedGPUs") if slot.get("AssignedGPUs")]
        assert sorted(gpus) == ["GPU-a", "GPU-a", "GPU-b", "GPU-b"]

    @pytest.mark.parametrize(("depth_first", "machines"), [(False, 2), (True, 1)])
    def test_depth_first_fills_one_machine_before_the_next(self, make_pool, release, depth_first, machines):
        """In a pool of its own, because another test's last match could keep a machine in doubt."""
        config = f"NEGOTIATOR_PRE_JOB_RANK = Cpus\nNEGOTIATOR_DEPTH_FIRST = {depth_first}"
        pool = make_pool(release, slots=[pslot(4), pslot(4, startd=2)], config=config)

        pool.submit("dee", 4)

        busy_slots(pool, 4)
        assert len(hosts(pool)) == machines

    def test_without_single_job_matches_users_still_share_the_machines(self, pool):
        since = len(pool.log())
        with together(pool, "NEGOTIATOR_SINGLE_JOB_MATCHES = false"):
            pool.submit("eve", 10)
            pool.submit("fay", 10)

        assert_settles_at(pool, {"eve": 4, "fay": 4})
        assert "(single job)" not in pool.log()[since:]


def test_a_consumption_policy_decides_the_cut_and_each_claim_id_serves_once(make_pool, release):
    config = """
        CONSUMPTION_POLICY = true
        CONSUMPTION_CPUS = quantize(TARGET.RequestCpus, {2})
        NUM_CLAIMS = 3
        NEGOTIATOR_FOLLOW_UP_TIME = 0
        LICENCE_LIMIT = 3
    """
    pool = make_pool(release, slots=[pslot(8)], config=BRISK + config, hold_negotiator=True)
    pool.submit("ann", 5, concurrency_limits="licence")

    pool.start_negotiator()
    pool.wait_for_running({"ann": 3})
    pool.submit("bea", 5)

    assert_settles_at(pool, {"ann": 3, "bea": 1})
    assert matches_by_cycle(pool) == [{"ann": 3}, {"bea": 1}]
    assert {slot["Cpus"] for slot in busy_slots(pool, 4, "Cpus")} == {2}
    assert records(pool, "WeightedResourcesUsed")["ann@test"] == ["6.0"]


def test_a_partitionable_slot_that_one_schedd_holds_goes_to_its_users_only(make_pool, release):
    config = "ENABLE_CLAIMABLE_PARTITIONABLE_SLOTS = true"
    pool = make_pool(release, slots=[pslot(5)], schedds=2, config=BRISK + config)
    pool.submit("ann")
    pool.wait_for(
        lambda: pool.ads("Machine", "Name", constraint='PartitionableSlot && State == "Claimed"'), "the claim"
    )

    with together(pool):
        pool.submit("outsider", schedd=2)
        pool.submit("bea", 3)

    assert_settles_at(pool, {"ann": 1, "bea": 3})
    assert sum(matches_by_cycle(pool), Counter()) == {"ann": 1, "bea": 3}
    usage = records(pool, "WeightedResourcesUsed")
    assert (usage["ann@test"], usage["bea@test"]) == (["1.0"], ["3.0"])


def test_sleeping_machines_are_marked_as_wanted_as_stock_marks_them(make_pool, release):
    pool = make_pool(release, negotiator="stock", slots=[static(1)], config=f"{BRISK}NEGOTIATOR_NAME = cm@localhost")
    awake = pool.run("condor_status", "-long").stdout.strip()
    pool.submit("ann")
    busy_slots(pool, 1)

    def marks(machine):
        """What a match to slot 2 of a new sleeping machine adds to the ads of its two slots."""
        for number in (1, 2):
            changes = f'Name = "slot{number}@{machine}"\nSlotID = {number}\nMachine = "{machine}"\nOffline = true\n'
            pool.run("condor_advertise", "UPDATE_STARTD_AD", pool.write("asleep.ad", f"{awake}\n{changes}"))
        pool.submit("ann", 3, requirements=f'Name == "slot2@{machine}"')
        wanted = f'Machine == "{machine}" && slot2_MachineLastMatchTime > 0'
        pool.wait_for(lambda: pool.ads("Machine", "Name", constraint=wanted), "the first slot to be marked")
        ads = pool.run("condor_status", "-long", "-constraint", f'Machine == "{machine}"').stdout
        pool.run("condor_rm", "-constraint", "JobStatus == 1")
        found = re.findall(r"^(Name|\w*Match(?:es|Count|Time)) = (.*)", ads.replace(machine, "machine"), re.MULTILINE)
        return sorted((name, re.sub(r"\d{10}|(?<=AutoclusterID = )\d+| ", "", text)) for name, text in found)

    stocks = marks("first")
    turn_off(pool)
    turn_on(pool, "ours")

    assert marks("second") == stocks
    assert "OfflineMatches" in dict(stocks)
    assert pool.running() == {"ann": 1}
