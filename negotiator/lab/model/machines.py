"""Modelled slots, their claims, and the ads that a startd would publish for them."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from negotiator.lab.layout import MEMORY_PER_CPU
from negotiator.lab.model.jobs import Job
from negotiator.matching.single.evaluate import evaluate, is_match
from protocol.ad import Ad

_QUANTA = {"Cpus": 1, "Memory": 128}
"""The resources that are cut, and what a startd rounds requests up to."""
_FITS = "TARGET.RequestCpus <= MY.Cpus && TARGET.RequestMemory <= MY.Memory"


@dataclass(slots=True, eq=False)
class Tenant:
    """A claim, with the job that runs on it now."""

    job: Job
    slot: Ad
    """The claimed slot: a static one, or the dynamic one that was cut for this claim."""
    reusable: bool
    since: int
    job_began: float
    advertised: Ad | None = field(default=None, init=False)
    """Kept from cycle to cycle."""

    @property
    def job_ends(self) -> float:
        return self.job_began + self.job.seconds


@dataclass(slots=True, eq=False)
class Machine:
    """One static or partitionable slot."""

    ad: Ad
    """As it is with no claim."""
    tenants: list[Tenant] = field(default_factory=list)
    claims_asked: int = 0
    """Stands in for the claim id, which changes whenever it is used."""
    job_starts: int = 0

    @classmethod
    def of(cls, startd: str, number: int, cpus: int, partitionable: bool) -> "Machine":
        memory = cpus * MEMORY_PER_CPU
        ad = Ad.of(
            {"Cpus": cpus, "Memory": memory, "TotalSlotCpus": cpus, "TotalSlotMemory": memory},
            Name=f"slot{number}@{startd}",
            StartdIpAddr=f"<{startd}>",
            SlotID=number,
            State="Unclaimed",
            Activity="Idle",
            PartitionableSlot=partitionable or None,
            Start=True,
            Rank=0.0,
        )
        return cls(ad.updated({"Requirements": f"Start && {_FITS}"}))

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
        left = {name: _size(self.ad, name) - sum(_size(each.slot, name) for each in self.tenants) for name in _QUANTA}
        return self.ad.updated(Ad.of(left))

    def cut(self, job: Job) -> Ad:
        """The slot that a new claim for `job` gets."""
        if not self.partitionable:
            return self.ad
        head, _, host = (self.ad.string("Name") or "").partition("@")
        vacant = self.vacant()
        sizes = {name: _rounded(evaluate(f"Request{name}", job.ad, vacant), step) for name, step in _QUANTA.items()}
        name = f"{head}_{self.claims_asked}@{host}"
        return self.ad.updated(Ad.of(sizes, Name=name, DynamicSlot=True, PartitionableSlot=None))

    def ads(self, now: int) -> Iterator[Ad]:
        heard = {"LastHeardFrom": str(now), "JobStarts": str(self.job_starts)}
        if vacant := self.vacant():
            yield vacant.updated(heard | ({"NumDynamicSlots": str(len(self.tenants))} if self.partitionable else {}))
        for tenant in self.tenants:
            tenant.advertised = tenant.advertised or claimed(tenant)
            yield tenant.advertised.updated(heard | {"TotalJobRunTime": str(int(now - tenant.job_began))})


def claimed(tenant: Tenant, activity: str = "Busy") -> Ad:
    job, user = tenant.job.ad, tenant.job.queue.submitter
    rank, limits = evaluate("MY.Rank", tenant.slot, job), evaluate("MY.ConcurrencyLimits", job, tenant.slot)
    claim = Ad.of(
        State="Claimed",
        Activity=activity,
        EnteredCurrentState=tenant.since,
        AccountingGroup=user,
        RemoteUser=user,
        RemoteOwner=user,
        CurrentRank=float(rank) if isinstance(rank, int | float) else 0.0,
        ConcurrencyLimits=limits if isinstance(limits, str) else None,
    )
    return tenant.slot.updated(claim)


def matches(job: Job, slot: Ad, now: int) -> bool:
    return is_match(job.ad, slot, now)


def _size(ad: Ad, name: str) -> int:
    return ad.integer(name) or 0


def _rounded(request: object, step: int) -> int:
    return step * max(1, math.ceil(request / step)) if isinstance(request, int | float) else step
