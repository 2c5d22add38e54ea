"""A second opinion on a plan, before it is delivered. It shares no logic with the planner."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from negotiator.planning.values.limits import units
from negotiator.planning.values.plan import Grant, Plan
from negotiator.planning.values.policy import Policy
from negotiator.planning.values.slots import Claim, SlotKey
from negotiator.planning.values.snapshot import Snapshot
from negotiator.shares.amounts import Amount

_Load = dict[tuple[str, str, str], Amount]
"""By the kind of cap, its name, and the class of slots that it holds in."""


class Fault(NamedTuple):
    grant: Grant
    problem: str


def faults(snapshot: Snapshot, policy: Policy, plan: Plan) -> list[Fault]:
    """The grants that give a slot away twice, exceed their request, take held room or break a cap."""
    return [*_double_bookings(snapshot, plan.grants), *_intrusions(plan), *_broken_caps(snapshot, policy, plan)]


def _intrusions(plan: Plan) -> Iterator[Fault]:
    """Only backfill may leave a held machine with less than the wide job needs."""
    held = {each.slot: each for each in plan.reservations}
    taken: dict[tuple[SlotKey, str], float] = defaultdict(float)
    for grant in plan.grants if held else ():
        reservation = held.get(grant.slot.key)
        if reservation and grant.placement.is_backfill and reservation.backfill_until is None:
            yield Fault(grant, "nothing says when the job that the room is held for can start")
        elif reservation and not grant.placement.is_backfill:
            for name, amount in (grant.placement.size or {}).items():
                taken[reservation.slot, name] += amount
                if amount and (grant.slot.ad.number(name) or 0) - taken[reservation.slot, name] < reservation.free.get(
                    name, 0
                ):
                    yield Fault(grant, f"its {name} are held for job {reservation.job}")


def _double_bookings(snapshot: Snapshot, grants: Iterable[Grant]) -> Iterator[Fault]:
    taken: set[SlotKey] = set(snapshot.unavailable)
    served: Counter[int] = Counter()
    for grant in grants:
        whole = {victim.key for victim in grant.victims} | (set() if grant.slot.partitionable else {grant.slot.key})
        served[id(grant.request)] += 1
        if grant.slot.key in taken or whole & taken:
            yield Fault(grant, "the slot is not available")
        elif grant.slot.claimed and not grant.slot.partitionable and not grant.victims:
            yield Fault(grant, "the slot is claimed")
        elif served[id(grant.request)] > grant.request.count:
            yield Fault(grant, "the request has no job left")
        taken |= whole


def _broken_caps(snapshot: Snapshot, policy: Policy, plan: Plan) -> Iterator[Fault]:
    loads: dict[Claim, _Load] = {}

    def load(claim: Claim) -> _Load:
        if claim not in loads:
            lineage = policy.groups.lineage(policy.groups.group_of(claim.submitter))
            hard = (g for g in lineage if not g.accept_surplus and (g.static_quota is not None or not plan.classes))
            loads[claim] = {("quota", group.name, ""): claim.weight for group in hard}
            if within := plan.classes.get(claim.slot_class):
                capped = (group.name for group in lineage if group.name in within.capped)
                loads[claim].update((("class's quota", name, claim.slot_class), claim.weight) for name in capped)
            loads[claim]["ceiling", claim.submitter, ""] = claim.weight
            loads[claim].update((("limit", name, ""), amount) for name, amount in units(claim.limits).items())
        return loads[claim]

    def cap(kind: str, name: str, slot_class: str) -> Amount | None:
        if kind.endswith("quota"):
            return (plan.quotas if kind == "quota" else plan.classes[slot_class].quotas)[name].subtree
        return policy.capacities.of(name) if kind == "limit" else snapshot.standings[name].ceiling

    evicted = {key for match in snapshot.in_flight for key in match.victims}
    claims = Counter(slot.occupant for slot in snapshot.slots if slot.occupant and slot.key not in evicted)
    claims.update(match.claim for match in snapshot.in_flight)
    total: _Load = {}
    for claim, count in claims.items():
        for key, amount in load(claim).items():
            total[key] = total.get(key, 0) + amount * count
    # Regrouped grants are outside the quotas, and were made after all that are inside.
    for grant in sorted(plan.grants, key=lambda grant: grant.autoregroup):
        for key, amount in load(grant.claim).items():
            rise = amount - sum(load(victim).get(key, 0) for victim in grant.evicted)
            if rise > 0 and not (grant.autoregroup and key[0].endswith("quota")):
                total[key] = total.get(key, 0) + rise
                if (most := cap(*key)) is not None and total[key] > most:
                    yield Fault(grant, f"it breaks the {key[0]} of {key[1]}")
