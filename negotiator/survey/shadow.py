"""Holds one snapshot of a pool after another against this negotiator's promises. It hands out nothing."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from negotiator.insight.trends import Key, Series, Trends
from negotiator.matching.single.evaluate import is_match
from negotiator.planning.values.limits import units
from negotiator.planning.values.plan import Plan
from negotiator.planning.values.slots import Claim, Slot, SlotKey
from negotiator.planning.values.snapshot import JobId, Queue, Request
from negotiator.shares.amounts import Amount
from negotiator.survey.surveyor import Survey
from protocol.ad import literal

MOST_EXAMPLES = 20
_MOST_CHARTED = 200
"""Submitters. The others have only their means."""
_MOST_RIVALS = 20
_CLAIMING_SECONDS = 10
_UNTOUCHED = ("Cpus", "JobStarts", "EnteredCurrentState", "NumDynamicSlots")


@dataclass(frozen=True)
class BrokenCap:
    name: str
    cap: float
    peak: float
    seconds: float
    """For how long it was seen broken."""


@dataclass(frozen=True)
class IdleSlot:
    slot: str
    submitter: str
    job: str
    seconds: float


@dataclass(frozen=True)
class Overtaking:
    time: float
    submitter: str
    job: str
    more_urgent_job: str
    slot: str


@dataclass(frozen=True)
class MeanShare:
    mean_cores: float
    mean_entitled_cores: float


@dataclass(frozen=True)
class ShadowReport:
    """Its fields are the keys of the JSON."""

    found: bool
    negotiator: str
    started: float
    seconds: float
    """For which the pool was seen."""
    snapshots: int
    failed_snapshots: int
    caps_broken: list[BrokenCap]
    idle_core_hours: float
    """Of cores that a waiting job could have used."""
    long_idle_core_hours: float
    """The part of them on slots that stayed so for longer than a cycle."""
    long_idle_slots: list[IdleSlot]
    overtaking_jobs: int
    overtakings: list[Overtaking]
    groups: dict[str, MeanShare]
    submitters: dict[str, MeanShare]
    classes: dict[str, dict[str, MeanShare]]
    history: Series


class Shadow:
    def __init__(self, interval: float) -> None:
        self._interval, self._trends = interval, Trends(span=math.inf, shortest=interval / 2)
        self._sums: dict[tuple[str | None, str, str], list[float]] = defaultdict(lambda: [0.0, 0.0])
        """By class, kind of party and name: use and entitlement, times seconds."""
        self._charted: set[str] = set()
        self._first = self._last = self._seconds = 0.0
        self.snapshots = self.failed_snapshots = self._overtaking_jobs = 0
        self._caps: dict[str, BrokenCap] = {}
        self._idle_since: dict[tuple[SlotKey, tuple[str | None, ...]], float] = {}
        self._long_idle: dict[str, IdleSlot] = {}
        self._waiting_since: dict[tuple[Queue, JobId, tuple[int, ...]], int] = {}
        self._overtakings: list[Overtaking] = []

    def add(self, time: float, survey: Survey, plan: Plan, reserved: Collection[str]) -> None:
        """A snapshot stands for the time since the one before. `reserved` are the slots that the negotiator holds."""
        seconds = time - self._last if 0 < time - self._last < 3 * self._interval else self._interval
        self._first, self._last, self._seconds = self._first or time, time, self._seconds + seconds
        self.snapshots += 1
        config = survey.config
        cycle = config.integer("NEGOTIATOR_INTERVAL") + config.integer("NEGOTIATOR_CYCLE_DELAY") + _CLAIMING_SECONDS
        figures = dict(self._shares(plan, seconds)) | self._idle_cores(time, survey, plan, reserved, cycle)
        self._trends.add(time - seconds, seconds, figures)
        for name, cap, held in _broken_caps(survey, plan):
            before = self._caps.get(name, BrokenCap(name, 0, 0, 0))
            self._caps[name] = BrokenCap(name, float(cap), max(before.peak, float(held)), before.seconds + seconds)
        self._note_overtakings(survey, plan, cycle + config.integer("NEGOTIATOR_CLAIM_LEASE"))

    def report(self, negotiator: str) -> ShadowReport:
        def means(slot_class: str | None, *kinds: str) -> dict[str, MeanShare]:
            own = sorted((key[2], sums) for key, sums in self._sums.items() if key[0] == slot_class and key[1] in kinds)
            return {name: MeanShare(*(round(each / self._seconds, 2) for each in sums)) for name, sums in own}

        return ShadowReport(
            found=bool(self._caps or self._long_idle or self._overtaking_jobs),
            negotiator=negotiator,
            started=self._first,
            seconds=round(self._seconds, 1),
            snapshots=self.snapshots,
            failed_snapshots=self.failed_snapshots,
            caps_broken=list(self._caps.values()),
            idle_core_hours=round(self._trends.totals["idle", "usable"] / 3600, 4),
            long_idle_core_hours=round(self._trends.totals["idle", "long"] / 3600, 4),
            long_idle_slots=list(self._long_idle.values()),
            overtaking_jobs=self._overtaking_jobs,
            overtakings=self._overtakings,
            groups=means(None, "group"),
            submitters=means(None, "submitter"),
            classes={
                name or "<none>": means(name, "group", "submitter")
                for name in sorted({k[0] for k in self._sums if k[0] is not None})
            },
            history=Series.of(self._trends),
        )

    def _shares(self, plan: Plan, seconds: float) -> Iterator[tuple[Key, float]]:
        for slot_class, shares in [(None, plan.shares), *((name, each.shares) for name, each in plan.classes.items())]:
            for (kind, name), share in shares.items():
                sums = self._sums[slot_class, kind, name]
                sums[:] = sums[0] + float(share.held) * seconds, sums[1] + float(share.entitlement) * seconds
                if kind == "submitter" and len(self._charted) < _MOST_CHARTED:
                    self._charted.add(name)
                if slot_class is None and (kind == "group" or (kind == "submitter" and name in self._charted)):
                    yield from ((("used", name), float(share.held)), (("entitled", name), float(share.entitlement)))

    def _idle_cores(
        self, time: float, survey: Survey, plan: Plan, reserved: Collection[str], cycle: int
    ) -> dict[Key, float]:
        """A slot counts as long idle if nothing has happened on it for a cycle, and its job has waited as long."""
        figures, since = {("idle", "usable"): 0.0, ("idle", "long"): 0.0}, {}
        for grant in plan.grants:
            slot, request = grant.slot, grant.request
            if not slot.claimable or slot.key.name in reserved:
                continue
            cores = (grant.placement.size or {}).get("cpus") or slot.ad.number("Cpus") or 0
            figures["idle", "usable"] += cores
            state = slot.key, slot.ad.pick(_UNTOUCHED)
            since[state] = self._idle_since.get(state, time)
            waited = time - max(since[state], request.ad.integer("EnteredCurrentStatus") or time)
            if waited > cycle:
                figures["idle", "long"] += cores
                if request.queue in survey.fresh and (
                    slot.key.name in self._long_idle or len(self._long_idle) < MOST_EXAMPLES
                ):
                    self._long_idle[slot.key.name] = IdleSlot(
                        slot.key.name, request.submitter, str(request.job), round(waited)
                    )
        self._idle_since = since
        return figures

    def _note_overtakings(self, survey: Survey, plan: Plan, allowance: int) -> None:
        """A job overtakes if it starts where a more urgent one could have, which had been seen waiting for a while."""
        now, waiting = survey.snapshot.now, defaultdict(list)
        keys = {request: (request.queue, request.job, request.priority) for request in survey.snapshot.requests}
        self._waiting_since = {key: self._waiting_since.get(key, now) for key in keys.values()}
        for request in keys:
            waiting[request.queue].append(request)
        slots = {slot.key.name: slot for slot in survey.snapshot.slots} if survey.started else {}
        for job in survey.started:
            start, slot = job.ad.integer("JobCurrentStartDate") or now, slots.get(job.ad.string("RemoteHost") or "")
            for rival in waiting[job.queue][:_MOST_RIVALS] if slot else ():
                is_overdue = rival.priority > job.priority and self._waiting_since[keys[rival]] + allowance < start
                if slot and is_overdue and is_match(rival.ad, slot.ad, now) and _has_units(rival, job, survey, plan):
                    self._overtaking_jobs += 1
                    if len(self._overtakings) < MOST_EXAMPLES:
                        self._overtakings.append(
                            Overtaking(start, job.submitter, str(job.job), str(rival.job), slot.key.name)
                        )
                    break


def _has_units(rival: Request, started: Request, survey: Survey, plan: Plan) -> bool:
    """Whether the rival's limits would have admitted it in the started job's place."""
    wanted, taken = (units((each.ad.string("ConcurrencyLimits") or "").lower()) for each in (rival, started))
    in_use, capacities = plan.limits_in_use, survey.policy.capacities
    return all(
        amount <= taken.get(name, 0) or in_use.get(name, 0) - taken.get(name, 0) + amount <= capacities.of(name)
        for name, amount in wanted.items()
    )


def _broken_caps(survey: Survey, plan: Plan) -> Iterator[tuple[str, Amount, Amount]]:
    held: dict[tuple[str, Amount], Amount] = defaultdict(int)
    for claim, count in Counter(_running(survey.snapshot.slots)).items():
        for name, cap, amount in _caps_on(claim, survey, plan):
            held[name, cap] += amount * count
    return ((name, cap, amount) for (name, cap), amount in held.items() if amount > cap)


def _running(slots: Collection[Slot]) -> Iterator[Claim]:
    """The collector may still have the ad of a dynamic slot that its parent no longer lists."""
    children = {slot.key: slot.ad.text("ChildName") for slot in slots if slot.partitionable}
    for slot in slots:
        listed = children.get(slot.parent) if slot.parent else None
        if (
            slot.running
            and slot.ad.string("Activity") == "Busy"
            and (listed is None or literal(slot.key.name) in listed)
        ):
            yield slot.running


def _caps_on(claim: Claim, survey: Survey, plan: Plan) -> Iterator[tuple[str, Amount, Amount]]:
    groups, within = survey.policy.groups, plan.classes.get(claim.slot_class)
    lineage = groups.lineage(groups.group_of(claim.submitter))
    for group in () if lineage[0].autoregroup else lineage:
        if not group.accept_surplus and (group.static_quota is not None or not plan.classes):
            yield f"quota of {group.name}", plan.quotas[group.name].subtree, claim.weight
        if within and group.name in within.capped:
            yield f"quota of {group.name} in class {claim.slot_class}", within.quotas[group.name].subtree, claim.weight
    if (ceiling := survey.snapshot.standings[claim.submitter].ceiling) is not None:
        yield f"ceiling of {claim.submitter}", ceiling, claim.weight
    for limit, amount in units(claim.limits).items():
        yield f"limit {limit}", survey.policy.capacities.of(limit), amount
