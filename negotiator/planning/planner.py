"""Makes a plan from a snapshot. This is the planner's whole story; each step has a module of its own."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from negotiator.matching.table import SlotTable
from negotiator.planning import check
from negotiator.planning.fair_share import turns
from negotiator.planning.fair_share.division import Division, divide_pool, summed
from negotiator.planning.fair_share.filling import fill, rejections
from negotiator.planning.fair_share.queues import SubmitterQueue, prepare_requests
from negotiator.planning.fair_share.reservations import Reserver
from negotiator.planning.handover.matches import choose_matches
from negotiator.planning.placement.requests import RequestPreparer
from negotiator.planning.placement.search import Searches
from negotiator.planning.state.candidates import MakeTable
from negotiator.planning.state.pool_state import PoolState
from negotiator.planning.values import limits
from negotiator.planning.values.plan import ClassPlan, Match, Plan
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
    divisions = divide_pool(queues, state)
    searches = Searches(state, preparer, [each.for_searches for each in divisions])
    reserver = Reserver(divisions, searches)
    # The three steps that change the state.
    reserver.reserve()
    fill(queues, divisions, searches)
    reserver.backfill()
    reserver.explain()
    grants, matches = choose_matches(queues, searches)
    classes = _class_plans(divisions, matches, state)
    return Plan(
        grants=grants,
        matches=matches,
        rejections=rejections(queues) + late,
        pool_size=state.classes.pool_size,
        quotas=state.classes.quotas,
        sort_keys=divisions[0].tree.sort_keys,
        shares=summed([each.shares for each in classes.values()], queues, state),
        limits_in_use={each.name: used for each, used in state.usage.committed.items() if each.kind == "limit"},
        carries={} if state.classes.are_in_use else classes[""].carries,
        passed_over={} if state.classes.are_in_use else classes[""].passed_over,
        candidates=len(state.candidates.slots),
        leaves_room=bool(state.free.any()) or any(e.backfill_until and e.idle_cpus for e in state.reserved.values()),
        problems=sorted(set(_problems(queues, state))),
        classes=classes if state.classes.are_in_use else {},
        reservations=list(state.reserved.values()),
        abandoned=reserver.abandoned,
    )


def checked_plan(
    snapshot: Snapshot, policy: Policy, make_table: MakeTable = SlotTable, has_time_for: HasTimeFor = lambda _: True
) -> tuple[Plan, list[check.Fault]]:
    """The plan, and those of its grants that the independent check finds fault with."""
    made = plan(snapshot, policy, make_table, has_time_for)
    return made, check.faults(snapshot, policy, made)


def _class_plans(divisions: Sequence[Division], matches: Sequence[Match], state: PoolState) -> dict[str, ClassPlan]:
    by_class: list[list[Match]] = [[] for _ in divisions]
    for match in matches:
        by_class[state.classes.named(match.slot.slot_class).number].append(match)
    return {
        each.name: ClassPlan(
            each.size,
            each.quotas,
            each.capped,
            division.shares(),
            turns.carries(division, state),
            turns.passed_over(division, own, state),
        )
        for each, division, own in zip(state.classes.all, divisions, by_class, strict=True)
    }


def _problems(queues: Mapping[str, SubmitterQueue], state: PoolState) -> Iterator[str]:
    yield from filter(None, [state.classes.problem])
    yield from map(str, state.candidates.table.problems)
    unreadable = state.policy.capacities.unreadable
    for submitter, queue in queues.items():
        for named in {pending.limits for pending in queue.requests if pending.limits}:
            for entry in limits.malformed(named):
                yield f"{submitter}: {entry!r} is not the name of a concurrency limit, and is ignored"
            yield from (f"{unreadable[n]}; the limit admits no job" for n in limits.units(named) if n in unreadable)
