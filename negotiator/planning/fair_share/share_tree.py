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
_WHOLE = Party("group", ROOT)

RoundCaps = Mapping[Party, Amount]
"""How much each of these parties may hold before it has to wait for a later round."""


class ShareTree:
    """Of one class of slots."""

    def __init__(self, state: PoolState, slot_class: SlotClass) -> None:
        self._standings, self._policy, self._usage = state.snapshot.standings, state.policy, state.usage
        self._groups, self._quotas, self._attributes = slot_class.groups, slot_class.quotas, state.attributes
        self.held = state.usage.held_in(slot_class)
        self._priorities = {name: state.classes.priority(name, slot_class) for name in self._standings}
        self._weights = dict(zip(self._priorities, priority_weights(list(self._priorities.values())), strict=True))
        self.sort_keys = {group.name: self._sort_key(group) for group in self._groups}
        # Where groups may regroup, the ungrouped get only their quota at first, and then share the rest with them.
        regrouping = any(group.autoregroup for group in self._groups)
        self.round_caps: RoundCaps = {ROOT_MEMBERS: self._quotas[ROOT].own} if regrouping else {}
        self._branches = {_WHOLE: ShareNode(_WHOLE, weight=1)}
        self._leaves: dict[str, ShareNode] = {}

    def weight(self, party: Party) -> Amount:
        """Its size beside its siblings."""
        if party.kind == "submitter":
            return self._weights[party.name]
        quota = self._quotas[party.name]
        return simplest(quota.subtree if party.kind == "group" else quota.own)

    def tree(self, wanted: Mapping[str, Amount]) -> ShareNode:
        """Every submitter that holds or wants anything, under its group. Each call updates the same nodes."""
        holders = (party.name for party, held in self.held.items() if held and party.kind == "submitter")
        for submitter in sorted({*holders, *wanted} - self._leaves.keys()):
            self._leaves[submitter] = self._members_of(submitter).adopt(self._leaf(submitter, 0))
        for party, node in self._branches.items():
            node.held, node.precedence = self.held[party], math.inf
        for submitter, node in self._leaves.items():
            node.held, node.wanted = self.held[node.party], wanted.get(submitter, 0)
        for members in {node.parent for node in self._leaves.values() if node.wanted and node.parent}:
            self._hurry(members)
        return self._branches[_WHOLE]

    def flat(self, submitters: Iterable[str], wanted: Mapping[str, Amount]) -> ShareNode:
        """These submitters side by side, whatever their groups."""
        root = ShareNode(_WHOLE, weight=1)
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

    def _members_of(self, submitter: str) -> ShareNode:
        parent = self._branches[_WHOLE]
        for party in self._usage.parties(submitter)[:0:-1]:
            if party not in self._branches:
                self._branches[party] = parent.adopt(self._branch(party))
            parent = self._branches[party]
        return parent

    def _branch(self, party: Party) -> ShareNode:
        quota, cap = self.weight(party), self.round_caps.get(party)
        group = self._groups.find(party.name)
        if party.kind == "group" and group:
            cap = self._usage.cap(Account("group", group.name)) if group.accept_surplus else quota
        return ShareNode(party, quota, quota, cap)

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
