"""Finds the best slot for a request's next job, free or by preemption, or gives the reason that there is none."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from negotiator.planning.placement.fair_preemption import FairSharePreemption, Justification
from negotiator.planning.placement.free_search import FreeSlotSearch
from negotiator.planning.placement.limit_reservations import LimitReservations
from negotiator.planning.placement.preemption import PreemptionSearch, Targets
from negotiator.planning.placement.ranking import Ranker
from negotiator.planning.placement.requests import PendingRequest, RequestPreparer
from negotiator.planning.state.candidates import Mask
from negotiator.planning.state.pool_state import PoolState
from negotiator.planning.values import reasons
from negotiator.planning.values.plan import Placement
from negotiator.planning.values.reasons import Cap, NoEviction, Reason
from negotiator.planning.values.slots import Claim
from negotiator.shares.amounts import Amount
from negotiator.shares.entitlements import Party


class Searches:
    """What all searches of one plan share: the state that they read, and caches that change no result."""

    def __init__(
        self,
        state: PoolState,
        preparer: RequestPreparer,
        entitled: Mapping[Party, Amount],
        weight: Callable[[Party], Amount],
    ) -> None:
        self.state, self.preparer, self.entitled = state, preparer, entitled
        self.ranker = Ranker(state)
        self.preemption = PreemptionSearch(state, self.ranker, FairSharePreemption(state.usage, entitled, weight))


class SlotSearch:
    """For one request. It reads the pool's state and never writes it."""

    def __init__(self, searches: Searches, pending: PendingRequest, kept: LimitReservations, autoregroup: bool) -> None:
        self.pending, self.autoregroup = pending, autoregroup
        self._searches, self._state, self._kept = searches, searches.state, kept
        self._obstacle: Cap | None = None
        self._free: FreeSlotSearch | None = None
        self._targets: Targets | None = None
        self._allowed: Mask
        self._stale = autoregroup
        self._prepare()

    def best(self) -> Placement | Reason:
        """The best place that the request's next job can have now, or why it can have none."""
        return self._placement() or self._reason()

    def best_free_except(self, row: int) -> Placement | None:
        """The free slot that the job would get if it could not have this one. The search is of no use afterwards."""
        self._refresh()
        self._allowed = self._allowed & (np.arange(len(self._allowed)) != row)
        return self._best_free()

    def _placement(self) -> Placement | None:
        preemption, pending = self._searches.preemption, self.pending
        if self._stale or pending.reads_usage or self._state.candidates.preemption_reads_usage:
            self._refresh()
        free = self._best_free()
        if not preemption.possible:
            return free
        if self._targets is None:
            self._targets = preemption.targets(pending, self._allowed)
        if free and not len(self._targets.rows):
            return free
        claimed = preemption.best(pending, self._targets, Justification.FULL, self._admit)
        if free:
            return claimed if claimed and claimed.ranks > free.ranks else free
        return (
            claimed
            or self._several(Justification.FULL)
            or preemption.best(pending, self._targets, Justification.LAST_RESORT, self._admit)
            or self._several(Justification.LAST_RESORT)
        )

    def _reason(self) -> Reason:
        state, pending = self._state, self.pending
        candidates = state.candidates
        if not pending.matching.size and not self._if_drained().any():
            return reasons.NoMatch(len(candidates.slots), candidates.unexamined)
        if self._obstacle is None:
            self._admit(Claim(pending.request.submitter, min(pending.costs, default=0), pending.limits or ""))
        return self._obstacle or self._back_off() or self._lack_of_room()

    def _prepare(self) -> None:
        candidates, pending = self._state.candidates, self.pending
        self._back_offs = candidates.back_offs.get(pending.request.kind, {})
        self._allowed = pending.matching.mask
        if self._back_offs:
            self._allowed = self._allowed & ~candidates.among(self._back_offs)
        self._free, self._may_be_free = None, True

    def _refresh(self) -> None:
        state, pending = self._state, self.pending
        state.candidates.refresh_occupants()
        pending.job = pending.job.updated(state.attributes.of_submitter(pending.request.submitter, self.autoregroup))
        pending.job = state.candidates.with_usage_lists(pending.job)
        if self._stale or pending.reads_usage:
            pending.matching = self._searches.preparer.matching(pending.request, pending.job)
            self._prepare()
        self._targets, self._stale = None, False

    def _best_free(self) -> Placement | None:
        state, pending = self._state, self.pending
        if self._free is None and self._may_be_free and (self._allowed & state.free).any():
            self._free = FreeSlotSearch(pending, self._allowed, state, self._searches.ranker)
        while self._free and (placement := self._free.best()):
            if self._is_handed_to_another(placement.row):
                self._free.refuse(placement, and_dearer=False)
                continue
            if placement.size is not None and self._is_unbounded(placement.claim):
                if whole := self._whole(placement):
                    return whole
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
        """Where matches have no bound, the first queue to get a piece of a partitionable slot can take all of it."""
        pslot = self._state.pslots.at.get(row)
        if self._state.policy.restrict_matches or not (pslot and pslot.grants):
            return False
        return pslot.grants[0].request.queue != self.pending.request.queue

    def _is_unbounded(self, claim: Claim) -> bool:
        """Whether a ceiling or quota binds the claim, at a schedd that was seen to ignore bounds."""
        state = self._state
        return self.pending.request.queue.schedd in state.snapshot.observations.unbounded and state.usage.is_capped(
            claim._replace(limits=""), self.autoregroup
        )

    def _whole(self, piece: Placement) -> Placement | None:
        """All that is left of the partitionable slot, if no cap forbids that."""
        claim = piece.claim._replace(weight=max(piece.claim.weight, self._state.free_weight(piece.row)))
        is_intact = not self._state.pslots.at[piece.row].cuts
        return piece._replace(claim=claim, size=None) if is_intact and self._admit(claim) else None

    def _several(self, needed: Justification) -> Placement | None:
        state, pending = self._state, self.pending
        if not (state.policy.preemption.partitionable and pending.job.boolean("WantPslotPreemption")):
            return None
        machines = self._if_drained() & ~state.candidates.among(self._back_offs)
        return self._searches.preemption.best_of_several(pending, machines, needed, self._admit)

    def _admit(self, claim: Claim, replaces: Sequence[Claim] = ()) -> bool:
        obstacle = self._state.blocker(claim, replaces, self.autoregroup)
        obstacle = obstacle or self._kept.obstacle(self.pending, claim, replaces)
        self._obstacle = obstacle or self._obstacle
        return obstacle is None

    def _if_drained(self) -> Mask:
        pending = self.pending
        if pending.if_drained is None:
            pending.if_drained = self._searches.preparer.if_drained(pending.request, pending.job)
        return pending.if_drained.mask

    def _back_off(self) -> reasons.BackingOff | None:
        if not self._back_offs:
            return None
        candidates = self._state.candidates
        rows = np.flatnonzero(self.pending.matching.mask & ~self._allowed & self._state.free)
        keys = [candidates.slots[row].key for row in rows]
        if not keys:
            return None
        seconds = min(self._back_offs[key] for key in keys) - self._state.snapshot.now
        return reasons.BackingOff(tuple(key.name for key in keys), seconds)

    def _lack_of_room(self) -> Reason:
        state, matching = self._state, self.pending.matching
        size = matching.size
        if state.pslots.at:
            if fragmented := int(np.count_nonzero(self._if_drained() & state.free)):
                return reasons.NeedsDraining(fragmented)
            size = int(np.count_nonzero(matching.mask | self._if_drained()))
        party = Party("submitter", self.pending.request.submitter)
        eviction = self._targets.why_not if self._targets else NoEviction.NONE_CLAIMED
        if eviction is NoEviction.NONE_CLAIMED and state.pslots.at:
            eviction = NoEviction.POLICY if (self._if_drained() & state.candidates.counts_children).any() else eviction
        return reasons.SlotsBusy(size, state.usage.held[party], self._searches.entitled[party], eviction)
