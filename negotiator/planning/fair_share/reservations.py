"""Holds room for the wide jobs that submitters are owed, and lends that room to jobs that end in time.

Nothing is evicted. A held machine gets no further match for what the job needs, and its claims end with their leases.
Each plan works its reservations out anew, and starts with the last plan's, so a restart loses nothing.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np

from negotiator.planning.fair_share.division import Division
from negotiator.planning.fair_share.filling import fill_class
from negotiator.planning.fair_share.openings import Openings
from negotiator.planning.fair_share.queues import RequestQueue, SubmitterQueue
from negotiator.planning.placement.requests import PendingRequest, claim_on
from negotiator.planning.placement.scope import Scope
from negotiator.planning.placement.search import Searches, SlotSearch
from negotiator.planning.state.candidates import Mask
from negotiator.planning.state.consumption import ESSENTIAL
from negotiator.planning.values.plan import Placement
from negotiator.planning.values.reasons import WaitingForRoom
from negotiator.planning.values.slots import Claim, Resources
from negotiator.planning.values.snapshot import Queue, Reservation
from negotiator.shares.amounts import Amount
from negotiator.shares.entitlements import Party

_MOST_LOOKED_AT = 20
"""Of the requests at the head of a queue."""
_FIRST_TURN_MINUTES, _TURN_MINUTES = 1, 10
"""A shortfall or an excess that has lasted this long counts once more. A submitter that runs no wide job gets its turn
soon. Otherwise turns are long, because each change of turns spends cores on draining."""


@dataclass(slots=True, eq=False)
class _WideJob:
    """The request of one queue that room may be held for, in one class of slots."""

    pending: PendingRequest
    queue: RequestQueue
    division: Division
    needs: Resources
    machines: Mask
    claim: Claim
    replaceable: Amount
    """The weight of the submitter's smaller claims, if less urgent jobs would go on filling them."""
    search: SlotSearch | None = None
    rows: list[int] = field(default_factory=list)
    """Those that are held for its jobs."""


class _Backfill(Openings):
    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    def takes_part(self, pending: PendingRequest) -> bool:
        return self._scope.run_time(pending) < math.inf


