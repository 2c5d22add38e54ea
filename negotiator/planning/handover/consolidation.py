"""Gives each partitionable slot to as few queues as it can, because every further queue waits for a new claim id.

Turns in the fair-share order deal a machine's cores out one by one. Here like jobs trade places afterwards: everyone
keeps as much, on slots that they rank the same, and every machine is cut as it was.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence

from negotiator.planning.fair_share.queues import SubmitterQueue
from negotiator.planning.placement.search import Searches
from negotiator.planning.values.plan import Grant
from negotiator.planning.values.snapshot import Queue, Request


def consolidated(queues: Mapping[str, SubmitterQueue], searches: Searches) -> list[Grant]:
    """The plan's grants, in order."""
    state = searches.state
    grants = list(state.grants)
    if not any(len({grant.request.queue for grant in pslot.grants}) > 1 for pslot in state.pslots.at.values()):
        return grants
    pendings = {pending.request: pending for queue in queues.values() for pending in queue.requests}
    kinds: dict[Request, Hashable] = {}
    alike: dict[Hashable, list[Grant]] = defaultdict(list)
    for grant in grants:
        pending, size = pendings[grant.request], grant.placement.size
        if size is None or grant.victims or pending.needs is None or pending.limits is None or pending.reads_usage:
            continue
        if grant.placement.row in state.reserved:
            continue
        if grant.request.kind in state.candidates.back_offs or state.pslots.at[grant.placement.row].consuming:
            continue
        if grant.request not in kinds:
            demands = pending.job.pick(("Requirements", *(f"Require{name}" for name in size)))
            ranking = searches.ranker.signature(pending)
            kinds[grant.request] = id(pending.matching), tuple(pending.needs.items()), demands, ranking
        alike[kinds[grant.request], grant.claim[1:], grant.ranks.job].append(grant)
    for each in alike.values():
        for traded in _traded(each):
            grants[traded.number] = traded
    return grants


def _traded(grants: Sequence[Grant]) -> Iterator[Grant]:
    by_queue: dict[Queue, list[Grant]] = defaultdict(list)
    by_slot: dict[int, list[Grant]] = defaultdict(list)
    for grant in grants:
        by_queue[grant.request.queue].append(grant)
        by_slot[grant.placement.row].append(grant)
    if len(by_queue) == 1 or len(by_slot) == 1:
        return
    places: dict[Queue, list[Grant]] = {queue: [] for queue in by_queue}
    owed = {queue: len(each) for queue, each in by_queue.items()}
    for free in sorted(by_slot.values(), key=len, reverse=True):
        while free:
            queue = max(owed, key=owed.__getitem__)
            count = min(owed[queue], len(free))
            places[queue] += free[:count]
            free, owed[queue] = free[count:], owed[queue] - count
    for queue, own in by_queue.items():
        for grant, place in zip(own, sorted(places[queue], key=lambda each: each.number), strict=True):
            placement = place.placement._replace(claim=grant.claim)
            yield grant._replace(number=place.number, slot=place.slot, placement=placement)
