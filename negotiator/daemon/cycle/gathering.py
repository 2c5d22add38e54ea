"""Collecting every submitter's requests, also those that a schedd's throttle hides behind the first few."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from negotiator.daemon.cycle.submitters import Submitter
from negotiator.daemon.cycle.talks import Talks
from negotiator.planning.snapshot import PRIORITY_ATTRIBUTES, Queue, Request
from protocol.ad import Ad
from protocol.errors import TooLarge
from protocol.negotiate import Conversation

MOST_REQUESTS = 200_000
"""From one submitter at one schedd, in one cycle."""
_SHARE_OF_BUDGETS = 0.5
"""Gathering leaves the rest of each time budget for delivery."""


@dataclass(slots=True)
class Offer:
    """What one queue asked for."""

    submitter: Submitter
    idle_jobs: int
    """By the submitter's ad, which may lag."""
    usual_throttle: int
    pages: list[list[Request]] = field(default_factory=list)
    """Each is what the schedd offered in one conversation."""

    @property
    def offered(self) -> list[Request]:
        return [request for page in self.pages for request in page]

    @property
    def batch(self) -> int:
        """How many matches the schedd will take at a time."""
        return _jobs(self.pages[0]) if self.pages else 0

    def estimated(self) -> list[Request]:
        """The requests, with the idle jobs that were not offered added to each run that the throttle may have cut.

        Delivery asks again before it goes past an offer, so a guess that is too high costs only a second pass.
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

    async def gather(self, talks: Talks, submitters: Sequence[Submitter], idle: Mapping[Queue, int]) -> list[Offer]:
        throttle = talks.settings.usual_throttle
        offers = {each.queue: Offer(each, idle[each.queue], throttle) for each in submitters if each.idle_jobs}
        self._resume_after = {queue: last for queue, last in self._resume_after.items() if queue in offers}
        self._last_asked = {queue: self._last_asked.get(queue, 0.0) for queue in offers}
        deadline = time.monotonic() + talks.settings.budgets.gathering

        def has_time(queue: Queue) -> bool:
            if time.monotonic() > deadline:
                talks.cut_short(queue, "NEGOTIATOR_PREFETCH_REQUESTS_MAX_TIME")
                return False
            return talks.has_time(queue, _SHARE_OF_BUDGETS)

        async def visit(submitter: Submitter) -> None:
            queue, offer = submitter.queue, offers[submitter.queue]
            if not has_time(queue):
                return
            self._last_asked[queue] = time.monotonic()
            await _next_page(talks, offer, after=None)
            resume_after = self._resume_after.pop(queue, None)
            while _may_hide_more(offer):
                last = max(offer.pages[-1][-1], resume_after or offer.pages[-1][-1], key=_place)
                # The second page is always asked for, or a spent budget would never get past the first.
                if len(offer.pages) > 1 and not has_time(queue):
                    self._resume_after[queue] = last
                    return
                if not await _next_page(talks, offer, after=last):
                    return

        longest_unasked = sorted(offers, key=self._last_asked.__getitem__)
        await talks.with_each((offers[queue].submitter for queue in longest_unasked), visit)
        return [offer for queue, offer in offers.items() if offer.pages and queue not in talks.report.failed]


async def whole_list(talk: Conversation, list_size: int) -> list[Ad]:
    ads: list[Ad] = []
    while not talk.exhausted:
        ads += await talk.requests(list_size)
        if len(ads) > MOST_REQUESTS:
            raise TooLarge(f"the schedd sent more than {MOST_REQUESTS} requests")
    return ads


async def _next_page(talks: Talks, offer: Offer, after: Request | None) -> bool:
    """Whether there was one."""
    if talks.settings.pause_before_requests:
        await asyncio.sleep(talks.settings.pause_before_requests)
    async with talks.open(offer.submitter, only=_comes_after(after) if after else None) as talk:
        ads = await whole_list(talk, talks.settings.list_size)
    start = offer.pages[-1][-1].position + 1 if offer.pages else 0
    page = [Request.read(offer.submitter.queue, start + index, ad) for index, ad in enumerate(ads)]
    if after:
        page = [request for request in page if _place(request) > _place(after)]
    if page:
        offer.pages.append(page)
    return bool(page)


def _may_hide_more(offer: Offer) -> bool:
    if not offer.pages or offer.submitter.queue.is_parallel or offer.pages[-1][-1].position >= MOST_REQUESTS:
        return False
    seen = sum(map(_jobs, offer.pages))
    ad_lags = seen > offer.idle_jobs and offer.batch == offer.usual_throttle
    return _jobs(offer.pages[-1]) >= offer.batch and (seen < offer.idle_jobs or ad_lags)


def _jobs(page: Sequence[Request]) -> int:
    return sum(request.count for request in page)


def _place(request: Request) -> tuple[int, ...]:
    return (*(-priority for priority in request.priority), *request.job)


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
