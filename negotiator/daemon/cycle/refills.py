"""Plans again between cycles, as soon as room appears, from the request lists that are kept in memory.

A refill evicts nothing, wakes no machine, sends no rejection, and is no cycle for stock's ads and log lines.
"""

import asyncio
import contextlib
import math
import time
from collections.abc import Callable, Coroutine

import structlog

from negotiator.daemon.cycle import planning
from negotiator.daemon.cycle.context import Memory, Setup
from negotiator.daemon.cycle.preparation_time import PreparationTime
from negotiator.daemon.cycle.schedds.delivery import Delivery
from negotiator.daemon.cycle.schedds.match_log import MatchLog
from negotiator.daemon.cycle.schedds.request_list import RequestList
from negotiator.daemon.cycle.schedds.significant import attributes_of
from negotiator.insight.cycle import FinishedCycle
from negotiator.matching.table import Tables
from negotiator.matchmaker.pace import Cost, wait_after
from negotiator.planning.values.plan import Handover, Plan
from negotiator.planning.values.snapshot import Snapshot
from protocol.errors import ProtocolError
from protocol.lines import forget_lines

_FOLLOW_UP_INTERVAL = 0.25
_PLANNING_SECONDS = 5
"""Requests that a refill has not looked at by then are the first in the next plan."""
_READING_SECONDS = 0.5
_LONGEST_WAIT = 15
_SECONDS_AFTER_FAILURE = 5


