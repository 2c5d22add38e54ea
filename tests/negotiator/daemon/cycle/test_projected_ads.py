"""Slots that no job can take are fetched in brief."""

import pytest

from negotiator.planning.values.slots import is_projected
from protocol.commands import Command
from tests.negotiator.daemon.cycle.test_collector import fail

FAVOURITES = "TARGET.Project =?= 1"


def filled(pool, **attributes):
    pool.add_slots(cpus=2, partitionable=True, **attributes)
    pool.submit("old", 2, seconds=100)
    pool.cycle()
    pool.wait(10)


def brief(slots):
    return [is_projected(slot.ad) for slot in slots if slot.parent]


@pytest.mark.parametrize(
    ("knobs", "rank", "expected"),
    [
        ({}, "0.0", True),
        ({}, FAVOURITES, False),
        ({"PREEMPTION_REQUIREMENTS": "true"}, "0.0", False),
        ({"NEGOTIATOR_CONSIDER_PREEMPTION": "false"}, FAVOURITES, True),
    ],
)
def test_dynamic_slots_are_whole_if_a_job_could_take_them_and_are_charged_either_way(pool, knobs, rank, expected):
    pool.configure(**knobs)
    filled(pool, Rank=rank)

    assert brief(pool.cycle().snapshot.slots) == [expected] * 2
    assert pool.charged() == {"old": 2}


def test_a_slot_that_loses_its_rank_between_two_queries_is_still_charged(pool):
    filled(pool, Rank=FAVOURITES)
    pool.configure()
    queries = []

    def before_answer(command):
        queries.append(command)
        if queries.count(Command.QUERY_STARTD_ADS) == 2 and command == Command.QUERY_STARTD_ADS:
            for key, machine in pool.machines.items():
                machine.set({"Rank": "0.0"})
                pool.advertise(key)

    pool.collector.before_answer = before_answer
    pool.submit("owner", Project="1")

    assert brief(pool.cycle().snapshot.slots) == [True, True]
    assert pool.running() == pool.charged() == {"old": 2}


def test_brief_ads_are_completed_only_while_the_claim_lasts_and_the_collector_answers(pool):
    filled(pool)
    slots = pool.cycle().snapshot.slots

    assert brief(pool.with_whole_ads(slots)) == [False, False]

    pool.collector.before_answer = fail
    assert pool.with_whole_ads(slots) == slots

    pool.collector.before_answer = lambda command: None
    pool.wait(100)
    assert brief(pool.with_whole_ads(slots)) == [True, True]
