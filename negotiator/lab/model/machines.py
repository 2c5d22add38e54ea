"""Modelled slots, their claims, and the ads that a startd would publish for them."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from negotiator.lab.model.jobs import Job
from negotiator.matching.evaluate import evaluate
from protocol.ad import Ad

_SIZES = ("Cpus", "Memory")


@dataclass(slots=True, eq=False)
class Tenant:
    """A claim, with the job that runs on it now."""

    job: Job
    slot: Ad
    """The claimed slot: a static one, or the dynamic one that was cut for this claim."""
    reusable: bool
    since: int
    job_ends: float


@dataclass(slots=True, eq=False)
class Machine:
    """One static or partitionable slot."""

    ad: Ad
    """As it is with no claim."""
    tenants: list[Tenant] = field(default_factory=list)
    claims_asked: int = 0
    """Stands in for the claim id, which changes whenever it is used."""
    job_starts: int = 0

    @property
    def partitionable(self) -> bool:
        return bool(self.ad.boolean("PartitionableSlot"))

    def vacant(self) -> Ad | None:
        """What a new claim could have."""
        if not self.partitionable:
            return None if self.tenants else self.ad
        left = {name: _size(self.ad, name) - sum(_size(each.slot, name) for each in self.tenants) for name in _SIZES}
        return self.ad.updated(Ad.of(left))

    def cut(self, job: Job) -> Ad:
        """The slot that a new claim for `job` gets."""
        if not self.partitionable:
            return self.ad
        head, _, host = (self.ad.string("Name") or "").partition("@")
        sizes = {name: evaluate(f"Request{name}", job.ad, self.vacant()) for name in _SIZES}
        slot = Ad.of(Name=f"{head}_{self.claims_asked}@{host}", DynamicSlot=True, PartitionableSlot=False)
        return self.ad.updated({**slot, **{name: str(size) for name, size in sizes.items()}})

    def ads(self, now: int) -> Iterator[Ad]:
        heard = Ad.of(LastHeardFrom=now, JobStarts=self.job_starts)
        if vacant := self.vacant():
            yield vacant.updated(heard)
        for tenant in self.tenants:
            yield claimed(tenant).updated(heard)


def claimed(tenant: Tenant) -> Ad:
    job, user = tenant.job.ad, tenant.job.queue.submitter
    rank, limits = evaluate("MY.Rank", tenant.slot, job), evaluate("MY.ConcurrencyLimits", job, tenant.slot)
    claim = Ad.of(
        State="Claimed",
        Activity="Busy",
        EnteredCurrentState=tenant.since,
        RemoteUser=user,
        RemoteOwner=user,
        CurrentRank=float(rank) if isinstance(rank, int | float) else 0.0,
        ConcurrencyLimits=limits if isinstance(limits, str) else None,
    )
    return tenant.slot.updated(claim)


def matches(job: Job, slot: Ad, now: int) -> bool:
    return evaluate("MY.Requirements && TARGET.Requirements", job.ad, slot, now) is True


def _size(ad: Ad, name: str) -> int:
    return ad.integer(name) or 0
