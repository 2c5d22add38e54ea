"""A schedd that negotiates as stock's does, in real bytes, and the ways in which one can fail."""

import asyncio
import math
from collections import Counter, deque
from typing import NamedTuple

from negotiator.matching.single.evaluate import evaluate
from negotiator.planning.values.snapshot import JobId
from protocol.ad import Ad
from protocol.commands import Command, Level
from protocol.errors import Disconnected
from protocol.server import CommandServer
from protocol.transport.listeners import bind_tcp
from tests.protocol.peers import security


class Match(NamedTuple):
    owner: str
    claim_id: str
    ad: Ad
    time: float

    @property
    def job(self):
        return JobId(self.ad.integer("_condor_RESOURCE_CLUSTER"), self.ad.integer("_condor_RESOURCE_PROC"))


async def healthy(stream):
    pass


async def hang_up(stream):
    raise Disconnected("on purpose")


async def fall_silent(stream):
    await stream.flush()
    await asyncio.Event().wait()


def say(*values):
    async def fault(stream):
        await stream.send(*values)
        await fall_silent(stream)

    return fault


def take(seconds):
    return lambda stream: asyncio.sleep(seconds)


def after(calls, fault):
    """Healthy for the first `calls` times."""
    faults = deque([healthy] * calls)
    return lambda stream: (faults.popleft() if faults else fault)(stream)


class FakeSchedd:
    """Each `before_...` is awaited with the stream at that point of a conversation."""

    def __init__(self, name, pool):
        self.name, self._pool = name, pool
        self.throttle = math.inf
        self.recover()
        self.headers, self.matches, self.rejections = [], [], []
        self.connections = self.open_connections = 0
        self._advertised = {}
        self._server = CommandServer(security(), timeout=10**6)
        self._server.register(Command.NEGOTIATE, Level.NEGOTIATOR, self._serve)
        self._server.listen(bind_tcp("127.0.0.1"))
        self.address = str(self._server.address)

    def recover(self):
        self.before_header = self.before_list = self.before_request = self.before_match = healthy

    def close(self):
        self._server.close()

    def submitter_ads(self):
        for queue, count in Counter(job.queue for job in self._pool.idle if job.queue.schedd == self.name).items():
            self._advertised[queue.submitter] = queue
            clocks = Ad.of(MyCurrentTime=self._pool.now, LastHeardFrom=self._pool.collector.now)
            yield Ad.of(Name=queue.submitter, ScheddName=self.name, ScheddIpAddr=self.address, IdleJobs=count).updated(
                clocks
            )

    async def _serve(self, stream):
        self.connections += 1
        self.open_connections += 1
        try:
            message = await stream.receive()
            while True:
                await self.before_header(stream)
                self.headers.append(header := message.ad())
                await self._converse(stream, header)
                message = await stream.receive()
                assert message.integer() == Command.NEGOTIATE
        finally:
            self.open_connections -= 1

    async def _converse(self, stream, header):
        owner, offers = header.string("Owner"), None
        queue = self._advertised.get(owner)
        if queue is None:
            await hang_up(stream)
        while (command := (message := await stream.receive()).integer()) != Command.END_NEGOTIATE:
            if command == Command.SEND_RESOURCE_REQUEST_LIST:
                offers = offers or self._offers(queue, header.text("NegotiatorJobConstraint"))
                if not await self._send_list(stream, offers, message.integer()):
                    return
            elif command == Command.PERMISSION_AND_AD:
                await self.before_match(stream)
                self.matches.append(Match(owner, message.string(), message.ad(), self._pool.clock.elapsed))
                self._pool.claim(queue, self.matches[-1])
            else:
                assert command == Command.REJECTED_WITH_REASON
                self.rejections.append(message.string())

    def _offers(self, queue, constraint):
        budget = self.throttle
        for request in self._pool.requests_of(queue):
            if budget > 0 and (not constraint or evaluate(constraint, request.ad) is True):
                yield request.ad.updated(Ad.of(_condor_RESOURCE_COUNT=budget)) if request.count > budget else request.ad
                budget -= request.count

    async def _send_list(self, stream, offers, limit):
        """False if the list is empty, which ends the conversation."""
        await self.before_list(stream)
        ads = [ad for _, ad in zip(range(limit), offers, strict=False)]
        for ad in ads:
            await self.before_request(stream)
            await stream.queue(Command.JOB_INFO, ad)
        if len(ads) < limit:
            await stream.queue(Command.NO_MORE_JOBS)
        await stream.flush()
        return bool(ads)
