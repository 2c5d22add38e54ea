"""The pool's collectors: any one of them answers a query, and all of them get every update."""

import asyncio
from collections.abc import Iterable, Sequence

import structlog

from protocol.ad import Ad, each_without
from protocol.address import Address
from protocol.client import Client
from protocol.errors import ProtocolError, Unreachable
from protocol.private import ADMIN_CAPABILITY
from protocol.transport.stream import Stream

Update = tuple[int, Sequence[Ad]]

_ADMIN_KEYS = (ADMIN_CAPABILITY, "RemoteAdminCapability")


class Collectors:
    def __init__(self, client: Client, addresses: Iterable[Address], timeout: float) -> None:
        self.timeout = timeout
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
        with await self._client.connect(address, command, timeout=self.timeout) as stream:
            await stream.send(query_ad)
            return [ad async for batch in stream.receive_ads() for ad in each_without(batch, _ADMIN_KEYS)]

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
                    stream = await self._client.connect(address, command, timeout=self.timeout)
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
    return Unreachable("; ".join(map(str, errors)) or "no collector is configured")
