"""One submitter's requests, in the order they are served."""

import math
from collections import defaultdict, deque
from collections.abc import Sequence

import numpy as np

from negotiator.planning.placement.limit_reservations import LimitReservations
from negotiator.planning.placement.requests import PendingRequest, Placement
from negotiator.planning.placement.search import Ground, SlotSearch
from negotiator.planning.state.candidates import CandidateSlots, Mask
from negotiator.planning.state.partitionable import PartitionableSlots
from negotiator.planning.values.reasons import BackingOff, LimitHeld, LimitReached, NeedsDraining, QuotaReached
from negotiator.planning.values.snapshot import Queue
from negotiator.shares.amounts import Amount

_NOT_FOR_WANT_OF_A_SHARE = (LimitReached, LimitHeld, BackingOff, NeedsDraining)


class RequestQueue:
    """Requests in priority order. A later one is looked at only when those before it are served or blocked."""

    def __init__(self, ground: Ground, requests: list[PendingRequest]) -> None:
        self.requests = requests
        self.waiting = deque(requests)
        self.holds = LimitReservations(ground.usage, ground.policy.capacities)
        self.seeker: SlotSearch | None = None


class SubmitterQueue:
    """With global job priorities a submitter has one lane; otherwise one for each schedd, and they take turns."""

    def __init__(self, ground: Ground, requests: Sequence[PendingRequest], reach: Amount) -> None:
        self._ground, self._reach = ground, reach
        self._requests = requests
        self.lanes = [RequestQueue(ground, each) for each in _into_lanes(requests, ground.policy.global_job_priorities)]
        self._turns = deque(self.lanes)
        self._asked: Amount = sum(pending.wanted for pending in requests)
        self._regrouped = False

    @property
    def wanted(self) -> Amount:
        return max(0, min(self._asked, self._reach))

    @property
    def is_waiting(self) -> bool:
        return any(lane.waiting for lane in self._turns)

    @property
    def is_unsatisfied(self) -> bool:
        return any(pending.wanted for pending in self._requests)

    @property
    def unmet_demand(self) -> Amount:
        """Once the filling is over: what a larger share would have let it take."""
        lost = (pending for pending in self._requests if not isinstance(pending.reason, _NOT_FOR_WANT_OF_A_SHARE))
        return max(0, min(sum(pending.wanted for pending in lost), self._reach))

    def next_option(self) -> tuple[SlotSearch, Placement] | None:
        """The best slot for the most urgent request that can have one. Those passed over get their reason."""
        while self._turns:
            lane = self._turns[0]
            if not lane.waiting:
                self._turns.popleft()
                continue
            pending = lane.waiting[0]
            seeker = lane.seeker = lane.seeker or SlotSearch(self._ground, pending, lane.holds, self._regrouped)
            if placement := seeker.best():
                return seeker, placement
            pending.reason = seeker.reason()
            lane.holds.note(pending)
            self._asked -= pending.wanted
            self._advance(lane)
        return None

    def took(self, weight: Amount) -> None:
        """The placement that `next_option` last returned was granted."""
        lane = self._turns[0]
        pending = lane.waiting[0]
        pending.left -= 1
        self._asked -= max(pending.costs, default=0)
        self._reach -= weight
        if not pending.left:
            self._advance(lane)
        self._turns.rotate(-1)

    def regroup(self) -> None:
        """Take up again what a quota blocked, this time outside the group."""
        self._regrouped = True
        self._turns = deque(self.lanes)
        for lane in self.lanes:
            lane.waiting = deque(pending for pending in lane.requests if isinstance(pending.reason, QuotaReached))
            self._asked += sum(pending.wanted for pending in lane.waiting)

    @staticmethod
    def _advance(lane: RequestQueue) -> None:
        lane.waiting.popleft()
        lane.seeker = None


def usable_slots(requests: Sequence[PendingRequest], candidates: CandidateSlots, pslots: PartitionableSlots) -> Mask:
    """The slots that any of these requests could ever run on."""
    usable = np.zeros(len(candidates.slots), dtype=np.bool_)
    for matching in {id(each): each for d in requests for each in (d.matching, d.if_drained) if each}.values():
        usable |= matching.mask
    return usable | usable[pslots.machine]


def matchable_weight(usable: Mask, candidates: CandidateSlots) -> Amount:
    """An upper bound on what a submitter can gain. Without it, a wish for scarce slots would dilute others' shares."""
    if (usable & candidates.partitionable & candidates.free).any():
        # The pieces of a partitionable slot may weigh more than it does.
        return 2**62
    return math.ceil(float(candidates.weights[usable].sum() + candidates.children_weights[usable].sum()))


def _into_lanes(requests: Sequence[PendingRequest], merged: bool) -> list[list[PendingRequest]]:
    in_order = sorted(requests, key=lambda pending: (pending.request.position, pending.request.queue))
    if merged:
        return [sorted(in_order, key=lambda pending: pending.request.priority, reverse=True)]
    lanes: dict[Queue, list[PendingRequest]] = defaultdict(list)
    for pending in in_order:
        lanes[pending.request.queue].append(pending)
    return list(lanes.values())
