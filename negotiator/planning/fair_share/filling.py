"""The fill loop: rounds of a contest, one grant at a time."""

from collections.abc import Mapping

from negotiator.planning.fair_share.queues import Contender
from negotiator.planning.fair_share.share_tree import ROOT_MEMBERS
from negotiator.planning.placement.requests import Option
from negotiator.planning.placement.search import Ground, Seeker
from negotiator.planning.values.plan import Grant
from negotiator.planning.values.slots import Claim
from negotiator.shares.amounts import Amount
from negotiator.shares.entitlements import Claimant, Party
from negotiator.shares.order import Contest, History

Stops = Mapping[Party, Amount]
"""How much each of these parties may hold before it has to wait for a later round."""


class Filling:
    def __init__(self, ground: Ground, contenders: Mapping[str, Contender], unit: Amount) -> None:
        self._ground, self._claimants, self._contenders, self._unit = ground, ground.claimants, contenders, unit
        owed = {party: carry.owed for party, carry in ground.snapshot.carries.items()}
        self._history = History(owed, ground.snapshot.passed_over)
        self.grants: list[Grant] = []

    def run(self, total: Amount, regrouping_stops: Stops) -> None:
        """Floors first, then the group tree, then those who may regroup outside it. `total` is held plus free."""
        standings, groups, usage = self._ground.snapshot.standings, self._ground.policy.groups, self._ground.usage
        floors = {Party("submitter", name): floor for name in self._contenders if (floor := standings[name].floor)}
        if floors:
            self._round(self._claimants.flat((party.name for party in floors), self._wanted()), total, floors)
        self._round(self._claimants.tree(self._wanted(), regrouping_stops), total, regrouping_stops)
        if regrouping_stops:
            regrouping = [name for name in self._contenders if groups.group_of(name).autoregroup]
            for name in regrouping:
                self._contenders[name].regroup()
            ungrouped = [name for name in self._contenders if ROOT_MEMBERS in usage.parties(name)]
            root = self._claimants.flat(regrouping + ungrouped, self._wanted())
            self._round(root, total - usage.held[root.party] + root.held, {})

    def _wanted(self) -> dict[str, Amount]:
        return {name: contender.wanted for name, contender in self._contenders.items()}

    def _round(self, root: Claimant, total: Amount, stops: Stops) -> None:
        names = (node.party.name for node in root.subtree() if node.party.kind == "submitter")
        entrants = [name for name in names if name in self._contenders and self._contenders[name].is_waiting]
        contest = Contest(root, entrants, total, self._unit, self._history)
        while (submitter := contest.next()) is not None:
            contender = self._contenders[submitter]
            found = contender.next_option()
            if found is None or (stops and self._passes_a_stop(found[1].claim, stops)):
                contest.leave(submitter)
                continue
            contest.change(submitter, held=0, wanted=contender.wanted)
            if contest.confirm(submitter):
                grant = self._grant(*found)
                contender.took(grant.claim.weight)
                contest.change(submitter, held=grant.claim.weight, wanted=contender.wanted)
                for victim in grant.evicted:
                    contest.debit(victim.submitter, victim.weight)

    def _passes_a_stop(self, claim: Claim, stops: Stops) -> bool:
        usage = self._ground.usage
        parties = (party for party in usage.parties(claim.submitter) if party in stops)
        return any(usage.held[party] + claim.weight > stops[party] for party in parties)

    def _grant(self, seeker: Seeker, option: Option) -> Grant:
        market = self._ground.market
        victims = tuple(map(market.slots.__getitem__, option.victims))
        demand, slot = seeker.demand, market.slots[option.row]
        grant = Grant(demand.request, demand.job, slot, option.claim, option.ranks, victims, seeker.regrouped)
        self._ground.usage.add(grant.claim, grant.evicted)
        for row in option.victims:
            market.evictable[row] = False
        if option.cut is None:
            market.free[option.row] = False
        else:
            self._ground.partitions.take(option.row, option.cut, grant)
        self.grants.append(grant)
        return grant
