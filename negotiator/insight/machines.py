"""A plan's machines: what is in use on each, which are held for wide jobs, and why cores stand idle."""

from collections import defaultdict
from collections.abc import Sequence

from negotiator.insight import holders
from negotiator.insight.answers import HeldRoom, MachineUse
from negotiator.insight.cycle import FinishedCycle
from negotiator.planning.values.plan import Handover, Plan
from negotiator.planning.values.reasons import Cap
from negotiator.planning.values.slots import Slot, SlotKey
from negotiator.planning.values.snapshot import Reservation, Snapshot
from negotiator.shares.amounts import Amount

IDLE_CAUSES = {
    "starting": "a job is about to start on them",
    "reserved": "held for a wide job",
    "unavailable": "draining, asleep, or in use by the machine's owner",
    "caps": "jobs wait for a quota, a ceiling or a limit",
    "no_job_fits": "jobs wait, and none fits",
    "no_jobs": "no job waits",
}


def idle_cores(snapshot: Snapshot, plan: Plan) -> dict[str, float]:
    """By cause, once the plan's matches have been carried out. What no other cause explains goes to the last three."""
    idle = dict.fromkeys(IDLE_CAUSES, 0.0)
    free = {slot.key: slot for slot in snapshot.slots if slot.partitionable or not slot.claimed}
    left = {key: _cpus(slot) for key, slot in free.items()}
    for match in snapshot.in_flight:
        if match.acknowledged and match.slot in left:
            left[match.slot] = min(left[match.slot], (match.leaves or {}).get("cpus", 0))
    for grant in plan.grants:
        if (key := grant.slot.key) in left:
            taken = min(left[key], (grant.placement.size or {}).get("cpus", left[key]))
            left[key] -= taken
            idle["starting"] += taken * (grant.handover is Handover.LATER)
    for reservation in plan.reservations:
        held = min(left.get(reservation.slot, 0), reservation.idle_cpus)
        idle["reserved"] += held
        left[reservation.slot] = left.get(reservation.slot, 0) - held
    is_capped = any(isinstance(each.reason, Cap) for each in plan.rejections)
    otherwise = "caps" if is_capped else "no_job_fits" if plan.rejections else "no_jobs"
    for key, slot in free.items():
        if left[key]:
            idle["unavailable" if _state(slot) in ("draining", "asleep", "owner") else otherwise] += left[key]
    return idle


def held_room(reservation: Reservation) -> HeldRoom:
    return HeldRoom(
        slot=reservation.slot.name,
        submitter=reservation.queue.submitter,
        schedd=reservation.queue.schedd,
        job=str(reservation.job),
        needs=reservation.needs,
        free=reservation.free,
        idle_cores=reservation.idle_cpus,
        since=reservation.since,
        expected_start=reservation.expected_start,
        backfill_until=reservation.backfill_until,
    )


def machines(cycle: FinishedCycle) -> list[MachineUse]:
    """As the cycle found them. Held machines come first."""
    claims: dict[SlotKey, list[Slot]] = defaultdict(list)
    for slot in cycle.snapshot.slots:
        if slot.occupant:
            claims[slot.parent or slot.key].append(slot)
    reserved = {each.slot: held_room(each) for each in cycle.plan.reservations}
    tops = sorted((s for s in cycle.snapshot.slots if not s.parent), key=lambda s: (s.key not in reserved, s.key))
    return [_use(slot, claims[slot.key], reserved.get(slot.key), cycle) for slot in tops]


def is_draining(slot: Slot) -> bool:
    return bool(slot.ad.boolean("Draining")) or slot.ad.string("State") == "Drained"


def total_of(slot: Slot, resource: str) -> float:
    """What the slot has when it is empty."""
    return (slot.ad.number(f"TotalSlot{resource}") if slot.partitionable else None) or slot.ad.number(resource) or 0


def _use(slot: Slot, claims: Sequence[Slot], reservation: HeldRoom | None, cycle: FinishedCycle) -> MachineUse:
    def busy(resource: str) -> float:
        return sum(each.ad.number(resource) or 0 for each in claims)

    held: dict[str, Amount] = defaultdict(int)
    for claim in filter(None, (each.occupant for each in claims)):
        held[claim.submitter] += claim.weight
    ends = [cycle.lease_ends[each.key] for each in claims if each.key in cycle.lease_ends]
    return MachineUse(
        name=slot.key.name,
        slot_class=slot.slot_class,
        state=_state(slot) or ("in use" if claims else "free"),
        cores=total_of(slot, "Cpus"),
        busy_cores=busy("Cpus"),
        memory=total_of(slot, "Memory"),
        busy_memory=busy("Memory"),
        gpus=total_of(slot, "GPUs"),
        busy_gpus=busy("GPUs"),
        holders=holders.largest(held),
        leased_claims=len(ends),
        last_lease_end=max(ends, default=None),
        reservation=reservation,
    )


def _state(slot: Slot) -> str | None:
    if is_draining(slot):
        return "draining"
    return "asleep" if not slot.claimable else "owner" if slot.ad.string("State") == "Owner" else None


def _cpus(slot: Slot) -> float:
    return max(0, min(slot.ad.number("Cpus") or 0, 1e9))
