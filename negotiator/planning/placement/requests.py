"""Works out, once for each request, which slots it matches and what one of its jobs would weigh."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from negotiator.matching.single.evaluate import evaluate
from negotiator.planning.state.attributes import names_usage
from negotiator.planning.state.candidates import CandidateSlots, Mask
from negotiator.planning.state.pool_state import PoolState
from negotiator.planning.values.reasons import Reason
from negotiator.planning.values.slots import Claim, Resources
from negotiator.planning.values.snapshot import Request
from negotiator.shares.amounts import Amount
from protocol.ad import Ad


class Matching(NamedTuple):
    """A set of slots. Requests that match the same slots share one."""

    mask: Mask
    size: int
    whole_weights: tuple[Amount, ...]
    """The least and greatest weight among the slots that are taken whole."""
    first_pslot: int | None


@dataclass(slots=True, eq=False)
class PendingRequest:
    request: Request
    job: Ad
    """The request's ad with the `Submitter*` attributes."""
    matching: Matching
    if_drained: Matching | None
    """The partitionable slots that would match if they were empty; None until that matters."""
    needs: Resources | None
    """None if they depend on the slot."""
    limits: str | None
    """None if they depend on the slot."""
    reads_usage: bool
    costs: tuple[Amount, ...]
    """Estimates of what one job weighs; empty if nothing matches."""
    left: int
    reason: Reason | None = None

    @property
    def wanted(self) -> Amount:
        """Erring high is safe: a share that turns out to be too large flows on."""
        return self.left * max(self.costs, default=0)


class RequestPreparer:
    def __init__(self, state: PoolState) -> None:
        candidates, pslots = state.candidates, state.pslots
        self._candidates, self._pslots, self._now = candidates, pslots, state.snapshot.now
        self._ample = state.free & candidates.partitionable if candidates.counts_children.any() else state.free.copy()
        """A request that matches none of these is tried on drained machines, where it could run in time."""
        self._matchings: dict[bytes, Matching] = {}
        self._whole = ~candidates.partitionable & (pslots.machine == np.arange(len(candidates.slots)))

    def prepare(self, request: Request, submitter_attributes: Mapping[str, str]) -> PendingRequest:
        job = request.ad.updated(submitter_attributes)
        if reads_usage := self._candidates.matching_reads_usage or names_usage(request.ad.texts):
            job = self._candidates.with_usage_lists(job)
        matching = self.matching(request, job)
        if_drained = None
        needs = self._pslots.fixed_needs(job) if self._pslots.at else None
        if self._pslots.at and not (matching.mask & self._ample).any():
            if_drained = self.if_drained(request, job)
        costs = self._costs(job, needs, matching, if_drained)
        return PendingRequest(
            request, job, matching, if_drained, needs, self._limits(job), reads_usage, costs, request.count
        )

    def matching(self, request: Request, job: Ad) -> Matching:
        return self._shared(self._candidates.table.matches(job) & self._candidates.reachable(request.queue))

    def if_drained(self, request: Request, job: Ad) -> Matching:
        return self._shared(self._pslots.match_if_drained(job) & self._candidates.reachable(request.queue))

    def _limits(self, job: Ad) -> str | None:
        if "ConcurrencyLimits" not in job:
            return ""
        if self._pslots.depends_on_slot("ConcurrencyLimits", job):
            return None
        return limit_string(evaluate("MY.ConcurrencyLimits", job, None, self._now))

    def _costs(
        self, job: Ad, needs: Resources | None, matching: Matching, if_drained: Matching | None
    ) -> tuple[Amount, ...]:
        row = (if_drained or matching).first_pslot
        if row is None:
            row = matching.first_pslot
        if row is None:
            return matching.whole_weights
        size = self._pslots.slot_size(row, job, needs, self._pslots.at[row].total)
        return (*matching.whole_weights, self._pslots.weight(row, size) if size else self._candidates.slots[row].weight)

    def _shared(self, mask: Mask) -> Matching:
        key = np.packbits(mask).tobytes()
        if key not in self._matchings:
            pslots = np.flatnonzero(mask & self._candidates.partitionable)
            # Dynamic slots say little about a job's cost where a partitionable one can be cut to size.
            rows = np.flatnonzero(mask & self._whole if len(pslots) else mask)
            weights = self._candidates.weights[rows]
            ends = rows[[weights.argmin(), weights.argmax()]] if len(rows) else ()
            whole_weights = tuple(self._candidates.slots[row].weight for row in ends)
            first = int(pslots[0]) if len(pslots) else None
            self._matchings[key] = Matching(mask, int(np.count_nonzero(mask)), whole_weights, first)
        return self._matchings[key]


def limit_string(value: object) -> str:
    return value.lower() if isinstance(value, str) else ""


def claim_on(candidates: CandidateSlots, pending: PendingRequest, row: int, weight: Amount) -> Claim:
    limits = pending.limits
    if limits is None:
        limits = limit_string(candidates.table.value("TARGET.ConcurrencyLimits", pending.job, row))
    return Claim(pending.request.submitter, weight, limits)
