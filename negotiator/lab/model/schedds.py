"""Modelled schedds. As stock's do, they claim slots, fill leftovers and reuse claims until a restriction forbids it."""

import heapq
import itertools
import math
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple, Protocol

from negotiator.lab.model.jobs import IdleJobs, Job
from negotiator.lab.model.machines import Machine, Tenant, claimed, matches
from negotiator.matching.single.evaluate import evaluate
from negotiator.planning.values.policy import Cutting
from negotiator.planning.values.slots import SlotKey
from negotiator.planning.values.snapshot import Queue
from protocol.ad import Ad

_RESTRICTION = "RestrictToAuthenticatedIdentity"
_IDLE_CLAIM_SECONDS = 300
"""A schedd lets a claim with `keep_claim_idle` go only at its next SCHEDD_INTERVAL."""


class Observer(Protocol):
    def started(self, machine: Machine, tenant: Tenant) -> None: ...

    def stopped(self, job: Job, at: float, evicted: bool) -> None: ...


class Delays(NamedTuple):
    """The seconds until a job runs."""

    after_match: float = 0
    after_last_job: float = 0


class Schedds:
    """All of a pool's, with every queue's idle jobs. None throttles its offers."""

    worklife: int
    cutting: Cutting

    def __init__(self, observer: Observer | None, delays: Delays) -> None:
        self.idle = IdleJobs()
        self.finished: Counter[str] = Counter()
        self.evictions = 0
        self.obeys_restrictions = True
        self.changed: set[Machine] = set()
        """The machines whose claims have changed. Whoever publishes their ads empties it."""
        self._observer, self._delays = observer, delays
        self._endings: list[tuple[float, int, Machine, Tenant]] = []
        """A heap. It keeps the entries of evicted and removed jobs."""
        self._serials = itertools.count()

    @property
    def next_ending(self) -> float:
        """No job or claim ends by itself before this time."""
        return self._endings[0][0] if self._endings else math.inf

    def first_idle(self, queue: Queue, suits: Callable[[Job], bool]) -> Job | None:
        return next(filter(suits, self.idle.heads(queue)), None)

    def job_for(self, queue: Queue, slot: Ad, limits: str, now: float) -> Job | None:
        """The job that a schedd picks by itself for a slot."""
        if self.obeys_restrictions and _RESTRICTION in slot and evaluate(_RESTRICTION, slot, now=int(now)) is True:
            return None
        suitable = (job for job in self.idle.kinds(queue) if limits_of(job, slot) == limits)
        return next((job for job in suitable if matches(job, slot, int(now))), None)

    def claim(self, machine: Machine, job: Job, match: Ad, now: int, victims: Collection[SlotKey] = ()) -> bool:
        """Acts on a match's ad. A claimed slot's tenant makes way, as do the dynamic slots in `victims`."""
        leaving = [each for each in machine.tenants if SlotKey.of(each.slot) in (SlotKey.of(match), *victims)]
        for tenant in leaving:
            machine.tenants.remove(tenant)
            if not tenant.is_idle:
                self.evictions += 1
                self.idle.add(tenant.job)
                if self._observer:
                    self._observer.stopped(tenant.job, now, evicted=True)
        inherited = leaving[0].slot if leaving and not match.boolean("PartitionableSlot") else None
        return self._claim(machine, job, _kept(match), now, inherited)

    def take_leftovers(self, machine: Machine, queue: Queue, match: Ad, now: int) -> None:
        kept = _kept(match)
        while match.boolean("PartitionableSlot") and (machine.cutting or self.cutting).leftovers:
            vacant = machine.vacant()
            job = vacant and self.job_for(queue, vacant.updated(kept), "", now)
            if not (job and self._claim(machine, job, kept, now)):
                return

    def run_until(self, now: float) -> None:
        """Let jobs end, and claims pass to the next job or lapse."""
        while self.next_ending <= now:
            at, _, machine, tenant = heapq.heappop(self._endings)
            if tenant in machine.tenants and tenant.is_idle:
                machine.tenants.remove(tenant)
                self.changed.add(machine)
            elif tenant in machine.tenants:
                self.finished[user_of(tenant.job)] += 1
                self.end_job(machine, tenant, at)

    def end_job(self, machine: Machine, tenant: Tenant, at: float) -> None:
        """The claim passes to the queue's next job, if it may."""
        machine.tenants.remove(tenant)
        self.changed.add(machine)
        if self._observer:
            self._observer.stopped(tenant.job, at, evicted=False)
        if 0 <= self.worklife <= at - tenant.since:
            return
        last = tenant.job
        if job := self.job_for(last.queue, tenant.slot.updated(tenant.kept), limits_of(last, tenant.slot), at):
            began = at + self._delays.after_last_job
            self._activate(machine, Tenant(job, tenant.slot, tenant.kept, tenant.since, began))
        elif last.ad.integer("KeepClaimIdle"):
            idle = Tenant(last, tenant.slot, tenant.kept, tenant.since, at - last.seconds, is_idle=True)
            machine.tenants.append(idle)
            heapq.heappush(self._endings, (at + _IDLE_CLAIM_SECONDS, next(self._serials), machine, idle))

    def _claim(self, machine: Machine, job: Job, kept: Mapping[str, str], now: int, slot: Ad | None = None) -> bool:
        """The startd tests Requirements again, at the claim and at its activation, without the negotiator's help."""
        machine.claims_asked += 1
        self.changed.add(machine)
        vacant = slot or machine.vacant()
        if vacant is None or not matches(job, vacant, now):
            return False
        slot = slot or machine.cut(job, vacant, machine.cutting or self.cutting)
        return self._activate(machine, Tenant(job, slot, kept, now, now + self._delays.after_match))

    def _activate(self, machine: Machine, tenant: Tenant) -> bool:
        if not matches(tenant.job, claimed(tenant, activity="Idle"), int(tenant.job_began)):
            return False
        self.idle.take(tenant.job)
        machine.tenants.append(tenant)
        machine.job_starts += 1
        heapq.heappush(self._endings, (tenant.job_ends, next(self._serials), machine, tenant))
        if self._observer:
            self._observer.started(machine, tenant)
        return True


def limits_of(job: Job, slot: Ad) -> str:
    return str(evaluate("MY.ConcurrencyLimits", job.ad, slot) or "").lower() if "ConcurrencyLimits" in job.ad else ""


def user_of(job: Job) -> str:
    return job.queue.submitter.rpartition("@")[0]


def _kept(match: Ad) -> dict[str, str]:
    return {_RESTRICTION: text} if (text := match.text(_RESTRICTION)) else {}
