"""Our collector and schedd clients against real daemons."""

import os
import signal
import socket
from contextlib import closing
from functools import partial

import pytest

from integration.wire import TIMEOUT, ask, client_of, ping, query, security_of, submitters
from negotiator.lab.layout import static
from protocol.ad import Ad
from protocol.address import Address
from protocol.collector import Collectors
from protocol.commands import Command
from protocol.negotiate import Schedds, inform_startd
from protocol.private import ADMIN_CAPABILITY
from protocol.server import CommandServer
from protocol.transport.listeners import bind_endpoint, shared_port_address


@pytest.fixture(scope="module")
def pool(make_shared_pool, release):
    config = "DAEMON_SOCKET_DIR = $(LOCK)/sockets\nSEC_ENABLE_REMOTE_ADMINISTRATION = true"
    pool = make_shared_pool(release, negotiator=None, slots=[static(3)], config=config)
    pool.submit("ann", 3, priority=5)
    pool.submit("bob", 1)
    pool.wait_for_submitters()
    return pool


def header(submitter):
    return Ad.of(Owner=submitter.string("Name"), AutoClusterAttrs="JobPrio", SubmitterTag="", MatchCaps="MatchDiag3")


async def submitter(pool, client, user):
    return next(ad for ad in await submitters(pool, client) if ad.string("Name").startswith(user))


async def slot_and_claim(pool, client, number):
    named = query("Machine", f'Name == "slot{number}@node1@localhost"')
    [slot] = await ask(pool, client, Command.QUERY_STARTD_ADS, named)
    [private] = await ask(pool, client, Command.QUERY_STARTD_PVT_ADS, named)
    return slot, private.string("ClaimId") or private.string("Capability")


async def test_a_private_query_brings_capabilities_but_no_administrator_key(pool):
    both = query("Submitter,Machine", SendPrivateAttributes=True)

    ads = await ask(pool, client_of(pool), Command.QUERY_MULTIPLE_PVT_ADS, both)

    assert sorted(ad.string("MyType") for ad in ads) == ["Machine"] * 3 + ["Submitter"] * 2
    assert all("Capability" in ad for ad in ads if ad.string("MyType") == "Submitter")
    assert not any(ADMIN_CAPABILITY in ad for ad in ads)


async def test_odd_and_long_text_survives_the_collector(pool):
    texts = {"Odd": 'tab\t "quoted" back\\slash é', "Long": "x" * 200_000, "Last": "end\\"}
    ads = [Ad.of(texts, MyType="Accounting", Name=f"user{n}", NegotiatorName="test") for n in range(3)]
    client = client_of(pool)

    with closing(Collectors(client, [Address.parse(pool.collector)], TIMEOUT)) as collectors:
        await collectors.update(Command.UPDATE_ACCOUNTING_AD, ads[0])
        await collectors.update_each(Command.UPDATE_ACCOUNTING_AD, ads[1:])
        pool.wait_for(lambda: len(pool.ads("Accounting", "Name")) == 3)

    stored = await ask(pool, client, Command.QUERY_ACCOUNTING_ADS, query("Accounting"))
    assert [{name: ad.string(name) for name in texts} for ad in stored] == [texts] * 3


async def test_a_dead_collector_is_passed_over(pool):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        addresses = [Address(*unused.getsockname()), Address.parse(pool.collector)]
        with closing(Collectors(client_of(pool), addresses, TIMEOUT)) as collectors:
            assert len(await collectors.query(Command.QUERY_STARTD_ADS, query("Machine"))) == 3
            ad = Ad.of(MyType="Negotiator", Name="spare", MyAddress="<127.0.0.1:1>")
            await collectors.update(Command.UPDATE_NEGOTIATOR_AD, ad)
            pool.wait_for(lambda: pool.ads("Negotiator", "Name"))


async def test_a_match_made_over_the_capability_starts_the_job(pool):
    ann = await submitter(pool, client_of(pool), "ann")
    slot, claim = await slot_and_claim(pool, client_of(pool), 1)
    without_credentials = client_of(pool, SEC_DEFAULT_AUTHENTICATION_METHODS="PASSWORD")
    arguments = ann.string("ScheddIpAddr"), header(ann), ann.string("Capability")

    with closing(Schedds(without_credentials, TIMEOUT, 10)) as schedds:
        async with schedds.conversation(*arguments) as first:
            [request] = await first.requests(10)
        async with schedds.conversation(*arguments) as second:
            job = {"_condor_RESOURCE_CLUSTER": request["ClusterId"], "_condor_RESOURCE_PROC": request["ProcId"]}
            await second.match(claim, slot.updated(job))
        pool.wait_for_running({"ann": 1})

    assert (request.integer("_condor_RESOURCE_COUNT"), request.integer("JobPrio")) == (3, 5)
    assert first.exhausted and second.stream is first.stream


async def test_a_rejection_reaches_the_job_after_a_stale_capability(pool):
    client = client_of(pool)
    bob = await submitter(pool, client, "bob")

    with closing(Schedds(client, TIMEOUT, 10)) as schedds:
        async with schedds.conversation(bob.string("ScheddIpAddr"), header(bob), "gone#[]0123") as talk:
            [job] = await talk.requests(1)
            ids = [job.integer(name) for name in ("AutoClusterId", "ClusterId", "ProcId")]
            details = Ad.of(Reason="a|b") if job.integer("WantMatchDiagnostics") == 3 else None
            await talk.reject("a|b", *ids, details)
        [rejected] = pool.wait_for(lambda: pool.jobs("LastRejMatchReason", constraint="LastRejMatchTime > 0"))

    assert rejected["LastRejMatchReason"].strip() == "a/b"


