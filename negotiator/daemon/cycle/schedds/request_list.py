"""What one queue is known to ask for. It is kept between plans, so that a refill need not ask every schedd again."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from negotiator.daemon.cycle.collector.submitters import Submitter
from negotiator.planning.values.snapshot import Request

_FRESH_SECONDS = 5
_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 1.0, 30.0
_RECENT_SECONDS = 600
_READING_DUTY = 0.1
"""Between cycles, a list is not read again so soon that reading it takes more than this part of the time."""


@dataclass(slots=True)
class Page:
    """What a schedd offered in one conversation."""

    requests: list[Request]
    is_cut: bool = False
    """Whether the throttle may have ended it within its last run."""

    @property
    def jobs(self) -> int:
        return sum(request.count for request in self.requests)


@dataclass(slots=True, eq=False)
class RequestList:
    submitter: Submitter
    pages: list[Page] = field(default_factory=list)
    """The head of the queue; then pages of the autoclusters that no earlier page has."""
    may_hide_more: bool = False
    """Whether the queue may have autoclusters that no page has."""
    signature: object = None
    """Changes when the queue does, as far as its ad and its first page show."""
    attributes: str = ""
    """The significant attributes by which its autoclusters were formed."""
    complete_since: float = math.inf
    """When the last deeper page was found, by the monotonic clock."""
    unmatchable: set[int] = field(default_factory=set)
    """The autoclusters that matched no slot in the last cycle. Refills leave them out."""
    is_planned: bool = False
    """False until a cycle has planned for it beside all other queues."""
    is_stale: bool = False
    """Whether a delivery has found it wrong."""
    due: float = math.inf
    """When it must be read again, by the monotonic clock."""
    rejected: dict[int, object] = field(default_factory=dict)
    """By autocluster, what the schedd was last told."""
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Held from a question to the matches that rest on its answer."""
    _taken: Counter[int] = field(default_factory=Counter)
    _read_at: float = -math.inf
    _read_again_at: float = -math.inf
    _served_at: float = -math.inf
    _is_unused: bool = False
    _retry: float = _FIRST_RETRY_SECONDS

    @property
    def offered(self) -> list[Request]:
        return [request for page in self.pages for request in page.requests]

    @property
    def autoclusters(self) -> set[int]:
        return {request.kind.autocluster for page in self.pages for request in page.requests}

    @property
    def is_partial(self) -> bool:
        """Whether the throttle has kept some jobs out of every page."""
        is_throttled = len(self.pages) > 1 or any(page.is_cut for page in self.pages)
        return is_throttled and sum(page.jobs for page in self.pages) < self.submitter.idle_jobs

    def requests(self) -> Iterator[Request]:
        """Less the jobs that have been matched since. The idle jobs that were not offered are added to each run that
        the throttle may have cut. Delivery asks before it relies on them, so too high a guess costs only a refill."""
        hidden = max(0, self.submitter.idle_jobs - sum(page.jobs for page in self.pages))
        taken = self._taken.copy()
        for page in self.pages:
            for request in page.requests:
                count = request.count + (hidden if page.is_cut and request is page.requests[-1] else 0)
                if gone := min(count, taken[request.kind.autocluster]):
                    taken[request.kind.autocluster] -= gone
                if count > gone:
                    yield request if count - gone == request.count else replace(request, count=count - gone)

    def matchable(self) -> Iterator[Request]:
        return (request for request in self.requests() if request.kind.autocluster not in self.unmatchable)

    def add_page(self, page: Page) -> None:
        start = self.pages[-1].requests[-1].position + 1 if self.pages else 0
        for position, request in enumerate(page.requests, start):
            request.position = position
        self.pages += [page] if page.requests else []

    def restart(self, first: Page) -> bool:
        """With a new first page. Deeper requests stay up to the first that got a match; gives whether one did."""
        deeper, known = self.pages[1:], {request.kind.autocluster for request in first.requests}
        self.pages, was_served = [], False
        self.add_page(first)
        for page in deeper:
            kept = []
            for request in page.requests:
                autocluster = request.kind.autocluster
                was_served |= autocluster in self._taken and autocluster not in known
                if autocluster not in known and (autocluster in self.unmatchable or not was_served):
                    kept.append(replace(request))  # A plan may still be looking at its old position.
            self.add_page(Page(kept, page.is_cut and bool(kept) and kept[-1].job == page.requests[-1].job))
        self.unmatchable &= self.autoclusters
        return was_served

    def was_read(self, promised: Counter[int], seconds: float) -> None:
        """`promised` are the offered jobs that matches in flight will take."""
        now = time.monotonic()
        self._taken, self._read_at, self._is_unused, self.is_stale = promised, now, not promised, False
        self._read_again_at, self.due = now + seconds / _READING_DUTY, math.inf
        if any(self.matchable()):
            self._retry = _FIRST_RETRY_SECONDS
        elif now - self._served_at < _RECENT_SECONDS and self._retry < _LAST_RETRY_SECONDS:
            # Its schedd may only be holding jobs back for a moment, while its leased claims go on ending.
            self._retry *= 2
            self.read_again(self._retry)

    def take(self, autoclusters: Iterable[int]) -> None:
        """One job of each has got a match."""
        self._taken.update(autoclusters)
        self._served_at = time.monotonic()
        if not any(self.matchable()):
            self.read_again(_FIRST_RETRY_SECONDS)

    def read_again(self, seconds: float = 0) -> None:
        self.due = min(self.due, max(time.monotonic() + seconds, -math.inf if self.is_stale else self._read_again_at))

    def unused_offer(self, any_age: bool) -> Sequence[Request] | None:
        """What the schedd offered, if no match has been sent since. It is given only once."""
        is_fresh = self._is_unused and (any_age or time.monotonic() - self._read_at < _FRESH_SECONDS)
        self._is_unused = False
        return self.offered if is_fresh else None
