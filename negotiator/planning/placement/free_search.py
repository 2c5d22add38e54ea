"""Finding the best free slot for a request, again and again as slots go."""

import heapq
from typing import NamedTuple

from negotiator.planning.placement.ranking import Ranker
from negotiator.planning.placement.requests import PendingRequest, claim_on
from negotiator.planning.state.candidates import Mask
from negotiator.planning.state.pool_state import PoolState
from negotiator.planning.values.plan import Placement, Ranks

_FIRST_WINDOW = 256
_MOST_AHEAD = 8


class _Entry(NamedTuple):
    """Sorts best first."""

    negated_ranks: tuple[float, ...]
    spread: int
    """Of equally ranked slots, the one with fewer grants comes first, unless filling is depth first."""
    row: int
    cuts: int
    """How many the slot had when it was ranked."""

    @property
    def ranks(self) -> Ranks:
        pre_job, job, post_job = self.negated_ranks
        return Ranks(-pre_job, -job, -post_job)


class FreeSlotSearch:
    """Walks the slots once, in their advertised order. One that this plan has cut is ranked again when it comes up."""

    def __init__(self, pending: PendingRequest, allowed: Mask, state: PoolState, ranker: Ranker) -> None:
        self._pending, self._allowed, self._ranker = pending, allowed, ranker
        self._candidates, self._pslots, self._free = state.candidates, state.pslots, state.free
        self._depth_first = state.policy.ranking.depth_first
        self._order = ranker.free_slots(pending)
        self._restart(shun_crowds=bool(state.pslots.at))

    def best(self) -> Placement | None:
        while True:
            entry = self._first()
            if entry is None:
                if not (self._shun_crowds and self._pslots.crowded.any()):
                    return None
                self._restart(shun_crowds=False)
            elif placement := self._placement(entry):
                return placement
            else:
                self._drop(entry.row)

    def refuse(self, placement: Placement, and_dearer: bool) -> None:
        """Never offer this slot again; with `and_dearer`, nor any where the job is known to weigh as much."""
        candidates, row = self._candidates, placement.row
        if not and_dearer:
            self._drop(row)
        elif placement.size is None:
            self._allowed = self._allowed & (candidates.partitionable | (candidates.weights < candidates.weights[row]))
        elif self._pending.needs is None:
            self._drop(row)
        else:
            self._allowed = self._allowed & ~self._pslots.priced_like(row)

    def _restart(self, shun_crowds: bool) -> None:
        self._shun_crowds = shun_crowds
        self._looked_up_to = 0
        self._ahead: list[_Entry] = []
        """The slots before that position which were usable when looked at; the next is last."""
        self._reranked: list[_Entry] = []

    def _first(self) -> _Entry | None:
        while True:
            advertised = self._next_advertised()
            if self._reranked and (advertised is None or self._reranked[0] < advertised):
                entry = self._reranked[0]
            elif advertised is None:
                return None
            else:
                entry = advertised
            usable = entry is advertised or self._is_usable(entry.row)
            pslot = self._pslots.at.get(entry.row)
            if usable and (pslot is None or pslot.cuts == entry.cuts):
                return entry
            self._drop(entry.row)
            if usable and pslot and self._pslots.has_room(entry.row, self._pending.needs):
                again = self._ranked_again(entry, pslot.cuts)
                heapq.heappush(self._reranked, again)
                if again <= entry:
                    return again

    def _ranked_again(self, entry: _Entry, cuts: int) -> _Entry:
        if self._depth_first:
            return entry._replace(cuts=cuts)
        changes = self._pslots.at[entry.row].changes
        negated_ranks = list(entry.negated_ranks)
        for index, rank in self._ranker.after_changes(self._order, entry.row, changes):
            negated_ranks[index] = -rank
        return _Entry(tuple(negated_ranks), cuts, entry.row, cuts)

    def _drop(self, row: int) -> None:
        """`row` is the one that `_first` last looked at."""
        if self._reranked and self._reranked[0].row == row:
            heapq.heappop(self._reranked)
        else:
            self._ahead.pop()

    def _is_usable(self, row: int) -> bool:
        shunned = self._shun_crowds and self._pslots.crowded[row]
        return bool(self._free[row] and self._allowed[row] and not shunned)

    def _next_advertised(self) -> _Entry | None:
        while self._ahead and not self._is_usable(self._ahead[-1].row):
            self._ahead.pop()
        return self._ahead[-1] if self._ahead or self._look_ahead() else None

    def _look_ahead(self) -> bool:
        """Finds the next few slots of the advertised order that are usable now, if there are any."""
        order, window = self._order, _FIRST_WINDOW
        while not self._ahead and (start := self._looked_up_to) < len(order.rows):
            rows = order.rows[start : start + window]
            usable = self._free.take(rows) & self._allowed.take(rows)
            if self._shun_crowds:
                usable &= ~self._pslots.crowded.take(rows)
            if self._pending.needs:
                self._pslots.keep_roomy(usable, rows, self._pending.needs)
            found = usable.nonzero()[0][:_MOST_AHEAD]
            window *= 4
            if not len(found):
                self._looked_up_to += len(rows)
                continue
            found = found[::-1] + start
            self._looked_up_to = int(found[0]) + 1 if len(found) == _MOST_AHEAD else start + len(rows)
            entries = zip((-order.ranks.take(found, 0)).tolist(), order.rows.take(found).tolist(), strict=True)
            self._ahead = [_Entry(tuple(negated_ranks), 0, row, 0) for negated_ranks, row in entries]
        return bool(self._ahead)

    def _placement(self, entry: _Entry) -> Placement | None:
        pending, row, ranks = self._pending, entry.row, entry.ranks
        pslot = self._pslots.at.get(row)
        if pslot is None:
            return Placement(row, ranks, claim_on(self._candidates, pending, row, self._candidates.slots[row].weight))
        size = self._pslots.slot_size(row, pending.job, pending.needs)
        if size is None or (pslot.cuts and not self._candidates.table.matches_one(pending.job, row, pslot.changes)):
            return None
        claim = claim_on(self._candidates, pending, row, self._pslots.weight(row, size))
        return Placement(row, ranks, claim, size, needs=pending.needs)
