"""The modelled pool: submit jobs, run cycles, let time pass."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from negotiator.accounting.ledger import Ledger
from negotiator.config.accounting import rules_from
from negotiator.config.config import Config
from negotiator.config.policy import policy_from
from negotiator.daemon.cycle.settings import settings_from
from negotiator.lab.errors import LabError
from negotiator.lab.layout import DOMAIN
from negotiator.lab.model.jobs import Job
from negotiator.lab.model.machines import Machine, Tenant
from negotiator.lab.model.schedds import Delays, Observer, Schedds, user_of
from negotiator.matching.single.evaluate import evaluate
from negotiator.matching.table import Tables
from negotiator.matchmaker.matchmaker import Matchmaker
from negotiator.matchmaker.reservations import RunTimes
from negotiator.matchmaker.restriction import restriction
from negotiator.planning import planner
from negotiator.planning.values.plan import Handover, Match, Plan
from negotiator.planning.values.policy import Policy
from negotiator.planning.values.slots import Slot, SlotKey, read_slot
from negotiator.planning.values.snapshot import JobId, Queue, Snapshot
from protocol.ad import Ad

_AMPLE = 10**6
_PLAIN_JOB = Ad.of(RequestCpus=1, RequestMemory=128, JobPrio=0, Requirements=True, WantPslotPreemption=True)


class ModelPool:
    """The negotiator acts only when `cycle` or `refill` is called."""

    def __init__(
        self, config: Config, now: int = 1_000_000_000, observer: Observer | None = None, delays: Delays | None = None
    ) -> None:
        self.now = now
        self.machines: dict[SlotKey, Machine] = {}
        self.schedds_model = Schedds(observer, delays or Delays())
        self.idle, self.finished = self.schedds_model.idle, self.schedds_model.finished
        self.snapshot: Snapshot | None = None
        """The last cycle's inputs."""
        self.plan: Plan | None = None
        """The last cycle's."""
        self.is_coarse = False
        """For long runs. One plan then stands for many refills, so a slot takes any number of matches at once. Only
        machines whose claims have changed send new ads, and queues are offered in pages."""
        self.surprises: list[str] = []
        self.matchmaker = Matchmaker(Ledger(rules_from(config, policy_from(config).groups)))
        self.reconfigure(config)
        self._clusters = 0
        self._slots: dict[Machine, list[Slot]] = {}
        """As the collector has them."""
        self._advertised_ids: dict[SlotKey, int] = {}
        self._spent_ids: dict[SlotKey, int] = {}
        self._has_later_grants = False
        self._make_table = Tables()

    def reconfigure(self, config: Config) -> None:
        self.config, self.policy, self.settings = config, policy_from(config), settings_from(config)
        self.schedds_model.worklife = config.integer("CLAIM_WORKLIFE", default=1200)
        self.schedds_model.cutting = self.policy.cutting
        self.matchmaker.ledger.reconfigure(rules_from(config, self.policy.groups))

    def add_slots(
        self,
        count: int = 1,
        cpus: int = 1,
        partitionable: bool = False,
        startd: str = "model",
        memory: int | None = None,
        gpus: int = 0,
        **attributes: str,
    ) -> None:
        """`attributes` are expressions, such as `Start` or `Rank`."""
        first = 1 + sum(key.address == f"<{startd}>" for key in self.machines)
        for number in range(first, first + count):
            machine = Machine.of(startd, number, cpus, partitionable, memory, gpus)
            machine.set(attributes)
            self.machines[SlotKey.of(machine.ad)] = machine

    def submit(
        self, user: str, count: int = 1, *, seconds: float | list[float] = 10**9, schedd: int = 1, **attributes: str
    ) -> int:
        """Queue jobs for submitter `[group.]user`; `attributes` are expressions. Gives the cluster."""
        self._clusters += 1
        queue = Queue(f"{user}@{DOMAIN}", f"schedd{schedd}", f"<schedd{schedd}>")
        ad = _PLAIN_JOB.updated(attributes)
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
            for tenant in [each for each in machine.tenants if each.job.id.cluster == cluster and not each.is_idle]:
                self.schedds_model.end_job(machine, tenant, self.now)

    def tenants(self) -> Iterator[Tenant]:
        """The claims on which a job runs."""
        return (tenant for machine in self.machines.values() for tenant in machine.tenants if not tenant.is_idle)

    def running(self) -> Counter[str]:
        """Running jobs per submitter, named as in `submit`."""
        return Counter(user_of(tenant.job) for tenant in self.tenants())

    @property
    def evictions(self) -> int:
        return self.schedds_model.evictions

    def wait(self, seconds: int) -> None:
        self.now += seconds
        self.schedds_model.run_until(self.now)

    def cycle(self, collector_lags: bool = False, follow_up: bool = True) -> Plan:
        """With `collector_lags`, the negotiator sees the slot ads that it saw last time.

        With `follow_up`, the grants that must wait for a new claim id are delivered too, as if that took no time.
        """
        if self.is_coarse and self._slots:
            self._advertise(list(self.schedds_model.changed))
        elif not collector_lags:
            self._slots = {}
            self._advertise(self.machines.values())
        self.matchmaker.update_priorities(self.now)
        self.snapshot, first = self._negotiate(self.policy)
        self.plan = first
        while follow_up and self._has_later_grants and self.schedds_model.changed and not collector_lags:
            self.refill()
        return first

    @property
    def wants_refill(self) -> bool:
        """Whether the daemon would find a reason to plan."""
        settings = self.settings
        if not settings.budgets.follow_up or not (settings.refill_interval or self._has_later_grants):
            return False
        return bool(self.idle) and (bool(self.schedds_model.changed) or self.matchmaker.is_due(self.now))

    def refill(self) -> Plan:
        self._advertise(list(self.schedds_model.changed))
        return self._negotiate(self.policy.without_preemption())[1]

    def _advertise(self, machines: Iterable[Machine]) -> None:
        constraint = self.settings.slot_constraint
        for machine in machines:
            ads = machine.ads(self.now)
            if constraint:
                ads = (ad for ad in ads if evaluate(f"({constraint}) && true", ad, now=self.now) is True)
            slots = self._slots[machine] = [read_slot(ad, self.policy.weighing) for ad in ads]
            self._advertised_ids.update((slot.key, machine.claims_asked) for slot in slots if not slot.parent)
        self.schedds_model.changed.clear()

    def _negotiate(self, policy: Policy) -> tuple[Snapshot, Plan]:
        snapshot = self._take_snapshot()
        plan, faults = planner.checked_plan(snapshot, policy, self._make_table)
        if faults:
            raise LabError(f"Bug: the plan gives {faults[0].grant.slot.key.name} away although {faults[0].problem}")
        self.matchmaker.finish(plan)
        self._has_later_grants = any(grant.handover is Handover.LATER for grant in plan.grants)
        self.deliver(plan.matches)
        return snapshot, plan

    def _take_snapshot(self) -> Snapshot:
        matchmaker, requests = self.matchmaker, list(self.idle.requests(in_pages=self.is_coarse))
        offered = {queue: list(own) for queue, own in groupby(requests, lambda each: each.queue)}
        for queue in {flight.kind.queue for flight in matchmaker.in_flight.flights}:
            matchmaker.in_flight.listed(queue, offered.get(queue, ()), self.now)
        renewed = {key for key, spent in self._spent_ids.items() if self._advertised_ids.get(key) != spent}
        slots = [slot for each in self._slots.values() for slot in each]
        findings = matchmaker.observe(slots, renewed, self.now, self.settings.patience, self.policy.weighing)
        self.surprises += findings.surprises
        matchmaker.reservations.run_times = self._run_times() if matchmaker.reservations.current else {}
        pending = {flight.key for flight in matchmaker.in_flight.flights if flight.acknowledged}
        self._spent_ids = {key: spent for key, spent in self._spent_ids.items() if key in pending}
        claim_ids = {key: _AMPLE for key, each in self.machines.items() if self.is_coarse and each.partitionable}
        return matchmaker.snapshot(requests, claim_ids | dict.fromkeys(self._spent_ids.keys() - renewed, 0), self.now)

    def _run_times(self) -> RunTimes:
        """What the daemon asks the schedds while room is held."""
        expression = self.policy.reserving.run_time or "undefined"
        for tenant in self.tenants():
            if tenant.declared is None:
                seconds = evaluate(expression, tenant.job.ad)
                tenant.declared = (
                    (tenant.slot.string("Name") or "", str(tenant.job.id)),
                    seconds if isinstance(seconds, int | float) else 0,
                )
        return dict(tenant.declared for tenant in self.tenants() if tenant.declared)

    def deliver(self, matches: Sequence[Match]) -> None:
        """A schedd has read all its matches before the first leftovers come back."""
        schedds, named, claimed = self.schedds_model, set(), []
        for match in matches:
            machine, (queue, autocluster) = self.machines[match.slot.parent or match.slot.key], match.request.kind
            if (job := self.idle.first_of(queue, autocluster)) is None:
                continue
            flight = self.matchmaker.reserve(match, self.now)
            ad = match.slot.ad.updated(restriction(match, self.matchmaker.terms(flight, self.now)))
            self._spent_ids[flight.key] = self._advertised_ids.get(flight.key, -1)
            if schedds.claim(machine, job, ad, self.now, [victim.key for victim in match.grants[0].victims]):
                claimed.append((machine, queue, ad))
            self.matchmaker.sent(flight, None if job.id in named else job.id, self.now)
            named.add(job.id)
        for machine, queue, ad in claimed:
            schedds.take_leftovers(machine, queue, ad, self.now)
