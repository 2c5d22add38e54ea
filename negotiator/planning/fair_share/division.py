"""Divides the pool: the entitlement of every group and submitter, given what each holds and asks for."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import add

from negotiator.planning.fair_share.queues import SubmitterQueue, by_class, usable_slots
from negotiator.planning.fair_share.share_tree import ROOT_MEMBERS, ShareTree
from negotiator.planning.placement.scope import ClassShares
from negotiator.planning.state.classes import SlotClass
from negotiator.planning.state.pool_state import PoolState
from negotiator.planning.values.plan import Share
from negotiator.shares.amounts import Amount
from negotiator.shares.entitlements import Party, ShareNode, entitlements
from negotiator.shares.groups import ROOT

RoundCaps = Mapping[Party, Amount]
"""How much each of these parties may hold before it has to wait for a later round."""


@dataclass(frozen=True, slots=True)
class Division:
    """Of one class of slots, before the first grant."""

    slot_class: SlotClass
    queues: Mapping[str, SubmitterQueue]
    tree: ShareTree
    root: ShareNode
    total: Amount
    """What is divided: the weight that is held, and the free weight that some request can use."""
    entitled: Mapping[Party, Amount]
    """0 for a party whose claims weigh nothing, and that is therefore in no tree."""
    round_caps: RoundCaps
    job_weights: tuple[Amount, Amount]
    """The least and the most that one waiting job is expected to weigh."""

    @property
    def for_searches(self) -> ClassShares:
        return ClassShares(self.slot_class, self.entitled, self.tree.weight)

    def shares(self) -> dict[Party, Share]:
        """With what has been granted since."""
        return {
            node.party: Share(
                demand=sum(each.wanted for each in node.subtree()),
                entitlement=self.entitled[node.party],
                held=node.held,
                granted=self.tree.held[node.party] - node.held,
            )
            for node in self.root.subtree()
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
    sums: dict[Party, list[Amount]] = defaultdict(lambda: [0, 0, 0, 0])
    for party, share in (each for shares in classes for each in shares.items()):
        sums[party] = list(map(add, sums[party], (share.demand, share.entitlement, share.held, share.granted)))
    asked: dict[Party, Amount] = defaultdict(int)
    for name, queue in queues.items():
        wanted = sum(pending.request.count * max(pending.costs, default=0) for pending in queue.requests)
        for party in state.usage.parties(name):
            asked[party] += wanted
    return {
        party: Share(min(demand, asked[party]), min(entitlement, held + asked[party]), held, granted)
        for party, (demand, entitlement, held, granted) in sums.items()
    }


def _divide(slot_class: SlotClass, queues: Mapping[str, SubmitterQueue], free: Amount, state: PoolState) -> Division:
    tree = ShareTree(state, slot_class)
    total = tree.held[Party("group", ROOT)] + free
    # Where groups may regroup, the ungrouped get only their quota at first, and then share the rest with them.
    regrouping = any(group.autoregroup for group in slot_class.groups)
    round_caps = {ROOT_MEMBERS: slot_class.quotas[ROOT].own} if regrouping else {}
    root = tree.tree({name: queue.wanted for name, queue in queues.items()}, round_caps)
    costs = {cost for queue in queues.values() for pending in queue.requests for cost in pending.costs if cost} or {1}
    entitled = defaultdict(int, entitlements(root, total))
    return Division(slot_class, queues, tree, root, total, entitled, round_caps, (min(costs), max(costs)))
