"""Which claims must end after one job, because even a lease is too long for them.

A reused claim passes its slot and its limit units to the queue's next job that names the same limits.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from negotiator.planning.fair_share.queues import RequestQueue, SubmitterQueue
from negotiator.planning.placement.requests import PendingRequest
from negotiator.planning.values import reasons
from negotiator.planning.values.limits import units
from negotiator.planning.values.plan import Grant
from negotiator.planning.values.snapshot import Queue, Snapshot


def single_job_grants(
    grants: Sequence[Grant], submitters: Mapping[str, SubmitterQueue], snapshot: Snapshot
) -> Iterator[Grant]:
    queues = [queue for submitter in submitters.values() for queue in submitter.request_queues]
    waiting_for = (pending.reason for queue in queues for pending in _waiting(queue))
    # One claim of each full limit ends with its job, so that a more urgent job never waits for a whole lease.
    full = {each.limit for each in waiting_for if isinstance(each, reasons.LimitReached | reasons.LimitHeld)}
    full -= snapshot.single_job_limits
    overtaking = set().union(*map(_overtaking, queues))
    # A 23.9 schedd finds no job for such a claim by itself, so each match must name one.
    limited_by_slot = {pending.request for queue in queues for pending in queue.requests if pending.limits is None}
    for grant in reversed(grants):
        limits = grant.claim.limits
        is_one_of_full = bool(limits) and not full.isdisjoint(units(limits))
        if is_one_of_full or (grant.request.queue, limits) in overtaking or grant.request in limited_by_slot:
            full.difference_update(units(limits))
            yield grant


def _waiting(queue: RequestQueue) -> list[PendingRequest]:
    return [pending for pending in queue.requests if pending.left and not isinstance(pending.reason, reasons.NoMatch)]


def _overtaking(queue: RequestQueue) -> set[tuple[Queue, str]]:
    """The claims, by queue and limits, that a waiting job could reuse ahead of a more urgent one that cannot."""
    priorities = defaultdict(list)
    for pending in _waiting(queue):
        priorities[pending.request.queue, pending.limits or ""].append(pending.request.priority)
    most_urgent = sorted(((max(each), key) for key, each in priorities.items()), reverse=True)[:2]
    return {
        key
        for key, each in priorities.items()
        if any(rival != key and priority > min(each) for priority, rival in most_urgent)
    }
