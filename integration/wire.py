"""The protocol package on its own, in the test's process, with the configuration of a real pool."""

import asyncio
from contextlib import asynccontextmanager, closing, contextmanager

from protocol.ad import Ad
from protocol.address import Address
from protocol.client import Client
from protocol.collector import Collectors
from protocol.commands import Command
from protocol.security import Security
from protocol.server import CommandServer
from protocol.transport.listeners import bind_tcp

TIMEOUT = 60
UPDATE_STARTD_AD, UPDATE_SUBMITTOR_AD = 0, 11


def security_of(pool, **overrides):
    lines = pool.run("condor_config_val", "-dump", "-expand").stdout.splitlines()
    knobs = {name.strip(): value for name, _, value in (line.partition("=") for line in lines)}
    return Security((knobs | {name: str(value) for name, value in overrides.items()}).get)


def client_of(pool, **overrides):
    return Client(security_of(pool, **overrides))


def query(target_type, requirements="true", **more):
    return Ad.of(MyType="Query", TargetType=target_type, **more).updated({"Requirements": requirements})


async def ask(pool, client, command, query_ad):
    return await Collectors(client, [Address.parse(pool.collector)], TIMEOUT).query(command, query_ad)


async def submitters(pool, client):
    return await ask(pool, client, Command.QUERY_MULTIPLE_PVT_ADS, query("Submitter", SendPrivateAttributes=True))


@asynccontextmanager
async def advertising(pool, command, updates):
    """Each update is a public ad, and maybe a private one. Wait for them inside: the collector acknowledges none."""
    first, *others = updates
    with await client_of(pool).connect(Address.parse(pool.collector), command, timeout=TIMEOUT) as stream:
        await stream.send(*first)
        for ads in others:
            await stream.send(command, *ads)
        yield


@contextmanager
def serving(security, host="127.0.0.1"):
    with closing(CommandServer(security)) as server:
        server.listen(bind_tcp(host))
        yield server


async def tool(pool, *command, **knobs):
    """Run one of the pool's tools with some knobs changed, while the event loop goes on."""
    settings = [f"_CONDOR_{name}={value}" for name, value in knobs.items()]
    return await asyncio.to_thread(pool.run, "env", *settings, *command, check=False)


async def ping(pool, address, level, **knobs):
    """Who the daemon takes condor_ping to be, or None if it refuses the level."""
    answer = await tool(
        pool, "condor_ping", "-address", str(address.updated({"alias": "localhost"})), "-table", level, **knobs
    )
    row = answer.stdout.split("\n")[1].split() if "\n" in answer.stdout else []
    return row[-1] if "ALLOW" in row else None
