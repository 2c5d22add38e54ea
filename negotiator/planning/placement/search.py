"""The next grant for one request, or the reason that there is none."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from negotiator.planning.fair_share.share_tree import ShareTree
from negotiator.planning.placement.fair_preemption import Justification
from negotiator.planning.placement.free_search import FreeSlotSearch
from negotiator.planning.placement.limit_reservations import LimitReservations
from negotiator.planning.placement.preemption import PreemptionSearch, Targets
from negotiator.planning.placement.ranking import Ranker
from negotiator.planning.placement.requests import PendingRequest, Placement, RequestPreparer
from negotiator.planning.state.attributes import PolicyAttributes
from negotiator.planning.state.candidates import CandidateSlots, Mask, has_any
from negotiator.planning.state.partitionable import PartitionableSlots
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
    candidates: CandidateSlots
    pslots: PartitionableSlots
    appraiser: RequestPreparer
    ranker: Ranker
    evictions: PreemptionSearch
    tree: ShareTree
    entitled: dict[Party, Amount]
    """Filled in once the requests are appraised."""


class SlotSearch:
    def __init__(self, ground: Ground, pending: PendingRequest, holds: LimitReservations, autoregroup: bool) -> None:
        self.pending, self.autoregroup = pending, autoregroup
        self._ground, self._holds = ground, holds
        self._obstacle: Cap | None = None
        self._free: FreeSlotSearch | None = None
        self._targets: Targets | None = None
        self._stale = autoregroup
        self._prepare()

    def best(self) -> Placement | None:
        ground, pending = self._ground, self.pending
        if self._stale or pending.reads_usage or ground.candidates.preemption_reads_usage:
            self._refresh()
        free = self._best_free()
        if not ground.evictions.possible:
            return free
        if self._targets is None:
            self._targets = ground.evictions.targets(pending, self._allowed)
        if free and not len(self._targets.rows):
            return free
        claimed = ground.evictions.best(pending, self._targets, Justification.FULL, self._admit)
        if free:
            return claimed if claimed and claimed.ranks > free.ranks else free
        return (
            claimed
            or self._several(Justification.FULL)
            or ground.evictions.best(pending, self._targets, Justification.LAST_RESORT, self._admit)
            or self._several(Justification.LAST_RESORT)
        )

    def reason(self) -> Reason:
        """Why `best` found nothing."""
        ground, pending = self._ground, self.pending
        candidates = ground.candidates
        if not pending.matching.size and not has_any(self._if_drained()):
            return reasons.NoMatch(len(candidates.slots), candidates.unexamined)
        if self._obstacle is None:
            self._admit(Claim(pending.request.submitter, min(pending.costs, default=0), pending.limits or ""))
        return self._obstacle or self._back_off() or self._lack_of_room()

    def _prepare(self) -> None:
        candidates, pending = self._ground.candidates, self.pending
        self._back_offs = candidates.back_offs.get(pending.request.kind, {})
        self._allowed = pending.matching.mask
        if self._back_offs:
            self._allowed = self._allowed & ~candidates.among(self._back_offs)
        self._free, self._may_be_free = None, True

    def _refresh(self) -> None:
        ground, pending = self._ground, self.pending
        ground.candidates.refresh_occupants()
        pending.job = pending.job.updated(ground.attributes.of_submitter(pending.request.submitter, self.autoregroup))
        if self._stale or pending.reads_usage:
            pending.matching = ground.appraiser.matching(pending.request, pending.job)
            self._prepare()
        self._targets, self._stale = None, False

    def _best_free(self) -> Placement | None:
        ground, pending = self._ground, self.pending
        if self._free is None and self._may_be_free and has_any(self._allowed & ground.candidates.free):
            depth_first = ground.policy.ranking.depth_first
            self._free = FreeSlotSearch(
                pending, self._allowed, ground.candidates, ground.pslots, ground.ranker, depth_first
            )
        while self._free and (placement := self._free.best()):
            if self._is_handed_to_another(placement.row):
                self._free.refuse(placement, and_dearer=False)
                continue
            if self._admit(placement.claim):
                return placement
            by_weight = isinstance(self._obstacle, reasons.CeilingReached | reasons.QuotaReached)
            if not by_weight and pending.limits is not None:
                break
            self._free.refuse(placement, and_dearer=by_weight)
        self._free, self._may_be_free = None, False
        return None

    def _is_handed_to_another(self, row: int) -> bool:
        """Without single-job matches, the first queue to get a piece of a partitionable slot can take all of it."""
        pslot = self._ground.pslots.at.get(row)
        if self._ground.policy.single_job_matches or not (pslot and pslot.grants):
            return False
        return pslot.grants[0].request.queue != self.pending.request.queue

    def _several(self, needed: Justification) -> Placement | None:
        ground, pending = self._ground, self.pending
        if not (ground.policy.preemption.partitionable and pending.job.boolean("WantPslotPreemption")):
            return None
        machines = self._if_drained() & ~ground.candidates.among(self._back_offs)
        return ground.evictions.best_of_several(pending, machines, needed, self._admit)

    def _admit(self, claim: Claim, replaces: Sequence[Claim] = ()) -> bool:
        usage = self._ground.usage
        obstacle = usage.obstacle(claim, replaces, self.autoregroup) or self._holds.obstacle(
            self.pending, claim, replaces
        )
        self._obstacle = obstacle or self._obstacle
        return obstacle is None

    def _if_drained(self) -> Mask:
        pending = self.pending
        if pending.if_drained is None:
            pending.if_drained = self._ground.appraiser.if_drained(pending.request, pending.job)
        return pending.if_drained.mask

    def _back_off(self) -> reasons.BackingOff | None:
        if not self._back_offs:
            return None
        candidates = self._ground.candidates
        rows = np.flatnonzero(self.pending.matching.mask & ~self._allowed & candidates.free)
        keys = [candidates.slots[row].key for row in rows]
        if not keys:
            return None
        seconds = min(self._back_offs[key] for key in keys) - self._ground.snapshot.now
        return reasons.BackingOff(tuple(key.name for key in keys), seconds)

    def _lack_of_room(self) -> Reason:
        ground, matching = self._ground, self.pending.matching
        size = matching.size
        if ground.pslots.at:
            if fragmented := int(np.count_nonzero(self._if_drained() & ground.candidates.free)):
                return reasons.NeedsDraining(fragmented)
            size = int(np.count_nonzero(matching.mask | self._if_drained()))
        party = Party("submitter", self.pending.request.submitter)
        eviction = self._targets.why_not if self._targets else NoEviction.NONE_CLAIMED
        if eviction is NoEviction.NONE_CLAIMED and ground.pslots.at:
            eviction = (
                NoEviction.POLICY if has_any(self._if_drained() & ground.candidates.counts_children) else eviction
            )
        return reasons.SlotsBusy(size, ground.usage.held[party], ground.entitled[party], eviction)