class Refills:
    setup: Setup

    def __init__(
        self, memory: Memory, on_refill: Callable[[FinishedCycle], None], ask_for_cycle: Callable[[], None]
    ) -> None:
        self._memory, self._on_refill, self._tables = memory, on_refill, Tables()
        self._ask_for_cycle = ask_for_cycle
        self._tasks: set[asyncio.Task[None]] = set()
        self._being_read: set[RequestList] = set()
        self._cycle_planned = asyncio.Event()
        self._last_cycle, self._last_observed, self._last_change = -math.inf, -math.inf, time.monotonic()
        self._has_later_grants = self._has_failed = False
        self._cost = Cost()

    def cycle_planned(self, plan: Plan) -> None:
        self._last_cycle = self._last_observed = time.monotonic()
        if plan.grants:
            self._last_change = self._last_cycle
        self._follow(plan)
        self._cycle_planned.set()

    async def run(self) -> None:
        while True:
            self._cycle_planned.clear()
            wait = self._wait() if self._is_watching() or self._is_following_up() else None
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._cycle_planned.wait(), wait)
            if not self._cycle_planned.is_set():
                await self._try_refill()

    async def follow_up(self) -> None:
        """Only finish what the last cycle began."""
        while self._is_following_up():
            await asyncio.sleep(self._wait())
            await self._try_refill()

    def close(self) -> None:
        for task in self._tasks:
            task.cancel()

    def _is_watching(self) -> bool:
        settings, memory = self.setup.settings, self._memory
        if not (settings.refill_interval and settings.budgets.follow_up):
            return False
        lists = memory.gatherer.lists.values()
        is_waiting = any(each.due < math.inf or any(each.matchable()) for each in lists)
        return is_waiting or bool(self._tasks or memory.matchmaker.in_flight.flights)

    def _is_following_up(self) -> bool:
        memory = self._memory
        is_unfinished = self._has_later_grants or self._tasks or memory.has_news
        is_unfinished = is_unfinished or any(each.is_stale for each in memory.gatherer.lists.values())
        return bool(is_unfinished) and time.monotonic() < self._last_cycle + self.setup.settings.budgets.follow_up

    def _wait(self) -> float:
        interval = self.setup.settings.refill_interval or _FOLLOW_UP_INTERVAL
        wait = min(wait_after(self._cost, interval, time.monotonic() - self._last_change), max(interval, _LONGEST_WAIT))
        return max(wait, _SECONDS_AFTER_FAILURE * self._has_failed)

    async def _try_refill(self) -> None:
        log, has_failed = structlog.get_logger(), True
        try:
            async with self._memory.planning:
                await self._refill()
            has_failed = False
        except ProtocolError as error:
            (log.debug if self._has_failed else log.warning)(f"No refills until the collector answers: {error}")
        except Exception:
            log.exception("Aborting a refill after an internal error")
        finally:
            self._has_failed = has_failed
            forget_lines()

    async def _refill(self) -> None:
        setup, memory = self.setup, self._memory
        started, cpu = time.monotonic(), time.process_time()
        self._read_due_lists()
        if memory.newcomers.take_turn():
            self._start(self._look_for_newcomers())
        if self._tasks and any(each.is_stale for each in self._being_read):
            # A plan on a list that is known to be wrong would be withdrawn again.
            await asyncio.wait(self._tasks, timeout=_READING_SECONDS)
            started, cpu = time.monotonic(), time.process_time()
        has_changed = await setup.feed.look(memory.claim_ids)
        # The collector cannot have worked while we did.
        asked = max(0, time.monotonic() - started - (time.process_time() - cpu))
        is_due = started - self._last_observed >= 1 and memory.matchmaker.is_due(memory.clock.now())
        if has_changed or memory.has_news:
            self._last_change = started
        if has_changed or memory.has_news or is_due:
            self._last_observed = started
            planning.observe(setup, memory)
            await self._plan()
            busy_wait = wait_after(Cost(time.process_time() - cpu, asked), setup.settings.refill_interval, 0)
            memory.matchmaker.note_refill(time.monotonic() - started + busy_wait)
        self._cost = Cost(time.process_time() - cpu, asked)

    async def _plan(self) -> None:
        setup, memory = self.setup, self._memory
        requests = [request for each in memory.gatherer.for_refill() for request in each.matchable()]
        self._has_later_grants = memory.has_news = False
        if not requests:
            return
        started, snapshot = time.time(), planning.take_snapshot(setup, memory, requests, may_wake=False)
        time_left = PreparationTime(time.monotonic() + _PLANNING_SECONDS, setup.settings.budgets.submitter)
        plan, matches = await planning.make_plan(snapshot, setup.policy.without_preemption(), self._tables, time_left)
        memory.matchmaker.finish(plan)
        delivery = Delivery(setup, memory, memory.negotiations(setup), MatchLog(snapshot.standings))
        delivery.reserve(plan, matches)
        self._follow(plan)
        self._start(self._deliver(delivery, started, snapshot, plan))

    async def _deliver(self, delivery: Delivery, started: float, snapshot: Snapshot, plan: Plan) -> None:
        policy = self.setup.policy.without_preemption()
        await delivery.run(lists_are_new=False)
        self._on_refill(FinishedCycle(started, time.time() - started, policy, snapshot, plan, delivery.delivered, {}))

    async def _look_for_newcomers(self) -> None:
        with contextlib.suppress(ProtocolError):  # The next refill reports a collector that does not answer.
            if await self._memory.newcomers.look(self.setup.collectors, self.setup.settings):
                self._ask_for_cycle()

    def _follow(self, plan: Plan) -> None:
        self._has_later_grants = any(grant.handover is Handover.LATER for grant in plan.grants)
        self._read(self._memory.gatherer.worth_reading_deeper(plan), deeper=True)
        self._prepare_backfill(plan)

    def _prepare_backfill(self, plan: Plan) -> None:
        """Learn when the jobs on held machines end, and then which waiting jobs would end before them."""
        memory, expression = self._memory, self.setup.policy.reserving.run_time
        if not expression:
            return

        async def read() -> None:
            run_times = await memory.run_times.read(plan.reservations, expression, memory.clock.now())
            memory.has_news |= run_times != memory.matchmaker.reservations.run_times
            memory.matchmaker.reservations.run_times = run_times

        if memory.run_times.is_due(plan.reservations):
            self._start(read())
        if any(each.backfill_until for each in plan.reservations) and not memory.gatherer.significant.of_run_time:
            memory.gatherer.significant.of_run_time = attributes_of(expression)
            for listed in memory.gatherer.lists.values():
                listed.is_stale = True
                listed.read_again()

    def _read_due_lists(self) -> None:
        memory = self._memory
        in_doubt, now = memory.matchmaker.in_flight.in_doubt(memory.clock.now()), time.monotonic()
        for queue in in_doubt & memory.gatherer.lists.keys():
            memory.gatherer.lists[queue].read_again()
        self._read([each for each in memory.gatherer.for_refill() if each.due <= now], deeper=False)

    def _read(self, lists: list[RequestList], deeper: bool) -> None:
        """In the background, each schedd by itself."""

        async def read(own: list[RequestList]) -> None:
            memory = self._memory
            try:
                if deeper:
                    if await memory.gatherer.read_deeper(memory.negotiations(self.setup), own):
                        memory.has_news = True
                else:
                    await memory.gatherer.read_again(memory.negotiations(self.setup), own)
                    memory.has_news = True
            finally:
                self._being_read.difference_update(own)

        by_schedd: dict[str, list[RequestList]] = {}
        for each in lists:
            if each not in self._being_read:
                self._being_read.add(each)
                by_schedd.setdefault(each.submitter.queue.address, []).append(each)
        for own in by_schedd.values():
            self._start(read(own))

    def _start(self, work: Coroutine[None, None, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._ended)

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            structlog.get_logger().error("A refill has failed with an internal error", exc_info=error)
