"""Each submitter's requests in the order they are served, with the jobs that each has left and why they wait."""

import math
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from itertools import compress

import numpy as np

from negotiator.planning.fair_share.openings import Openings
from negotiator.planning.placement.limit_reservations import LimitReservations
from negotiator.planning.placement.requests import PendingRequest, RequestPreparer
from negotiator.planning.placement.search import Searches, SlotSearch
from negotiator.planning.state.candidates import Mask
from negotiator.planning.state.pool_state import PoolState
from negotiator.planning.values.plan import Placement, Rejection
from negotiator.planning.values.reasons import OutOfTime
from negotiator.planning.values.snapshot import Queue, Request
from negotiator.shares.amounts import Amount


class RequestQueue:
    """Requests in priority order. A later request is looked at only when those before it are served or blocked."""

    def __init__(self, requests: list[PendingRequest], kept: LimitReservations) -> None:
        self.requests, self.kept = requests, kept
        self.waiting = list[PendingRequest]()
        """In the current round; the next is last."""
        self.search: SlotSearch | None = None
        """For the next waiting request."""

    def part(self, requests: Container[PendingRequest]) -> "RequestQueue":
        return RequestQueue([each for each in self.requests if each in requests], self.kept)


class RequestLists:
    """Some of one submitter's requests. Classes of slots are filled one at a time, so several can share these lists."""

    def __init__(self, queues: list[RequestQueue]) -> None:
        self.queues = queues
        self.requests = [pending for queue in queues for pending in queue.requests]
        self.costs = {cost for pending in self.requests for cost in pending.costs}
        self.asked = _wanted(self.requests)
        """Before the first grant."""

    def by_class(self) -> Iterator[tuple[int, "RequestLists"]]:
        """The number of each class in which any of the requests can run, with those requests."""
        can_run = np.array([pending.classes for pending in self.requests], ndmin=2).T
        parts: dict[bytes, RequestLists] = {}
        for number in np.flatnonzero(can_run.any(axis=1)).tolist():
            if (key := can_run[number].tobytes()) not in parts:
                own = set(compress(self.requests, key))
                parts[key] = RequestLists([queue.part(own) for queue in self.queues])
            yield number, parts[key]


class SubmitterQueue:
    """Its request queues, one for each schedd, take turns. With global job priorities there is only one."""

    def __init__(self, lists: RequestLists, matchable: Sequence[Amount]) -> None:
        """`matchable` has, for each class of slots that the queue is for, the most that it can gain there."""
        self.lists, self.request_queues, self.requests = lists, lists.queues, lists.requests
        self._asked, self._matchable, self._matchable_by_class = lists.asked, sum(matchable), matchable

    def by_class(self) -> Iterator[tuple[int, "SubmitterQueue"]]:
        for number, lists in self.lists.by_class():
            yield number, SubmitterQueue(lists, [self._matchable_by_class[number]])

    def restart(self, takes_part: Callable[[PendingRequest], bool], autoregroup: bool = False) -> None:
        """For a new round, from the head of each queue. With `autoregroup`, its grants are outside the group."""
        self._turns, self._autoregroup, self._asked = list[RequestQueue](), autoregroup, 0
        for queue in self.request_queues:
            queue.waiting, queue.search = (
                [each for each in queue.requests[::-1] if each.left and takes_part(each)],
                None,
            )
            if queue.waiting:
                self._turns.append(queue)
                self._asked += _wanted(queue.waiting)

    @property
    def wanted(self) -> Amount:
        return max(0, min(self._asked, self._matchable))

    @property
    def is_waiting(self) -> bool:
        return bool(self._turns)

    @property
    def is_unsatisfied(self) -> bool:
        return any(pending.left and pending.cost for pending in self.requests)

    def unmet_demand(self, ignored: Container[type]) -> Amount:
        """Once the filling is over: what it still wants, without the requests that wait for these kinds of reason."""
        lost = [each.left * each.cost for each in self.requests if type(each.reason) not in ignored]
        return max(0, min(sum(lost), self._matchable))

    def next_placement(self, searches: Searches, openings: Openings) -> tuple[SlotSearch, Placement] | None:
        """The best slot for the most urgent request that can have one. Requests that cannot get their reason."""
        while self._turns:
            queue = self._turns[0]
            if not queue.waiting:
                del self._turns[0]
                continue
            pending = queue.waiting[-1]
            if queue.search or openings.has_a_chance(pending):
                search = queue.search = queue.search or SlotSearch(searches, pending, queue.kept, self._autoregroup)
                found = search.best()
                if isinstance(found, Placement):
                    return search, found
                if not searches.scope.is_backfill:
                    pending.reason = found
                    queue.kept.note(pending)
            self._asked -= pending.left * pending.cost
            self._advance(queue)
        return None

    def took(self, weight: Amount) -> None:
        """The placement that `next_placement` last returned was granted."""
        queue = self._turns[0]
        pending = queue.waiting[-1]
        pending.left -= 1
        self._asked -= pending.cost
        self._matchable -= weight
        if not pending.left:
            self._advance(queue)
        self._turns.append(self._turns.pop(0))

    @staticmethod
    def _advance(queue: RequestQueue) -> None:
        queue.waiting.pop()
        queue.search = None


def _wanted(requests: Iterable[PendingRequest]) -> Amount:
    return sum([pending.left * pending.cost for pending in requests])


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
        for number, part in queue.by_class():
            result[number][name] = part
    return [*result]


def _queue_of(requests: Sequence[PendingRequest], state: PoolState) -> SubmitterQueue:
    policy = state.policy
    lists = _split(requests, policy.global_job_priorities)
    queues = [RequestQueue(each, LimitReservations(state.usage, policy.capacities)) for each in lists]
    return SubmitterQueue(RequestLists(queues), _matchable_weights(requests, state))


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
