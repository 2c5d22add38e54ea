"""Each submitter's requests in the order they are served, with the jobs that each has left and why they wait."""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Sequence

import numpy as np

from negotiator.planning.placement.limit_reservations import LimitReservations
from negotiator.planning.placement.requests import PendingRequest, RequestPreparer
from negotiator.planning.placement.search import Searches, SlotSearch
from negotiator.planning.state.candidates import Mask
from negotiator.planning.state.pool_state import PoolState
from negotiator.planning.values.plan import Placement, Rejection
from negotiator.planning.values.reasons import (
    BackingOff,
    LimitHeld,
    LimitReached,
    NeedsDraining,
    OutOfTime,
    QuotaReached,
)
from negotiator.planning.values.snapshot import Queue, Request
from negotiator.shares.amounts import Amount

_NOT_FOR_WANT_OF_A_SHARE = (LimitReached, LimitHeld, BackingOff, NeedsDraining)


class RequestQueue:
    """Requests in priority order. A later request is looked at only when those before it are served or blocked."""

    def __init__(self, state: PoolState, requests: list[PendingRequest]) -> None:
        self.requests = requests
        self.waiting = deque(requests)
        self.kept = LimitReservations(state.usage, state.policy.capacities)
        self.search: SlotSearch | None = None
        """For the first waiting request."""


class SubmitterQueue:
    """Its request queues, one for each schedd, take turns. With global job priorities there is only one."""

    def __init__(self, state: PoolState, requests: Sequence[PendingRequest]) -> None:
        self.requests = requests
        self.request_queues = [
            RequestQueue(state, each) for each in _split(requests, state.policy.global_job_priorities)
        ]
        self._matchable = _matchable_weight(usable_slots(requests, state), state)
        self._turns = deque(self.request_queues)
        self._asked: Amount = sum(pending.wanted for pending in requests)
        self._autoregroup = False

    @property
    def wanted(self) -> Amount:
        return max(0, min(self._asked, self._matchable))

    @property
    def is_waiting(self) -> bool:
        return any(queue.waiting for queue in self._turns)

    @property
    def is_unsatisfied(self) -> bool:
        return any(pending.wanted for pending in self.requests)

    @property
    def unmet_demand(self) -> Amount:
        """Once the filling is over: what a larger share would have let it take."""
        lost = (pending for pending in self.requests if not isinstance(pending.reason, _NOT_FOR_WANT_OF_A_SHARE))
        return max(0, min(sum(pending.wanted for pending in lost), self._matchable))

    def next_placement(self, searches: Searches) -> tuple[SlotSearch, Placement] | None:
        """The best slot for the most urgent request that can have one. Requests that cannot get their reason."""
        while self._turns:
            queue = self._turns[0]
            if not queue.waiting:
                self._turns.popleft()
                continue
            pending = queue.waiting[0]
            search = queue.search = queue.search or SlotSearch(searches, pending, queue.kept, self._autoregroup)
            found = search.best()
            if isinstance(found, Placement):
                return search, found
            pending.reason = found
            queue.kept.note(pending)
            self._asked -= pending.wanted
            self._advance(queue)
        return None

    def took(self, weight: Amount) -> None:
        """The placement that `next_placement` last returned was granted."""
        queue = self._turns[0]
        pending = queue.waiting[0]
        pending.left -= 1
        self._asked -= max(pending.costs, default=0)
        self._matchable -= weight
        if not pending.left:
            self._advance(queue)
        self._turns.rotate(-1)

    def regroup(self) -> None:
        """Take up again what a quota blocked, this time outside the group."""
        self._autoregroup = True
        self._turns = deque(self.request_queues)
        for queue in self.request_queues:
            queue.waiting = deque(pending for pending in queue.requests if isinstance(pending.reason, QuotaReached))
            self._asked += sum(pending.wanted for pending in queue.waiting)

    @staticmethod
    def _advance(queue: RequestQueue) -> None:
        queue.waiting.popleft()
        queue.search = None


def prepare_requests(
    state: PoolState, preparer: RequestPreparer, has_time_for: Callable[[Request], bool]
) -> tuple[dict[str, SubmitterQueue], list[Rejection]]:
    """Each submitter's queue, and the requests that there was no time for.

    Everyone's first request is prepared before anyone's second, so that a time budget cuts every submitter alike.
    """
    requests, overdue = state.snapshot.requests, state.snapshot.overdue
    submitters = sorted({request.submitter for request in requests})
    attributes = {name: state.attributes.of_submitter(name, autoregroup=False) for name in submitters}
    prepared: dict[str, list[PendingRequest]] = {name: [] for name in submitters}
    late = []
    for request in sorted(requests, key=lambda request: (request.kind not in overdue, request.position, request.queue)):
        if has_time_for(request):
            prepared[request.submitter].append(preparer.prepare(request, attributes[request.submitter]))
        else:
            late.append(Rejection(request, request.count, OutOfTime()))
    return {name: SubmitterQueue(state, each) for name, each in prepared.items()}, late


def usable_slots(requests: Sequence[PendingRequest], state: PoolState) -> Mask:
    """The slots that any of these requests could ever run on."""
    usable = np.zeros(len(state.candidates.slots), dtype=np.bool_)
    for matching in {id(each): each for d in requests for each in (d.matching, d.if_drained) if each}.values():
        usable |= matching.mask
    return usable | usable[state.pslots.machine]


def _matchable_weight(usable: Mask, state: PoolState) -> Amount:
    """An upper bound on what a submitter can gain. Without it, a wish for scarce slots would dilute others' shares."""
    candidates = state.candidates
    if (usable & candidates.partitionable & state.free).any():
        # The pieces of a partitionable slot may weigh more than it does.
        return 2**62
    return math.ceil(float(candidates.weights[usable].sum() + candidates.children_weights[usable].sum()))


def _split(requests: Sequence[PendingRequest], merged: bool) -> list[list[PendingRequest]]:
    in_order = sorted(requests, key=lambda pending: (pending.request.position, pending.request.queue))
    if merged:
        return [sorted(in_order, key=lambda pending: pending.request.priority, reverse=True)]
    by_queue: dict[Queue, list[PendingRequest]] = defaultdict(list)
    for pending in in_order:
        by_queue[pending.request.queue].append(pending)
    return list(by_queue.values())
