"""One submitter's requests, in the order they are served."""

import math
from collections import defaultdict, deque
from collections.abc import Sequence

import numpy as np

from negotiator.planning.placement.limit_reservations import Holds
from negotiator.planning.placement.requests import Demand, Option
from negotiator.planning.placement.search import Ground, Seeker
from negotiator.planning.state.candidates import Market, Mask
from negotiator.planning.state.partitionable import Partitions
from negotiator.planning.values.reasons import BackingOff, LimitHeld, LimitReached, NeedsDraining, QuotaReached
from negotiator.planning.values.snapshot import Queue
from negotiator.shares.amounts import Amount

_NOT_FOR_WANT_OF_A_SHARE = (LimitReached, LimitHeld, BackingOff, NeedsDraining)


class Lane:
    """Requests in priority order. A later one is looked at only when those before it are served or blocked."""

    def __init__(self, ground: Ground, demands: list[Demand]) -> None:
        self.demands = demands
        self.waiting = deque(demands)
        self.holds = Holds(ground.usage, ground.policy.capacities)
        self.seeker: Seeker | None = None


class Contender:
    """With global job priorities a submitter has one lane; otherwise one for each schedd, and they take turns."""

    def __init__(self, ground: Ground, demands: Sequence[Demand], reach: Amount) -> None:
        self._ground, self._reach = ground, reach
        self._demands = demands
        self.lanes = [Lane(ground, each) for each in _into_lanes(demands, ground.policy.global_job_priorities)]
        self._turns = deque(self.lanes)
        self._asked: Amount = sum(demand.wanted for demand in demands)
        self._regrouped = False

    @property
    def wanted(self) -> Amount:
        return max(0, min(self._asked, self._reach))

    @property
    def is_waiting(self) -> bool:
        return any(lane.waiting for lane in self._turns)

    @property
    def is_unsatisfied(self) -> bool:
        return any(demand.wanted for demand in self._demands)

    @property
    def outbid(self) -> Amount:
        """Once the filling is over: what a larger share would have let it take."""
        lost = (demand for demand in self._demands if not isinstance(demand.reason, _NOT_FOR_WANT_OF_A_SHARE))
        return max(0, min(sum(demand.wanted for demand in lost), self._reach))

    def next_option(self) -> tuple[Seeker, Option] | None:
        """The best slot for the most urgent request that can have one. Those passed over get their reason."""
        while self._turns:
            lane = self._turns[0]
            if not lane.waiting:
                self._turns.popleft()
                continue
            demand = lane.waiting[0]
            seeker = lane.seeker = lane.seeker or Seeker(self._ground, demand, lane.holds, self._regrouped)
            if option := seeker.best():
                return seeker, option
            demand.reason = seeker.reason()
            lane.holds.note(demand)
            self._asked -= demand.wanted
            self._advance(lane)
        return None

    def took(self, weight: Amount) -> None:
        """The option that `next_option` last returned was granted."""
        lane = self._turns[0]
        demand = lane.waiting[0]
        demand.left -= 1
        self._asked -= max(demand.costs, default=0)
        self._reach -= weight
        if not demand.left:
            self._advance(lane)
        self._turns.rotate(-1)

    def regroup(self) -> None:
        """Take up again what a quota blocked, this time outside the group."""
        self._regrouped = True
        self._turns = deque(self.lanes)
        for lane in self.lanes:
            lane.waiting = deque(demand for demand in lane.demands if isinstance(demand.reason, QuotaReached))
            self._asked += sum(demand.wanted for demand in lane.waiting)

    @staticmethod
    def _advance(lane: Lane) -> None:
        lane.waiting.popleft()
        lane.seeker = None


def usable_slots(demands: Sequence[Demand], market: Market, partitions: Partitions) -> Mask:
    """The slots that any of these requests could ever run on."""
    usable = np.zeros(len(market.slots), dtype=np.bool_)
    for matching in {id(each): each for d in demands for each in (d.matching, d.if_drained) if each}.values():
        usable |= matching.mask
    return usable | usable[partitions.machine]


def reach_of(usable: Mask, market: Market) -> Amount:
    """An upper bound on what a submitter can gain. Without it, a wish for scarce slots would dilute others' shares."""
    if (usable & market.partitionable & market.free).any():
        # The pieces of a partitionable slot may weigh more than it does.
        return 2**62
    return math.ceil(float(market.weights[usable].sum() + market.folded_weights[usable].sum()))


def _into_lanes(demands: Sequence[Demand], merged: bool) -> list[list[Demand]]:
    in_order = sorted(demands, key=lambda demand: (demand.request.position, demand.request.queue))
    if merged:
        return [sorted(in_order, key=lambda demand: demand.request.priority, reverse=True)]
    lanes: dict[Queue, list[Demand]] = defaultdict(list)
    for demand in in_order:
        lanes[demand.request.queue].append(demand)
    return list(lanes.values())
