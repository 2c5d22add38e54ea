"""A second look at the slots of one plan, for one job: which clauses rule them out, and how the rest ranked."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import islice

import numpy as np

from negotiator.insight.answers import ClauseCount, RankedSlot
from negotiator.matching.language.syntax import parse_error
from negotiator.matching.table import Side, SlotTable, terms
from negotiator.planning.placement.ranking import Ranker, best_first
from negotiator.planning.state.attributes import PolicyAttributes
from negotiator.planning.state.candidates import CandidateSlots, Mask
from negotiator.planning.state.partitionable import PartitionableSlots
from negotiator.planning.state.usage import Usage
from negotiator.planning.values.plan import Grant, Plan, Ranks, Vacancy
from negotiator.planning.values.policy import Policy
from negotiator.planning.values.slots import SlotKey
from negotiator.planning.values.snapshot import Request, Snapshot
from protocol.ad import Ad

MOST_CLAUSES = 60
_MOST_RIVALS = 5
_MOST_NAMES_OPENED = 20
_RANK_NAMES = ("NEGOTIATOR_PRE_JOB_RANK", "the job's Rank", "NEGOTIATOR_POST_JOB_RANK")

_VACANCIES = {
    Vacancy.FREE: "no other slot that matched was free",
    Vacancy.RANK_PREEMPTION: "no slot that matched was free, and its own Rank prefers this job to the one it ran",
    Vacancy.PRIORITY_PREEMPTION: (
        "no slot that matched was free, and it came first of those that policy lets be taken, "
        "with a PREEMPTION_RANK of {rank:.15g}"
    ),
}
"""Why a slot won when it had no free rival."""


class Inspection:
    """Its tables have caches of their own, so it can work while the planner does."""

    def __init__(self, snapshot: Snapshot, policy: Policy, plan: Plan) -> None:
        self._now, self._policy, self._plan = snapshot.now, policy, plan
        self._attributes = PolicyAttributes(snapshot, policy, plan.quotas, Usage(snapshot, policy, plan.quotas))
        self._candidates = CandidateSlots(snapshot, policy, self._attributes, SlotTable)

    def clauses(self, request: Request) -> list[ClauseCount]:
        """Of very many clauses, only the first that rule out a slot."""
        job = self._job(request)
        found = [
            ClauseCount("job" if clause.side is Side.JOB else "slot", clause.text, clause.remaining)
            for clause in self._by_clauses.explain(job.updated({"Requirements": _spelt_out(job)}))
        ]
        usable = int(np.count_nonzero(self._matching(request, job)))
        if usable < found[-1].remaining:
            found.append(ClauseCount("slot", "(shares an IP family with the schedd; no other schedd holds it)", usable))
        if len(found) > MOST_CLAUSES:
            before = [len(self._candidates.slots), *(clause.remaining for clause in found)]
            found = [clause for clause, earlier in zip(found, before, strict=False) if clause.remaining < earlier]
        return found[:MOST_CLAUSES]

    def suitable_slots(self, request: Request) -> set[SlotKey]:
        """Those that match, or would if they were empty."""
        job = self._job(request)
        rows = np.flatnonzero(self._matching(request, job) | self._pslots.match_if_drained(job))
        return {self._candidates.slots[row].key for row in rows.tolist()}

    def rivals(self, grant: Grant) -> tuple[list[RankedSlot], str]:
        """The best few slots beside the one granted, down to the best that was still to be had; and what beat it."""
        winner = ranked_slot(grant.slot.key.name, grant.ranks, "won")
        above: list[RankedSlot] = []
        for name, ranks, obstacle in self._others(grant):
            if ranks > grant.ranks[:3] or (obstacle and ranks == grant.ranks[:3] and name < winner.slot):
                if len(above) < _MOST_RIVALS:
                    above.append(ranked_slot(name, ranks, obstacle or "no room for the job, or a cap forbade it"))
            elif not obstacle:
                return [*above, winner, ranked_slot(name, ranks, "runner-up")], _decision(grant.ranks, ranks, name)
        return [*above, winner], _VACANCIES[grant.ranks.vacancy].format(rank=grant.ranks.preemption)

    def _others(self, grant: Grant) -> Iterator[tuple[str, tuple[float, ...], str | None]]:
        """The other matching slots, best first, each with its ranks and what kept it from the job, if anything."""
        candidates = self._candidates
        rows = np.flatnonzero(self._matching(grant.request, grant.job))
        ranks = Ranker(candidates, self._policy.ranking).of_rows(grant.job, rows)
        earlier = islice(self._plan.grants, self._plan.grants.index(grant))
        taken = {each.slot.key: each.claim.submitter for each in earlier}
        refused = candidates.back_offs.get(grant.request.kind, {})
        for at in best_first(*ranks).tolist():
            slot = candidates.slots[rows[at]]
            if slot.key == grant.slot.key:
                continue
            obstacle = None
            if slot.key in taken:
                obstacle = f"just given to {taken[slot.key]}"
            elif slot.key in refused:
                obstacle = "refused such a job lately"
            elif candidates.occupied[rows[at]]:
                obstacle = f"in use by {slot.occupant.submitter}" if slot.occupant else "in use"
            elif not candidates.available[rows[at]]:
                obstacle = "was promised already, or had no claim id"
            yield slot.key.name, tuple(ranks[:, at].tolist()), obstacle

    def _job(self, request: Request) -> Ad:
        return request.ad.updated(self._attributes.of_submitter(request.submitter, autoregroup=False))

    def _matching(self, request: Request, job: Ad) -> Mask:
        return self._candidates.table.matches(job) & self._candidates.reachable(request.queue)

    @cached_property
    def _pslots(self) -> PartitionableSlots:
        return PartitionableSlots(self._candidates, self._policy.weighing, self._now)

    @cached_property
    def _by_clauses(self) -> SlotTable:
        """The candidates's table. Spelling Requirements out changes no match.

        A full partitionable slot counts as empty where it stands for its dynamic slots.
        """
        candidates, pslots = self._candidates, self._pslots
        candidates.table.assign("Requirements", None, list(map(_spelt_out, candidates.ads)))
        pslots.show_drained(candidates.table, {row: row for row in pslots.full if candidates.counts_children[row]})
        return candidates.table


def ranked_slot(name: str, ranks: Sequence[float], outcome: str) -> RankedSlot:
    pre_job, job, post_job = (rank if math.isfinite(rank) else None for rank in ranks[:3])
    return RankedSlot(name, pre_job, job, post_job, outcome)


def _decision(winner: Ranks, runner_up: Sequence[float], name: str) -> str:
    for knob, ours, theirs in zip(_RANK_NAMES, winner, runner_up, strict=False):
        if ours != theirs:
            return f"{knob} put it above {name}, by {ours:.15g} to {theirs:.15g}"
    return f"it tied with {name} on every rank, and ties go by slot name"


def _spelt_out(ad: Ad) -> str:
    """The ad's Requirements, with each clause that is just a name, such as START, replaced by that name's clauses."""
    requirements = ad.text("Requirements") or "undefined"
    pending, clauses = list(_clauses_last_first(requirements)), []
    opened: set[str] = set()
    while pending:
        clause, name = pending.pop()
        is_formula = name in ad.positions and ad.boolean(name) is None and ad.number(name) is None
        if is_formula and name not in opened and len(opened) < _MOST_NAMES_OPENED:
            opened.add(name)
            pending += _clauses_last_first(ad[name])
        else:
            clauses.append(clause)
    return _conjunction(tuple(clauses)) or requirements


@lru_cache(maxsize=1024)
def _clauses_last_first(expression: str) -> tuple[tuple[str, str], ...]:
    """Each with the attribute that it would name, if it were just a name."""
    return tuple((clause, clause.lower().removeprefix("my.")) for clause in reversed(terms(expression)))


@lru_cache(maxsize=1024)
def _conjunction(clauses: tuple[str, ...]) -> str | None:
    text = " && ".join(f"({clause})" for clause in clauses)
    return None if parse_error(text) else text
