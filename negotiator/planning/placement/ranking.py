"""The order of slots for a job: pre-job rank, job rank, post-job rank, vacancy, preemption rank, name."""

import math
from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np

from negotiator.matching.single.cache import BoundedCache
from negotiator.matching.table import Changes, Side
from negotiator.planning.placement.requests import PendingRequest
from negotiator.planning.state.candidates import Numbers, Rows
from negotiator.planning.state.pool_state import PoolState
from protocol.ad import Ad

_MOST_CACHED_ROWS = 4_000_000


class _Rank(NamedTuple):
    expression: str | None
    my: Side
    unusable: float


class Ranked(NamedTuple):
    """Rows, best first, and their three ranks in the same order."""

    rows: Rows
    ranks: Numbers
    reads: tuple[frozenset[str], ...]
    """The attributes that each of the three reads."""
    job: Ad
    """The first to have this order. It stands for the others, so that they share its evaluations."""


class _Description(NamedTuple):
    job: Ad
    reads: tuple[frozenset[str], ...]
    signature: Hashable


class Ranker:
    def __init__(self, state: PoolState) -> None:
        self._table, ranking = state.candidates.table, state.policy.ranking
        self._free_rows = np.flatnonzero(state.free)
        self._ranks = (
            _Rank(ranking.pre_job, Side.SLOT, -math.inf),
            _Rank(None if ranking.ignore_job_ranks else "MY.Rank", Side.JOB, 0.0),
            _Rank(ranking.post_job, Side.SLOT, -math.inf),
        )
        self._orders: BoundedCache[Ranked] = BoundedCache(_MOST_CACHED_ROWS, lambda _, order: len(order.rows) + 1)
        self._descriptions: dict[PendingRequest, _Description] = {}

    def free_slots(self, pending: PendingRequest) -> Ranked:
        """All slots that were free when planning began. Jobs that agree on what the ranks read share one order."""
        job, reads, signature = self._described(pending)
        if (ranked := self._orders.get(signature)) is None:
            ranks = self.of_rows(job, self._free_rows)
            order = best_first(*ranks)
            ranked = Ranked(self._free_rows[order], ranks.T[order], reads, job)
            self._orders.put(signature, ranked)
        return ranked

    def signature(self, pending: PendingRequest) -> Hashable:
        """Equal for jobs that put all slots in the same order."""
        return self._described(pending).signature

    def _described(self, pending: PendingRequest) -> _Description:
        job, known = pending.job, self._descriptions.get(pending)
        if known is None or known.job is not job:
            reads = tuple(self._table.reads(text or "0", job, my=my) for text, my, _ in self._ranks)
            signature = tuple((name, job.text(name)) for name in sorted({"rank"}.union(*reads)))
            known = self._descriptions[pending] = _Description(job, reads, signature)
        return known

    def of_rows(self, job: Ad, rows: Rows) -> Numbers:
        """The three ranks, one line of the array each."""
        ranks = np.zeros((len(self._ranks), len(rows)))
        for index, (text, my, unusable) in enumerate(self._ranks):
            if text:
                ranks[index] = or_else(self._table.numbers(text, job, rows, my=my), unusable)
        return ranks

    def after_changes(self, order: Ranked, row: int, changes: Changes) -> Iterator[tuple[int, float]]:
        """Those ranks of a slot, by index, that read one of these changed attributes."""
        for index, read in enumerate(order.reads):
            if not read.isdisjoint(changes):
                text, my, unusable = self._ranks[index]
                value = self._table.value(text or "0", order.job, row, my=my, changes=changes)
                yield index, float(value) if isinstance(value, (int, float)) and not math.isnan(value) else unusable


def best_first(*keys: Numbers) -> Rows:
    """Positions in descending order of the first key, then the next. Ties keep their order."""
    return np.lexsort([-key for key in reversed(keys)])


def or_else(numbers: Numbers, unusable: float) -> Numbers:
    return np.where(np.isnan(numbers), unusable, numbers)
