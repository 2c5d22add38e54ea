"""Modelled startds: their slots and claims, and the ads that they would publish."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from negotiator.lab.layout import MEMORY_PER_CPU
from negotiator.lab.model.jobs import Job
from negotiator.matching.single.evaluate import evaluate, is_match
from negotiator.planning.values.policy import Cutting
from protocol.ad import Ad, literal

_QUANTA = {"Cpus": 1, "Memory": 128, "GPUs": 1}
"""The resources that are cut, and what a startd rounds requests up to."""
_FITS = "TARGET.RequestCpus <= MY.Cpus && TARGET.RequestMemory <= MY.Memory"
_GPUS_FIT = "(TARGET.RequestGPUs ?: 0) <= MY.GPUs"


@dataclass(slots=True, eq=False)
class Tenant:
    """A claim, with the job that runs on it now, or that ran last."""

    job: Job
    slot: Ad
    """The claimed slot: a static one, or the dynamic one that was cut for this claim."""
    kept: Mapping[str, str]
    """What the schedd keeps of the match's ad."""
    since: int
    job_began: float
    is_idle: bool = False
    advertised: Ad | None = field(default=None, init=False)
    declared: tuple[tuple[str, str], float] | None = field(default=None, init=False)
    """Its ad, and its entry among the running jobs' bounds. Both are kept from plan to plan."""

    @property
    def job_ends(self) -> float:
        return self.job_began + self.job.seconds


@dataclass(slots=True, eq=False)
class Machine:
    """One static or partitionable slot."""

    ad: Ad
    """As it is with no claim."""
    cutting: Cutting | None = None
    """The startd's own configuration, where it is not the pool's."""
    tenants: list[Tenant] = field(default_factory=list)
    claims_asked: int = 0
    """Stands in for the claim id, which changes whenever it is used."""
    job_starts: int = 0

    @classmethod
    def of(
        cls, startd: str, number: int, cpus: int, partitionable: bool, memory: int | None = None, gpus: int = 0
    ) -> "Machine":
        sizes = {"Cpus": cpus, "Memory": memory or cpus * MEMORY_PER_CPU} | ({"GPUs": gpus} if gpus else {})
        ad = Ad.of(
            sizes | {f"TotalSlot{name}": size for name, size in sizes.items()},
            Name=f"slot{number}@{startd}",
            StartdIpAddr=f"<{startd}>",
            SlotID=number,
            State="Unclaimed",
            Activity="Idle",
            PartitionableSlot=partitionable or None,
            Start=True,
            Rank=0.0,
        )
        if gpus:
            ad = ad.updated(Ad.of(MachineResources="Cpus Memory GPUs", TotalGPUs=gpus))
        return cls(ad.updated({"Requirements": f"Start && {_FITS} && {_GPUS_FIT}" if gpus else f"Start && {_FITS}"}))

    def set(self, attributes: Mapping[str, str]) -> None:
        """As at a startd's reconfiguration, claimed slots change too."""
        self.ad = self.ad.updated(attributes)
        for tenant in self.tenants:
            tenant.slot, tenant.advertised = tenant.slot.updated(attributes), None

    @property
    def partitionable(self) -> bool:
        return bool(self.ad.boolean("PartitionableSlot"))

    def vacant(self) -> Ad | None:
        """What a new claim could have."""
        if not self.partitionable:
            return None if self.tenants else self.ad
        sizes = {name: [_size(each.slot, name) for each in self.tenants] for name in self._resources()}
        left = Ad.of({name: _size(self.ad, name) - sum(taken) for name, taken in sizes.items()})
        children = {f"Child{name}": literal(taken) for name, taken in sizes.items()}
        children["ChildName"] = literal([each.slot.string("Name") for each in self.tenants])
        children["ChildEnteredCurrentState"] = literal([each.since for each in self.tenants])
        return self.ad.updated({**left, **children, "NumDynamicSlots": str(len(self.tenants))})

    def cut(self, job: Job, vacant: Ad, cutting: Cutting) -> Ad:
        """The slot that a new claim for `job` gets."""
        if not self.partitionable:
            return self.ad
        head, _, host = (self.ad.string("Name") or "").partition("@")
        sizes = {}
        for name in self._resources():
            rounding = cutting.rounding.get(name.lower())
            asked = evaluate(rounding or f"MY.Request{name}", job.ad, vacant)
            least, step = int(name != "GPUs"), 1 if rounding else _QUANTA[name]
            quanta = max(least, math.ceil(asked / step)) if isinstance(asked, int | float) else least
            sizes[name] = min(step * quanta, _size(vacant, name))
        name = f"{head}_{self.claims_asked}@{host}"
        return self.ad.updated(Ad.of(sizes, Name=name, DynamicSlot=True, PartitionableSlot=None))

    def ads(self, now: int) -> Iterator[Ad]:
        heard = {"LastHeardFrom": str(now), "MyCurrentTime": str(now), "JobStarts": str(self.job_starts)}
        if vacant := self.vacant():
            yield vacant.updated(heard)
        for tenant in self.tenants:
            tenant.advertised = tenant.advertised or claimed(tenant, "Idle" if tenant.is_idle else "Busy")
            ran = max(0, int(now - tenant.job_began))
            retirement = max(0, (self.ad.integer("MaxJobRetirementTime") or 0) - ran)
            yield tenant.advertised.updated({**heard, **Ad.of(TotalJobRunTime=ran, RetirementTimeRemaining=retirement)})

    def _resources(self) -> list[str]:
        return [name for name in _QUANTA if name in self.ad]


def claimed(tenant: Tenant, activity: str) -> Ad:
    job, user = tenant.job.ad, tenant.job.queue.submitter
    rank, limits = evaluate("MY.Rank", tenant.slot, job), evaluate("MY.ConcurrencyLimits", job, tenant.slot)
    claim = Ad.of(
        State="Claimed",
        Activity=activity,
        EnteredCurrentState=tenant.since,
        EnteredCurrentActivity=int(tenant.job_ends if tenant.is_idle else tenant.job_began),
        AccountingGroup=user,
        RemoteUser=user,
        RemoteOwner=user,
        JobId=str(tenant.job.id),
        CurrentRank=float(rank) if isinstance(rank, int | float) else 0.0,
        ConcurrencyLimits=limits if isinstance(limits, str) else None,
    )
    return tenant.slot.updated(claim)


def matches(job: Job, slot: Ad, now: int) -> bool:
    return is_match(job.ad, slot, now)


def _size(ad: Ad, name: str) -> int:
    return ad.integer(name) or 0
