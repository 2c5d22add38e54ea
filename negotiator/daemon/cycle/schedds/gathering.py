"""Collecting every submitter's requests, also those that a schedd's throttle hides behind the first few."""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from negotiator.daemon.cycle.collector.submitters import Submitter
from negotiator.daemon.cycle.schedds.negotiations import Negotiations
from negotiator.planning.values.snapshot import PRIORITY_ATTRIBUTES, Queue, Request
from protocol.ad import Ad
from protocol.errors import TooLarge
from protocol.negotiate import Conversation

MOST_REQUESTS = 200_000
"""From one submitter at one schedd, in one cycle."""
_SHARE_OF_BUDGETS = 0.5
"""Gathering leaves the rest of each time budget for delivery."""
_PARALLEL_LAG_SECONDS = 10
"""For a few seconds a dedicated scheduler still asks for nodes that it has got, and would keep the extra ones idle."""


@dataclass(slots=True)
class RequestList:
    """What one queue asked for."""

    submitter: Submitter
    idle_jobs: int
    """By the submitter's ad, which may lag."""
    usual_throttle: int
    pages: list[list[Request]] = field(default_factory=list)
    """Each is what the schedd offered in one conversation."""
    is_unfinished: bool = False
    """Whether we broke off the last page."""

    @property
    def offered(self) -> list[Request]:
        return [request for page in self.pages for request in page]

    @property
    def batch(self) -> int:
        """How many matches the schedd will take at a time."""
        return _jobs(self.pages[0]) if self.pages else 0

    def estimated(self) -> list[Request]:
        """The requests, with the idle jobs that were not offered added to each run that the throttle may have cut.

        Delivery asks again before it goes past an listed, so a guess that is too high costs only a second pass.
        """
        hidden = max(0, self.idle_jobs - sum(map(_jobs, self.pages)))
        requests = []
        for page, following in zip(self.pages, [*self.pages[1:], []], strict=False):
            *whole, last = page
            if hidden and (following or _jobs(page) == self.usual_throttle) and not last.queue.is_parallel:
                count = last.count + hidden
                if following and following[0].job.cluster == last.job.cluster and following[0].job > last.job:
                    count = max(last.count, min(count, following[0].job.proc - last.job.proc))
                last = replace(last, count=count)
            requests += [*whole, last]
        return requests


class Gatherer:
    """Remembers where a time budget cut each queue off, so that the next cycle does not cut off the same requests."""

    def __init__(self) -> None:
        self._resume_after: dict[Queue, Request] = {}
        self._last_asked: dict[Queue, float] = {}
        self._stale_until: dict[Queue, float] = {}

    def note_match(self, queue: Queue) -> None:
        if queue.is_parallel:
            self._stale_until[queue] = time.monotonic() + _PARALLEL_LAG_SECONDS

    async def gather(
        self, negotiations: Negotiations, submitters: Sequence[Submitter], idle: Mapping[Queue, int]
    ) -> list[RequestList]:
        throttle = negotiations.settings.usual_throttle
        self._stale_until = {queue: until for queue, until in self._stale_until.items() if until > time.monotonic()}
        waiting = (each for each in submitters if each.idle_jobs and each.queue not in self._stale_until)
        lists = {each.queue: RequestList(each, idle[each.queue], throttle) for each in waiting}
        self._resume_after = {queue: last for queue, last in self._resume_after.items() if queue in lists}
        self._last_asked = {queue: self._last_asked.get(queue, 0.0) for queue in lists}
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

        async def visit(submitter: Submitter) -> None:
            queue, listed = submitter.queue, lists[submitter.queue]
            if not has_time(queue):
                return
            self._last_asked[queue] = time.monotonic()
            resume_after = self._resume_after.pop(queue, None)
            await _next_page(negotiations, listed, after=None, read_on=lambda: not resume_after and has_time(queue))
            while _may_hide_more(listed):
                last = max(listed.pages[-1][-1], resume_after or listed.pages[-1][-1], key=lambda each: each.order)
                # The second page is always asked for, or a spent budget would never get past the first.
                if len(listed.pages) > 1 and not has_time(queue):
                    self._resume_after[queue] = last
                    return
                if not await _next_page(negotiations, listed, after=last, read_on=lambda: has_time(queue)):
                    return

        longest_unasked = sorted(lists, key=self._last_asked.__getitem__)
        await negotiations.with_each((lists[queue].submitter for queue in longest_unasked), visit)
        return [listed for queue, listed in lists.items() if listed.pages and queue not in negotiations.report.failed]


async def read_list(conversation: Conversation, list_size: int, read_on: Callable[[], bool]) -> list[Ad]:
    """`read_on` is asked after every `list_size` requests."""
    ads = await conversation.requests(list_size)
    while not conversation.exhausted and read_on():
        ads += await conversation.requests(list_size)
        if len(ads) > MOST_REQUESTS:
            raise TooLarge(f"the schedd sent more than {MOST_REQUESTS} requests")
    return ads


async def _next_page(
    negotiations: Negotiations, listed: RequestList, after: Request | None, read_on: Callable[[], bool]
) -> bool:
    """Whether there was one."""
    if negotiations.settings.pause_before_requests:
        await asyncio.sleep(negotiations.settings.pause_before_requests)
    async with negotiations.open(listed.submitter, only=_comes_after(after) if after else None) as conversation:
        ads = await read_list(conversation, negotiations.settings.list_size, read_on)
    listed.is_unfinished = not conversation.exhausted
    start = listed.pages[-1][-1].position + 1 if listed.pages else 0
    page = [Request.read(listed.submitter.queue, start + index, ad) for index, ad in enumerate(ads)]
    if after:
        page = [request for request in page if request.order > after.order]
    if page:
        listed.pages.append(page)
    return bool(page)


def _may_hide_more(listed: RequestList) -> bool:
    if not listed.pages or listed.submitter.queue.is_parallel or listed.pages[-1][-1].position >= MOST_REQUESTS:
        return False
    seen = sum(map(_jobs, listed.pages))
    ad_lags = seen > listed.idle_jobs and listed.batch == listed.usual_throttle
    return listed.is_unfinished or (_jobs(listed.pages[-1]) >= listed.batch and (seen < listed.idle_jobs or ad_lags))


def _jobs(page: Sequence[Request]) -> int:
    return sum(request.count for request in page)


def _comes_after(request: Request) -> str:
    """True of the jobs that follow the first of this run in the schedd's order.

    The schedd tests only the first job of each run, so the whole of this run is passed over.
    """
    cluster, proc = request.job
    condition = f"ClusterId > {cluster} || (ClusterId == {cluster} && ProcId > {proc})"
    for name, value in reversed(list(zip(PRIORITY_ATTRIBUTES, request.priority, strict=True))):
        priority = f"ifThenElse(isInteger({name}), {name}, 0)"
        condition = f"{priority} < {value} || ({priority} == {value} && ({condition}))"
    return condition
