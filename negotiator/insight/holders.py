"""Who holds the thing that a job is waiting for, once a plan has been carried out."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping

from negotiator.insight.answers import Holder
from negotiator.planning.values.limits import units
from negotiator.planning.values.plan import Plan
from negotiator.planning.values.slots import Claim, SlotKey
from negotiator.planning.values.snapshot import Snapshot
from negotiator.shares.amounts import Amount
from negotiator.shares.groups import GroupTree

MOST_HOLDERS = 20


def of_limits(snapshot: Snapshot, plan: Plan) -> dict[str, list[Holder]]:
    held: dict[str, dict[str, Amount]] = defaultdict(lambda: defaultdict(int))
    for claim, count in Counter(claim for _, claim in _claims(snapshot, plan) if claim.limits).items():
        for limit, amount in units(claim.limits).items():
            held[limit][claim.submitter] += amount * count
    return {limit: largest(amounts) for limit, amounts in held.items()}


def of_quota(plan: Plan, groups: GroupTree, group: str) -> list[Holder]:
    return largest(
        {
            party.name: share.held + share.granted
            for party, share in plan.shares.items()
            if party.kind == "submitter" and groups.find(group) in groups.lineage(groups.group_of(party.name))
        }
    )


def of_slots(snapshot: Snapshot, plan: Plan, slots: Collection[SlotKey]) -> list[Holder]:
    """Naming a partitionable slot names the dynamic slots that were cut from it too."""
    wanted = {slot.key for slot in snapshot.slots if slot.key in slots or slot.parent in slots}
    held: dict[str, Amount] = defaultdict(int)
    for key, claim in _claims(snapshot, plan):
        if key in wanted:
            held[claim.submitter] += claim.weight
    return largest(held)


def _claims(snapshot: Snapshot, plan: Plan) -> Iterator[tuple[SlotKey, Claim]]:
    evicted = {(victim.key, victim.occupant) for grant in plan.grants for victim in grant.victims}
    yield from (held for held in snapshot.claims() if held not in evicted)
    yield from ((grant.slot.key, grant.claim) for grant in plan.grants)


def largest(held: Mapping[str, Amount]) -> list[Holder]:
    in_order = sorted(held.items(), key=lambda item: (-item[1], item[0]))
    return [Holder(name, float(amount)) for name, amount in in_order[:MOST_HOLDERS] if amount]
