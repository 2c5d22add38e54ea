"""The fill loop: rounds of a order, one grant at a time."""

from collections.abc import Mapping

from negotiator.planning.fair_share.queues import SubmitterQueue
from negotiator.planning.fair_share.share_tree import ROOT_MEMBERS
from negotiator.planning.placement.requests import Placement
from negotiator.planning.placement.search import Ground, SlotSearch
from negotiator.planning.values.plan import Grant
from negotiator.planning.values.slots import Claim
from negotiator.shares.amounts import Amount
from negotiator.shares.entitlements import Party, ShareNode
from negotiator.shares.order import FairShareOrder, History

RoundCaps = Mapping[Party, Amount]
"""How much each of these parties may hold before it has to wait for a later round."""


class Filling:
    def __init__(self, ground: Ground, queues: Mapping[str, SubmitterQueue], unit: Amount) -> None:
        self._ground, self._tree, self._queues, self._unit = ground, ground.tree, queues, unit
        owed = {party: carry.owed for party, carry in ground.snapshot.carries.items()}
        self._history = History(owed, ground.snapshot.passed_over)
        self.grants: list[Grant] = []

    def run(self, total: Amount, round_caps: RoundCaps) -> None:
        """Floors first, then the group tree, then those who may regroup outside it. `total` is held plus free."""
        standings, groups, usage = self._ground.snapshot.standings, self._ground.policy.groups, self._ground.usage
        floors = {Party("submitter", name): floor for name in self._queues if (floor := standings[name].floor)}
        if floors:
            self._round(self._tree.flat((party.name for party in floors), self._wanted()), total, floors)
        self._round(self._tree.tree(self._wanted(), round_caps), total, round_caps)
        if round_caps:
            regrouping = [name for name in self._queues if groups.group_of(name).autoregroup]
            for name in regrouping:
                self._queues[name].regroup()
            ungrouped = [name for name in self._queues if ROOT_MEMBERS in usage.parties(name)]
            root = self._tree.flat(regrouping + ungrouped, self._wanted())
            self._round(root, total - usage.held[root.party] + root.held, {})

    def _wanted(self) -> dict[str, Amount]:
        return {name: queue.wanted for name, queue in self._queues.items()}

    def _round(self, root: ShareNode, total: Amount, round_caps: RoundCaps) -> None:
        names = (node.party.name for node in root.subtree() if node.party.kind == "submitter")
        entrants = [name for name in names if name in self._queues and self._queues[name].is_waiting]
        order = FairShareOrder(root, entrants, total, self._unit, self._history)
        while (submitter := order.next()) is not None:
            queue = self._queues[submitter]
            found = queue.next_option()
            if found is None or (round_caps and self._passes_a_stop(found[1].claim, round_caps)):
                order.leave(submitter)
                continue
            order.change(submitter, held=0, wanted=queue.wanted)
            if order.confirm(submitter):
                grant = self._grant(*found)
                queue.took(grant.claim.weight)
                order.change(submitter, held=grant.claim.weight, wanted=queue.wanted)
                for victim in grant.evicted:
                    order.debit(victim.submitter, victim.weight)

    def _passes_a_stop(self, claim: Claim, round_caps: RoundCaps) -> bool:
        usage = self._ground.usage
        parties = (party for party in usage.parties(claim.submitter) if party in round_caps)
        return any(usage.held[party] + claim.weight > round_caps[party] for party in parties)

    def _grant(self, seeker: SlotSearch, placement: Placement) -> Grant:
        candidates = self._ground.candidates
        victims = tuple(map(candidates.slots.__getitem__, placement.victims))
        pending, slot = seeker.pending, candidates.slots[placement.row]
        grant = Grant(pending.request, pending.job, slot, placement.claim, placement.ranks, victims, seeker.autoregroup)
        self._ground.usage.add(grant.claim, grant.evicted)
        for row in placement.victims:
            candidates.evictable[row] = False
        if placement.size is None:
            candidates.free[placement.row] = False
        else:
            self._ground.pslots.take(placement.row, placement.size, grant)
        self.grants.append(grant)
        return grant
