"""Makes the plan's grants, one at a time, each to the submitter that is furthest below its entitlement."""

from collections.abc import Mapping, Sequence

from negotiator.planning.fair_share.division import Division
from negotiator.planning.fair_share.openings import ClassOpenings, Openings, preemptors
from negotiator.planning.fair_share.queues import SubmitterQueue
from negotiator.planning.fair_share.share_tree import ROOT_MEMBERS, RoundCaps
from negotiator.planning.placement.search import Searches, SlotSearch
from negotiator.planning.values.plan import Rejection
from negotiator.planning.values.reasons import QuotaReached
from negotiator.planning.values.slots import Claim
from negotiator.shares.amounts import Amount
from negotiator.shares.entitlements import Party, ShareNode
from negotiator.shares.order import FairShareOrder, History


def fill(queues: Mapping[str, SubmitterQueue], divisions: Sequence[Division], searches: Searches) -> None:
    """Class by class. Afterwards, every request that has jobs left has a reason."""
    state = searches.state
    requests = (pending for queue in queues.values() for pending in queue.requests)
    may_evict = preemptors(requests if len(divisions) > 1 else (), searches)
    for division in divisions:
        searches.enter(division.slot_class)
        openings = ClassOpenings(may_evict, searches) if len(divisions) > 1 else Openings()
        if not openings.are_gone():
            fill_class(division, searches, openings)
        searches.scope.finish_class()
    unexplained = [
        (int(pending.classes.argmax()), pending, queue.kept)
        for submitter in queues.values()
        for queue in submitter.request_queues
        for pending in queue.requests
        if pending.left and not pending.reason
    ]
    for number, pending, kept in sorted(unexplained, key=lambda each: each[0]):
        searches.enter(state.classes.all[number])
        pending.reason = SlotSearch(searches, pending, kept, autoregroup=False).reason()


def fill_class(division: Division, searches: Searches, openings: Openings) -> None:
    """Floors first, then the group tree, then the groups that may regroup outside it."""
    state, queues, tree, total = searches.state, division.queues, division.tree, division.total
    for queue in queues.values():
        queue.restart(openings.takes_part)

    def wanted() -> dict[str, Amount]:
        return {name: queue.wanted for name, queue in queues.items()}

    standings = state.snapshot.standings
    if floors := {Party("submitter", name): floor for name in queues if (floor := standings[name].floor)}:
        _run_round(tree.flat((party.name for party in floors), wanted()), total, floors, division, searches, openings)
    _run_round(tree.tree(wanted()), total, tree.round_caps, division, searches, openings)
    if tree.round_caps:
        regrouping = [name for name in queues if division.slot_class.groups.group_of(name).autoregroup]
        for name in regrouping:
            queues[name].restart(lambda each: isinstance(each.reason, QuotaReached), autoregroup=True)
        ungrouped = [name for name in queues if ROOT_MEMBERS in state.usage.parties(name)]
        root = tree.flat(regrouping + ungrouped, wanted())
        _run_round(root, total - tree.held[root.party] + root.held, {}, division, searches, openings)


def rejections(queues: Mapping[str, SubmitterQueue]) -> list[Rejection]:
    requests = (pending for queue in queues.values() for pending in queue.requests)
    return [Rejection(each.request, each.left, each.reason) for each in requests if each.left and each.reason]


def _run_round(
    root: ShareNode, total: Amount, caps: RoundCaps, division: Division, searches: Searches, openings: Openings
) -> None:
    state, queues, earlier = searches.state, division.queues, division.slot_class.history
    names = (node.party.name for node in root.subtree() if node.party.kind == "submitter")
    if not (entrants := [name for name in names if name in queues and queues[name].is_waiting]):
        return
    owed = {party: carry.owed for party, carry in earlier.carries.items()}
    history = History(owed, earlier.passed_over, yields_to_precedence=state.policy.group_sort is not None)
    order = FairShareOrder(root, entrants, total, division.job_weights[0], history)
    while not openings.are_gone() and (submitter := order.next()) is not None:
        queue = queues[submitter]
        found = queue.next_placement(searches, openings)
        if found is None or (caps and _passes_a_cap(found[1].claim, caps, division, searches)):
            order.leave(submitter)
            continue
        order.change(submitter, held=0, wanted=queue.wanted)
        if order.confirm(submitter):
            search, placement = found
            grant = state.assign(search.pending.request, search.pending.job, placement, search.autoregroup)
            searches.scope.granted(placement.claim)
            weight = placement.claim.weight if searches.scope.rows[placement.row] else 0
            queue.took(weight)
            order.change(submitter, held=weight, wanted=queue.wanted)
            for victim in grant.evicted:
                order.debit(victim.submitter, victim.weight)


def _passes_a_cap(claim: Claim, caps: RoundCaps, division: Division, searches: Searches) -> bool:
    parties = (party for party in searches.state.usage.parties(claim.submitter) if party in caps)
    return any(division.tree.held[party] + claim.weight > caps[party] for party in parties)
