"""Makes the plan's grants, one at a time, each to the submitter that is furthest below its entitlement."""

from collections.abc import Mapping

from negotiator.planning.fair_share.division import Entitlements, RoundCaps
from negotiator.planning.fair_share.queues import SubmitterQueue
from negotiator.planning.fair_share.share_tree import ROOT_MEMBERS
from negotiator.planning.placement.search import Searches
from negotiator.planning.state.usage import Usage
from negotiator.planning.values.plan import Rejection
from negotiator.planning.values.slots import Claim
from negotiator.shares.amounts import Amount
from negotiator.shares.entitlements import Party, ShareNode
from negotiator.shares.order import FairShareOrder, History


def fill(queues: Mapping[str, SubmitterQueue], entitlements: Entitlements, searches: Searches) -> list[Rejection]:
    """Floors first, then the group tree, then the groups that may regroup outside it. Returns what is left waiting."""
    state, tree, total = searches.state, entitlements.tree, entitlements.total
    snapshot, usage = state.snapshot, state.usage
    owed = {party: carry.owed for party, carry in snapshot.carries.items()}
    history = History(owed, snapshot.passed_over, yields_to_precedence=state.policy.group_sort is not None)

    def wanted() -> dict[str, Amount]:
        return {name: queue.wanted for name, queue in queues.items()}

    def run_round(root: ShareNode, total: Amount, caps: RoundCaps) -> None:
        names = (node.party.name for node in root.subtree() if node.party.kind == "submitter")
        entrants = [name for name in names if name in queues and queues[name].is_waiting]
        _serve(FairShareOrder(root, entrants, total, entitlements.job_weights[0], history), queues, caps, searches)

    if floors := {Party("submitter", name): floor for name in queues if (floor := snapshot.standings[name].floor)}:
        run_round(tree.flat((party.name for party in floors), wanted()), total, floors)
    run_round(tree.tree(wanted(), entitlements.round_caps), total, entitlements.round_caps)
    if entitlements.round_caps:
        regrouping = [name for name in queues if state.policy.groups.group_of(name).autoregroup]
        for name in regrouping:
            queues[name].regroup()
        ungrouped = [name for name in queues if ROOT_MEMBERS in usage.parties(name)]
        root = tree.flat(regrouping + ungrouped, wanted())
        run_round(root, total - usage.held[root.party] + root.held, {})
    requests = (pending for queue in queues.values() for pending in queue.requests)
    return [Rejection(each.request, each.left, each.reason) for each in requests if each.left and each.reason]


def _serve(order: FairShareOrder, queues: Mapping[str, SubmitterQueue], caps: RoundCaps, searches: Searches) -> None:
    state = searches.state
    while (submitter := order.next()) is not None:
        queue = queues[submitter]
        found = queue.next_placement(searches)
        if found is None or (caps and _passes_a_cap(found[1].claim, caps, state.usage)):
            order.leave(submitter)
            continue
        order.change(submitter, held=0, wanted=queue.wanted)
        if order.confirm(submitter):
            search, placement = found
            grant = state.assign(search.pending.request, search.pending.job, placement, search.autoregroup)
            queue.took(placement.claim.weight)
            order.change(submitter, held=placement.claim.weight, wanted=queue.wanted)
            for victim in grant.evicted:
                order.debit(victim.submitter, victim.weight)


def _passes_a_cap(claim: Claim, caps: RoundCaps, usage: Usage) -> bool:
    parties = (party for party in usage.parties(claim.submitter) if party in caps)
    return any(usage.held[party] + claim.weight > caps[party] for party in parties)
