"""A request as the planner works on it: what it matches, what it would cost, and how many jobs are left."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from negotiator.matching.single.evaluate import evaluate
from negotiator.planning.state.attributes import names_usage
from negotiator.planning.state.candidates import Market, Mask, has_any
from negotiator.planning.state.consumption import Resources
from negotiator.planning.state.partitionable import Partitions
from negotiator.planning.values.plan import Ranks
from negotiator.planning.values.reasons import Reason
from negotiator.planning.values.slots import Claim
from negotiator.planning.values.snapshot import Request
from negotiator.shares.amounts import Amount
from protocol.ad import Ad


class Matching(NamedTuple):
    """A set of slots. Requests that match the same slots share one."""

    mask: Mask
    size: int
    whole_weights: tuple[Amount, ...]
    """The least and greatest weight among the slots that are taken whole."""
    first_partition: int | None


@dataclass(slots=True, eq=False)
class Demand:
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


class Option(NamedTuple):
    """A grant that could be made."""

    row: int
    ranks: Ranks
    claim: Claim
    cut: Resources | None = None
    victims: tuple[int, ...] = ()


class Appraiser:
    def __init__(self, market: Market, partitions: Partitions, now: int) -> None:
        self._market, self._partitions, self._now = market, partitions, now
        self._ample = market.free & market.partitionable if has_any(market.has_folded) else market.free
        """A request that matches none of these is tried on drained machines, whose dynamic slots add to its reach."""
        self._matchings: dict[bytes, Matching] = {}
        self._whole = ~market.partitionable & (partitions.machine == np.arange(len(market.slots)))

    def appraise(self, request: Request, submitter_attributes: Mapping[str, str]) -> Demand:
        job = request.ad.updated(submitter_attributes)
        matching = self.matching(request, job)
        if_drained = None
        needs = self._partitions.fixed_needs(job) if self._partitions.at else None
        if self._partitions.at and not has_any(matching.mask & self._ample):
            if_drained = self.if_drained(request, job)
        reads_usage = self._market.matching_reads_usage or names_usage(request.ad.texts)
        costs = self._costs(job, needs, matching, if_drained)
        return Demand(request, job, matching, if_drained, needs, self._limits(job), reads_usage, costs, request.count)

    def matching(self, request: Request, job: Ad) -> Matching:
        return self._shared(self._market.table.matches(job) & self._market.reachable(request.queue))

    def if_drained(self, request: Request, job: Ad) -> Matching:
        return self._shared(self._partitions.match_if_drained(job) & self._market.reachable(request.queue))

    def _limits(self, job: Ad) -> str | None:
        if "ConcurrencyLimits" not in job:
            return ""
        if self._partitions.depends_on_slot("ConcurrencyLimits", job):
            return None
        return limit_string(evaluate("MY.ConcurrencyLimits", job, None, self._now))

    def _costs(
        self, job: Ad, needs: Resources | None, matching: Matching, if_drained: Matching | None
    ) -> tuple[Amount, ...]:
        row = (if_drained or matching).first_partition
        if row is None:
            row = matching.first_partition
        if row is None:
            return matching.whole_weights
        cut = self._partitions.cut(row, job, needs, self._partitions.at[row].total)
        return (*matching.whole_weights, self._partitions.weight(row, cut) if cut else self._market.slots[row].weight)

    def _shared(self, mask: Mask) -> Matching:
        key = np.packbits(mask).tobytes()
        if key not in self._matchings:
            partitions = np.flatnonzero(mask & self._market.partitionable)
            # Dynamic slots say little about a job's cost where a partitionable one can be cut to size.
            rows = np.flatnonzero(mask & self._whole if len(partitions) else mask)
            weights = self._market.weights[rows]
            ends = rows[[weights.argmin(), weights.argmax()]] if len(rows) else ()
            whole_weights = tuple(self._market.slots[row].weight for row in ends)
            first = int(partitions[0]) if len(partitions) else None
            self._matchings[key] = Matching(mask, int(np.count_nonzero(mask)), whole_weights, first)
        return self._matchings[key]


def limit_string(value: object) -> str:
    return value.lower() if isinstance(value, str) else ""


def claim_on(market: Market, demand: Demand, row: int, weight: Amount) -> Claim:
    limits = demand.limits
    if limits is None:
        limits = limit_string(market.table.value("TARGET.ConcurrencyLimits", demand.job, row))
    return Claim(demand.request.submitter, weight, limits)
