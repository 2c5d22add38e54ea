"""The modelled pool: submit jobs, run cycles, let time pass."""

import heapq
import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Protocol

from negotiator.accounting.ledger import Ledger
from negotiator.config.accounting import rules_from
from negotiator.config.config import Config
from negotiator.config.policy import policy_from
from negotiator.daemon.cycle.settings import settings_from
from negotiator.lab.errors import LabError
from negotiator.lab.layout import DOMAIN
from negotiator.lab.model.jobs import IdleJobs, Job
from negotiator.lab.model.machines import Machine, Tenant, claimed, matches
from negotiator.matching.single.evaluate import evaluate
from negotiator.matching.table import Tables
from negotiator.matchmaker.matchmaker import Matchmaker, Patience
from negotiator.planning import planner
from negotiator.planning.values.plan import Grant, Handover, Plan
from negotiator.planning.values.slots import Slot, SlotKey, read_slot
from negotiator.planning.values.snapshot import JobId, Queue, Snapshot
from protocol.ad import Ad


class Observer(Protocol):
    def started(self, machine: Machine, tenant: Tenant) -> None: ...

    def stopped(self, job: Job, at: float, evicted: bool) -> None: ...


class ModelPool:
    """Evictions and claims take no time here, and no schedd throttles its offers."""

    def __init__(self, config: Config, now: int = 1_000_000_000, observer: Observer | None = None) -> None:
        self.now = now
        self.machines: dict[SlotKey, Machine] = {}
        self.idle = IdleJobs()
        self.finished: Counter[str] = Counter()
        self.evictions = 0
        self.snapshot: Snapshot | None = None
        """The last cycle's inputs."""
        self.matchmaker = Matchmaker(Ledger(rules_from(config, policy_from(config).groups)))
        self.reconfigure(config)
        self._observer = observer
        self._clusters = 0
        self._endings: list[tuple[float, int, Machine, Tenant]] = []
        """A heap. It keeps the entries of evicted and removed jobs."""
        self._serials = itertools.count()
        self._slots: list[Slot] = []
        self._advertised_ids: dict[SlotKey, int] = {}
        self._spent_ids: dict[SlotKey, int] = {}
        self._make_table = Tables()

    def reconfigure(self, config: Config) -> None:
        self.config, self.policy, self._settings = config, policy_from(config), settings_from(config)
        self._worklife = config.integer("CLAIM_WORKLIFE", default=1200)
        self.matchmaker.ledger.reconfigure(rules_from(config, self.policy.groups))

    def add_slots(
        self, count: int = 1, cpus: int = 1, partitionable: bool = False, startd: str = "model", **attributes: str
    ) -> None:
        """`attributes` are expressions, such as `Start` or `Rank`."""
        first = 1 + sum(key.address == f"<{startd}>" for key in self.machines)
        for number in range(first, first + count):
            machine = Machine.of(startd, number, cpus, partitionable)
            machine.set(attributes)
            self.machines[SlotKey.of(machine.ad)] = machine

    def submit(
        self, user: str, count: int = 1, *, seconds: float | list[float] = 10**9, schedd: int = 1, **attributes: str
    ) -> int:
        """Queue jobs for submitter `[group.]user`; `attributes` are expressions. Gives the cluster."""
        self._clusters += 1
        queue = Queue(f"{user}@{DOMAIN}", f"schedd{schedd}", f"<schedd{schedd}>")
        ad = Ad.of(RequestCpus=1, RequestMemory=128, JobPrio=0, Requirements=True, WantPslotPreemption=True)
        ad = ad.updated(attributes)
        lengths = seconds if isinstance(seconds, list) else [seconds] * count
        self.idle.add_cluster(Job(JobId(self._clusters, proc), queue, ad, lengths[proc]) for proc in range(count))
        return self._clusters

    def reprioritize(self, cluster: int, priority: int) -> None:
        idle = self.idle.take_cluster(cluster)
        if jobs := idle + [tenant.job for tenant in self.tenants() if tenant.job.id.cluster == cluster]:
            ad = jobs[0].ad.updated(Ad.of(JobPrio=priority))
            for job in jobs:
                job.ad = ad
        self.idle.add_cluster(idle)

    def remove(self, cluster: int) -> None:
        self.idle.take_cluster(cluster)
        for machine in self.machines.values():
            for tenant in [tenant for tenant in machine.tenants if tenant.job.id.cluster == cluster]:
                self._end_job(machine, tenant, self.now)

    def tenants(self) -> Iterator[Tenant]:
        return (tenant for machine in self.machines.values() for tenant in machine.tenants)

    def running(self) -> Counter[str]:
        """Running jobs per submitter, named as in `submit`."""
        return Counter(_user(tenant.job) for tenant in self.tenants())

    def cycle(self, collector_lags: bool = False) -> Plan:
        """With `collector_lags`, the negotiator sees the slot ads that it saw last time."""
        if not collector_lags:
            ads = (ad for machine in self.machines.values() for ad in machine.ads(self.now))
            if constraint := self._settings.slot_constraint:
                ads = (ad for ad in ads if evaluate(f"({constraint}) && true", ad, now=self.now) is True)
            self._slots = [read_slot(ad, self.policy.weighing) for ad in ads]
            self._advertised_ids = {key: machine.claims_asked for key, machine in self.machines.items()}
        self.matchmaker.update_priorities(self.now)
        self.snapshot = self._take_snapshot()
        plan, faults = planner.checked_plan(self.snapshot, self.policy, self._make_table)
        if faults:
            raise LabError(f"Bug: the plan gives {faults[0].grant.slot.key.name} away although {faults[0].problem}")
        named: set[JobId] = set()
        for grant in plan.grants:
            job = None if grant.handover is Handover.LEFTOVERS else self._deliver(grant)
            self.matchmaker.sent(grant, job.id if job and job.id not in named else None, self.now)
            named.update([job.id] if job else [])
        self.matchmaker.finish(plan)
        return plan

    def wait(self, seconds: int) -> None:
        """Let jobs end, and claims pass to the next job or lapse."""
        self.now += seconds
        while self.next_ending <= self.now:
            at, _, machine, tenant = heapq.heappop(self._endings)
            if tenant in machine.tenants:
                self.finished[_user(tenant.job)] += 1
                self._end_job(machine, tenant, at)

    @property
    def next_ending(self) -> float:
        """No job ends by itself before this time."""
        return self._endings[0][0] if self._endings else math.inf

    def _take_snapshot(self) -> Snapshot:
        requests, outcomes, settings = list(self.idle.requests()), self.matchmaker.outcomes, self._settings
        renewed = {key for key, spent in self._spent_ids.items() if self._advertised_ids.get(key) != spent}
        self.matchmaker.observe(
            self._slots, requests, renewed, self.now, Patience(settings.match_timeout, settings.back_off)
        )
        pending = {match.slot for match in outcomes.in_flight}
        self._spent_ids = {key: spent for key, spent in self._spent_ids.items() if key in pending}
        return self.matchmaker.snapshot(self._spent_ids.keys() - renewed, self.now)

    def _deliver(self, grant: Grant) -> Job | None:
        machine = self.machines[grant.slot.parent or grant.slot.key]
        queue, autocluster = grant.request.kind
        job = self._first_idle(queue, lambda job: self.idle.autocluster(job) == autocluster)
        if job is None:
            return None
        self._spent_ids[grant.slot.key] = self._advertised_ids.get(grant.slot.key, -1)
        victims = {victim.key for victim in grant.victims}
        evicted = [tenant for tenant in machine.tenants if SlotKey.of(tenant.slot) in victims]
        for tenant in evicted:
            machine.tenants.remove(tenant)
            self.idle.add(tenant.job)
            if self._observer:
                self._observer.stopped(tenant.job, self.now, evicted=True)
        self.evictions += len(evicted)
        whole = grant.handover is Handover.WHOLE
        inherited = evicted[0].slot if evicted and not grant.slot.partitionable else None
        if self._claim(machine, job, whole, inherited) and whole and grant.slot.partitionable:
            while (vacant := machine.vacant()) and (extra := self._next_job(job, vacant, limits="")):
                if not self._claim(machine, extra, reusable=True):
                    break
        return job

    def _claim(self, machine: Machine, job: Job, reusable: bool, slot: Ad | None = None) -> bool:
        """The startd tests Requirements again, at the claim and at its activation, without the negotiator's help."""
        machine.claims_asked += 1
        vacant = slot or machine.vacant()
        if vacant is None or not matches(job, vacant, self.now):
            return False
        return self._activate(machine, Tenant(job, slot or machine.cut(job), reusable, self.now, job_began=self.now))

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

    def _end_job(self, machine: Machine, tenant: Tenant, at: float) -> None:
        """The claim passes to the queue's next job, if it may."""
        machine.tenants.remove(tenant)
        if self._observer:
            self._observer.stopped(tenant.job, at, evicted=False)
        is_young = self._worklife < 0 or at - tenant.since < self._worklife
        if tenant.reusable and is_young and (job := self._next_job(tenant.job, tenant.slot)):
            self._activate(machine, replace(tenant, job=job, job_began=at))

    def _next_job(self, last: Job, slot: Ad, limits: str | None = None) -> Job | None:
        wanted = _limits(last, slot) if limits is None else limits
        return self._first_idle(last.queue, lambda job: _limits(job, slot) == wanted and matches(job, slot, self.now))

    def _first_idle(self, queue: Queue, suits: Callable[[Job], bool]) -> Job | None:
        return next(filter(suits, self.idle.heads(queue)), None)


def _limits(job: Job, slot: Ad) -> str:
    return str(evaluate("MY.ConcurrencyLimits", job.ad, slot) or "").lower()


def _user(job: Job) -> str:
    return job.queue.submitter.rpartition("@")[0]
