"""Reads requests: every queue's first page in each cycle, and what a throttle hides only where that can help."""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import asynccontextmanager

from negotiator.daemon.cycle.clock import Clock
from negotiator.daemon.cycle.collector.submitters import Submitter
from negotiator.daemon.cycle.schedds.constraints import other_than
from negotiator.daemon.cycle.schedds.negotiations import Negotiations
from negotiator.daemon.cycle.schedds.reading_budget import ReadingBudget
from negotiator.daemon.cycle.schedds.request_list import Page, RequestList
from negotiator.daemon.cycle.schedds.significant import Significant
from negotiator.matchmaker.in_flight import MatchesInFlight
from negotiator.planning.values.plan import Plan
from negotiator.planning.values.reasons import CeilingReached, QuotaReached, SlotsBusy, SlotsReserved, WaitingForRoom
from negotiator.planning.values.snapshot import Queue, Request
from protocol.ad import Ad
from protocol.errors import TooLarge
from protocol.negotiate import Conversation

MOST_REQUESTS = 200_000
"""From one submitter at one schedd."""
_SHARE_OF_BUDGETS = 0.5
"""Gathering leaves the rest of each time budget for delivery."""
_PARALLEL_LAG_SECONDS = 10
"""For a few seconds a dedicated scheduler still asks for nodes that it has got, and would keep the extra ones idle."""
_STALLED_SECONDS = 5
_DEEP_PAGE_LIFETIME = 1800
"""Seconds after which a queue that was read to its end is read anew, so that removed jobs are forgotten."""


