"""Each submitter's requests in the order they are served, with the jobs that each has left and why they wait."""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Container, Mapping, Sequence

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
)
from negotiator.planning.values.snapshot import Queue, Request
from negotiator.shares.amounts import Amount

_NOT_FOR_WANT_OF_A_SHARE = (LimitReached, LimitHeld, BackingOff)


class RequestQueue:
    """Requests in priority order. A later request is looked at only when those before it are served or blocked."""

    def __init__(self, requests: list[PendingRequest], kept: LimitReservations) -> None:
        self.requests, self.kept = requests, kept
        self.waiting = deque(requests)
        self.search: SlotSearch | None = None
        """For the first waiting request."""


class SubmitterQueue:
    """Its request queues, one for each schedd, take turns. With global job priorities there is only one."""

    def __init__(self, request_queues: list[RequestQueue], matchable: Amount, waits_for_draining: bool) -> None:
        """`waits_for_draining` says whether a job that needs draining would be helped by a larger share."""
        self.request_queues, self._matchable, self._waits_for_draining = request_queues, matchable, waits_for_draining
        self.requests = [pending for queue in request_queues for pending in queue.requests]
        self.restart(lambda _: True)

    def restart(self, takes_part: Callable[[PendingRequest], bool], autoregroup: bool = False) -> None:
        """For a new round, from the head of each queue. With `autoregroup`, its grants are outside the group."""
        self._turns, self._autoregroup = deque(self.request_queues), autoregroup
        for queue in self.request_queues:
            queue.waiting, queue.search = deque(each for each in queue.requests if each.left and takes_part(each)), None
        self._asked: Amount = sum(pending.wanted for queue in self.request_queues for pending in queue.waiting)

    def part(self, requests: Container[PendingRequest], matchable: Amount) -> "SubmitterQueue":
        """With only these requests."""
        queues = [RequestQueue([each for each in q.requests if each in requests], q.kept) for q in self.request_queues]
        return SubmitterQueue(queues, matchable, self._waits_for_draining)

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
        ignored = _NOT_FOR_WANT_OF_A_SHARE + (() if self._waits_for_draining else (NeedsDraining,))
        lost = (pending for pending in self.requests if not isinstance(pending.reason, ignored))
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
            if not searches.scope.is_backfill:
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
    return {name: _queue_of(each, state) for name, each in prepared.items()}, late


def by_class(queues: Mapping[str, SubmitterQueue], state: PoolState) -> list[Mapping[str, SubmitterQueue]]:
    """For each class of slots, the queues with only the requests that can run there."""
    if len(state.classes.all) == 1:
        return [queues]
    result: list[dict[str, SubmitterQueue]] = [{} for _ in state.classes.all]
    for name, queue in queues.items():
        matchable, requests = _matchable_weights(queue.requests, state), defaultdict(set)
        for pending in queue.requests:
            for number in pending.classes.nonzero()[0].tolist():
                requests[number].add(pending)
        for number, own in requests.items():
            result[number][name] = queue.part(own, matchable[number])
    return [*result]


def _queue_of(requests: Sequence[PendingRequest], state: PoolState) -> SubmitterQueue:
    policy = state.policy
    lists = _split(requests, policy.global_job_priorities)
    queues = [RequestQueue(each, LimitReservations(state.usage, policy.capacities)) for each in lists]
    return SubmitterQueue(queues, sum(_matchable_weights(requests, state)), policy.reserving.enabled)


def usable_slots(requests: Sequence[PendingRequest], state: PoolState) -> Mask:
    """The slots that any of these requests could ever run on."""
    usable = np.zeros(len(state.candidates.slots), dtype=np.bool_)
    for matching in {id(each): each for d in requests for each in (d.matching, d.if_drained) if each}.values():
        usable |= matching.mask
    return usable | usable[state.pslots.machine]


def _matchable_weights(requests: Sequence[PendingRequest], state: PoolState) -> list[int]:
    """For each class, the most that a submitter can gain. Without it, a wish for scarce slots would dilute shares."""
    candidates, usable = state.candidates, usable_slots(requests, state)
    # The pieces of a partitionable slot may weigh more than it does.
    weights = np.where(candidates.partitionable & state.free, 2.0**62, candidates.weights + candidates.children_weights)
    sums = np.bincount(state.class_numbers[usable], weights[usable], minlength=len(state.classes.all))
    return list(map(math.ceil, sums.tolist()))


def _split(requests: Sequence[PendingRequest], merged: bool) -> list[list[PendingRequest]]:
    in_order = sorted(requests, key=lambda pending: (pending.request.position, pending.request.queue))
    if merged:
        return [sorted(in_order, key=lambda pending: pending.request.priority, reverse=True)]
    by_queue: dict[Queue, list[PendingRequest]] = defaultdict(list)
    for pending in in_order:
        by_queue[pending.request.queue].append(pending)
    return list(by_queue.values())
