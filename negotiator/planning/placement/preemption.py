"""Finding the best claimed slot, or set of dynamic slots, for a request to preempt."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from negotiator.planning.placement.fair_preemption import EvictionJudge, Merit
from negotiator.planning.placement.ranking import Ranker, best_first, or_else
from negotiator.planning.placement.requests import Demand, Option, claim_on
from negotiator.planning.state import consumption
from negotiator.planning.state.candidates import Market, Mask, Numbers, Rows, has_any
from negotiator.planning.state.partitionable import Partitions
from negotiator.planning.values.plan import Ranks, Vacancy
from negotiator.planning.values.policy import Preemption
from negotiator.planning.values.reasons import NoEviction
from negotiator.planning.values.slots import Claim, Slot
from protocol.ad import Ad

Admit = Callable[[Claim, Sequence[Claim]], bool]
"""Whether a claim that replaces these stays under every cap."""


class _Permitted(NamedTuple):
    """The claimed slots that policy lets a job take."""

    by_rank: Mask
    by_priority: Mask


@dataclass(slots=True)
class Targets:
    """The claimed slots that one request matches and may take, best first."""

    rows: Rows
    ranks: Numbers
    by_priority: Mask
    why_not: NoEviction
    """What to say if none of them is taken."""

    def keep(self, wanted: Mask) -> None:
        self.rows, self.ranks, self.by_priority = self.rows[wanted], self.ranks[wanted], self.by_priority[wanted]


class Evictions:
    def __init__(
        self, market: Market, partitions: Partitions, ranker: Ranker, policy: Preemption, judge: EvictionJudge
    ) -> None:
        self._market, self._partitions, self._ranker, self._policy = market, partitions, ranker, policy
        self._judge = judge
        self.possible = bool(market.evictable.any())
        self._current_rank = np.array([_current_rank(slot) for slot in market.slots])
        self._alike, self._examples = market.classes((slot.occupant, slot.weight) for slot in market.slots)
        self._occupants = np.array([slot.occupant.submitter if slot.occupant else "" for slot in market.slots], object)
        self._compared: Numbers | None = None
        self._merits: dict[str, Rows] = {}
        """By preemptor, the most merit that evicting each class of slot can still have. Grants only lower it."""

    def targets(self, demand: Demand, allowed: Mask) -> Targets:
        matching = allowed & self._market.evictable
        if not has_any(matching):
            why_not = NoEviction.POLICY if has_any(allowed & self._market.occupied) else NoEviction.NONE_CLAIMED
            return Targets(*_NO_TARGETS, why_not)
        by_rank, by_priority = self._permitted(demand.job, matching)
        why_not = NoEviction.FAIR_SHARE if has_any(by_priority) else NoEviction.POLICY
        rows = (by_rank | by_priority if self._judge.is_short(demand.request.submitter) else by_rank).nonzero()[0]
        if not len(rows):
            return Targets(*_NO_TARGETS, why_not)
        vacancy = np.where(by_rank[rows], Vacancy.RANK_PREEMPTION, Vacancy.PRIORITY_PREEMPTION)
        ranks = np.vstack([self._ranker.of_rows(demand.job, rows), vacancy, self._preemption_rank(demand.job, rows)])
        order = best_first(*ranks)
        return Targets(rows[order], ranks.T[order], ~by_rank[rows[order]], why_not)

    def best(self, demand: Demand, targets: Targets, needed: Merit, admit: Admit) -> Option | None:
        submitter = demand.request.submitter
        while len(targets.rows):
            merits = self._merits_for(submitter)
            open_to_us = ~targets.by_priority | (merits[self._alike[targets.rows]] >= needed)
            usable = self._market.evictable[targets.rows] & open_to_us
            first = int(usable.argmax())
            if not usable[first]:
                break
            row = int(targets.rows[first])
            claim = claim_on(self._market, demand, row, self._market.slots[row].weight)
            if targets.by_priority[first] and self._judge.merit(claim, self._claims([row])) < needed:
                self._judge_again(submitter, targets.rows[usable & targets.by_priority])
            elif admit(claim, self._claims([row])):
                pre_job, job, post_job, vacancy, preemption = targets.ranks[first].tolist()
                return Option(row, Ranks(pre_job, job, post_job, Vacancy(vacancy), preemption), claim, victims=(row,))
            elif demand.limits is None:
                targets.keep(targets.rows != row)
            else:
                targets.keep(self._alike[targets.rows] != self._alike[row])
        return None

    def best_of_several(self, demand: Demand, machines: Mask, needed: Merit, admit: Admit) -> Option | None:
        """Room on one of these partitionable slots, made by evicting its dynamic ones."""
        market, partitions, job = self._market, self._partitions, demand.job
        by_rank, by_priority = self._permitted(
            job, market.evictable & (machines & market.available)[partitions.machine]
        )
        # As in stock, an unset PREEMPTION_REQUIREMENTS permits nothing here.
        short = self._policy.requirements and self._judge.is_short(demand.request.submitter)
        permitted = by_rank | by_priority if short else by_rank
        rows = np.unique(partitions.machine[permitted])
        ranks = self._ranker.of_rows(job, rows)
        for index in best_first(*ranks):
            row = int(rows[index])
            if partitions.at[row].grants:
                continue
            children = np.array([child for child in partitions.children[row] if permitted[child]])
            option = self._make_room(demand, row, self._in_order_of_eviction(demand, children, by_rank))
            if option is None:
                continue
            victims, forced = self._claims(option.victims), bool(by_rank[list(option.victims)].all())
            if (forced or self._judge.merit(option.claim, victims) >= needed) and admit(option.claim, victims):
                pre_job, own, post_job = ranks[:, index].tolist()
                vacancy = Vacancy.RANK_PREEMPTION if forced else Vacancy.PRIORITY_PREEMPTION
                return option._replace(ranks=Ranks(pre_job, own, post_job, vacancy, -math.inf))
        return None

    def _in_order_of_eviction(self, demand: Demand, children: Rows, by_rank: Mask) -> list[int]:
        children = children[by_rank[children] | (self._occupants[children] != demand.request.submitter)]
        over = np.array([self._judge.is_over(submitter) for submitter in self._occupants[children]], dtype=np.float64)
        order = best_first(-self._current_rank[children], over, self._preemption_rank(demand.job, children))
        return [int(child) for child in children[order]]

    def _make_room(self, demand: Demand, row: int, children: list[int]) -> Option | None:
        left = dict(self._partitions.at[row].left)
        for count, child in enumerate(children, start=1):
            freed = consumption.resources_of(self._market.ads[child])
            left = {name: amount + freed.get(name, 0) for name, amount in left.items()}
            cut = self._partitions.cut(row, demand.job, demand.needs, left)
            if cut is not None and self._market.table.matches_one(demand.job, row, consumption.as_advertised(left)):
                claim = claim_on(self._market, demand, row, self._partitions.weight(row, cut))
                return Option(row, Ranks(0, 0, 0), claim, cut, tuple(children[:count]))
        return None

    def _permitted(self, job: Ad, among: Mask) -> _Permitted:
        table = self._market.table
        ranks = table.numbers("MY.Rank", job)
        # The table gives one array to all jobs that slots rank alike, and a submitter's requests come together.
        if ranks is not self._compared:
            rank = or_else(ranks, 0.0)
            self._compared, self._above, self._level = ranks, rank > self._current_rank, rank == self._current_rank
        by_priority = among & self._level
        if self._policy.requirements:
            by_priority &= table.truths(self._policy.requirements, job)
        return _Permitted(among & self._above, by_priority)

    def _preemption_rank(self, job: Ad, rows: Rows) -> Numbers:
        if not self._policy.rank:
            return np.zeros(len(rows))
        return or_else(self._market.table.numbers(self._policy.rank, job, rows), -math.inf)

    def _merits_for(self, submitter: str) -> Rows:
        if submitter not in self._merits:
            self._merits[submitter] = np.full(len(self._examples), Merit.FULL, dtype=np.intp)
        return self._merits[submitter]

    def _judge_again(self, submitter: str, rows: Rows) -> None:
        for alike in np.unique(self._alike[rows]):
            row = self._examples[alike]
            claim = Claim(submitter, self._market.slots[row].weight)
            self._merits[submitter][alike] = self._judge.merit(claim, self._claims([row]))

    def _claims(self, rows: Sequence[int]) -> list[Claim]:
        return [occupant for row in rows if (occupant := self._market.slots[row].occupant)]


_NO_TARGETS = (np.zeros(0, dtype=np.intp), np.zeros((0, len(Ranks._fields))), np.zeros(0, dtype=np.bool_))


def _current_rank(slot: Slot) -> float:
    rank = slot.ad.number("PreemptingRank") if slot.arriving else None
    return (slot.ad.number("CurrentRank") or 0.0) if rank is None else rank
