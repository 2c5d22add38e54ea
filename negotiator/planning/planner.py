"""Makes a plan from a snapshot. This is the planner's whole story; each step has a module of its own."""

from collections.abc import Callable, Iterator, Mapping

from negotiator.matching.table import SlotTable
from negotiator.planning import check
from negotiator.planning.fair_share import turns
from negotiator.planning.fair_share.division import divide_pool
from negotiator.planning.fair_share.filling import fill
from negotiator.planning.fair_share.queues import SubmitterQueue, prepare_requests
from negotiator.planning.handover.matches import choose_matches
from negotiator.planning.placement.requests import RequestPreparer
from negotiator.planning.placement.search import Searches
from negotiator.planning.state.candidates import MakeTable
from negotiator.planning.state.pool_state import PoolState
from negotiator.planning.values import limits
from negotiator.planning.values.plan import Plan
from negotiator.planning.values.policy import Policy
from negotiator.planning.values.snapshot import Request, Snapshot

HasTimeFor = Callable[[Request], bool]
"""Asked before each request is first looked at. The requests that it refuses are rejected as OutOfTime."""


def plan(
    snapshot: Snapshot, policy: Policy, make_table: MakeTable = SlotTable, has_time_for: HasTimeFor = lambda _: True
) -> Plan:
    state = PoolState(snapshot, policy, make_table)
    preparer = RequestPreparer(state)
    queues, late = prepare_requests(state, preparer, has_time_for)
    entitlements = divide_pool(queues, state)
    searches = Searches(state, preparer, entitlements.by_party, entitlements.tree.weight)
    rejections = fill(queues, entitlements, searches)  # The only step that changes the state.
    grants, matches = choose_matches(queues, searches)
    return Plan(
        grants=grants,
        matches=matches,
        rejections=rejections + late,
        pool_size=state.pool_size,
        quotas=state.quotas,
        sort_keys=entitlements.tree.sort_keys,
        shares=dict(entitlements.shares(state)),
        limits_in_use={each.name: used for each, used in state.usage.committed.items() if each.kind == "limit"},
        carries=turns.carries(queues, entitlements, state),
        passed_over=turns.passed_over(queues, matches, state),
        candidates=len(state.candidates.slots),
        leaves_room=bool(state.free.any()),
        problems=sorted(set(_problems(queues, state))),
    )


def checked_plan(
    snapshot: Snapshot, policy: Policy, make_table: MakeTable = SlotTable, has_time_for: HasTimeFor = lambda _: True
) -> tuple[Plan, list[check.Fault]]:
    """The plan, and those of its grants that the independent check finds fault with."""
    made = plan(snapshot, policy, make_table, has_time_for)
    return made, check.faults(snapshot, policy, made)


def _problems(queues: Mapping[str, SubmitterQueue], state: PoolState) -> Iterator[str]:
    yield from map(str, state.candidates.table.problems)
    unreadable = state.policy.capacities.unreadable
    for submitter, queue in queues.items():
        for named in {pending.limits for pending in queue.requests if pending.limits}:
            for entry in limits.malformed(named):
                yield f"{submitter}: {entry!r} is not the name of a concurrency limit, and is ignored"
            yield from (f"{unreadable[n]}; the limit admits no job" for n in limits.units(named) if n in unreadable)
