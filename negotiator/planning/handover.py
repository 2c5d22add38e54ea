"""Deciding which grants the schedd may stretch, by filling leftovers and reusing claims, and which it may not."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from negotiator.planning.fair_share.queues import Contender, Lane
from negotiator.planning.placement.requests import Demand
from negotiator.planning.placement.search import Ground
from negotiator.planning.state.partitionable import Partition
from negotiator.planning.values import reasons
from negotiator.planning.values.limits import units
from negotiator.planning.values.plan import Grant, Handover
from negotiator.planning.values.slots import Claim
from negotiator.planning.values.snapshot import Queue
from negotiator.shares.entitlements import Party

_RESTRICTION = "RestrictToAuthenticatedIdentity"


def arrange(ground: Ground, contenders: Mapping[str, Contender], grants: Sequence[Grant]) -> list[Grant]:
    """Set every grant's handover, and return the grants in the order they are to be sent."""
    for grant in _unsafe_to_reuse(ground, contenders, grants):
        grant.handover = Handover.SINGLE_JOB
    last: list[Grant] = []
    for row, partition in ground.partitions.at.items():
        if partition.grants:
            tail = _tail(ground, row, partition)
            for grant in partition.grants:
                grant.handover = Handover.SINGLE_JOB
            for index, grant in enumerate(tail):
                grant.handover = Handover.LEFTOVERS if index else Handover.WHOLE
            last += tail if len(tail) < len(partition.grants) else []
    for grant in grants:
        if grant.handover is Handover.SINGLE_JOB and not (ground.policy.single_job_matches and _can_restrict(grant)):
            grant.handover = Handover.WHOLE
    moved = set(last)
    return [grant for grant in grants if grant not in moved] + last


def _can_restrict(grant: Grant) -> bool:
    """A slot's own restriction must stand, and a parallel job needs all its matches under one job id."""
    return grant.slot.claimable and not (grant.slot.ad.boolean(_RESTRICTION) or grant.request.queue.is_parallel)


def _unsafe_to_reuse(ground: Ground, contenders: Mapping[str, Contender], grants: Sequence[Grant]) -> Iterable[Grant]:
    """A reused claim passes its slot and its limit units to the queue's next job that names the same limits."""
    lanes = [lane for contender in contenders.values() for lane in contender.lanes]
    waiting = [demand for lane in lanes for demand in _waiting(lane)]
    scarce = {d.reason.limit for d in waiting if isinstance(d.reason, reasons.LimitReached | reasons.LimitHeld)}
    overtaking = set().union(*map(_overtaking, lanes))
    # A 23.9 schedd finds no job for such a claim by itself, so each match must name one.
    limited_by_slot = {demand.request for lane in lanes for demand in lane.demands if demand.limits is None}
    owed = np.zeros(len(ground.market.slots), dtype=np.bool_)
    excess = {name: ground.usage.held[(p := Party("submitter", name))] - ground.entitled[p] for name in contenders}
    short = {name for name, amount in excess.items() if amount < 0}
    outbid = (d for d in waiting if isinstance(d.reason, reasons.SlotsBusy) and d.request.submitter in short)
    for matching in {id(d.matching): d.matching for d in outbid}.values():
        owed |= matching.mask
    for grant in reversed(grants):
        submitter, weight, limits = grant.claim
        on_loan = excess[submitter] > 0 and owed[ground.market.row_of[grant.slot.key]]
        if on_loan:
            excess[submitter] -= weight
        contested = not scarce.isdisjoint(units(limits)) or (grant.request.queue, limits) in overtaking
        if on_loan or contested or grant.request in limited_by_slot:
            yield grant


def _waiting(lane: Lane) -> list[Demand]:
    return [demand for demand in lane.demands if demand.left and not isinstance(demand.reason, reasons.NoMatch)]


def _overtaking(lane: Lane) -> set[tuple[Queue, str]]:
    """The claims, by queue and limits, that a waiting job could reuse ahead of a more urgent one that cannot."""
    priorities = defaultdict(list)
    for demand in _waiting(lane):
        priorities[demand.request.queue, demand.limits or ""].append(demand.request.priority)
    most_urgent = sorted(((max(each), key) for key, each in priorities.items()), reverse=True)[:2]
    return {
        key
        for key, each in priorities.items()
        if any(rival != key and priority > min(each) for priority, rival in most_urgent)
    }


def _tail(ground: Ground, row: int, partition: Partition) -> list[Grant]:
    """The grants that can go out as one whole match, after the others. Only jobs without limits take leftovers."""
    if not partition.grants[0].slot.claimable:
        return partition.grants
    reusable = [grant for grant in partition.grants if grant.handover is Handover.WHOLE]
    plain = Counter(grant.request.queue for grant in reusable if not grant.claim.limits)
    if plain and not partition.grants[0].slot.can_be_held:
        queue = plain.most_common(1)[0][0]
        tail = [grant for grant in reusable if grant.request.queue == queue and not grant.claim.limits]
    else:
        tail = reusable[-1:]
    return tail if tail and _may_take_the_rest(ground, row, partition, tail) else []


def _may_take_the_rest(ground: Ground, row: int, partition: Partition, tail: list[Grant]) -> bool:
    """Whether every cap holds whatever the schedd packs into the slot. Nobody else could use what the plan left."""
    submitter, regrouped = tail[0].claim.submitter, any(grant.regrouped for grant in tail)
    if not ground.usage.is_capped(Claim(submitter, 0), regrouped):
        return True
    if tail[0].victims or (ground.policy.weighing.use_weights and not _weighs_by_the_core(ground, row, partition)):
        return False
    spare = Claim(submitter, tail[0].slot.weight - sum(grant.claim.weight for grant in partition.grants))
    if ground.usage.obstacle(spare, regrouped=regrouped):
        return False
    ground.usage.commit(spare)
    return True


def _weighs_by_the_core(ground: Ground, row: int, partition: Partition) -> bool:
    """Only then do the pieces of a slot never weigh more than the whole, however it is cut."""
    weigh = ground.partitions.weight
    nothing = dict.fromkeys(partition.left, 0.0)
    ample = dict.fromkeys(partition.left, 2.0**20)
    return weigh(row, nothing | {"cpus": 2}) == 2 * weigh(row, ample | {"cpus": 1})
