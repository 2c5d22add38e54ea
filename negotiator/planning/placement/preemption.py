"""Finding the best claimed slot, or set of dynamic slots, for a request to preempt."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from negotiator.planning.placement.fair_preemption import FairSharePreemption, Justification
from negotiator.planning.placement.ranking import Ranker, best_first, or_else
from negotiator.planning.placement.requests import PendingRequest, claim_on
from negotiator.planning.placement.victims import Victims
from negotiator.planning.state import consumption
from negotiator.planning.state.candidates import Mask, Numbers, Rows
from negotiator.planning.state.pool_state import PoolState
from negotiator.planning.values.plan import Placement, Ranks, Vacancy
from negotiator.planning.values.reasons import NoEviction
from negotiator.planning.values.slots import Claim, Slot
from protocol.ad import Ad

Admit = Callable[[Claim, Sequence[Claim]], bool]
"""Whether a claim that replaces these stays under every cap."""


class Permitted(NamedTuple):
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


class PreemptionSearch:
    def __init__(self, state: PoolState, ranker: Ranker, judge: FairSharePreemption) -> None:
        self._candidates = candidates = state.candidates
        self._pslots, self._evictable, self._policy = state.pslots, state.evictable, state.policy.preemption
        self._state, self._ranker = state, ranker
        self.possible = bool(state.evictable.any())
        self._current_rank = np.array([_current_rank(slot) for slot in candidates.slots])
        self._kinds, examples = candidates.codes(
            (slot.occupant, slot.weight, slot.slot_class) for slot in candidates.slots
        )
        self._all_examples = np.array(examples, dtype=np.intp)
        self._occupants = np.array(
            [slot.occupant.submitter if slot.occupant else "" for slot in candidates.slots], object
        )
        self._compared: Numbers | None = None
        self.judge_by(judge)

    def judge_by(self, judge: FairSharePreemption) -> None:
        """Each class of slots has its own."""
        self._judge = judge
        self._victims: Victims | None = None
        is_here = self._state.class_numbers[self._all_examples] == judge.shares.slot_class.number
        self._examples, self._alike = self._all_examples[is_here], (is_here.cumsum() - 1)[self._kinds]
        """One row for each kind of slot in the class; and for each of the class's rows, the number of its kind."""
        self._justifications: dict[str, Rows] = {}
        """By preemptor, the best justification that evicting each kind of slot can have. Grants only lower it."""

    def permitted_at_most(self, pending: PendingRequest) -> Permitted | None:
        """All that policy could let the request evict in this plan. None if that is nothing, as by default."""
        if pending.reads_usage:
            return Permitted(self._evictable, self._evictable)
        among = self._evictable if self._policy.partitionable else self._evictable & pending.matching.mask
        by_rank, by_priority = self._permitted(pending.job, among)
        if self._candidates.preemption_reads_usage:
            by_priority = among
        return Permitted(by_rank, by_priority) if by_rank.any() or by_priority.any() else None

    def could_be_fair(self, submitter: str, rows: Rows) -> bool:
        """Whether shares could now justify that the submitter evicts from any of these slots of the current class."""
        if not (len(rows) and self._judge.is_short(submitter)):
            return False
        if self._policy.partitionable and self._pslots.at:
            return True  # Several victims together are judged only by the exact test.
        return bool(self._update_justifications(submitter)[self._alike[rows]].any())

    def targets(self, pending: PendingRequest, allowed: Mask) -> Targets:
        matching = allowed & self._evictable
        if not matching.any():
            why_not = NoEviction.POLICY if (allowed & self._candidates.occupied).any() else NoEviction.NONE_CLAIMED
            return Targets(*_NO_TARGETS, why_not)
        by_rank, by_priority = self._permitted(pending.job, matching)
        why_not = NoEviction.FAIR_SHARE if by_priority.any() else NoEviction.POLICY
        rows = (by_rank | by_priority if self._judge.is_short(pending.request.submitter) else by_rank).nonzero()[0]
        if not len(rows):
            return Targets(*_NO_TARGETS, why_not)
        vacancy = np.where(by_rank[rows], Vacancy.RANK_PREEMPTION, Vacancy.PRIORITY_PREEMPTION)
        ranks = np.vstack([self._ranker.of_rows(pending.job, rows), vacancy, self._preemption_rank(pending.job, rows)])
        order = best_first(*ranks)
        return Targets(rows[order], ranks.T[order], ~by_rank[rows[order]], why_not)

    def best(self, pending: PendingRequest, targets: Targets, needed: Justification, admit: Admit) -> Placement | None:
        submitter = pending.request.submitter
        while len(targets.rows):
            justifications = self._justifications_for(submitter)
            open_to_us = ~targets.by_priority | (justifications[self._alike[targets.rows]] >= needed)
            usable = self._evictable[targets.rows] & open_to_us
            first = int(usable.argmax())
            if not usable[first]:
                break
            row = int(targets.rows[first])
            claim = claim_on(self._candidates, pending, row, self._candidates.slots[row].weight)
            if targets.by_priority[first] and (found := self._judge.justification(claim, self._claims([row]))) < needed:
                # What is known of the other slots is out of date too.
                self._update_justifications(submitter)[self._alike[row]] = found
            elif admit(claim, self._claims([row])):
                pre_job, job, post_job, vacancy, preemption = targets.ranks[first].tolist()
                return Placement(
                    row, Ranks(pre_job, job, post_job, Vacancy(vacancy), preemption), claim, victims=(row,)
                )
            elif pending.limits is None:
                targets.keep(targets.rows != row)
            else:
                targets.keep(self._alike[targets.rows] != self._alike[row])
        return None

    def best_of_several(
        self, pending: PendingRequest, machines: Mask, needed: Justification, admit: Admit
    ) -> Placement | None:
        """Room on one of these partitionable slots, made by evicting its dynamic ones."""
        candidates, pslots, job = self._candidates, self._pslots, pending.job
        by_rank, by_priority = self._permitted(job, self._evictable & (machines & candidates.available)[pslots.machine])
        # As in stock, an unset PREEMPTION_REQUIREMENTS permits nothing here.
        short = self._policy.requirements and self._judge.is_short(pending.request.submitter)
        permitted = by_rank | by_priority if short else by_rank
        rows = np.unique(pslots.machine[permitted])
        ranks = self._ranker.of_rows(job, rows)
        for index in best_first(*ranks):
            row = int(rows[index])
            if pslots.at[row].cuts:
                continue
            children = np.array([child for child in pslots.children[row] if permitted[child]])
            placement = self._make_room(pending, row, self._in_order_of_eviction(pending, children, by_rank))
            if placement is None:
                continue
            victims, forced = self._claims(placement.victims), bool(by_rank[list(placement.victims)].all())
            if (forced or self._judge.justification(placement.claim, victims) >= needed) and admit(
                placement.claim, victims
            ):
                pre_job, own, post_job = ranks[:, index].tolist()
                vacancy = Vacancy.RANK_PREEMPTION if forced else Vacancy.PRIORITY_PREEMPTION
                return placement._replace(ranks=Ranks(pre_job, own, post_job, vacancy, -math.inf))
        return None

    def _in_order_of_eviction(self, pending: PendingRequest, children: Rows, by_rank: Mask) -> list[int]:
        children = children[by_rank[children] | (self._occupants[children] != pending.request.submitter)]
        over = np.array([self._judge.is_over(submitter) for submitter in self._occupants[children]], dtype=np.float64)
        order = best_first(-self._current_rank[children], over, self._preemption_rank(pending.job, children))
        return [int(child) for child in children[order]]

    def _make_room(self, pending: PendingRequest, row: int, children: list[int]) -> Placement | None:
        left = dict(self._pslots.at[row].left)
        for count, child in enumerate(children, start=1):
            freed = consumption.resources_of(self._candidates.ads[child])
            left = {name: amount + freed.get(name, 0) for name, amount in left.items()}
            size = self._pslots.slot_size(row, pending.job, pending.needs, left)
            if size is not None and self._candidates.table.matches_one(
                pending.job, row, consumption.as_advertised(left)
            ):
                claim = claim_on(self._candidates, pending, row, self._pslots.weight(row, size))
                return Placement(row, Ranks(0, 0, 0), claim, size, tuple(children[:count]))
        return None

    def _permitted(self, job: Ad, among: Mask) -> Permitted:
        table = self._candidates.table
        ranks = table.numbers("MY.Rank", job)
        # The table gives one array to all jobs that slots rank alike, and a submitter's requests come together.
        if ranks is not self._compared:
            rank = or_else(ranks, 0.0)
            self._compared, self._above, self._level = ranks, rank > self._current_rank, rank == self._current_rank
        by_priority = among & self._level
        if self._policy.requirements:
            by_priority &= table.truths(self._policy.requirements, job)
        return Permitted(among & self._above, by_priority)

    def _preemption_rank(self, job: Ad, rows: Rows) -> Numbers:
        if not self._policy.rank:
            return np.zeros(len(rows))
        return or_else(self._candidates.table.numbers(self._policy.rank, job, rows), -math.inf)

    def _justifications_for(self, submitter: str) -> Rows:
        if submitter not in self._justifications:
            self._justifications[submitter] = np.full(len(self._examples), Justification.FULL, dtype=np.intp)
        return self._justifications[submitter]

    def _update_justifications(self, submitter: str) -> Rows:
        if self._victims is None:
            kinds = [self._candidates.slots[row] for row in self._examples.tolist()]
            self._victims = Victims(self._state, self._judge.shares, kinds)
        known = self._justifications_for(submitter)
        np.minimum(known, self._victims.best_justifications(submitter), out=known)
        return known

    def _claims(self, rows: Sequence[int]) -> list[Claim]:
        return [occupant for row in rows if (occupant := self._candidates.slots[row].occupant)]


_NO_TARGETS = (np.zeros(0, dtype=np.intp), np.zeros((0, len(Ranks._fields))), np.zeros(0, dtype=np.bool_))


def _current_rank(slot: Slot) -> float:
    rank = slot.ad.number("PreemptingRank") if slot.arriving else None
    return (slot.ad.number("CurrentRank") or 0.0) if rank is None else rank