async def test_a_schedd_with_nothing_to_offer_ends_the_conversation_and_keeps_the_socket(pool):
    client = client_of(pool)
    bob = await submitter(pool, client, "bob")
    address = bob.string("ScheddIpAddr")

    with closing(Schedds(client, TIMEOUT, 10)) as schedds:
        async with schedds.conversation(address, header(bob).updated({"NegotiatorJobConstraint": "false"})) as empty:
            assert await empty.requests(5) == []
        async with schedds.conversation(address, header(bob)) as talk:
            assert len(await talk.requests(5)) == 1

    assert empty.closed and talk.stream is empty.stream


async def test_a_job_query_is_filtered_projected_and_limited(pool):
    ann = await submitter(pool, client_of(pool), "ann")
    schedds = Schedds(client_of(pool), TIMEOUT, 10)

    jobs = await schedds.jobs(ann.string("ScheddIpAddr"), "JobPrio == 5", ["ProcId", "JobPrio"], 2)

    assert [(set(job), job.integer("JobPrio")) for job in jobs] == [({"ProcId", "JobPrio"}, 5)] * 2


async def test_match_info_puts_the_slot_in_the_matched_state(pool):
    client = client_of(pool)
    slot, claim = await slot_and_claim(pool, client, 3)

    await inform_startd(client, slot.string("StartdIpAddr"), claim, TIMEOUT)

    matched = pool.wait_for(lambda: pool.ads("Machine", "Name", constraint='State == "Matched"'))
    assert matched == [{"Name": slot.string("Name")}]


async def test_tools_reach_an_endpoint_of_our_own_through_the_shared_port(pool):
    path = pool.folder / "lock/sockets/by_hand"
    ad_file = pool.run("condor_config_val", "SHARED_PORT_DAEMON_AD_FILE").stdout.strip()
    with closing(CommandServer(security_of(pool))) as server:
        server.listen(bind_endpoint(path), "by_hand")
        path.chmod(0o777)
        address = shared_port_address(pool.folder / ad_file, "by_hand")

        assert await ping(pool, address, "ADMINISTRATOR") == f"{pool.user.pw_name}@test"


async def test_a_schedd_behind_ccb_calls_back_a_passing_port_and_the_daemons_own(make_pool, release):
    config = "SCHEDD.CCB_ADDRESS = $(COLLECTOR_HOST)\nSCHEDD.USE_SHARED_PORT = false\nSCHEDD.PRIVATE_NETWORK_NAME = far"
    pool = make_pool(release, slots=[static(1)], config=config, hold_negotiator=True)
    pool.submit("ann")
    pool.wait_for(lambda: pool.ads("Submitter", "Name", constraint='regexp("CCBID", ScheddIpAddr)'))
    client = client_of(pool)
    ann = await submitter(pool, client, "ann")
    address = Address.parse(ann.string("ScheddIpAddr"))

    with closing(Schedds(client, TIMEOUT, 10)) as schedds:
        async with schedds.conversation(address, header(ann)) as talk:
            assert len(await talk.requests(5)) == 1
    assert talk.stream.peer.address.port != address.port

    pool.start_negotiator()
    pool.wait_for_running({"ann": 1})


def test_a_pool_on_ipv6_alone_runs_a_job_and_reaches_us(make_pool, release):
    config = """
        ENABLE_IPV4 = false
        ENABLE_IPV6 = true
        NETWORK_INTERFACE = ::1
        CONDOR_HOST = [::1]
        COLLECTOR_HOST = [::1]:$(SHARED_PORT_PORT)
    """
    pool = make_pool(release, slots=[static(1)], config=config)

    pool.submit("ann")

    pool.wait_for_running({"ann": 1})
    assert pool.ads("Negotiator", "MyAddress")[0]["MyAddress"].startswith("<[::1]:")
    assert "ann@test" in pool.run("condor_userprio", "-negotiator", "-allusers").stdout


async def test_an_update_reaches_every_collector(make_pool, oldest, newest):
    pools = [make_pool(release, negotiator=None, schedds=0) for release in (oldest, newest)]

    with closing(Collectors(client_of(pools[0]), [Address.parse(p.collector) for p in pools], TIMEOUT)) as collectors:
        await collectors.update(Command.UPDATE_ACCOUNTING_AD, Ad.of(MyType="Accounting", Name="ann"))

    for pool in pools:
        assert pool.wait_for(partial(pool.ads, "Accounting", "Name")) == [{"Name": "ann"}]


async def test_updates_and_queries_go_on_after_the_collector_restarts(make_pool, release):
    pool = make_pool(release, negotiator=None, schedds=0, config="MASTER_BACKOFF_CONSTANT = 1")
    with closing(Collectors(client_of(pool), [Address.parse(pool.collector)], TIMEOUT)) as collectors:

        async def publish_and_read(name):
            await collectors.update(Command.UPDATE_ACCOUNTING_AD, Ad.of(MyType="Accounting", Name=name))
            pool.wait_for(lambda: pool.ads("Accounting", "Name"))
            return [
                ad.string("Name") for ad in await collectors.query(Command.QUERY_ACCOUNTING_ADS, query("Accounting"))
            ]

        assert await publish_and_read("before") == ["before"]
        old = pool.pid("collector")
        os.kill(old, signal.SIGKILL)
        pool.wait_for(lambda: pool.pid("collector") != old and not pool.run("condor_status", check=False).returncode)

        assert await publish_and_read("after") == ["after"]
