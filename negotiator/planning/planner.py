"""Making a plan: appraise the requests, work out entitlements, fill, and decide how each grant is handed over."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from negotiator.matching.single.evaluate import evaluate
from negotiator.matching.table import SlotTable
from negotiator.planning import handover
from negotiator.planning.fair_share import turns
from negotiator.planning.fair_share.filling import Filling, RoundCaps
from negotiator.planning.fair_share.queues import SubmitterQueue, matchable_weight, usable_slots
from negotiator.planning.fair_share.share_tree import ROOT_MEMBERS, ShareTree
from negotiator.planning.placement.fair_preemption import FairSharePreemption
from negotiator.planning.placement.preemption import PreemptionSearch
from negotiator.planning.placement.ranking import Ranker
from negotiator.planning.placement.requests import PendingRequest, RequestPreparer
from negotiator.planning.placement.search import Ground
from negotiator.planning.state.attributes import PolicyAttributes
from negotiator.planning.state.candidates import CandidateSlots, MakeTable
from negotiator.planning.state.partitionable import PartitionableSlots
from negotiator.planning.state.usage import Usage
from negotiator.planning.values import limits
from negotiator.planning.values.plan import Plan, Rejection, Share
from negotiator.planning.values.policy import Policy
from negotiator.planning.values.reasons import OutOfTime
from negotiator.planning.values.snapshot import Request, Snapshot
from negotiator.shares.amounts import Amount
from negotiator.shares.carries import carried
from negotiator.shares.entitlements import Party, ShareNode, entitlements
from negotiator.shares.groups import ROOT
from negotiator.shares.quotas import Quota, quotas


def plan(
    snapshot: Snapshot,
    policy: Policy,
    make_table: MakeTable = SlotTable,
    has_time_for: Callable[[Request], bool] = lambda request: True,
) -> Plan:
    """`has_time_for` is asked before each request is first looked at; those it refuses are rejected as OutOfTime."""
    pool_size = _pool_size(snapshot, policy)
    group_quotas = quotas(policy.groups, pool_size, policy.oversubscribe)
    ground = _survey(snapshot, policy, group_quotas, make_table)
    usage, candidates, trees = ground.usage, ground.candidates, ground.tree
    held_before = defaultdict(int, usage.held)

    demands, late = _appraise(ground, has_time_for)
    every_demand = [demand for each in demands.values() for demand in each]
    queues = {
        name: SubmitterQueue(ground, each, matchable_weight(usable_slots(each, candidates, ground.pslots), candidates))
        for name, each in demands.items()
    }

    round_caps = _regrouping_stops(policy, group_quotas)
    tree = trees.tree({name: queue.wanted for name, queue in queues.items()}, round_caps)
    total = usage.held[Party("group", ROOT)] + _usable_free_weight(ground, every_demand)
    ground.entitled.update(entitlements(tree, total))

    costs = [cost for demand in every_demand for cost in demand.costs if cost] or [1]
    filling = Filling(ground, queues, unit=min(costs))
    filling.run(total, round_caps)
    limits_in_use = {account.name: used for account, used in usage.committed.items() if account.kind == "limit"}

    return Plan(
        grants=handover.arrange(ground, queues, filling.grants),
        rejections=[Rejection(d.request, d.left, d.reason) for d in every_demand if d.left and d.reason] + late,
        pool_size=pool_size,
        quotas=group_quotas,
        sort_keys=trees.sort_keys,
        shares=dict(_shares(ground, tree, held_before)),
        limits_in_use=limits_in_use,
        carries=carried(snapshot.carries, turns.shortfalls(ground, queues, round_caps), max(costs), snapshot.now),
        passed_over=turns.passed_over(ground, queues, filling.grants),
        candidates=len(candidates.slots),
        problems=sorted(set(_problems(ground, every_demand))),
    )


def _pool_size(snapshot: Snapshot, policy: Policy) -> Amount:
    test = policy.pool_size_constraint
    return sum(slot.weight for slot in snapshot.slots if not test or evaluate(test, slot.ad, None, snapshot.now))


def _survey(snapshot: Snapshot, policy: Policy, group_quotas: Mapping[str, Quota], make_table: MakeTable) -> Ground:
    usage = Usage(snapshot, policy, group_quotas)
    attributes = PolicyAttributes(snapshot, policy, group_quotas, usage)
    candidates = CandidateSlots(snapshot, policy, attributes, make_table)
    pslots = PartitionableSlots(candidates, policy.weighing, snapshot.now)
    appraiser, ranker = RequestPreparer(candidates, pslots, snapshot.now), Ranker(candidates, policy.ranking)
    entitled: dict[Party, Amount] = defaultdict(int)  # Those whose claims weigh nothing are in no tree.
    tree = ShareTree(snapshot.standings, policy, group_quotas, usage)
    judge = FairSharePreemption(usage, entitled, tree.weight)
    evictions = PreemptionSearch(candidates, pslots, ranker, policy.preemption, judge)
    return Ground(snapshot, policy, usage, attributes, candidates, pslots, appraiser, ranker, evictions, tree, entitled)


def _appraise(
    ground: Ground, has_time_for: Callable[[Request], bool]
) -> tuple[dict[str, list[PendingRequest]], list[Rejection]]:
    """Heads of queues come before tails, so that a time budget cuts every submitter alike."""
    requests, overdue = ground.snapshot.requests, ground.snapshot.overdue
    submitters = sorted({request.submitter for request in requests})
    attributes = {name: ground.attributes.of_submitter(name, autoregroup=False) for name in submitters}
    demands: dict[str, list[PendingRequest]] = {name: [] for name in submitters}
    late = []
    for request in sorted(requests, key=lambda request: (request.kind not in overdue, request.position, request.queue)):
        if has_time_for(request):
            demands[request.submitter].append(ground.appraiser.appraise(request, attributes[request.submitter]))
        else:
            late.append(Rejection(request, request.count, OutOfTime()))
    return demands, late


def _regrouping_stops(policy: Policy, group_quotas: Mapping[str, Quota]) -> RoundCaps:
    """Where groups may regroup, the ungrouped get only their quota at first, and then share the rest with them."""
    return {ROOT_MEMBERS: group_quotas[ROOT].own} if any(group.autoregroup for group in policy.groups) else {}


def _usable_free_weight(ground: Ground, demands: Sequence[PendingRequest]) -> Amount:
    candidates = ground.candidates
    rows = (usable_slots(demands, candidates, ground.pslots) & candidates.free).nonzero()[0]
    return sum(candidates.slots[row].weight for row in rows.tolist())


def _shares(ground: Ground, tree: ShareNode, held_before: Mapping[Party, Amount]) -> Iterator[tuple[Party, Share]]:
    for node in tree.subtree():
        party, before = node.party, held_before[node.party]
        demand = sum(each.wanted for each in node.subtree())
        yield party, Share(demand, ground.entitled[party], before, ground.usage.held[party] - before)


def _problems(ground: Ground, demands: Sequence[PendingRequest]) -> Iterator[str]:
    yield from map(str, ground.candidates.table.problems)
    unreadable = ground.policy.capacities.unreadable
    for demand in demands:
        if demand.limits:
            for entry in limits.malformed(demand.limits):
                yield f"{demand.request.submitter}: {entry!r} is not the name of a concurrency limit, and is ignored"
            yield from (
                f"{unreadable[n]}; the limit admits no job" for n in limits.units(demand.limits) if n in unreadable
            )
