"""A real collector whose slot ads disagree, lack their private half, or come twice."""

import pytest

from integration.faults import held_by
from integration.wire import UPDATE_STARTD_AD, advertising, ask, client_of, query
from negotiator.lab.layout import HOST, static
from protocol.ad import Ad
from protocol.commands import Command

REAL_SLOTS = ["slot1@node1@localhost", "slot2@node1@localhost"]


@pytest.fixture
def pool(make_pool, newest):
    """Four jobs for two real slots. A slot that exists only as an ad would be taken first."""
    pool = make_pool(newest, slots=[static(2)], hold_negotiator=True, config="NEGOTIATOR_PRE_JOB_RANK = Imaginary ?: 0")
    pool.submit("a", 4)
    return pool


@pytest.fixture
async def imaginary(pool, silent_port):
    """Makes public ads from a real, unclaimed slot's."""
    model, _ = await ask(pool, client_of(pool), Command.QUERY_STARTD_ADS, query("Machine"))

    def make(name, host=HOST, **values):
        address = f"<{host}:{silent_port}>"
        own = Ad.of(Name=name, MyAddress=address, StartdIpAddr=address, Imaginary=True, **values)
        return model.without(["LastHeardFrom"]).updated(dict(own))

    return make


def with_claim_id(public, sequence_number):
    name, address = public.string("Name"), public.string("MyAddress")
    claim_id = f"{address}#1#1#made-up"
    return public, Ad.of(Name=name, MyAddress=address, Capability=claim_id, UpdateSequenceNumber=sequence_number)


def claimed_by(user):
    return {"State": "Claimed", "Activity": "Busy", "RemoteUser": f"{user}@test"}


def matched_slots(pool):
    return sorted(line.split()[-1] for line in pool.log().splitlines() if " Matched " in line)


def check_that_the_real_slots_alone_are_matched(pool):
    pool.wait_for_running({"a": 2})
    pool.wait_for_cycles()
    assert matched_slots(pool) == REAL_SLOTS
    assert not any(alarm in pool.log() for alarm in ("Traceback", "Aborting", "Bug:", "has no claim id"))


async def test_a_slot_is_not_matched_until_it_has_a_private_ad_that_agrees(pool, imaginary):
    updates = [
        with_claim_id(imaginary("torn@x", UpdateSequenceNumber=8), 7),
        [imaginary("free@x")],
        [imaginary("held@x", **claimed_by("holder"))],
    ]
    async with advertising(pool, UPDATE_STARTD_AD, updates):
        pool.wait_for(lambda: len(pool.ads("Machine", "Name")) == 5, "the ads")

    pool.start_negotiator()

    check_that_the_real_slots_alone_are_matched(pool)
    assert "Got ads: 6 public and 3 private" in pool.log()
    assert [held_by(pool, user) for user in ("a", "holder")] == [2, 1]

    async with advertising(pool, UPDATE_STARTD_AD, [with_claim_id(imaginary("torn@x", UpdateSequenceNumber=9), 9)]):
        pool.wait_for(lambda: "torn@x" in matched_slots(pool), "the slot to be matched")
    assert "free@x" not in matched_slots(pool)


async def test_of_two_ads_for_a_slot_the_newer_counts(pool, imaginary):
    """A real collector keeps one ad of a name, so it is the negotiator's memory that could count both."""
    async with advertising(pool, UPDATE_STARTD_AD, [[imaginary("twice@x", **claimed_by("older"))]]):
        pool.wait_for(lambda: len(pool.ads("Machine", "Name")) == 3, "the first ad")
    pool.start_negotiator()
    check_that_the_real_slots_alone_are_matched(pool)
    assert held_by(pool, "older") == 1

    async with advertising(pool, UPDATE_STARTD_AD, [[imaginary("twice@x", "127.0.0.2", **claimed_by("newer"))]]):
        pool.wait_for(lambda: pool.ads("Machine", "Name", constraint='RemoteUser == "newer@test"'), "the second ad")

    check_that_the_real_slots_alone_are_matched(pool)
    assert [held_by(pool, user) for user in ("a", "older", "newer")] == [2, 0, 1]
    assert "submitter, 4 startd" not in pool.log()
