"""The modelled pool: submit jobs, run cycles, let time pass."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

from negotiator.accounting.ledger import Ledger
from negotiator.config.accounting import rules_from
from negotiator.config.config import Config
from negotiator.config.policy import policy_from
from negotiator.daemon.cycle.settings import settings_from
from negotiator.lab.layout import DOMAIN, MEMORY_PER_CPU
from negotiator.lab.model.jobs import IdleJobs, Job
from negotiator.lab.model.machines import Machine, Tenant, claimed, matches
from negotiator.matching.evaluate import evaluate
from negotiator.matching.table import EvaluationCache, SlotTable
from negotiator.planning import planner
from negotiator.planning.books import Books
from negotiator.planning.plan import Grant, Handover, Plan
from negotiator.planning.slots import Slot, SlotKey, read_slot
from negotiator.planning.snapshot import JobId, Queue, Snapshot
from protocol.ad import Ad

_FITS = "TARGET.RequestCpus <= MY.Cpus && TARGET.RequestMemory <= MY.Memory"


class ModelPool:
    """Evictions and claims take no time here, and no schedd throttles its offers."""

    def __init__(self, config: Config, now: int = 1_000_000_000) -> None:
        self.now = now
        self.machines: dict[SlotKey, Machine] = {}
        self.idle = IdleJobs()
        self.finished: Counter[str] = Counter()
        self.evictions = 0
        self.snapshot: Snapshot | None = None
        """The last cycle's inputs."""
        self.books = Books(Ledger(rules_from(config, policy_from(config).groups)))
        self.reconfigure(config)
        self._clusters = 0
        self._slots: list[Slot] = []
        self._advertised_ids: dict[SlotKey, int] = {}
        self._spent_ids: dict[SlotKey, int] = {}
        self._make_table = partial(SlotTable, cache=EvaluationCache())

    def reconfigure(self, config: Config) -> None:
        self.config, self.policy, self._settings = config, policy_from(config), settings_from(config)
        self.books.ledger.reconfigure(rules_from(config, self.policy.groups))

    def add_slots(self, count: int = 1, cpus: int = 1, partitionable: bool = False, **attributes: str) -> None:
        """`attributes` are expressions, such as `Start` or `Rank`."""
        for _ in range(count):
            number, memory = len(self.machines) + 1, cpus * MEMORY_PER_CPU
            ad = Ad.of(
                {"Cpus": cpus, "Memory": memory, "TotalSlotCpus": cpus, "TotalSlotMemory": memory},
                Name=f"slot{number}@model",
                StartdIpAddr="<model>",
                SlotID=number,
                State="Unclaimed",
                PartitionableSlot=partitionable,
                Start=True,
                Rank=0.0,
            ).updated({"Requirements": f"Start && {_FITS}", **attributes})
            self.machines[SlotKey.of(ad)] = Machine(ad)

    def submit(self, user: str, count: int = 1, *, seconds: float = 10**9, schedd: int = 1, **attributes: str) -> int:
        """Queue jobs for submitter `[group.]user`; `attributes` are expressions. Gives the cluster."""
        self._clusters += 1
        queue = Queue(f"{user}@{DOMAIN}", f"schedd{schedd}", f"<schedd{schedd}>")
        ad = Ad.of(RequestCpus=1, RequestMemory=128, JobPrio=0, Requirements=True, WantPslotPreemption=True)
        ad = ad.updated(attributes)
        self.idle.add(Job(JobId(self._clusters, proc), queue, ad, seconds) for proc in range(count))
        return self._clusters

    def tenants(self) -> Iterator[Tenant]:
        return (tenant for machine in self.machines.values() for tenant in machine.tenants)

    def running(self) -> Counter[str]:
        """Running jobs per submitter, named as in `submit`."""
        return Counter(_user(tenant.job) for tenant in self.tenants())

    def cycle(self, collector_lags: bool = False) -> Plan:
        """With `collector_lags`, the negotiator sees the slot ads that it saw last time."""
        if not collector_lags:
            ads = (ad for machine in self.machines.values() for ad in machine.ads(self.now))
            self._slots = [read_slot(ad, self.policy.weighing) for ad in ads]
            self._advertised_ids = {key: machine.claims_asked for key, machine in self.machines.items()}
        self.books.update_priorities(self.now)
        self.snapshot = self._take_snapshot()
        plan = planner.plan(self.snapshot, self.policy, self._make_table)
        named: set[JobId] = set()
        for grant in plan.grants:
            job = None if grant.handover is Handover.LEFTOVERS else self._deliver(grant)
            self.books.charge(grant, job.id if job and job.id not in named else None, self.now)
            named.update([job.id] if job else [])
        self.books.close_cycle(plan)
        return plan

    def wait(self, seconds: int) -> None:
        """Let jobs end, and claims pass to the next job or lapse."""
        self.now += seconds
        worklife = self.config.integer("CLAIM_WORKLIFE", default=1200)
        while over := [(m, t) for m in self.machines.values() for t in m.tenants if t.job_ends <= self.now]:
            for machine, tenant in sorted(over, key=lambda pair: pair[1].job_ends):
                self.finished[_user(tenant.job)] += 1
                is_young = worklife < 0 or tenant.job_ends - tenant.since < worklife
                job = self._next_job(tenant.job, tenant.slot) if tenant.reusable and is_young else None
                if job:
                    self._start(machine, tenant, job, tenant.job_ends)
                else:
                    machine.tenants.remove(tenant)

    def _take_snapshot(self) -> Snapshot:
        requests, outcomes, settings = list(self.idle.requests()), self.books.outcomes, self._settings
        renewed = {key for key, spent in self._spent_ids.items() if self._advertised_ids.get(key) != spent}
        outcomes.review(
            self._slots, requests, renewed, self.now, timeout=settings.match_timeout, back_off=settings.back_off
        )
        pending = {match.slot for match in outcomes.in_flight}
        self._spent_ids = {key: spent for key, spent in self._spent_ids.items() if key in pending}
        return self.books.snapshot(self._slots, requests, self._spent_ids.keys() - renewed, self.now)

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
            self.idle.add([tenant.job])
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
        tenant = Tenant(job, slot or machine.cut(job), reusable, since=self.now, job_ends=0)
        if not matches(job, claimed(tenant), self.now):
            return False
        machine.tenants.append(tenant)
        self._start(machine, tenant, job, self.now)
        return True

    def _start(self, machine: Machine, tenant: Tenant, job: Job, at: float) -> None:
        self.idle.remove(job)
        tenant.job, tenant.job_ends = job, at + job.seconds
        job.starts += 1
        machine.job_starts += 1

    def _next_job(self, last: Job, slot: Ad, limits: str | None = None) -> Job | None:
        wanted = _limits(last, slot) if limits is None else limits
        return self._first_idle(last.queue, lambda job: _limits(job, slot) == wanted and matches(job, slot, self.now))

    def _first_idle(self, queue: Queue, suits: Callable[[Job], bool]) -> Job | None:
        unsuitable = None
        for job in self.idle.by_queue[queue]:
            if job.ad is not unsuitable:
                if suits(job):
                    return job
                unsuitable = job.ad
        return None


def _limits(job: Job, slot: Ad) -> str:
    return str(evaluate("MY.ConcurrencyLimits", job.ad, slot) or "").lower()


def _user(job: Job) -> str:
    return job.queue.submitter.rpartition("@")[0]
