"""Divides the pool: the entitlement of every group and submitter, given what each holds and asks for."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from negotiator.planning.fair_share.queues import SubmitterQueue, usable_slots
from negotiator.planning.fair_share.share_tree import ROOT_MEMBERS, ShareTree
from negotiator.planning.state.pool_state import PoolState
from negotiator.planning.values.plan import Share
from negotiator.shares.amounts import Amount
from negotiator.shares.entitlements import Party, ShareNode, entitlements
from negotiator.shares.groups import ROOT

RoundCaps = Mapping[Party, Amount]
"""How much each of these parties may hold before it has to wait for a later round."""


@dataclass(frozen=True, slots=True)
class Entitlements:
    tree: ShareTree
    root: ShareNode
    """With each submitter's demand as it was before the first grant."""
    total: Amount
    """What is divided: the weight that is held, and the free weight that some request can use."""
    by_party: Mapping[Party, Amount]
    """0 for a party whose claims weigh nothing, and that is therefore in no tree."""
    round_caps: RoundCaps
    job_weights: tuple[Amount, Amount]
    """The least and the most that one waiting job is expected to weigh."""

    def shares(self, state: PoolState) -> Iterator[tuple[Party, Share]]:
        for node in self.root.subtree():
            party, demand = node.party, sum(each.wanted for each in node.subtree())
            before = state.usage.held_before[party]
            yield party, Share(demand, self.by_party[party], before, state.usage.held[party] - before)


def divide_pool(queues: Mapping[str, SubmitterQueue], state: PoolState) -> Entitlements:
    requests = [pending for queue in queues.values() for pending in queue.requests]
    usable_rows = (usable_slots(requests, state) & state.free).nonzero()[0].tolist()
    total = state.usage.held[Party("group", ROOT)] + sum(map(state.free_weight, usable_rows))
    # Where groups may regroup, the ungrouped get only their quota at first, and then share the rest with them.
    regrouping = any(group.autoregroup for group in state.policy.groups)
    round_caps = {ROOT_MEMBERS: state.quotas[ROOT].own} if regrouping else {}
    tree = ShareTree(state)
    root = tree.tree({name: queue.wanted for name, queue in queues.items()}, round_caps)
    costs = [cost for pending in requests for cost in pending.costs if cost] or [1]
    by_party = defaultdict(int, entitlements(root, total))
    return Entitlements(tree, root, total, by_party, round_caps, (min(costs), max(costs)))
