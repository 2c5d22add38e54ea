"""Schedds and collectors that misbehave. The well-behaved ones are real, in integration/."""

import asyncio
from contextlib import asynccontextmanager, closing

import pytest

from protocol import limits
from protocol.ad import Ad
from protocol.collector import Collectors
from protocol.commands import Command, Level
from protocol.errors import Disconnected, Malformed, ProtocolError, TimedOut, TooLarge
from protocol.negotiate import Schedds
from protocol.values import encode
from tests.protocol.peers import TIMEOUT, client, serving, until

JOB = Ad.of(ClusterId=1)


@asynccontextmanager
async def schedd(script, cache_size=5):
    """Gives a function that opens a conversation with a schedd that follows `script` after each first header."""

    async def handler(stream):
        await stream.receive()
        await script(stream)

    async with serving([(Command.NEGOTIATE, Level.NEGOTIATOR, handler)]) as server:
        with closing(Schedds(client(), TIMEOUT, cache_size)) as schedds:
            yield lambda: schedds.conversation(server.address, Ad.of(Owner="ann"))


async def offer_one(stream):
    await stream.receive()
    await stream.send(Command.JOB_INFO, JOB)


async def test_a_kept_socket_that_dies_at_the_question_gets_one_retry():
    async def serves_once(stream):
        await offer_one(stream)
        await stream.receive()
        await stream.receive()

    async with schedd(serves_once) as conversation:
        for _ in range(2):
            async with conversation() as talk:
                assert await talk.requests(1) == [JOB]


async def test_a_match_is_never_sent_twice_and_leaves_without_secrets():
    matches = []

    async def takes_a_match_and_dies(stream):
        await stream.receive()
        await stream.receive()
        match = await stream.receive()
        matches.append((match.integer(), match.string(), match.ad()))

    async with schedd(takes_a_match_and_dies) as conversation:
        async with conversation():
            pass
        with pytest.raises(Disconnected):
            async with conversation() as talk:
                await talk.match("claim", Ad.of(Name="slot", ClaimId="claim"))
                await talk.requests(1)

    assert matches == [(Command.PERMISSION_AND_AD, "claim", Ad.of(Name="slot"))]


async def test_a_schedd_that_stalls_in_mid_list_times_out():
    async def stalls(stream):
        await offer_one(stream)
        await asyncio.Event().wait()

    async with schedd(stalls) as conversation:
        with pytest.raises(TimedOut):
            async with conversation() as talk:
                talk.stream.timeout = 0.1
                await talk.requests(2)


async def test_a_schedd_that_never_reads_times_out():
    async with schedd(lambda stream: asyncio.Event().wait()) as conversation:
        with pytest.raises(TimedOut, match="to read"):
            async with conversation() as talk:
                talk.stream.timeout = 0.1
                for _ in range(1000):
                    await talk.match("claim", Ad.of(Filler="x" * 100_000))


async def test_an_unknown_reply_drops_the_socket():
    async with schedd(lambda stream: stream.send(407)) as conversation:
        with pytest.raises((Malformed, Disconnected)):
            async with conversation() as talk:
                await talk.requests(1)

    assert not talk.stream.reusable


async def test_a_list_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "JOB_LIST_BYTES", 10)
    async with schedd(offer_one) as conversation:
        with pytest.raises(TooLarge):
            async with conversation() as talk:
                await talk.requests(1)


async def test_conversations_with_one_schedd_do_not_overlap():
    events = []

    async def listens(stream):
        while True:
            events.append((await stream.receive()).integer())

    async def reject():
        async with conversation() as talk:
            await asyncio.sleep(0)
            await talk.reject("no", 1, 1, 0)

    async with schedd(listens) as conversation:
        await asyncio.gather(reject(), reject())
        await until(lambda: len(events) == 5)

    ending = [Command.REJECTED_WITH_REASON, Command.END_NEGOTIATE]
    assert events == [*ending, Command.NEGOTIATE, *ending]


async def test_half_a_reply_counts_for_nothing_and_the_next_collector_is_asked_first_from_then_on():
    asked = []

    def collector(name, ending):
        async def answer(stream):
            await stream.receive()
            asked.append(name)
            await stream.send(encode([1, Ad.of(Name=name)], counted=False), *ending)

        return serving([(Command.QUERY_STARTD_ADS, Level.READ, answer)])

    async with collector("broken", []) as broken, collector("whole", [0]) as whole:
        collectors = Collectors(client(), [broken.address, whole.address], TIMEOUT)
        for _ in range(2):
            assert await collectors.query(Command.QUERY_STARTD_ADS, Ad()) == [Ad.of(Name="whole")]
    with pytest.raises(ProtocolError, match=f"{whole.address.port}.*{broken.address.port}"):
        await collectors.query(Command.QUERY_STARTD_ADS, Ad())

    assert asked == ["broken", "whole", "whole"]
