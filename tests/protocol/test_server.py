import asyncio
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from protocol import limits
from protocol.address import Address
from protocol.commands import Command, Level
from protocol.errors import Disconnected
from protocol.transport.framing import Framer
from protocol.values import encode
from tests.protocol.peers import TIMEOUT, client, play, serving


async def instance_of(server):
    with await client().connect(server.address, Command.DC_QUERY_INSTANCE, timeout=TIMEOUT) as stream:
        return (await stream.receive()).raw(16)


async def test_a_silent_connection_is_dropped_after_the_handshake_time():
    async with serving(SEC_DEFAULT_AUTHENTICATION_TIMEOUT=1) as server:
        assert await play(server.address, b"\1\0") == b""


async def test_silent_connections_give_way_to_a_real_client(monkeypatch):
    monkeypatch.setattr(limits, "CONNECTIONS", 4)
    async with serving(SEC_DEFAULT_AUTHENTICATION_TIMEOUT=600) as server:
        with ExitStack() as stack:
            silent = [await asyncio.open_connection(server.address.host, server.address.port) for _ in range(8)]
            for _, writer in silent:
                stack.enter_context(closing(writer))

            assert await instance_of(server)
            assert [await asyncio.wait_for(reader.read(), TIMEOUT) for reader, _ in silent[:5]] == [b""] * 5


async def test_a_handler_that_fails_harms_only_its_own_connection():
    async def fails(stream):
        raise KeyError

    async with serving([(Command.GET_PRIORITY, Level.READ, fails)]) as server:
        before = await instance_of(server)
        with (
            await client().connect(server.address, Command.GET_PRIORITY, timeout=TIMEOUT) as stream,
            pytest.raises(Disconnected),
        ):
            await stream.receive()

        assert await instance_of(server) == before


async def test_a_command_without_a_handshake_brings_its_payload_along():
    async def echo(stream):
        await stream.send((await stream.receive()).string())

    request = Framer().frame(encode([Command.CONFIG_VAL, "hello"], counted=False))
    async with serving([(Command.CONFIG_VAL, Level.READ, echo)]) as server:
        assert await play(server.address, request) == Framer().frame(b"hello\0")


CAPPED_SERVER = """
import asyncio, resource, sys
from tests.protocol.peers import serving

async def main():
    async with serving() as server:
        size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (size + (64 << 20),) * 2)
        print(server.address.port, flush=True)
        await asyncio.Event().wait()

asyncio.run(main())
"""


async def test_input_past_the_limits_is_refused_under_a_cap_on_memory():
    root, pipe = Path(__file__).parents[2], asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(sys.executable, "-uc", CAPPED_SERVER, cwd=root, stdout=pipe)
    oversized = {
        "a packet is larger": b"\1\xff\xff\xff\xff",
        "a message from": (b"\0\0\1\0\0" + bytes(0x10000)) * 1500,
        "an ad has more than": Framer().frame(encode([Command.DC_AUTHENTICATE, 2**40], counted=False)),
    }
    try:
        address = Address("127.0.0.1", int(await process.stdout.readline()))
        for complaint, data in oversized.items():
            assert await play(address, data) == b""
            assert complaint in (await process.stdout.readline()).decode()
        await client().tell(address, Command.DC_NOP, timeout=TIMEOUT)
    finally:
        process.kill()
        await process.wait()
