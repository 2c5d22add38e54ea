"""Deciding which grants the schedd may stretch, by filling leftovers and reusing claims, and which it may not."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from negotiator.planning.fair_share.division import Entitlements
from negotiator.planning.fair_share.queues import RequestQueue, SubmitterQueue
from negotiator.planning.placement.requests import PendingRequest
from negotiator.planning.state.partitionable import PartitionableSlot
from negotiator.planning.state.pool_state import PoolState
from negotiator.planning.state.usage import Usage
from negotiator.planning.values import reasons
from negotiator.planning.values.limits import units
from negotiator.planning.values.plan import Grant, Handover
from negotiator.planning.values.slots import Claim
from negotiator.planning.values.snapshot import Queue
from negotiator.shares.entitlements import Party

_RESTRICTION = "RestrictToAuthenticatedIdentity"


def choose_handovers(queues: Mapping[str, SubmitterQueue], entitlements: Entitlements, state: PoolState) -> list[Grant]:
    """The grants with their handovers, in the order they are to be sent."""
    handovers = [Handover.WHOLE] * len(state.grants)
    for grant in _unsafe_to_reuse(state, entitlements, queues, state.grants):
        handovers[grant.number] = Handover.SINGLE_JOB
    last: list[Grant] = []
    usage = state.usage.copy()
    for row, pslot in state.pslots.at.items():
        if pslot.grants:
            tail = _tail(state, usage, row, pslot, [g for g in pslot.grants if handovers[g.number] is Handover.WHOLE])
            for grant in pslot.grants:
                handovers[grant.number] = Handover.SINGLE_JOB
            for index, grant in enumerate(tail):
                handovers[grant.number] = Handover.LEFTOVERS if index else Handover.WHOLE
            last += tail if len(tail) < len(pslot.grants) else []
    for grant in state.grants:
        if handovers[grant.number] is Handover.SINGLE_JOB and not (
            state.policy.single_job_matches and _can_restrict(grant)
        ):
            handovers[grant.number] = Handover.WHOLE
    moved = {grant.number for grant in last}
    in_order = [grant for grant in state.grants if grant.number not in moved] + last
    return [grant._replace(handover=handovers[grant.number]) for grant in in_order]


def _can_restrict(grant: Grant) -> bool:
    """A slot's own restriction must stand, and a parallel job needs all its matches under one job id."""
    return grant.slot.claimable and not (grant.slot.ad.boolean(_RESTRICTION) or grant.request.queue.is_parallel)


def _unsafe_to_reuse(
    state: PoolState, entitlements: Entitlements, queues: Mapping[str, SubmitterQueue], grants: Sequence[Grant]
) -> Iterable[Grant]:
    """A reused claim passes its slot and its limit units to the queue's next job that names the same limits."""
    lanes = [lane for queue in queues.values() for lane in queue.request_queues]
    waiting = [pending for lane in lanes for pending in _waiting(lane)]
    scarce = {d.reason.limit for d in waiting if isinstance(d.reason, reasons.LimitReached | reasons.LimitHeld)}
    overtaking = set().union(*map(_overtaking, lanes))
    # A 23.9 schedd finds no job for such a claim by itself, so each match must name one.
    limited_by_slot = {pending.request for lane in lanes for pending in lane.requests if pending.limits is None}
    owed = np.zeros(len(state.candidates.slots), dtype=np.bool_)
    excess = {name: state.usage.held[(p := Party("submitter", name))] - entitlements.by_party[p] for name in queues}
    short = {name for name, amount in excess.items() if amount < 0}
    unmet_demand = (d for d in waiting if isinstance(d.reason, reasons.SlotsBusy) and d.request.submitter in short)
    for matching in {id(d.matching): d.matching for d in unmet_demand}.values():
        owed |= matching.mask
    for grant in reversed(grants):
        submitter, weight, limits = grant.claim
        on_loan = excess[submitter] > 0 and owed[state.candidates.row_of[grant.slot.key]]
        if on_loan:
            excess[submitter] -= weight
        contested = not scarce.isdisjoint(units(limits)) or (grant.request.queue, limits) in overtaking
        if on_loan or contested or grant.request in limited_by_slot:
            yield grant


def _waiting(lane: RequestQueue) -> list[PendingRequest]:
    return [pending for pending in lane.requests if pending.left and not isinstance(pending.reason, reasons.NoMatch)]


def _overtaking(lane: RequestQueue) -> set[tuple[Queue, str]]:
    """The claims, by queue and limits, that a waiting job could reuse ahead of a more urgent one that cannot."""
    priorities = defaultdict(list)
    for pending in _waiting(lane):
        priorities[pending.request.queue, pending.limits or ""].append(pending.request.priority)
    most_urgent = sorted(((max(each), key) for key, each in priorities.items()), reverse=True)[:2]
    return {
        key
        for key, each in priorities.items()
        if any(rival != key and priority > min(each) for priority, rival in most_urgent)
    }


def _tail(state: PoolState, usage: Usage, row: int, pslot: PartitionableSlot, reusable: list[Grant]) -> list[Grant]:
    """The grants that can go out as one whole match, after the others. Only jobs without limits take leftovers."""
    if not pslot.grants[0].slot.claimable:
        return pslot.grants
    plain = Counter(grant.request.queue for grant in reusable if not grant.claim.limits)
    if plain and not pslot.grants[0].slot.can_be_held:
        queue = plain.most_common(1)[0][0]
        tail = [grant for grant in reusable if grant.request.queue == queue and not grant.claim.limits]
    else:
        tail = reusable[-1:]
    return tail if tail and _may_take_the_rest(state, usage, row, pslot, tail) else []


def _may_take_the_rest(state: PoolState, usage: Usage, row: int, pslot: PartitionableSlot, tail: list[Grant]) -> bool:
    """Whether every cap holds whatever the schedd packs into the slot. Nobody else could use what the plan left."""
    submitter, autoregroup = tail[0].claim.submitter, any(grant.autoregroup for grant in tail)
    if not usage.is_capped(Claim(submitter, 0), autoregroup):
        return True
    if tail[0].victims or (state.policy.weighing.use_weights and not _weighs_by_the_core(state, row, pslot)):
        return False
    spare = Claim(submitter, tail[0].slot.weight - sum(grant.claim.weight for grant in pslot.grants))
    if usage.obstacle(spare, autoregroup=autoregroup):
        return False
    usage.commit(spare)
    return True


def _weighs_by_the_core(state: PoolState, row: int, pslot: PartitionableSlot) -> bool:
    """Only then do the pieces of a slot never weigh more than the whole, however it is cut."""
    weigh = state.pslots.weight
    nothing = dict.fromkeys(pslot.left, 0.0)
    ample = dict.fromkeys(pslot.left, 2.0**20)
    return weigh(row, nothing | {"cpus": 2}) == 2 * weigh(row, ample | {"cpus": 1})
