"""Finds the best slot for a request's next job, free or by preemption, or gives the reason that there is none."""

from collections.abc import Sequence

import numpy as np

from negotiator.planning.placement.fair_preemption import FairSharePreemption, Justification
from negotiator.planning.placement.free_search import FreeSlotSearch
from negotiator.planning.placement.limit_reservations import LimitReservations
from negotiator.planning.placement.preemption import PreemptionSearch, Targets
from negotiator.planning.placement.ranking import Ranker
from negotiator.planning.placement.requests import PendingRequest, RequestPreparer
from negotiator.planning.placement.scope import STARTING_SECONDS, ClassShares, Scope
from negotiator.planning.state.candidates import Mask
from negotiator.planning.state.classes import SlotClass
from negotiator.planning.state.consumption import ESSENTIAL
from negotiator.planning.state.pool_state import PoolState
from negotiator.planning.values import reasons
from negotiator.planning.values.plan import Placement
from negotiator.planning.values.reasons import Cap, NoEviction, Reason
from negotiator.planning.values.slots import Claim
from negotiator.shares.entitlements import Party


class Searches:
    """What all searches of one plan share: the state that they read, and caches that change no result."""

    def __init__(self, state: PoolState, preparer: RequestPreparer, shares: Sequence[ClassShares]) -> None:
        self.state, self.preparer, self.scope = state, preparer, Scope(state, shares)
        self.ranker = Ranker(state)
        self.preemption = PreemptionSearch(state, self.ranker, FairSharePreemption(state.usage, self.scope.shares))

    def enter(self, slot_class: SlotClass) -> None:
        """The searches that are made from now on are for this class."""
        if slot_class is not self.scope.shares.slot_class:
            self.scope.enter(slot_class)
            self.preemption.judge_by(FairSharePreemption(self.state.usage, self.scope.shares))


class SlotSearch:
    """For one request. It reads the pool's state and never writes it."""

    def __init__(self, searches: Searches, pending: PendingRequest, kept: LimitReservations, autoregroup: bool) -> None:
        self.pending, self.autoregroup = pending, autoregroup
        self._searches, self._state, self._kept = searches, searches.state, kept
        self._obstacle: Cap | None = None
        self._free: FreeSlotSearch | None = None
        self._targets: Targets | None = None
        self._allowed: Mask
        self._stale = autoregroup or pending.job.boolean("SubmitterAutoregroup") is True
        self._scope = searches.scope
        self._other_classes = self._scope.other_classes(pending)
        self._prepare()

    def best(self) -> Placement | Reason:
        """The best place that the request's next job can have now, or why it can have none."""
        return self._placement() or self._reason()

    def reason(self) -> Reason:
        """For a request that can have no slot."""
        self._placement()
        return self._reason()

    def best_free_except(self, row: int) -> Placement | None:
        """The free slot that the job would get if it could not have this one. The search is of no use afterwards."""
        self._refresh()
        self._allowed = self._allowed & (np.arange(len(self._allowed)) != row)
        return self._best_free()

    def _placement(self) -> Placement | None:
        preemption, pending = self._searches.preemption, self.pending
        if self._stale or pending.reads_usage or self._state.candidates.preemption_reads_usage:
            self._refresh()
        if (other_classes := self._scope.other_classes(pending)) != self._other_classes:
            self._other_classes = other_classes
            self._prepare()
        free = self._best_free()
        if self._scope.is_backfill:
            return free and free._replace(is_backfill=True)
        if not preemption.possible:
            return free
        if self._targets is None:
            self._targets = preemption.targets(pending, self._allowed & self._scope.rows)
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
            weight, slot_class = min(pending.costs, default=0), self._scope.shares.slot_class.name
            self._admit(Claim(pending.request.submitter, weight, pending.limits or "", slot_class))
        return self._obstacle or self._back_off() or self._reserved() or self._lack_of_room()

    def _prepare(self) -> None:
        candidates, pending = self._state.candidates, self.pending
        self._back_offs = candidates.back_offs.get(pending.request.kind, {})
        self._allowed = pending.matching.mask
        if self._back_offs:
            self._allowed = self._allowed & ~candidates.among(self._back_offs)
        if (rows := self._scope.rows_for(pending, self._other_classes)) is not None:
            self._allowed = self._allowed & rows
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
        machines = self._if_drained() & self._scope.rows & ~state.candidates.among(self._back_offs)
        return self._searches.preemption.best_of_several(pending, machines, needed, self._admit)

    def _admit(self, claim: Claim, replaces: Sequence[Claim] = ()) -> bool:
        obstacle = self._state.blocker(claim, replaces, self.autoregroup)
        obstacle = obstacle or self._kept.obstacle(self.pending, claim, replaces)
        self._obstacle = obstacle or self._obstacle
        return obstacle is None

    def _if_drained(self) -> Mask:
        return self._searches.preparer.machines(self.pending)

    def _back_off(self) -> reasons.BackingOff | None:
        if not self._back_offs:
            return None
        candidates = self._state.candidates
        rows = np.flatnonzero(self.pending.matching.mask & candidates.among(self._back_offs) & self._state.free)
        keys = [candidates.slots[row].key for row in rows]
        if not keys:
            return None
        seconds = min(self._back_offs[key] for key in keys) - self._state.snapshot.now
        return reasons.BackingOff(tuple(key.name for key in keys), seconds)

    def _reserved(self) -> reasons.SlotsReserved | None:
        for row, each in self._state.reserved.items():
            if each.idle_cpus and self.pending.matching.mask[row] and not self._state.pslots.at[row].grants:
                seconds = each.backfill_until and each.backfill_until - self._state.snapshot.now - STARTING_SECONDS
                seconds = seconds if seconds and seconds > 0 else None
                return reasons.SlotsReserved(each.slot.name, each.queue.submitter, each.job, each.idle_cpus, seconds)
        return None

    def _lack_of_room(self) -> Reason:
        state, matching, shares = self._state, self.pending.matching, self._scope.shares
        size = matching.size
        if state.pslots.at:
            if machines := self._fragmented():
                return reasons.NeedsDraining(machines)
            size = int(np.count_nonzero(matching.mask | self._if_drained()))
        party = Party("submitter", self.pending.request.submitter)
        eviction = self._targets.why_not if self._targets else NoEviction.NONE_CLAIMED
        if eviction is NoEviction.NONE_CLAIMED and state.pslots.at and state.policy.preemption.considered:
            eviction = NoEviction.POLICY if (self._if_drained() & state.candidates.counts_children).any() else eviction
        held = state.usage.held_in(shares.slot_class)[party]
        return reasons.SlotsBusy(size, held, shares.entitled[party], eviction, shares.slot_class.name)

    def _fragmented(self) -> int:
        """How many machines lack room only because it is in pieces. Cards that are all in use are not in pieces."""
        state, pending, machines = self._state, self.pending, self._if_drained()
        needs = pending.needs
        if needs and state.room.is_wide(needs, machines):
            return int(np.count_nonzero(machines))
        needs_devices = needs and any(amount for name, amount in needs.items() if name not in ESSENTIAL)
        return 0 if needs_devices else int(np.count_nonzero(machines & state.free))
