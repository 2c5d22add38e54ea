"""When each partitionable slot would have room for a job, if all that its claims give back were kept for that job.

Everything here is as the snapshot found it.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from negotiator.planning.state.candidates import CandidateSlots, Mask, Numbers, Rows
from negotiator.planning.state.partitionable import PartitionableSlots
from negotiator.planning.values.slots import SIZES, Resources
from negotiator.planning.values.snapshot import Snapshot
from negotiator.shares.amounts import Amount

_SHORTEST_RUN = 30
"""No job without a bound is expected to end sooner, because its claim may be reused."""


class Forecast(NamedTuple):
    """For each row."""

    seconds: Numbers
    """Infinite where the end of no claim would make room, or where there is room now."""
    endings: Rows
    """How many claims must end."""


class _Endings(NamedTuple):
    """The claims in order of machine, and within a machine in the order in which they are expected to end."""

    claims: Rows
    rank: Rows
    """From 1 on each machine."""
    freed: Numbers
    """By this claim and those before it."""
    seconds: Numbers
    """Until that is free."""


class Room:
    def __init__(self, candidates: CandidateSlots, pslots: PartitionableSlots, snapshot: Snapshot) -> None:
        self._now, self._run_times = snapshot.now, snapshot.run_times
        rows = {candidates.slots[row].key: row for row in pslots.at}
        self._claims = [slot for slot in snapshot.slots if slot.parent in rows]
        self._rows = np.array([rows[slot.parent] for slot in self._claims if slot.parent], dtype=np.intp)
        self._sizes = np.array([slot.size for slot in self._claims]).reshape(-1, len(SIZES))
        self._left = np.zeros((len(candidates.slots), len(SIZES)))
        self._left[pslots.rows] = np.reshape(
            [_vector(each.advertised) for each in pslots.at.values()], (-1, len(SIZES))
        )
        self._useful: dict[tuple[float, ...], tuple[Rows, Rows]] = {}
        self._forecasts: dict[tuple[float, ...], Forecast] = {}

    def may_be_wide(self, needs: Resources) -> bool:
        """A quick test: whether any claim would give back too little."""
        return bool(len(self._enough_and_too_little(needs)[1]))

    def is_wide(self, needs: Resources, machines: Mask) -> bool:
        """Whether most claims on these machines that give back what the job lacks give back too little of it."""
        enough, too_little = self._enough_and_too_little(needs)
        return bool(machines[too_little].sum() > machines[enough].sum())

    def has_room(self, row: int, needs: Resources) -> bool:
        return bool((self._left[row] >= _vector(needs)).all())

    def lacks_ads(self, row: int, total: Resources) -> bool:
        """Whether the slot has given away cores that no dynamic slot's ad shows, as when a claim has just ended."""
        in_claims = self._sizes[self._rows == row].sum(axis=0)
        return bool((self._left[row] + in_claims)[SIZES.index("cpus")] < total.get("cpus", 0))

    def held_in_pieces(self, submitter: str, needs: Resources, machines: Mask) -> tuple[Amount, Amount]:
        """The weight of the submitter's claims there that are smaller than the job, and that of the others."""
        weights: list[Amount] = [0, 0]
        wanted = _vector(needs)
        for at in self._by_submitter.get(submitter, ()):
            if machines[self._rows[at]]:
                slot = self._claims[at]
                weights[all(has >= need for has, need in zip(slot.size, wanted, strict=True))] += slot.weight
        return weights[0], weights[1]

    def forecast(self, needs: Resources) -> Forecast:
        if (key := _vector(needs)) not in self._forecasts:
            endings = self._endings
            rows = self._rows[endings.claims]
            suffice = (self._left[rows] + endings.freed >= key).all(axis=1) & (self._left[rows] < key).any(axis=1)
            machines, first = np.unique(rows[suffice], return_index=True)
            forecast = Forecast(np.full(len(self._left), np.inf), np.zeros(len(self._left), dtype=np.intp))
            forecast.seconds[machines] = endings.seconds[suffice][first]
            forecast.endings[machines] = endings.rank[suffice][first]
            self._forecasts[key] = forecast
        return self._forecasts[key]

    def declared_end(self, row: int, needs: Resources) -> int | None:
        """The latest end that a job has declared, of those that must end before there is room."""
        claims = self._endings.claims
        ends = self._declared_ends[claims[self._rows[claims] == row][: self.forecast(needs).endings[row]]]
        return int(ends.max()) if len(ends) and ends.max() > self._now else None

    def _enough_and_too_little(self, needs: Resources) -> tuple[Rows, Rows]:
        """The machine of each claim that has some of all that its machine lacks, by whether it has all that is needed.

        What is free of such a resource does not count, because smaller jobs would take it.
        """
        if (key := _vector(needs)) not in self._useful:
            lacking = np.where(self._left < key, key, 0)[self._rows]
            helps = lacking.any(axis=1) & ((self._sizes > 0) | (lacking == 0)).all(axis=1)
            is_enough = (self._sizes >= lacking).all(axis=1)
            self._useful[key] = self._rows[helps & is_enough], self._rows[helps & ~is_enough]
        return self._useful[key]

    @cached_property
    def _by_submitter(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for at, slot in enumerate(self._claims):
            if slot.occupant:
                found.setdefault(slot.occupant.submitter, []).append(at)
        return found

    @cached_property
    def _starts(self) -> Numbers:
        return np.array([slot.ad.number("EnteredCurrentActivity") or self._now for slot in self._claims], dtype=float)

    @cached_property
    def _declared_ends(self) -> Numbers:
        """0 where there is none. Only while a slot is busy does EnteredCurrentActivity give its job's start."""
        is_busy = [slot.ad.string("Activity") == "Busy" for slot in self._claims]
        bounds = np.array([self._run_times.get(slot.key, 0) for slot in self._claims], dtype=float) * is_busy
        return np.where(bounds > 0, self._starts + bounds, 0)

    @cached_property
    def _endings(self) -> _Endings:
        """A job without a bound is expected to run on for the median age of all jobs, or for half its own age."""
        ages = np.maximum(0, self._now - self._starts)
        usual = max(_SHORTEST_RUN, float(np.median(ages)) if len(ages) else 0)
        is_bounded = self._declared_ends > self._now
        remaining = np.where(is_bounded, self._declared_ends - self._now, np.maximum(usual, ages / 2))
        claims = np.lexsort([remaining, self._rows])
        rows = self._rows[claims]
        first, count = np.searchsorted(rows, rows), np.bincount(rows)[rows]
        rank = np.arange(len(rows)) - first + 1
        sums = np.vstack([np.zeros(len(SIZES)), self._sizes[claims].cumsum(axis=0)])
        # Of n jobs that end at random, the k-th does so after 1/n + ... + 1/(n - k + 1) of their mean run time.
        harmonic = np.concatenate([[0], (1 / np.arange(1, len(rows) + 1)).cumsum()])
        seconds = remaining[claims] * np.where(is_bounded[claims], 1, harmonic[count] - harmonic[count - rank])
        return _Endings(claims, rank, sums[1:] - sums[first], seconds)


def _vector(resources: Resources) -> tuple[float, ...]:
    return tuple(resources.get(name, 0) for name in SIZES)