class Gatherer:
    def __init__(self, in_flight: MatchesInFlight, clock: Clock) -> None:
        self.lists: dict[Queue, RequestList] = {}
        self.significant = Significant()
        self.size_filter = "true"
        self._in_flight, self._clock = in_flight, clock
        self._budgets: dict[str, ReadingBudget] = defaultdict(ReadingBudget)
        self._last_asked: dict[Queue, float] = {}
        self._stale_until: dict[Queue, float] = {}
        self._busy_since: dict[Queue, float] = {}

    def note_match(self, queue: Queue) -> None:
        self._budgets[queue.address].earn()
        if queue.is_parallel:
            self._stale_until[queue] = time.monotonic() + _PARALLEL_LAG_SECONDS

    @asynccontextmanager
    async def holding(self, listed: RequestList) -> AsyncIterator[None]:
        """For a run of conversations about one queue, which no other may come between."""
        async with listed.lock:
            self._busy_since[listed.submitter.queue] = time.monotonic()
            try:
                yield
            finally:
                self._busy_since.pop(listed.submitter.queue, None)

    def for_refill(self) -> list[RequestList]:
        """A schedd that has stalled would only keep the slots that it was given from others."""
        stalled = {
            queue.address for queue, since in self._busy_since.items() if time.monotonic() - since > _STALLED_SECONDS
        }
        return [each for queue, each in self.lists.items() if each.is_planned and queue.address not in stalled]

    def drop(self, queues: Iterable[Queue]) -> None:
        """Until the next cycle."""
        for queue in queues:
            self.lists.pop(queue, None)

    async def gather(self, negotiations: Negotiations, submitters: Sequence[Submitter]) -> None:
        """A cycle's first pages. Queues that a time budget cuts off are the first to be asked in the next cycle."""
        self._stale_until = {queue: until for queue, until in self._stale_until.items() if until > time.monotonic()}
        self._in_flight.note_empty_queues({each.queue for each in submitters if each.idle_jobs}, self._clock.now())
        waiting = [each for each in submitters if each.idle_jobs and each.queue not in self._stale_until]
        self.lists = {each.queue: self._list_for(each) for each in waiting}
        self._last_asked = {queue: self._last_asked.get(queue, 0.0) for queue in self.lists}
        self._budgets = defaultdict(
            ReadingBudget, {queue.address: self._budgets[queue.address] for queue in self.lists}
        )
        self.significant.retain(self._budgets)
        await self.read_again(
            negotiations, [self.lists[each] for each in sorted(self.lists, key=self._last_asked.__getitem__)]
        )

    async def read_again(self, negotiations: Negotiations, lists: Sequence[RequestList]) -> None:
        has_time, by_queue = _time_limit(negotiations), {each.submitter.queue: each for each in lists}

        async def visit(submitter: Submitter) -> None:
            queue = submitter.queue
            if has_time(queue) and queue not in self._stale_until:
                self._last_asked[queue] = time.monotonic()
                async with self.holding(by_queue[queue]):
                    await self._read_first_page(negotiations, by_queue[queue], lambda: has_time(queue))

        await negotiations.with_each((each.submitter for each in lists), visit)
        self.drop(negotiations.troubles.failed)

    def worth_reading_deeper(self, plan: Plan) -> list[RequestList]:
        """Those whose unread jobs could get a slot: the pool has room, or the queue's share found no job to go to."""
        hiding = {queue: each for queue, each in self.lists.items() if each.may_hide_more}
        reasons = defaultdict(set)
        for rejection in plan.rejections if hiding else ():
            reasons[rejection.request.queue].add(type(rejection.reason))
        return [
            each
            for queue, each in hiding.items()
            if (plan.leaves_room or reasons[queue].isdisjoint((SlotsBusy, SlotsReserved, WaitingForRoom)))
            and reasons[queue].isdisjoint((CeilingReached, QuotaReached))
            and self._budgets[queue.address].allows()
        ]

    async def read_deeper(self, negotiations: Negotiations, lists: Sequence[RequestList]) -> bool:
        """A page of each queue in turn, as far as each schedd's budget goes. Gives whether anything new came."""
        has_time, by_queue, found = _time_limit(negotiations), {each.submitter.queue: each for each in lists}, set()

        async def visit(submitter: Submitter) -> None:
            queue, listed = submitter.queue, by_queue[submitter.queue]
            if self._budgets[queue.address].allows() and has_time(queue):
                async with self.holding(listed):
                    with self._budgets[queue.address].spending():
                        found.update(
                            [queue] * await self._read_next_page(negotiations, listed, lambda: has_time(queue))
                        )
                if listed.may_hide_more:
                    unfinished.append(submitter)

        unfinished = [each.submitter for each in lists]
        while unfinished:
            asked, unfinished = unfinished, []
            await negotiations.with_each(asked, visit)
        self.drop(negotiations.troubles.failed)
        return bool(found)

    def _list_for(self, submitter: Submitter) -> RequestList:
        listed = self.lists.get(submitter.queue) or RequestList(submitter)
        listed.submitter = submitter
        return listed

    async def _read_first_page(
        self, negotiations: Negotiations, listed: RequestList, read_on: Callable[[], bool]
    ) -> None:
        queue, started = listed.submitter.queue, time.monotonic()
        page, is_unfinished = await self._page(negotiations, listed, None, read_on)
        if self.significant.note(queue.address, page.requests):
            page, is_unfinished = await self._page(negotiations, listed, None, read_on)
        idle, throttle = listed.submitter.idle_jobs, negotiations.settings.usual_throttle
        page.is_cut = page.jobs == throttle and not queue.is_parallel
        hides_more = (
            bool(page.requests) and not queue.is_parallel and (is_unfinished or page.is_cut or page.jobs < idle)
        )
        signature = idle, self.size_filter, frozenset(request.kind.autocluster for request in page.requests)
        attributes = self.significant.at(queue.address)
        is_old = time.monotonic() - listed.complete_since > _DEEP_PAGE_LIFETIME
        if not hides_more or is_old or attributes != listed.attributes:
            del listed.pages[1:]
        was_served = listed.restart(page)
        if was_served or is_old or (signature, attributes) != (listed.signature, listed.attributes):
            listed.may_hide_more, listed.complete_since = hides_more, math.inf
        listed.signature, listed.attributes = signature, attributes
        if was_served and hides_more:
            await self._read_next_page(negotiations, listed, read_on)
        promised = self._in_flight.listed(queue, listed.offered, self._clock.now())
        listed.was_read(promised, time.monotonic() - started)

    async def _read_next_page(
        self, negotiations: Negotiations, listed: RequestList, read_on: Callable[[], bool]
    ) -> bool:
        """Gives whether it had a new autocluster."""
        if not (listed.may_hide_more and listed.pages):
            return False
        last, known = listed.pages[-1], listed.autoclusters
        # A run that was cut at the end of a page is asked for again, to learn how long it is.
        kinds = [request.kind.autocluster for request in last.requests]
        again = {kinds[-1]} if last.is_cut and len(kinds) > 1 and kinds.count(kinds[-1]) == 1 else set()
        only = f"{self.size_filter} && {other_than(known - again)}"
        page, is_unfinished = await self._page(negotiations, listed, only, read_on)
        page.requests = [request for request in page.requests if request.kind.autocluster not in known - again]
        page.is_cut = page.jobs == negotiations.settings.usual_throttle
        if again:
            last.is_cut = False
            if any(request.kind.autocluster in again for request in page.requests):
                last.requests.pop()
        listed.add_page(page)
        is_short = not is_unfinished and page.jobs < min(listed.pages[0].jobs, negotiations.settings.usual_throttle)
        if not page.requests or is_short or len(known) > MOST_REQUESTS:
            listed.may_hide_more, listed.complete_since = False, time.monotonic()
        if self.significant.note(listed.submitter.queue.address, [*page.requests, *last.requests]):
            listed.read_again()
        return bool(listed.autoclusters - known)

    async def _page(
        self, negotiations: Negotiations, listed: RequestList, only: str | None, read_on: Callable[[], bool]
    ) -> tuple[Page, bool]:
        """With whether we broke it off."""
        if negotiations.settings.pause_before_requests:
            await asyncio.sleep(negotiations.settings.pause_before_requests)
        async with negotiations.open(listed.submitter, only) as conversation:
            ads = await read_list(conversation, negotiations.settings.list_size, lambda _: read_on())
        queue = listed.submitter.queue
        return Page([Request.read(queue, at, ad) for at, ad in enumerate(ads)]), not conversation.exhausted


async def read_list(conversation: Conversation, list_size: int, read_on: Callable[[int], bool]) -> list[Ad]:
    """`read_on` is asked after every `list_size` requests, with their number so far."""
    ads = await conversation.requests(list_size)
    while not conversation.exhausted and read_on(len(ads)):
        ads += await conversation.requests(list_size)
        if len(ads) > MOST_REQUESTS:
            raise TooLarge(f"the schedd sent more than {MOST_REQUESTS} requests")
    return ads


def _time_limit(negotiations: Negotiations) -> Callable[[Queue], bool]:
    budgets = negotiations.settings.budgets
    deadline, knob = min(
        (time.monotonic() + budgets.gathering, "NEGOTIATOR_PREFETCH_REQUESTS_MAX_TIME"),
        (negotiations.began + _SHARE_OF_BUDGETS * budgets.cycle, "NEGOTIATOR_MAX_TIME_PER_CYCLE"),
    )

    def has_time(queue: Queue) -> bool:
        if time.monotonic() > deadline:
            negotiations.cut_short(queue, knob)
            return False
        return negotiations.has_time(queue, _SHARE_OF_BUDGETS)

    return has_time