class Reserver:
    def __init__(self, divisions: Sequence[Division], searches: Searches) -> None:
        self._divisions, self._searches, self._state = divisions, searches, searches.state
        self.abandoned: list[Reservation] = []
        self._wide_jobs: list[_WideJob] = []
        self._held_for: dict[tuple[str, int], Amount] = defaultdict(int)
        """By submitter and class."""
        self._held_claims: list[Claim] = []
        self._may_stand_idle = float(self._state.policy.reserving.most_idle * self._state.classes.pool_size)

    def reserve(self) -> None:
        """Starts the wide jobs that are owed and have room, before smaller ones cut it up. Holds room for others."""
        state = self._state
        if not (state.policy.reserving.enabled and state.policy.restrict_matches and state.pslots.at):
            return
        self._wide_jobs = [job for division in self._divisions for job in self._wide_jobs_in(division)]
        by_queue = {(job.pending.request.queue, job.division.slot_class.number): job for job in self._wide_jobs}
        for earlier in state.snapshot.reservations:
            if (row := state.candidates.row_of.get(earlier.slot, -1)) in state.pslots.at:
                if job := by_queue.get((earlier.queue, int(state.class_numbers[row]))):
                    self._serve(job, earlier, row)
                else:
                    self._abandon(earlier)
        turns = [(-self._jobs_owed(job), number) for number, job in enumerate(self._wide_jobs)]
        heapq.heapify(turns)
        while turns:
            job = self._wide_jobs[number := heapq.heappop(turns)[1]]
            if self._serve(job):
                heapq.heappush(turns, (-self._jobs_owed(job), number))

    def backfill(self) -> None:
        """After all other grants. A job may use held room if it ends before a job that is in the way does."""
        state, scope = self._state, self._searches.scope
        deadlines = {row: each.backfill_until for row, each in state.reserved.items() if each.backfill_until}
        if not deadlines:
            return
        released = {row: state.release(row) for row in deadlines}
        scope.open_for_backfill(deadlines)
        for number in sorted(set(state.class_numbers[list(deadlines)].tolist())):
            self._searches.enter(state.classes.all[number])
            fill_class(self._divisions[number], self._searches, _Backfill(scope))
        for row, reservation in released.items():
            state.hold(row, reservation)

    def explain(self) -> None:
        """Gives each job that has a reservation its reason."""
        for job in self._wide_jobs:
            if job.rows and job.pending.left:
                first = min((self._state.reserved[row] for row in job.rows), key=lambda each: each.expected_start)
                name = min(
                    (name for name, need in first.needs.items() if need), key=lambda n: first.free[n] / first.needs[n]
                )
                seconds = first.expected_start - self._state.snapshot.now
                job.pending.reason = WaitingForRoom(first.slot.name, name, first.free[name], first.needs[name], seconds)

    def _wide_jobs_in(self, division: Division) -> Iterator[_WideJob]:
        state = self._state
        rows = state.rows_of(division.slot_class) & state.candidates.partitionable
        had: dict[Queue, Resources] = {each.queue: each.needs for each in state.snapshot.reservations}
        for name, submitter in division.queues.items() if rows.any() else ():
            for queue in submitter.request_queues if name not in state.snapshot.unreservable else ():
                if job := self._first_wide_job(queue, submitter, division, rows, had):
                    yield job

    def _first_wide_job(
        self,
        queue: RequestQueue,
        submitter: SubmitterQueue,
        division: Division,
        rows: Mask,
        had: Mapping[Queue, Resources],
    ) -> _WideJob | None:
        """Only on machines that no more urgent request could use, and with no limit that such a request waits for."""
        state, preparer, requests = self._state, self._searches.preparer, queue.requests[:_MOST_LOOKED_AT]
        if not any(
            each.request.queue in had or not each.needs or state.room.may_be_wide(each.needs) for each in requests
        ):
            return None
        waits_for_a_limit = False
        for pending in requests:
            machines = preparer.machines(pending) & rows
            if not machines.any():
                continue
            row = int(machines.argmax())
            needs = preparer.piece(pending, row)
            size = state.pslots.slot_size(row, pending.job, pending.needs, state.pslots.at[row].total)
            if not (needs and size):
                continue
            claim = claim_on(state.candidates, pending, row, state.pslots.weight(row, size))
            if state.blocker(claim, (), autoregroup=False) or (claim.limits and waits_for_a_limit):
                waits_for_a_limit |= bool(claim.limits)
            elif had.get(pending.request.queue) == needs or state.room.is_wide(needs, machines):
                machines = machines & ~state.candidates.among(state.candidates.back_offs.get(pending.request.kind, ()))
                is_last = pending is submitter.requests[-1] and len(submitter.request_queues) == 1
                replaceable = 0 if is_last else state.room.held_in_pieces(claim.submitter, needs, rows)[0]
                return _WideJob(pending, queue, division, needs, machines, claim, replaceable)
            else:
                rows = rows & ~machines
        return None

    def _jobs_owed(self, job: _WideJob, has_begun: bool = False) -> float:
        """How many such jobs the submitter lacks, with what it has lacked over time. Above a half, it is owed one.

        Draining that `has_begun` goes on for as long as the submitter lacks anything.
        """
        party, division = Party("submitter", job.claim.submitter), job.division
        held = division.tree.held[party] + self._held_for[party.name, division.slot_class.number]
        shortfall = division.entitled[party] - held + job.replaceable
        if shortfall <= 0 or not job.claim.weight:
            return 0
        carry = division.slot_class.history.carries.get(party)
        owed, weight = carry.owed if carry else 0, job.claim.weight
        minutes = _FIRST_TURN_MINUTES if owed > 0 and held < weight else _TURN_MINUTES
        jobs = float((shortfall + Fraction(owed, minutes)) / weight)
        return max(jobs, 1) if has_begun or shortfall >= weight else jobs

    def _serve(self, job: _WideJob, earlier: Reservation | None = None, row: int = -1) -> bool:
        """Starts one job, or holds room for one. `row` is that of the `earlier` reservation."""
        state, pending = self._state, job.pending
        if pending.left <= len(job.rows) or self._jobs_owed(job, bool(earlier)) <= 1 / 2 or self._is_capped(job.claim):
            return False
        self._searches.enter(job.division.slot_class)
        job.search = job.search or SlotSearch(self._searches, pending, job.queue.kept, autoregroup=False)
        if isinstance(found := job.search.best(), Placement):
            state.assign(pending.request, pending.job, found, autoregroup=False)
            self._searches.scope.granted(found.claim)
            pending.left -= 1
            return True
        if earlier and state.room.has_room(row, job.needs) and not state.pslots.at[row].cuts:
            if state.candidates.available[row]:
                self._abandon(earlier)
                return False
            return self._hold(job, row, earlier, seconds=0)
        forecast = state.room.forecast(job.needs)
        seconds = np.where(job.machines, forecast.seconds, np.inf)
        if earlier and job.machines[row] and state.room.lacks_ads(row, state.pslots.at[row].total):
            seconds[row] = min(seconds[row], max(0, earlier.expected_start - state.snapshot.now))
        seconds[list(state.reserved)] = np.inf
        best = int(np.lexsort([forecast.endings, seconds.round()])[0])
        # Each move doubles what the next must gain, so that a job cannot go from machine to machine for ever.
        if earlier and seconds[row] < np.inf and seconds[row] <= seconds[best] * 2.0 ** min(earlier.moves + 1, 50):
            best = row
        return bool(seconds[best] < np.inf) and self._hold(job, best, earlier, seconds[best])

    def _hold(self, job: _WideJob, row: int, earlier: Reservation | None, seconds: float) -> bool:
        state, request, total = self._state, job.pending.request, self._state.pslots.at[row].total
        part = max(job.needs[name] / total[name] for name in ESSENTIAL if total.get(name))
        cost = part * float(state.pslots.weight(row, total) if state.policy.weighing.use_weights else total["cpus"])
        if row in state.reserved or (state.reserved and cost > self._may_stand_idle):
            return False
        self._may_stand_idle -= cost
        now, key = state.snapshot.now, state.candidates.slots[row].key
        since, moves = (earlier.since, earlier.moves + (earlier.slot != key)) if earlier else (now, 0)
        until = state.room.declared_end(row, job.needs) if state.policy.reserving.run_time else None
        reservation = Reservation(key, request.queue, request.job, dict(job.needs), since, moves)
        state.hold(
            row, reservation._replace(expected_start=max(now + round(seconds), until or 0), backfill_until=until)
        )
        job.rows.append(row)
        self._held_for[job.claim.submitter, job.division.slot_class.number] += job.claim.weight
        self._held_claims.append(job.claim)
        return True

    def _is_capped(self, claim: Claim) -> bool:
        """With the jobs that room is already held for."""
        usage = self._state.usage
        if not usage.is_capped(claim, autoregroup=False):
            return False
        usage = usage.copy()
        for each in self._held_claims:
            usage.commit(each)
        return usage.obstacle(claim) is not None

    def _abandon(self, earlier: Reservation) -> None:
        """If its submitter runs a job of that size, the job has probably started on a reused claim."""
        state = self._state
        _, in_large_claims = state.room.held_in_pieces(
            earlier.queue.submitter, earlier.needs, state.candidates.partitionable
        )
        if earlier.idle_cpus and not in_large_claims:
            self.abandoned.append(earlier)
