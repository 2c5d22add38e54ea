"""Commands that read priorities, holdings and our own ad."""

import time
from collections.abc import Callable, Iterable
from functools import partial
from itertools import islice

from negotiator.daemon.state import State
from negotiator.matching.single.evaluate import evaluate
from protocol.ad import Ad
from protocol.commands import Command, Level
from protocol.server import CommandServer
from protocol.transport.stream import NoTrailer, Stream
from protocol.values import WireValue


class Queries:
    def __init__(self, state: State, negotiator_ad: Callable[[], Ad]) -> None:
        self._state = state
        self._negotiator_ad = negotiator_ad

    def register(self, server: CommandServer) -> None:
        server.register(Command.GET_PRIORITY, Level.READ, partial(self._priorities, rollup=False))
        for command in (Command.GET_PRIORITY_ROLLUP, Command.GET_PRIORITY_ROLLUP_BEFORE_24):
            server.register(command, Level.READ, partial(self._priorities, rollup=True))
        server.register(Command.GET_RESLIST, Level.READ, self._resources)
        server.register(Command.QUERY_NEGOTIATOR_ADS, Level.READ, self._negotiator)
        server.register(Command.QUERY_ACCOUNTING_ADS, Level.READ, self._accounting)

    async def _priorities(self, stream: Stream, rollup: bool) -> None:
        await stream.send(NoTrailer(self._state.accounting_ads.numbered(rollup)))

    async def _resources(self, stream: Stream) -> None:
        submitter = (await stream.receive()).string()
        await stream.send(NoTrailer(self._state.accounting_ads.resources(submitter)))

    async def _negotiator(self, stream: Stream) -> None:
        await _answer(stream, (await stream.receive()).ad(), [self._negotiator_ad()])

    async def _accounting(self, stream: Stream) -> None:
        query = (await stream.receive()).ad()
        ads: Iterable[Ad] = self._state.accounting_ads.for_query()
        if (constraint := query.text("Requirements") or "true").lower() != "true":
            ads = (ad for ad in ads if _is_true(evaluate(constraint, ad, now=int(time.time()))))
        limit = query.integer("LimitResults")
        await _answer(stream, query, ads if limit is None else islice(ads, max(0, min(limit, 2**31))))


def _is_true(value: object) -> bool:
    return isinstance(value, int | float) and value != 0


async def _answer(stream: Stream, query: Ad, ads: Iterable[Ad]) -> None:
    wanted = set((query.string("Projection") or "").lower().replace(",", " ").split())
    reply: list[WireValue] = []
    for ad in ads:
        reply += [1, ad.without(name for name in ad if wanted and name.lower() not in wanted)]
    await stream.send(*reply, 0)
