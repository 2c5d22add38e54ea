"""Puts questions about a finished plan to the planner's own state and search, so that answers cannot differ from it."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from negotiator.matching.table import SlotTable
from negotiator.planning.fair_share.share_tree import ShareTree
from negotiator.planning.placement.limit_reservations import LimitReservations
from negotiator.planning.placement.ranking import best_first
from negotiator.planning.placement.requests import RequestPreparer
from negotiator.planning.placement.scope import ClassShares
from negotiator.planning.placement.search import Searches, SlotSearch
from negotiator.planning.state.classes import SlotClass
from negotiator.planning.state.devices import with_all_devices
from negotiator.planning.state.pool_state import PoolState
from negotiator.planning.values.plan import Grant, Plan
from negotiator.planning.values.policy import Policy
from negotiator.planning.values.slots import Slot
from negotiator.planning.values.snapshot import Snapshot

__all__ = ["Choice", "PoolState", "Rival", "with_all_devices"]


class Rival(NamedTuple):
    slot: Slot
    ranks: tuple[float, ...]
    """The pre-job, job and post-job rank."""
    given_to: str | None = None
    """The submitter of the plan's last earlier grant on this slot."""


class Choice:
    """The moment at which the plan made one grant: all earlier grants are assigned, and that grant is not."""

    def __init__(self, snapshot: Snapshot, policy: Policy, plan: Plan, grant: Grant) -> None:
        self._state = state = PoolState(snapshot, policy, SlotTable)
        self._grant = grant
        preparer = RequestPreparer(state)
        self._pending = preparer.prepare(grant.request, state.attributes.of_submitter(grant.request.submitter, False))
        self._searches = Searches(state, preparer, [_shares(each, plan, state) for each in state.classes.all])
        self._searches.enter(state.classes.named(grant.slot.slot_class))
        for reservation in plan.reservations:
            if reservation.slot != grant.slot.key and reservation.queue != grant.request.queue:
                state.hold(state.candidates.row_of[reservation.slot], reservation)
        for earlier in sorted(plan.grants, key=lambda each: each.number)[: grant.number]:
            state.assign(earlier.request, earlier.job, earlier.placement, earlier.autoregroup)

    def runner_up(self) -> Rival | None:
        """The free slot that the job would have had otherwise."""
        state, grant = self._state, self._grant
        search = SlotSearch(
            self._searches, self._pending, LimitReservations(state.usage, state.policy.capacities), grant.autoregroup
        )
        placement = search.best_free_except(grant.placement.row)
        return placement and Rival(state.candidates.slots[placement.row], placement.ranks[:3])

    def ranked_higher(self) -> Iterator[Rival]:
        """The matching slots that the snapshot ranks before the granted one, best first."""
        state, grant = self._state, self._grant
        rows = np.flatnonzero(self._pending.matching.mask)
        ranks = self._searches.ranker.of_rows(grant.job, rows)
        given_to = {each.placement.row: each.claim.submitter for each in state.grants}
        for at in best_first(*ranks).tolist():
            row, its_ranks = int(rows[at]), tuple(ranks[:, at].tolist())
            if (its_ranks, -row) < (grant.ranks[:3], -grant.placement.row):
                return
            if row != grant.placement.row:
                yield Rival(state.candidates.slots[row], its_ranks, given_to.get(row))


def _shares(slot_class: SlotClass, plan: Plan, state: PoolState) -> ClassShares:
    shares = plan.classes[slot_class.name].shares if plan.classes else plan.shares
    entitled = defaultdict(int, {party: share.entitlement for party, share in shares.items()})
    return ClassShares(slot_class, entitled, ShareTree(state, slot_class).weight)
