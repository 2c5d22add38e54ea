"""Finding a pool's daemons and asking them, with the caller's own configuration and credentials."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, NoReturn, TypeVar

import structlog
from pydantic import TypeAdapter

from negotiator.config.collectors import addresses_of, collectors_from
from negotiator.config.config import Config, ConfigError
from negotiator.config.fallbacks import read_with_fallbacks
from negotiator.config.loader import ConfigSource
from negotiator.daemon.insight.wire import receive_answer
from negotiator.insight.errors import Unavailable, Unknown
from protocol.ad import Ad
from protocol.client import Client
from protocol.collector import Collectors
from protocol.commands import Command
from protocol.errors import Malformed, ProtocolError
from protocol.negotiate import Schedds
from protocol.security import Security
from protocol.values import WireValue

_OUR_MARK = "exact-negotiator"
_MOST_AT_ONCE = 20
_Answer = TypeVar("_Answer")


class Daemon(NamedTuple):
    name: str
    address: str
    is_ours: bool


class PoolClient:
    def __init__(self, pool: str | None, timeout: float, warn: Callable[[str], None]) -> None:
        _divert_warnings(warn)
        self.config: Config = ConfigSource.find(subsystem="TOOL").load()
        self.timeout = timeout
        self.client = Client(Security(self.config.text, subsystem="TOOL"))
        given = addresses_of((pool or "").replace(",", " ").split(), self.config)
        addresses = given or read_with_fallbacks(self.config, collectors_from)[0]
        if not addresses:
            raise ConfigError("COLLECTOR_HOST is not set: give --pool, or set CONDOR_CONFIG")
        self._collectors = Collectors(self.client, addresses, timeout)

    async def ads(self, command: Command, kind: str, constraint: str | None = None, projection: str = "") -> list[Ad]:
        return await self._collectors.query(command, query_for(kind, constraint, projection))

    async def negotiator(self, name: str | None) -> Daemon:
        found = await self._daemons(Command.QUERY_NEGOTIATOR_ADS, "Negotiator")
        if not found:
            raise Unavailable("the collector lists no negotiator")
        try:
            return _choose(found, name, "negotiator")
        except Unknown as error:
            raise Unavailable(f"{error}; choose with --negotiator") from None

    async def our_negotiator(self, name: str | None) -> Daemon:
        negotiator = await self.negotiator(name)
        if not negotiator.is_ours:
            raise Unavailable(
                f"{negotiator.name} is HTCondor's own negotiator, which cannot answer this. "
                "`negotiator record --from-pool` and `negotiator replay` work on such a pool"
            )
        return negotiator

    async def schedds(self, name: str | None = None) -> list[Daemon]:
        found = await self._daemons(Command.QUERY_SCHEDD_ADS, "Scheduler")
        return [_choose(found, name, "schedd")] if name else found

    def is_local(self, schedd: Daemon) -> bool:
        """Whether it is the schedd that `condor_q` would ask."""
        if host := self.config.text("SCHEDD_HOST"):
            return _is_called(schedd, host)
        with suppress(OSError):
            return schedd.address in Path(self.config.text("SCHEDD_ADDRESS_FILE") or "").read_text().splitlines()
        return False

    async def jobs(
        self, addresses: Sequence[str], constraint: str, attributes: Sequence[str], limit: int
    ) -> list[list[Ad] | ProtocolError]:
        """Each schedd's answer, or its failure."""
        schedds, turns = Schedds(self.client, self.timeout, cache_size=0), asyncio.Semaphore(_MOST_AT_ONCE)

        async def of(address: str) -> list[Ad] | ProtocolError:
            async with turns:
                try:
                    return await schedds.jobs(address, constraint, attributes, limit)
                except ProtocolError as error:
                    return error

        return await asyncio.gather(*map(of, addresses))

    async def pieces(self, negotiator: Daemon, command: Command, *question: WireValue) -> AsyncIterator[bytes]:
        with await self.client.connect(negotiator.address, command, timeout=self.timeout) as stream:
            await stream.send(*question)
            async for piece in receive_answer(stream):
                yield piece

    async def ask(self, negotiator: Daemon, kind: type[_Answer], command: Command, *question: WireValue) -> _Answer:
        data = b"".join([piece async for piece in self.pieces(negotiator, command, *question)])
        try:
            return TypeAdapter(kind).validate_python(json.loads(data))
        except ValueError:
            raise Malformed(f"{negotiator.name} gave an answer that this release cannot read") from None

    async def _daemons(self, command: Command, kind: str) -> list[Daemon]:
        ads = await self.ads(command, kind, projection="Name MyAddress CondorVersion")
        return sorted(
            Daemon(name, address, _OUR_MARK in (ad.string("CondorVersion") or ""))
            for ad in ads
            if (name := ad.string("Name")) and (address := ad.string("MyAddress"))
        )


def query_for(kind: str, constraint: str | None = None, projection: str = "") -> Ad:
    query = Ad.of({"Projection": projection} if projection else {}, MyType="Query", TargetType=kind)
    return query.updated({"Requirements": constraint or "true"})


def _divert_warnings(to: Callable[[str], None]) -> None:
    """Code that is shared with the daemon logs its warnings. They must stay out of the output, which may be JSON."""

    def divert(_: object, level: str, entry: structlog.typing.EventDict) -> NoReturn:
        if level != "debug":
            to(entry["event"])
        raise structlog.DropEvent

    structlog.configure(processors=[divert])


def _choose(daemons: Sequence[Daemon], name: str | None, kind: str) -> Daemon:
    called = [each for each in daemons if name is None or _is_called(each, name)]
    called = [each for each in called if each.name == name] or called
    if len(called) != 1:
        problem = f"several {kind}s fit" if called else f"no {kind} is called {name}"
        raise Unknown(f"{problem}; the pool has {', '.join(each.name for each in daemons[:20]) or 'none'}")
    return called[0]


def _is_called(daemon: Daemon, name: str) -> bool:
    """By its whole name, its host, or the part before the `@`."""
    own, _, host = daemon.name.lower().rpartition("@")
    return name.lower() in (daemon.name.lower(), own, host, host.partition(".")[0])
