"""A second look at the slots of one plan, for one job: which clauses rule them out, and how the rest ranked."""

import math
from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import islice

import numpy as np

from negotiator.insight.answers import ClauseCount, RankedSlot
from negotiator.matching.language.syntax import parse_error
from negotiator.matching.table import Side, SlotTable, terms
from negotiator.planning.explain import Choice, PoolState, Rival, with_all_devices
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
        "no slot that matched was free, and it came first of those that policy lets be taken"
    ),
}
"""Why a slot won when it had no free rival."""


class Inspection:
    """Its tables have caches of their own, so it can work while the planner does."""

    def __init__(self, snapshot: Snapshot, policy: Policy, plan: Plan) -> None:
        self._snapshot, self._policy, self._plan = snapshot, policy, plan

    def clauses(self, request: Request) -> list[ClauseCount]:
        """Of very many clauses, only the first that rule out a slot."""
        job = self._job(request)
        found = [
            ClauseCount("job" if clause.side is Side.JOB else "slot", clause.text, clause.remaining)
            for clause in self._by_clauses.explain(job.updated({"Requirements": _spelt_out(job)}))
        ]
        usable = len(self.suitable_slots(request))
        if usable < found[-1].remaining:
            found.append(ClauseCount("slot", "(shares an IP family with the schedd; no other schedd holds it)", usable))
        if len(found) > MOST_CLAUSES:
            before = [len(self._state.candidates.slots), *(clause.remaining for clause in found)]
            found = [clause for clause, earlier in zip(found, before, strict=False) if clause.remaining < earlier]
        return found[:MOST_CLAUSES]

    def suitable_slots(self, request: Request) -> set[SlotKey]:
        """Those that match, or would if they were empty."""
        job = self._job(request)
        state = self._state
        mask = state.candidates.table.matches(job) | state.pslots.match_if_drained(job)
        rows = np.flatnonzero(mask & state.candidates.reachable(request.queue))
        return {self._state.candidates.slots[row].key for row in rows.tolist()}

    def rivals(self, grant: Grant) -> tuple[list[RankedSlot], str]:
        """The best few slots beside the one granted, down to the best that was still to be had; and what beat it."""
        choice = Choice(self._snapshot, self._policy, self._plan, grant)
        runner_up = choice.runner_up()
        higher = (each for each in choice.ranked_higher() if not runner_up or each.slot.key != runner_up.slot.key)
        slots = [
            ranked_slot(each.slot.key.name, each.ranks, self._obstacle(each, grant))
            for each in islice(higher, _MOST_RIVALS)
        ]
        slots.append(ranked_slot(grant.slot.key.name, grant.ranks, "won"))
        if runner_up is None:
            has_rank = grant.ranks.vacancy is Vacancy.PRIORITY_PREEMPTION and math.isfinite(grant.ranks.preemption)
            by_rank = f", with a PREEMPTION_RANK of {grant.ranks.preemption:.15g}" if has_rank else ""
            return slots, _VACANCIES[grant.ranks.vacancy] + by_rank
        name = runner_up.slot.key.name
        return [*slots, ranked_slot(name, runner_up.ranks, "runner-up")], _decision(grant.ranks, runner_up.ranks, name)

    def _obstacle(self, rival: Rival, grant: Grant) -> str:
        """What kept the job from a slot that ranks above the one it got."""
        slot, snapshot = rival.slot, self._snapshot
        if rival.given_to:
            return f"just given to {rival.given_to}"
        if any(each[:2] == (grant.request.kind, slot.key) and each.until > snapshot.now for each in snapshot.back_offs):
            return "refused such a job lately"
        if slot.claimed and not slot.partitionable:
            return f"in use by {slot.occupant.submitter}" if slot.occupant else "in use"
        if held := next((each for each in self._plan.reservations if each.slot == slot.key), None):
            return f"held for job {held.job} of {held.queue.submitter}"
        if slot.key in snapshot.unavailable:
            return "was promised already, or had no claim id"
        return "no room for the job, or a cap forbade it"

    def _job(self, request: Request) -> Ad:
        return request.ad.updated(self._state.attributes.of_submitter(request.submitter, autoregroup=False))

    @cached_property
    def _state(self) -> PoolState:
        """As the plan found it."""
        return PoolState(self._snapshot, self._policy, SlotTable)

    @cached_property
    def _by_clauses(self) -> SlotTable:
        """The candidates' table. Spelling Requirements out changes no match.

        A partitionable slot counts as empty, so that no clause is blamed for what other jobs hold.
        """
        candidates, pslots = self._state.candidates, self._state.pslots
        table = candidates.table.taken(range(len(candidates.ads)), with_all_devices)
        table.assign("Requirements", None, list(map(_spelt_out, candidates.ads)))
        pslots.show_drained(table, {row: row for row in pslots.at})
        return table


def ranked_slot(name: str, ranks: Sequence[float], outcome: str) -> RankedSlot:
    pre_job, job, post_job = (rank if math.isfinite(rank) else None for rank in ranks[:3])
    return RankedSlot(name, pre_job, job, post_job, outcome)


def _decision(winner: Ranks, runner_up: Sequence[float], name: str) -> str:
    for knob, ours, theirs in zip(_RANK_NAMES, winner, runner_up, strict=False):
        if ours != theirs:
            return f"{knob} put it above {name}, by {ours:.15g} to {theirs:.15g}"
    return f"it tied with {name} on every rank; the slot with fewer grants wins, and then ties go by slot name"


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
