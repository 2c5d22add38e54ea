"""Works out, once for each request, which slots it matches and what one of its jobs would weigh."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from negotiator.matching.single.evaluate import evaluate
from negotiator.planning.state.attributes import names_usage
from negotiator.planning.state.candidates import CandidateSlots, Mask
from negotiator.planning.state.pool_state import PoolState
from negotiator.planning.values.reasons import Reason
from negotiator.planning.values.slots import SIZES, Claim, Resources
from negotiator.planning.values.snapshot import Request
from negotiator.shares.amounts import Amount
from protocol.ad import Ad

_ONE_CLASS = np.ones(1, dtype=np.bool_)


class Matching(NamedTuple):
    """A set of slots. Requests that match the same slots share one."""

    mask: Mask
    size: int
    whole_weights: tuple[Amount, ...]
    """The least and greatest weight among the slots that are taken whole."""
    example_pslots: tuple[int, ...]
    """One partitionable slot for each way of weighing that a class has."""
    classes: Mask
    """For each class of slots, whether the set has a slot of it."""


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
    cost: Amount = field(init=False)
    """The highest estimate. Erring high is safe: a share that turns out to be too large flows on."""

    def __post_init__(self) -> None:
        self.cost = max(self.costs, default=0)

    @property
    def classes(self) -> Mask:
        """For each class of slots, whether the request can run there, now or in time."""
        return self.matching.classes | self.if_drained.classes if self.if_drained else self.matching.classes


class RequestPreparer:
    def __init__(self, state: PoolState) -> None:
        candidates, pslots = state.candidates, state.pslots
        self._candidates, self._pslots, self._now = candidates, pslots, state.snapshot.now
        self._ample = state.free & candidates.partitionable if candidates.counts_children.any() else state.free.copy()
        """A request that matches none of these is tried on drained machines, where it could run in time."""
        self._class_numbers = state.class_numbers
        by_class = state.policy.weighing.by_class
        self._weighings = np.array([each.name in by_class and each.number + 1 for each in state.classes.all], np.intp)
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

    def machines(self, pending: PendingRequest) -> Mask:
        """The partitionable slots that the request would match if they were empty."""
        if pending.if_drained is None:
            pending.if_drained = self.if_drained(pending.request, pending.job)
        return pending.if_drained.mask

    def piece(self, pending: PendingRequest, row: int) -> Resources | None:
        """What one job needs free on this partitionable slot, of the resources that room is held for."""
        pslot, needs = self._pslots.at[row], pending.needs
        if needs is None or pslot.consuming:
            needs = self._pslots.slot_size(row, pending.job, None, pslot.total)
        return needs and {name: needs.get(name, 0) for name in SIZES}

    def _limits(self, job: Ad) -> str | None:
        if "ConcurrencyLimits" not in job:
            return ""
        if self._pslots.depends_on_slot("ConcurrencyLimits", job):
            return None
        return limit_string(evaluate("MY.ConcurrencyLimits", job, None, self._now))

    def _costs(
        self, job: Ad, needs: Resources | None, matching: Matching, if_drained: Matching | None
    ) -> tuple[Amount, ...]:
        costs = matching.whole_weights
        for row in (if_drained or matching).example_pslots or matching.example_pslots:
            size = self._pslots.slot_size(row, job, needs, self._pslots.at[row].total)
            costs += (self._pslots.weight(row, size) if size else self._candidates.slots[row].weight,)
        return costs

    def _shared(self, mask: Mask) -> Matching:
        key = np.packbits(mask).tobytes()
        if key not in self._matchings:
            pslots = np.flatnonzero(mask & self._candidates.partitionable)
            # Dynamic slots say little about a job's cost where a partitionable one can be cut to size.
            rows = np.flatnonzero(mask & self._whole if len(pslots) else mask)
            weights = self._candidates.weights[rows]
            ends = rows[[weights.argmin(), weights.argmax()]] if len(rows) else ()
            whole_weights = tuple(self._candidates.slots[row].weight for row in ends)
            examples, classes = pslots[:1], _ONE_CLASS
            if self._weighings.any():
                examples = pslots[np.unique(self._weighings[self._class_numbers[pslots]], return_index=True)[1]]
            if len(self._weighings) > 1:
                classes = np.bincount(self._class_numbers[mask], minlength=len(self._weighings)) > 0
            size = int(np.count_nonzero(mask))
            self._matchings[key] = Matching(mask, size, whole_weights, tuple(examples.tolist()), classes)
        return self._matchings[key]


def limit_string(value: object) -> str:
    return value.lower() if isinstance(value, str) else ""


def claim_on(candidates: CandidateSlots, pending: PendingRequest, row: int, weight: Amount) -> Claim:
    limits = pending.limits
    if limits is None:
        limits = limit_string(candidates.table.value("TARGET.ConcurrencyLimits", pending.job, row))
    return Claim(pending.request.submitter, weight, limits, candidates.slots[row].slot_class)
