"""What one class of slots still has to give, so that no search is made there for a request that has no chance.

With 50 classes and preemption by priority, this cuts a plan on 10,000 slots from 5 s to 1 s.
"""

from collections.abc import Hashable, Iterable, Mapping

import numpy as np

from negotiator.planning.placement.preemption import Permitted
from negotiator.planning.placement.requests import PendingRequest
from negotiator.planning.placement.search import Searches

Preemptors = Mapping[PendingRequest, Permitted]


def preemptors(requests: Iterable[PendingRequest], searches: Searches) -> Preemptors:
    """The requests that policy could let evict, each with its slots. Those that may take the same slots share them."""
    result, shared = {}, dict[bytes, Permitted]()
    for pending in requests if searches.preemption.possible else ():
        if permitted := searches.preemption.permitted_at_most(pending):
            result[pending] = shared.setdefault(np.packbits(permitted).tobytes(), permitted)
    return result


class Openings:
    """Of a pool that is one class. Its every request is searched for, which also gives the request its reason."""

    def are_gone(self) -> bool:
        return False

    def takes_part(self, pending: PendingRequest) -> bool:
        """Asked as the filling of the class begins."""
        return True

    def has_a_chance(self, pending: PendingRequest) -> bool:
        """Asked when the request's turn has come."""
        return True


class ClassOpenings(Openings):
    """Of the current class, which is one of several."""

    def __init__(self, preemptors: Preemptors, searches: Searches) -> None:
        self._state, self._preemption, self._preemptors = searches.state, searches.preemption, preemptors
        self._rows = np.flatnonzero(searches.scope.rows)
        self._maybe_open: list[int] = self._rows.tolist()
        self._had_free_slot: dict[int, bool] = {}
        """By the id of a `matching`."""
        self._chances: dict[Hashable, bool] = {}

    def are_gone(self) -> bool:
        state, rows = self._state, self._maybe_open
        while rows and not (state.free[rows[-1]] or (self._preemptors and state.evictable[rows[-1]])):
            rows.pop()
        return not rows

    def takes_part(self, pending: PendingRequest) -> bool:
        if (key := id(pending.matching)) not in self._had_free_slot:
            self._had_free_slot[key] = self._matches_a_free_slot(pending)
        return self._had_free_slot[key] or pending.reads_usage or pending in self._preemptors

    def has_a_chance(self, pending: PendingRequest) -> bool:
        permitted = self._preemptors.get(pending)
        if permitted is None or pending.reads_usage:
            return True
        key = len(self._state.grants), pending.request.submitter, id(pending.matching), id(permitted)
        if key not in self._chances:
            self._chances[key] = self._matches_a_free_slot(pending) or self._may_evict(pending, permitted)
        return self._chances[key]

    def _matches_a_free_slot(self, pending: PendingRequest) -> bool:
        return bool(np.count_nonzero(pending.matching.mask[self._rows] & self._state.free[self._rows]))

    def _may_evict(self, pending: PendingRequest, permitted: Permitted) -> bool:
        rows = self._rows[self._state.evictable[self._rows]]
        return bool(np.count_nonzero(permitted.by_rank[rows])) or self._preemption.could_be_fair(
            pending.request.submitter, rows[permitted.by_priority[rows]]
        )
