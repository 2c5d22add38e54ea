"""What one class of slots still has to give, so that no search is made there for a request that has no chance."""

from collections.abc import Iterable, Mapping

import numpy as np

from negotiator.planning.fair_share.division import Division
from negotiator.planning.placement.preemption import Permitted
from negotiator.planning.placement.requests import PendingRequest
from negotiator.planning.placement.search import Searches
from negotiator.planning.state.pool_state import PoolState
from negotiator.shares.entitlements import Party

Preemptors = Mapping[PendingRequest, Permitted]


def preemptors(requests: Iterable[PendingRequest], searches: Searches) -> Preemptors:
    """The requests that policy could let evict, each with the classes in which it could."""
    requests = requests if searches.preemption.possible else ()
    return {each: classes for each in requests if (classes := searches.preemption.classes_permitted(each))}


class Openings:
    """As the filling of the class begins."""

    def __init__(self, division: Division, preemptors: Preemptors, state: PoolState) -> None:
        self._state, number = state, division.slot_class.number
        rows = np.flatnonzero(state.rows_of(division.slot_class))
        self._free_rows = rows[state.free[rows]]
        self._has_free_slot: dict[int, bool] = {}
        """By the id of a request's `matching`, which like requests share."""
        parties = (Party("submitter", name) for name in (division.queues if preemptors else ()))
        short = {each.name for each in parties if division.tree.held[each] < division.entitled[each]}
        self._preemptors = {
            pending
            for pending, (by_rank, by_priority) in preemptors.items()
            if pending.reads_usage or by_rank[number] or (pending.request.submitter in short and by_priority[number])
        }
        self._maybe_open: list[int] = (rows if self._preemptors else self._free_rows).tolist()

    def has_a_chance(self, pending: PendingRequest) -> bool:
        has_free_slot = self._has_free_slot.get(id(pending.matching))
        if has_free_slot is None:
            has_free_slot = bool(pending.matching.mask[self._free_rows].any())
            self._has_free_slot[id(pending.matching)] = has_free_slot
        return has_free_slot or pending.reads_usage or pending in self._preemptors

    def are_gone(self) -> bool:
        state, rows = self._state, self._maybe_open
        while rows and not (state.free[rows[-1]] or (self._preemptors and state.evictable[rows[-1]])):
            rows.pop()
        return not rows
