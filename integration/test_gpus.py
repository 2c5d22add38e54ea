"""Machines whose cards differ, declared to real startds as `condor_gpu_discovery` would."""

import os
import tempfile

import pytest

from negotiator.lab.layout import pslot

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
