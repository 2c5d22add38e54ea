"""A real schedd that is slow, stalls or never reads, by way of a relay between it and the negotiator."""

from contextlib import ExitStack

import pytest

from integration.faults import claims, first_cycle, held_by
from integration.relay import Fault, Relay
from integration.wire import UPDATE_SUBMITTOR_AD, advertising
from negotiator.lab.layout import HOST, static
from protocol.ad import Ad
from protocol.address import Address

REQUESTS = 20
"""Each is one packet. The handshake before them has fewer than ten."""
GIVEN_UP = "b@test at relayed, and that schedd's other submitters: timed out after 10 s waiting for"


async def advertise_relay(pool, relay):
    """Schedd 2's submitters once more, at the relay's address."""
    originals = pool.ads("Submitter", constraint='ScheddName == "schedd2@localhost"')
    endpoint = Address.parse(originals[0]["ScheddIpAddr"]).parameter("sock")
    address = str(Address(HOST, relay.port).behind_shared_port(endpoint))
    schedd = {"MyType": "Submitter", "ScheddName": "relayed", "MyAddress": address, "ScheddIpAddr": address}
    updates = [[Ad.of(schedd, Name=ad["Name"], IdleJobs=ad["IdleJobs"], RunningJobs=0)] for ad in originals]
    async with advertising(pool, UPDATE_SUBMITTOR_AD, updates):
        pool.wait_for(lambda: len(pool.ads("Submitter", "Name", constraint='ScheddName == "relayed"')) == 2, "the ads")


@pytest.fixture
def pool_struck_by(make_pool, newest):
    """Four slots. User a waits at schedd 1, and b and c behind the relay. Returns once the fault has begun."""

    async def make(fault, config):
        config += '\nNEGOTIATOR_SUBMITTER_CONSTRAINT = ScheddName != "schedd2@localhost"'
        # FS authentication does not work through a relay.
        pool = make_pool(newest, slots=[static(4)], schedds=2, hold_negotiator=True, config=config, security="token")
        pool.submit("a", 4)
        pool.submit("b", REQUESTS, schedd=2, request_memory="16 + $(Process)")
        pool.submit("c", 4, schedd=2)
        pool.wait_for_submitters()
        relay = relays.enter_context(Relay(pool.port, fault))
        await advertise_relay(pool, relay)
        pool.start_negotiator()
        pool.wait_for(lambda: pool.ads("Negotiator", "Name"), "the negotiator's ad")
        pool.wait_for(relay.has_struck.is_set, "the fault")
        return pool

    with ExitStack() as relays:
        yield make


def check_that_only_its_own_users_suffer(pool, verdict):
    """`verdict` is what the log says when the negotiator has waited enough."""
    assert held_by(pool, "b") == 0
    assert verdict not in pool.log(), "the command was answered only after the wait"

    pool.wait_for(pool.cycles, "the first cycle")
    pool.wait_for(lambda: claims(pool) == {"a@test": 4}, "a's jobs to run")
    assert [held_by(pool, user) for user in "abc"] == [4, 0, 0]

    pool.run("condor_rm", "-all", "-name", "schedd1@localhost")
    pool.wait_for(lambda: pool.running().keys() == {"b", "c"}, "the schedd to be served now that it is well")


async def test_a_slow_schedd_is_cut_off_by_its_budget_and_its_matches_go_to_others(pool_struck_by):
    config = "NEGOTIATOR_MAX_TIME_PER_SCHEDD = 10\nNEGOTIATOR_TIMEOUT = 120"
    pool = await pool_struck_by(Fault(slow_packets=REQUESTS + 1, lag=0.5), config)

    check_that_only_its_own_users_suffer(pool, "Out of time")

    cut_off = first_cycle(pool, "Out of time")
    assert len(cut_off) == 2 and all("at relayed (NEGOTIATOR_MAX_TIME_PER_SCHEDD)" in line for line in cut_off)
    assert not first_cycle(pool, "Error")


async def test_a_schedd_that_stalls_in_its_list_costs_one_timeout(pool_struck_by):
    pool = await pool_struck_by(Fault(stalls_in_packet=REQUESTS - 2), "NEGOTIATOR_TIMEOUT = 10")

    check_that_only_its_own_users_suffer(pool, "Error")

    (error,) = first_cycle(pool, "Error")
    assert f"{GIVEN_UP} requests from" in error


async def test_a_schedd_that_never_reads_its_matches_costs_one_timeout_and_they_go_to_others(pool_struck_by):
    padding = [f"Padding{number}" for number in range(8)]
    large_slots = [f"STARTD_ATTRS = {' '.join(padding)}", *(f'{name} = "{"x" * 60_000}"' for name in padding)]
    pool = await pool_struck_by(Fault(deaf_from_size=60_000), "\n".join(["NEGOTIATOR_TIMEOUT = 10", *large_slots]))

    check_that_only_its_own_users_suffer(pool, "Error")

    (error,) = first_cycle(pool, "Error")
    assert GIVEN_UP in error and error.endswith(" to read")
