"""Machines whose cards differ, declared to real startds as `condor_gpu_discovery` would."""

import json
import os
import re
import tempfile

import pytest

from integration.administration import journal, turn_off
from integration.asking import why
from integration.steering import together
from negotiator.lab.layout import Slots, pslot, static

NEEDS_A_LARGE_CARD = {"request_gpus": 1, "require_gpus": "GlobalMemoryMb >= 40000"}
SMALL, LARGE = 8000, 80000


@pytest.fixture
def cards():
    """Gives the configuration of startds that have cards of these sizes."""
    with tempfile.NamedTemporaryFile("w") as file:

        def config(*sizes):
            names = [f"GPU-{number:08x}" for number in range(1, len(sizes) + 1)]
            print(f'DetectedGPUs="{", ".join(names)}"', file=file)
            for name, size in zip(names, sizes, strict=True):
                print(f'{name.replace("-", "_")}=[ id="{name}"; GlobalMemoryMb={size}; ]', file=file, flush=True)
            os.chmod(file.name, 0o644)
            return f"MACHINE_RESOURCE_INVENTORY_GPUs = /bin/cat {file.name}\n"

        yield config


def test_jobs_that_need_the_one_large_card_of_each_machine_start_at_once(make_pool, release, cards):
    config = cards(SMALL, LARGE, SMALL, SMALL) + "NEGOTIATOR_INTERVAL = 3600\nNEGOTIATOR_CYCLE_DELAY = 3600\n"
    slots = [pslot(4, startd=number) for number in (1, 2, 3, 4)]
    pool = make_pool(release, slots=slots, config=config + "NEGOTIATOR_FOLLOW_UP_TIME = 0", hold_negotiator=True)
    pool.submit("ann", 4, **NEEDS_A_LARGE_CARD)

    pool.start_negotiator()

    pool.wait_for_running({"ann": 4})


def test_two_equal_users_get_one_large_card_each(make_pool, release, cards):
    pool = make_pool(release, slots=[pslot(8)], config=cards(SMALL, SMALL, LARGE, LARGE), hold_negotiator=True)
    pool.submit("ann", 4, **NEEDS_A_LARGE_CARD)
    pool.submit("bea", 4, **NEEDS_A_LARGE_CARD)

    pool.start_negotiator()

    pool.wait_for_running({"ann": 1, "bea": 1})


@pytest.mark.parametrize("wish", [NEEDS_A_LARGE_CARD, {"request_gpus": 1}], ids=["large", "any"])
def test_a_job_whose_cards_are_all_in_use_is_told_who_holds_them(make_pool, release, cards, wish):
    pool = make_pool(release, slots=[pslot(8)], config=cards(SMALL, LARGE))
    pool.submit("ann", 1 if "require_gpus" in wish else 2, **wish)
    pool.wait_for(lambda: not pool.jobs("ProcId", constraint="JobStatus == 1"), "ann's jobs to start")

    answer = why(pool, pool.submit("bea", **wish), kind="slots_busy")

    assert [holder["submitter"] for holder in answer["holders"]] == ["ann@test"]
    assert answer["submitters"][0]["demand"] > 0


def test_a_user_who_fills_the_cpu_class_still_gets_half_of_the_gpus(make_pool, release):
    config = 'NEGOTIATOR_SLOT_CLASS = Kind ?: "cpu"\ngpu.SLOT_WEIGHT = GPUs'
    pool = make_pool(
        release, slots=[pslot(12), Slots(1, 8, True, 2, gpus=4, attributes={"Kind": '"gpu"'})], config=config
    )
    pool.submit("ann", 12, requirements="(TARGET.TotalGPUs ?: 0) == 0")
    pool.wait_for_running({"ann": 12})

    with together(pool):
        pool.submit("ann", 4, request_gpus=1)
        pool.submit("bea", 4, request_gpus=1)

    pool.wait_for_running({"ann": 14, "bea": 2})
    classes = json.loads(pool.run("negotiator", "status", "--json").stdout)["classes"]
    assert {each["name"]: each["size"] for each in classes} == {"cpu": 12, "gpu": 4}
    pool.wait_for(lambda: "SlotClassUsage" in journal(pool).read_text(), "the usage to be saved")
    turn_off(pool)
    cycles = pool.cycles()
    pool.reconfig("NEGOTIATOR = $(SBIN)/condor_negotiator")
    pool.wait_for(lambda: "condor_negotiator" in pool.run("condor_config_val", "-master", "NEGOTIATOR").stdout)
    pool.run("condor_on", "-negotiator")
    pool.wait_for(lambda: pool.cycles() > cycles, "stock to load the file")
    assert re.findall(r"^101 Customer\.(\S+@\S+)", journal(pool).read_text(), re.MULTILINE) == ["ann@test", "bea@test"]


@pytest.mark.parametrize("way", ["classes", "two of stock's negotiators"])
def test_two_classes_share_as_two_negotiators_do(make_pool, newest, way):
    by_classes = 'NEGOTIATOR_SLOT_CLASS = ifThenElse(SlotID <= 8, "a", "b")'
    by_negotiators = """
        NEGOTIATOR_SLOT_CONSTRAINT = SlotID <= 8
        SECOND = $(NEGOTIATOR)
        SECOND_ARGS = -local-name SECOND
        SECOND.NEGOTIATOR_NAME = second
        SECOND.ACCOUNTANT_DATABASE_FILE = $(SPOOL)/second.log
        SECOND.NEGOTIATOR_SLOT_CONSTRAINT = SlotID > 8
    """
    negotiator, config = ("ours", by_classes) if way == "classes" else ("stock", by_negotiators)
    pool = make_pool(newest, negotiator=negotiator, slots=[static(12)], config=config, hold_negotiator=True)
    pool.submit("ann", 4, requirements="TARGET.SlotID > 8")
    pool.submit("ann", 10, requirements="TARGET.SlotID <= 8")
    pool.submit("bea", 20, requirements="TARGET.SlotID > 8")
    pool.wait_for_submitters()

    pool.reconfig("DAEMON_LIST = $(DAEMON_LIST), NEGOTIATOR" + (", SECOND" if negotiator == "stock" else ""))

    pool.wait_for_running({"ann": 10, "bea": 2})
