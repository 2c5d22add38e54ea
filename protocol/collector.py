"""The pool's collectors: any one of them answers a query, and all of them get every update."""

import asyncio
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import structlog

from protocol.ad import Ad, each_without
from protocol.address import Address
from protocol.client import Client
from protocol.commands import Command, command_name
from protocol.errors import Disconnected, ProtocolError, Refused, TooOld, Unreachable
from protocol.private import ADMIN_CAPABILITY
from protocol.transport.stream import Stream

Update = tuple[int, Sequence[Ad]]

_ADMIN_KEYS = (ADMIN_CAPABILITY, "RemoteAdminCapability")
_FIRST_RELEASE_WITH: dict[int, tuple[int, int]] = {Command.QUERY_MULTIPLE_PVT_ADS: (23, 2)}


class Collectors:
    """`timeout` is for updates, and for queries too unless `query_timeout` is given."""

    def __init__(
        self, client: Client, addresses: Iterable[Address], timeout: float, query_timeout: float | None = None
    ) -> None:
        self.timeout = timeout
        self._query_timeout = query_timeout or timeout
        self._client = client
        self._addresses = list(dict.fromkeys(addresses))
        self._kept: dict[Address, Stream] = {}
        self._locks = {address: asyncio.Lock() for address in self._addresses}

    def close(self) -> None:
        while self._kept:
            self._kept.popitem()[1].close()

    async def query(self, command: int, query_ad: Ad) -> list[Ad]:
        """The whole reply of the first collector that gives one. One that fails goes to the back of the line."""
        errors = []
        for address in list(self._addresses):
            try:
                ads = await self._query(address, command, query_ad)
            except ProtocolError as error:
                errors.append(error)
                self._addresses.sort(key=address.__eq__)
            else:
                _report(errors)
                return ads
        raise _all_failed(errors)

    async def _query(self, address: Address, command: int, query_ad: Ad) -> list[Ad]:
        try:
            with await self._connect(address, command, self._query_timeout) as stream:
                await stream.send(query_ad)
                return [ad async for batch in stream.receive_ads() for ad in each_without(batch, _ADMIN_KEYS)]
        except (Disconnected, Refused):
            needed = _FIRST_RELEASE_WITH.get(command)
            if needed and () < (release := await self._release_of(address)) < needed:
                raise TooOld(
                    f"the collector {address} runs HTCondor {'.'.join(map(str, release))}, which lacks the query "
                    f"{command_name(command)}; this negotiator needs a collector of {needed[0]}.{needed[1]} or later"
                ) from None
            raise

    async def _release_of(self, address: Address) -> tuple[int, ...]:
        """A collector names its release only in the handshake for a command that it knows. Unknown is ()."""
        with suppress(ProtocolError), await self._connect(address, Command.DC_NOP, self._query_timeout) as stream:
            await stream.send()
            return stream.peer.version
        return ()

    async def _connect(self, address: Address, command: int, timeout: float) -> Stream:
        return await self._client.connect(address if address.port else self._local(), command, timeout=timeout)

    def _local(self) -> Address:
        """Port 0 stands for this host's collector, which may take another port at each start."""
        file = self._client.security.settings.knobs.text("COLLECTOR_ADDRESS_FILE")
        try:
            found = re.search(r'^(?:MyAddress ?= ?")?(<.*>)', Path(file).read_text("utf-8", "replace"), re.MULTILINE)
        except OSError as error:
            problem = error.strerror
        else:
            if found:
                return Address.parse(found[1])
            problem = "it holds no address"
        raise Unreachable(f"the collector's port is 0, and COLLECTOR_ADDRESS_FILE {file} gives no other: {problem}")

    async def update(self, command: int, *ads: Ad) -> None:
        """Send one message, of one ad or of a public and a private one. Raises if no collector took it."""
        await self._update_all([(command, ads)])

    async def update_each(self, command: int, ads: Iterable[Ad]) -> None:
        """Like `update`, with one message for each ad."""
        await self._update_all([(command, [ad]) for ad in ads])

    async def _update_all(self, updates: list[Update]) -> None:
        if not updates:
            return
        outcomes = await asyncio.gather(*(self._update(address, updates) for address in self._addresses))
        errors = [error for error in outcomes if error]
        if len(errors) == len(outcomes):
            raise _all_failed(errors)
        _report(errors)

    async def _update(self, address: Address, updates: list[Update]) -> ProtocolError | None:
        async with self._locks[address]:
            stream = self._kept.pop(address, None)
            try:
                if stream and not stream.reusable:
                    stream.close()
                    stream = None
                if not stream:
                    (command, ads), *updates = updates
                    stream = await self._connect(address, command, self.timeout)
                    await stream.queue(*ads)
                for command, ads in updates:
                    await stream.queue(command, *ads)
                await stream.flush()
                self._kept[address], stream = stream, None
            except ProtocolError as error:
                return error
            finally:
                if stream:
                    stream.close()
        return None


def _report(errors: list[ProtocolError]) -> None:
    for error in errors:
        structlog.get_logger().warning(f"Passing over a collector: {error}")


def _all_failed(errors: list[ProtocolError]) -> ProtocolError:
    if len(errors) == 1:
        return errors[0]
    kind = TooOld if errors and all(isinstance(error, TooOld) for error in errors) else Unreachable
    return kind("; ".join(map(str, errors)) or "no collector is configured")
