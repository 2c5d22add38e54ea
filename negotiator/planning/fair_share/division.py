"""Divides the pool: the entitlement of every group and submitter, given what each holds and asks for."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from negotiator.planning.fair_share.queues import SubmitterQueue, by_class, usable_slots
from negotiator.planning.fair_share.share_tree import ShareTree
from negotiator.planning.placement.scope import ClassShares
from negotiator.planning.state.classes import SlotClass
from negotiator.planning.state.pool_state import PoolState
from negotiator.planning.values.plan import Share
from negotiator.shares.amounts import Amount, exact
from negotiator.shares.entitlements import Party, entitlements
from negotiator.shares.groups import ROOT


@dataclass(frozen=True, slots=True)
class Division:
    """Of one class of slots, before the first grant."""

    slot_class: SlotClass
    queues: Mapping[str, SubmitterQueue]
    tree: ShareTree
    before: Mapping[Party, tuple[Amount, Amount]]
    """What each party holds, and what it asks for on top."""
    total: Amount
    """What is divided: the weight that is held, and the free weight that some request can use."""
    entitled: Mapping[Party, Amount]
    """0 for a party whose claims weigh nothing, and that is therefore in no tree."""
    job_weights: tuple[Amount, Amount]
    """The least and the most that one waiting job is expected to weigh."""

    @property
    def for_searches(self) -> ClassShares:
        return ClassShares(self.slot_class, self.entitled, self.tree.weight)

    def shares(self) -> dict[Party, Share]:
        """With what has been granted since."""
        return {
            party: Share(demand, self.entitled[party], held, granted=self.tree.held[party] - held)
            for party, (held, demand) in self.before.items()
        }


def divide_pool(queues: Mapping[str, SubmitterQueue], state: PoolState) -> list[Division]:
    requests = [pending for queue in queues.values() for pending in queue.requests]
    free: list[Amount] = [0] * len(state.classes.all)
    usable_rows = (usable_slots(requests, state) & state.free).nonzero()[0]
    for row, number in zip(usable_rows.tolist(), state.class_numbers[usable_rows].tolist(), strict=True):
        free[number] += state.free_weight(row)
    return [_divide(*each, state) for each in zip(state.classes.all, by_class(queues, state), free, strict=True)]


def summed(
    classes: Sequence[Mapping[Party, Share]], queues: Mapping[str, SubmitterQueue], state: PoolState
) -> Mapping[Party, Share]:
    """Over all classes. A job that fits several is demand in each, but only once in the sum."""
    if len(classes) == 1:
        return classes[0]
    by_party: dict[Party, list[Share]] = defaultdict(list)
    for party, share in (each for shares in classes for each in shares.items()):
        by_party[party].append(share)
    asked: dict[Party, Amount] = defaultdict(int)
    for name, queue in queues.items():
        wanted = sum(pending.request.count * pending.cost for pending in queue.requests)
        for party in state.usage.parties(name):
            asked[party] += wanted
    return {party: _sum(shares, asked[party]) for party, shares in by_party.items()}


def _sum(shares: Sequence[Share], asked: Amount) -> Share:
    held, demand = sum([each.held for each in shares]), sum([each.demand for each in shares])
    # Exact, it would have the digits of every class's denominator. It is only shown.
    entitlement = exact(math.fsum([each.entitlement for each in shares])) or 0
    return Share(min(demand, asked), min(entitlement, held + asked), held, sum([each.granted for each in shares]))


def _divide(slot_class: SlotClass, queues: Mapping[str, SubmitterQueue], free: Amount, state: PoolState) -> Division:
    tree = ShareTree(state, slot_class)
    total = tree.held[Party("group", ROOT)] + free
    root = tree.tree({name: queue.wanted for name, queue in queues.items()})
    before = {node.party: (node.held, node.demand) for node in root.subtree()}
    costs = set[Amount]().union(*(queue.lists.costs for queue in queues.values())) - {0} or {1}
    entitled = defaultdict(int, entitlements(root, total))
    return Division(slot_class, queues, tree, before, total, entitled, (min(costs), max(costs)))
