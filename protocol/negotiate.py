"""What a negotiator says to schedds, and its one word to a startd."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from functools import lru_cache, partial
from weakref import WeakValueDictionary

from protocol import limits
from protocol.ad import Ad
from protocol.address import Address
from protocol.client import Client
from protocol.commands import Command
from protocol.errors import Disconnected, Malformed, ProtocolError, TooLarge
from protocol.private import without_private
from protocol.transport.stream import Reader, Stream, deadline

_PILE_UP_SECONDS = 0.001
"""A schedd writes each request by itself, and waking up for one costs more than reading it."""


def _job_list(stream: Stream) -> Callable[[], Awaitable[Reader]]:
    """`stream.receive`, with a limit on the size of one list's messages together. The caller limits their time."""
    size = 0

    async def receive() -> Reader:
        nonlocal size
        message = await stream.receive(timed=False)
        size += message.remaining
        if size > limits.JOB_LIST_BYTES:
            raise TooLarge(f"a list of jobs from {stream.peer.address} is larger than {limits.JOB_LIST_BYTES} bytes")
        return message

    return receive


class Conversation:
    """One NEGOTIATE, for one submitter.

    Matches and rejections share writes, and the schedd acknowledges none. They have left this process once
    `requests` returns or the conversation ends without an error.
    """

    def __init__(self, stream: Stream, reopen: Callable[[], Awaitable[Stream]] | None) -> None:
        self.stream = stream
        self.exhausted = False  # The schedd has no more requests to offer.
        self.closed = False  # It has also ended the conversation, and takes no match or rejection.
        self._reopen = reopen

    async def requests(self, limit: int) -> list[Ad]:
        """Up to `limit` further requests, all within one timeout."""
        if self.exhausted or limit < 1:
            return []
        reopen, self._reopen = self._reopen, None
        try:
            return await self._exchange(limit)
        except Disconnected:
            # A kept socket may have died unnoticed. Nothing has been given away on it, so asking again is safe.
            if not reopen:
                raise
            self.stream.close()
            self.stream = await reopen()
            return await self._exchange(limit)

    async def _exchange(self, limit: int) -> list[Ad]:
        ads: list[Ad] = []
        receive = _job_list(self.stream)
        async with deadline(self.stream.timeout, f"requests from {self.stream.peer.address}"):
            await self.stream.send(Command.SEND_RESOURCE_REQUEST_LIST, limit)
            while len(ads) < limit:
                reply = await receive()
                code = reply.integer()
                if code == Command.NO_MORE_JOBS:
                    self.exhausted, self.closed = True, not ads
                    break
                if code != Command.JOB_INFO:
                    raise Malformed(f"{self.stream.peer.address} sent {code} in place of a request")
                ads.append(reply.ad())
                if len(ads) < limit and not self.stream.framer.buffered:
                    await asyncio.sleep(_PILE_UP_SECONDS)
        return ads

    async def match(self, claim_ids: str, slot: Ad) -> None:
        await self._say(Command.PERMISSION_AND_AD, claim_ids, without_private(slot))

    async def reject(self, reason: str, autocluster: int, cluster: int, proc: int, details: Ad | None = None) -> None:
        """Pass `details` if, and only if, the request's WantMatchDiagnostics is 3 or more."""
        # The schedd finds the job by the bars.
        text = f"{reason.replace('|', '/')} |{autocluster}|{cluster}.{proc}|"
        await self._say(Command.REJECTED_WITH_REASON, text, *([] if details is None else [details]))

    async def _say(self, *values: int | str | Ad) -> None:
        if self.closed:
            raise Disconnected(f"{self.stream.peer.address} has no more requests and has ended the conversation")
        self._reopen = None
        await self.stream.queue(*values)


class Schedds:
    """Keeps one socket to each of the `cache_size` schedds last spoken to."""

    def __init__(self, client: Client, timeout: float, cache_size: int) -> None:
        self.timeout = timeout
        self.cache_size = cache_size
        self._client = client
        self._idle: dict[str, Stream] = {}
        self._locks = WeakValueDictionary[str, asyncio.Lock]()

    def close(self) -> None:
        self.retain(())

    def retain(self, addresses: Iterable[Address | str]) -> None:
        """Close the sockets to all other schedds."""
        for key in self._idle.keys() - map(_key, addresses):
            self._idle.pop(key).close()

    @asynccontextmanager
    async def conversation(
        self, address: Address | str, header: Ad, capability: str | None = None
    ) -> AsyncIterator[Conversation]:
        """Waits for any other conversation with this schedd. An error drops the socket."""
        key = _key(address)
        async with self._locks.setdefault(key, asyncio.Lock()):
            talk = await self._begin(key, header, capability)
            try:
                yield talk
                if not talk.closed:
                    await talk.stream.send(Command.END_NEGOTIATE)
            except BaseException:
                talk.stream.close()
                raise
            self._idle[key] = talk.stream
            while len(self._idle) > self.cache_size:
                self._idle.pop(next(iter(self._idle))).close()

    async def _begin(self, address: str, header: Ad, capability: str | None) -> Conversation:
        open_anew = partial(self._open, address, header, capability)
        if kept := self._idle.pop(address, None):
            if kept.reusable:
                kept.timeout = self.timeout
                await kept.queue(Command.NEGOTIATE, header)
                return Conversation(kept, open_anew)
            kept.close()
        return Conversation(await open_anew(), None)

    async def _open(self, address: str, header: Ad, capability: str | None) -> Stream:
        stream = await self._client.connect(address, Command.NEGOTIATE, timeout=self.timeout, capability=capability)
        await stream.queue(header)
        return stream

    async def jobs(self, address: Address | str, constraint: str, projection: Iterable[str], limit: int) -> list[Ad]:
        """Up to `limit` jobs of the schedd's queue, in no set order, cut down to the attributes in `projection`."""
        query = Ad.of(Projection="\n".join(projection), LimitResults=limit, SendServerTime=False)
        jobs: list[Ad] = []
        with await self._client.connect(address, Command.QUERY_JOB_ADS, timeout=self.timeout) as stream:
            async with deadline(self.timeout, f"jobs from {address}"):
                await stream.send(query.updated({"Requirements": constraint}))
                receive = _job_list(stream)
                # The last ad is a summary, marked by an owner that is a number.
                while (ad := (await receive()).ad()).integer("Owner") != 0:
                    jobs.append(ad)
                    if len(jobs) > limit:
                        raise TooLarge(f"{address} sent more than the {limit} jobs asked for")
        if ad.integer("ErrorCode"):
            raise ProtocolError(f"{address} failed a job query: {ad.string('ErrorString')!r}")
        return jobs


@lru_cache(maxsize=1024)
def _key(address: Address | str) -> str:
    return str(Address.parse(address) if isinstance(address, str) else address)


async def inform_startd(client: Client, address: Address | str, claim_id: str, timeout: float) -> None:
    """Send MATCH_INFO, which puts the slot in the Matched state."""
    await client.tell(address, Command.MATCH_INFO, claim_id, timeout=timeout)
