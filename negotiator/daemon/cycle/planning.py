"""The steps from fetched ads to a checked plan, which cycles and refills share."""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

from negotiator.daemon.cycle.context import Memory, Setup
from negotiator.daemon.cycle.preparation_time import PreparationTime
from negotiator.daemon.cycle.schedds import match_log
from negotiator.matching.single.evaluate import evaluate
from negotiator.matching.table import Tables
from negotiator.planning import planner
from negotiator.planning.values.plan import Match, Plan
from negotiator.planning.values.policy import Policy
from negotiator.planning.values.slots import Slot, SlotKey
from negotiator.planning.values.snapshot import Request, Snapshot


class Checked(NamedTuple):
    plan: Plan
    matches: list[Match]
    """Those that pass the independent check."""


def observe(setup: Setup, memory: Memory) -> None:
    """Settle the matches in flight against the slot ads that were last fetched."""
    matchmaker, claim_ids = memory.matchmaker, memory.claim_ids
    now, patience = memory.clock.now(), setup.settings.patience
    findings = matchmaker.observe(setup.feed.current, claim_ids.renewed(), now, patience, setup.policy.weighing)
    match_log.log_findings(findings)
    claim_ids.forget_spent(except_on={flight.key for flight in matchmaker.in_flight.flights if flight.acknowledged})
    for queue in findings.unsure & memory.gatherer.lists.keys():
        memory.gatherer.lists[queue].read_again()


def take_snapshot(setup: Setup, memory: Memory, requests: Sequence[Request], may_wake: bool) -> Snapshot:
    """`may_wake` says whether sleeping machines are matched."""
    slots, now = setup.feed.current, memory.clock.now()
    withheld = _shutting_down(setup, memory, slots, now) + [
        slot.key for slot in slots if not (may_wake or slot.claimable)
    ]
    memory.has_news = False
    return memory.matchmaker.snapshot(requests, memory.claim_ids.counts(slots) | dict.fromkeys(withheld, 0), now)


async def make_plan(snapshot: Snapshot, policy: Policy, tables: Tables, time_left: PreparationTime) -> Checked:
    """In a thread, so that commands are still answered."""
    try:
        plan, faults = await asyncio.to_thread(planner.checked_plan, snapshot, policy, tables, time_left.allows)
    except asyncio.CancelledError:
        time_left.deadline = 0  # The thread cannot be cancelled, but it can run out of time.
        raise
    match_log.log_faults(faults)
    unsound = {fault.grant.slot.key for fault in faults}
    return Checked(plan, [match for match in plan.matches if match.slot.key not in unsound])


def _shutting_down(setup: Setup, memory: Memory, slots: Sequence[Slot], now: int) -> list[SlotKey]:
    ahead = evaluate(setup.settings.shutdown_threshold or "0", memory.negotiator_ad, None, now)
    if not isinstance(ahead, int | float) or not 0 < ahead < 2**31:
        return []
    test = "MY.DaemonShutdown =?= true || MY.DaemonShutdownFast =?= true"
    return [slot.key for slot in slots if evaluate(test, slot.ad, None, now + int(ahead))]
