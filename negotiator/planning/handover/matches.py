"""Chooses the matches to send now. A claim id carries one match, and a match one queue's grants on one slot."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from negotiator.planning.fair_share.queues import SubmitterQueue
from negotiator.planning.handover.bounds import Bounds
from negotiator.planning.handover.consolidation import consolidated
from negotiator.planning.handover.reuse import single_job_grants
from negotiator.planning.placement.search import Searches
from negotiator.planning.state.pool_state import PoolState
from negotiator.planning.values.plan import Grant, Handover, Match


def choose_matches(queues: Mapping[str, SubmitterQueue], searches: Searches) -> tuple[list[Grant], list[Match]]:
    """Every grant with its handover, and the matches. Both are in the order of the plan."""
    state, grants = searches.state, consolidated(queues, searches)
    runs = sorted(_runs_to_send(grants, state), key=lambda run: run[0].number)
    single = {grant.number for grant in single_job_grants([run[0] for run in runs], queues, state.snapshot)}
    handed: dict[int, Grant] = {}
    matches, bounds = [], Bounds(queues, state)
    for first, *others in runs:
        is_restricted = _can_restrict(first, state)
        if is_restricted and (first.number in single or first.placement.is_backfill):
            first = first._replace(handover=Handover.SINGLE_JOB)
        run = (first, *(grant._replace(handover=Handover.LEFTOVERS) for grant in others))
        matches.append(bounds.bounded(Match(run, is_restricted)))
        handed.update((grant.number, grant) for grant in matches[-1].grants)
    return [handed.get(grant.number) or grant._replace(handover=Handover.LATER) for grant in grants], matches


def _can_restrict(grant: Grant, state: PoolState) -> bool:
    """A slot's own restriction must stand, and a parallel job needs all its matches under one job id."""
    has_its_own = grant.slot.ad.boolean("RestrictToAuthenticatedIdentity")
    return (
        state.policy.restrict_matches and grant.slot.claimable and not (has_its_own or grant.request.queue.is_parallel)
    )


def _runs_to_send(grants: Sequence[Grant], state: PoolState) -> Iterator[list[Grant]]:
    by_slot = defaultdict(list)
    for grant in grants:
        if grant.slot.partitionable:
            by_slot[grant.placement.row].append(grant)
        else:
            yield [grant]
    for row, own in by_slot.items():
        slot, claim_ids = own[0].slot, state.pslots.claim_ids(row)
        if not slot.claimable:
            yield own
        elif claim_ids > 1:
            yield from ([grant] for grant in own[:claim_ids])
        elif claim_ids:
            yield _longest_run(own, state)


def _longest_run(grants: Sequence[Grant], state: PoolState) -> list[Grant]:
    """Of one slot's grants. A schedd puts only jobs that name no limit on leftovers, and minds no run time."""
    runs: dict[object, list[Grant]] = defaultdict(list)
    for grant in grants:
        queue = grant.request.queue
        is_plain = not (grant.claim.limits or grant.placement.is_backfill)
        joins = is_plain and state.pslots.expectations.takes_leftovers(queue.schedd, grant.slot)
        runs[queue if joins else grant.number].append(grant)
    return max(runs.values(), key=len)
