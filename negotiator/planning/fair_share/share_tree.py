"""Builds the tree of groups and submitters that the pool is divided down, from quotas, priorities and usage."""

import math
from collections.abc import Iterable, Mapping

from negotiator.matching.single.evaluate import evaluate
from negotiator.planning.state.classes import SlotClass
from negotiator.planning.state.pool_state import PoolState
from negotiator.planning.state.usage import Account
from negotiator.shares.amounts import Amount, simplest
from negotiator.shares.entitlements import Party, ShareNode, priority_weights
from negotiator.shares.groups import ROOT, Group
from protocol.ad import Ad

ROOT_MEMBERS = Party("members", ROOT)


class ShareTree:
    """Of one class of slots."""

    def __init__(self, state: PoolState, slot_class: SlotClass) -> None:
        self._standings, self._policy, self._usage = state.snapshot.standings, state.policy, state.usage
        self._groups, self._quotas, self._attributes = slot_class.groups, slot_class.quotas, state.attributes
        self.held = state.usage.held_in(slot_class)
        self._priorities = {name: state.classes.priority(name, slot_class) for name in self._standings}
        self._weights = dict(zip(self._priorities, priority_weights(list(self._priorities.values())), strict=True))
        self.sort_keys = {group.name: self._sort_key(group) for group in self._groups}

    def weight(self, party: Party) -> Amount:
        """Its size beside its siblings."""
        if party.kind == "submitter":
            return self._weights[party.name]
        quota = self._quotas[party.name]
        return simplest(quota.subtree if party.kind == "group" else quota.own)

    def tree(self, wanted: Mapping[str, Amount], round_caps: Mapping[Party, Amount]) -> ShareNode:
        """Every submitter that holds or wants anything, under its group."""
        holders = {party.name for party, held in self.held.items() if party.kind == "submitter" and held}
        nodes: dict[Party, ShareNode] = {}
        whole = Party("group", ROOT)
        root = nodes[whole] = ShareNode(whole, weight=1, held=self.held[whole])
        for submitter in sorted(holders | wanted.keys()):
            parent, (_, *above) = root, self._usage.parties(submitter)
            for party in reversed(above):
                if party not in nodes:
                    nodes[party] = parent.adopt(self._branch(party, round_caps.get(party)))
                parent = nodes[party]
            parent.adopt(self._leaf(submitter, wanted.get(submitter, 0)))
            if wanted.get(submitter):
                self._hurry(parent)
        return root

    def flat(self, submitters: Iterable[str], wanted: Mapping[str, Amount]) -> ShareNode:
        """These submitters side by side, whatever their groups."""
        root = ShareNode(Party("group", ROOT), weight=1)
        for submitter in sorted(submitters):
            root.held += root.adopt(self._leaf(submitter, wanted[submitter])).held
        return root

    def _leaf(self, submitter: str, wanted: Amount) -> ShareNode:
        party, standing = Party("submitter", submitter), self._standings[submitter]
        return ShareNode(
            party,
            weight=self.weight(party),
            cap=standing.ceiling,
            precedence=self._priorities[submitter] if self._policy.ignore_user_priorities else 0.0,
            floor=standing.floor or 0,
            held=self.held[party],
            wanted=wanted,
        )

    def _branch(self, party: Party, cap: Amount | None) -> ShareNode:
        quota = self.weight(party)
        group = self._groups.find(party.name)
        if party.kind == "group" and group:
            cap = self._usage.cap(Account("group", group.name)) if group.accept_surplus else quota
        return ShareNode(party, quota, quota, cap, precedence=math.inf, held=self.held[party])

    def _hurry(self, members: ShareNode) -> None:
        """A subtree is as early in the order as its earliest group that wants anything."""
        name = members.party.name
        # The default expression is holding over quota, which the order keeps current by itself.
        precedence = self.sort_keys[name] if self._policy.group_sort else float(name == ROOT)
        for node in members.lineage():
            node.precedence = min(node.precedence, precedence)

    def _sort_key(self, group: Group) -> float:
        quota, held = self._quotas[group.name].subtree, self.held[Party("members", group.name)]
        if self._policy.group_sort is None:
            return 3.4e38 if group.name == ROOT else float(held / quota) if quota else 3.3e38
        ad = Ad.of(
            AccountingGroup=group.name,
            GroupQuota=float(quota),
            GroupResourcesInUse=float(held),
            GroupResourcesAllocated=float(quota),
        )
        key = evaluate(self._policy.group_sort, ad.updated(self._attributes.usage_lists()))
        return float(key) if isinstance(key, int | float) and math.isfinite(key) else 3.4e38
