"""The next grant for one request, or the reason that there is none."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from negotiator.planning.fair_share.share_tree import Claimants
from negotiator.planning.placement.fair_preemption import Merit
from negotiator.planning.placement.free_search import FreeSearch
from negotiator.planning.placement.limit_reservations import Holds
from negotiator.planning.placement.preemption import Evictions, Targets
from negotiator.planning.placement.ranking import Ranker
from negotiator.planning.placement.requests import Appraiser, Demand, Option
from negotiator.planning.state.attributes import PolicyAttributes
from negotiator.planning.state.candidates import Market, Mask, has_any
from negotiator.planning.state.partitionable import Partitions
from negotiator.planning.state.usage import Usage
from negotiator.planning.values import reasons
from negotiator.planning.values.policy import Policy
from negotiator.planning.values.reasons import Cap, NoEviction, Reason
from negotiator.planning.values.slots import Claim
from negotiator.planning.values.snapshot import Snapshot
from negotiator.shares.amounts import Amount
from negotiator.shares.entitlements import Party


@dataclass(frozen=True, slots=True)
class Ground:
    """What all searches of one plan share."""

    snapshot: Snapshot
    policy: Policy
    usage: Usage
    attributes: PolicyAttributes
    market: Market
    partitions: Partitions
    appraiser: Appraiser
    ranker: Ranker
    evictions: Evictions
    claimants: Claimants
    entitled: dict[Party, Amount]
    """Filled in once the requests are appraised."""


class Seeker:
    def __init__(self, ground: Ground, demand: Demand, holds: Holds, regrouped: bool) -> None:
        self.demand, self.regrouped = demand, regrouped
        self._ground, self._holds = ground, holds
        self._obstacle: Cap | None = None
        self._free: FreeSearch | None = None
        self._targets: Targets | None = None
        self._stale = regrouped
        self._prepare()

    def best(self) -> Option | None:
        ground, demand = self._ground, self.demand
        if self._stale or demand.reads_usage or ground.market.preemption_reads_usage:
            self._refresh()
        free = self._best_free()
        if not ground.evictions.possible:
            return free
        if self._targets is None:
            self._targets = ground.evictions.targets(demand, self._allowed)
        if free and not len(self._targets.rows):
            return free
        claimed = ground.evictions.best(demand, self._targets, Merit.FULL, self._admit)
        if free:
            return claimed if claimed and claimed.ranks > free.ranks else free
        return (
            claimed
            or self._several(Merit.FULL)
            or ground.evictions.best(demand, self._targets, Merit.LAST_RESORT, self._admit)
            or self._several(Merit.LAST_RESORT)
        )

    def reason(self) -> Reason:
        """Why `best` found nothing."""
        ground, demand = self._ground, self.demand
        market = ground.market
        if not demand.matching.size and not has_any(self._if_drained()):
            return reasons.NoMatch(len(market.slots), market.unexamined)
        if self._obstacle is None:
            self._admit(Claim(demand.request.submitter, min(demand.costs, default=0), demand.limits or ""))
        return self._obstacle or self._back_off() or self._lack_of_room()

    def _prepare(self) -> None:
        market, demand = self._ground.market, self.demand
        self._back_offs = market.back_offs.get(demand.request.kind, {})
        self._allowed = demand.matching.mask
        if self._back_offs:
            self._allowed = self._allowed & ~market.among(self._back_offs)
        self._free, self._may_be_free = None, True

    def _refresh(self) -> None:
        ground, demand = self._ground, self.demand
        ground.market.refresh_occupants()
        demand.job = demand.job.updated(ground.attributes.of_submitter(demand.request.submitter, self.regrouped))
        if self._stale or demand.reads_usage:
            demand.matching = ground.appraiser.matching(demand.request, demand.job)
            self._prepare()
        self._targets, self._stale = None, False

    def _best_free(self) -> Option | None:
        ground, demand = self._ground, self.demand
        if self._free is None and self._may_be_free and has_any(self._allowed & ground.market.free):
            depth_first = ground.policy.ranking.depth_first
            self._free = FreeSearch(demand, self._allowed, ground.market, ground.partitions, ground.ranker, depth_first)
        while self._free and (option := self._free.best()):
            if self._is_handed_to_another(option.row):
                self._free.refuse(option, and_dearer=False)
                continue
            if self._admit(option.claim):
                return option
            by_weight = isinstance(self._obstacle, reasons.CeilingReached | reasons.QuotaReached)
            if not by_weight and demand.limits is not None:
                break
            self._free.refuse(option, and_dearer=by_weight)
        self._free, self._may_be_free = None, False
        return None

    def _is_handed_to_another(self, row: int) -> bool:
        """Without single-job matches, the first queue to get a piece of a partitionable slot can take all of it."""
        partition = self._ground.partitions.at.get(row)
        if self._ground.policy.single_job_matches or not (partition and partition.grants):
            return False
        return partition.grants[0].request.queue != self.demand.request.queue

    def _several(self, needed: Merit) -> Option | None:
        ground, demand = self._ground, self.demand
        if not (ground.policy.preemption.partitionable and demand.job.boolean("WantPslotPreemption")):
            return None
        machines = self._if_drained() & ~ground.market.among(self._back_offs)
        return ground.evictions.best_of_several(demand, machines, needed, self._admit)

    def _admit(self, claim: Claim, replaces: Sequence[Claim] = ()) -> bool:
        usage = self._ground.usage
        obstacle = usage.obstacle(claim, replaces, self.regrouped) or self._holds.obstacle(self.demand, claim, replaces)
        self._obstacle = obstacle or self._obstacle
        return obstacle is None

    def _if_drained(self) -> Mask:
        demand = self.demand
        if demand.if_drained is None:
            demand.if_drained = self._ground.appraiser.if_drained(demand.request, demand.job)
        return demand.if_drained.mask

    def _back_off(self) -> reasons.BackingOff | None:
        if not self._back_offs:
            return None
        market = self._ground.market
        rows = np.flatnonzero(self.demand.matching.mask & ~self._allowed & market.free)
        keys = [market.slots[row].key for row in rows]
        if not keys:
            return None
        seconds = min(self._back_offs[key] for key in keys) - self._ground.snapshot.now
        return reasons.BackingOff(tuple(key.name for key in keys), seconds)

    def _lack_of_room(self) -> Reason:
        ground, matching = self._ground, self.demand.matching
        size = matching.size
        if ground.partitions.at:
            if fragmented := int(np.count_nonzero(self._if_drained() & ground.market.free)):
                return reasons.NeedsDraining(fragmented)
            size = int(np.count_nonzero(matching.mask | self._if_drained()))
        party = Party("submitter", self.demand.request.submitter)
        eviction = self._targets.why_not if self._targets else NoEviction.NONE_CLAIMED
        if eviction is NoEviction.NONE_CLAIMED and ground.partitions.at:
            eviction = NoEviction.POLICY if has_any(self._if_drained() & ground.market.has_folded) else eviction
        return reasons.SlotsBusy(size, ground.usage.held[party], ground.entitled[party], eviction)
