"""One cycle, from top to bottom."""

import asyncio
import time
from collections.abc import Callable, Sequence

import structlog

from negotiator.daemon.cycle import planning
from negotiator.daemon.cycle.collector.submitters import Submitter, fetch_submitter_ads, read_submitters
from negotiator.daemon.cycle.context import Memory, Setup
from negotiator.daemon.cycle.preparation_time import PreparationTime
from negotiator.daemon.cycle.report import CycleReport, Stopwatch
from negotiator.daemon.cycle.schedds import match_log
from negotiator.daemon.cycle.schedds.constraints import not_too_large
from negotiator.daemon.cycle.schedds.delivery import Delivery
from negotiator.daemon.cycle.schedds.rejections import send_rejections
from negotiator.daemon.cycle.schedds.significant import significant_attributes
from negotiator.planning.values.plan import Grant, Plan
from negotiator.planning.values.reasons import NoMatch, OutOfTime
from negotiator.planning.values.snapshot import Snapshot

_UNDISTURBED_SECONDS = 2
"""For how long refills wait while a cycle gathers requests. After that they go on beside it."""


class Cycle:
    def __init__(self, setup: Setup, memory: Memory, on_planned: Callable[[Plan], None]) -> None:
        self._on_planned = on_planned
        self._setup, self._memory, self._settings = setup, memory, setup.settings
        self._negotiations, self._watch = memory.negotiations(setup), Stopwatch()
        self._deadline = time.monotonic() + setup.settings.budgets.cycle
        self._log = structlog.get_logger()

    async def run(self) -> CycleReport:
        memory, started = self._memory, time.time()
        self._log.info("---------- Started Negotiation Cycle ----------")
        with self._watch.timing("whole"):
            async with memory.planning:
                submitters = await self._gather_ads()
                self._update_priorities(submitters)
                gathering = asyncio.create_task(self._gather_requests(submitters))
                await asyncio.wait([gathering], timeout=_UNDISTURBED_SECONDS)
                if not gathering.done():
                    await _unlocked(memory.planning, gathering)
                    await self._setup.feed.look(memory.claim_ids)
                gathering.result()
                snapshot, plan, delivery = await self._plan_and_reserve()
            await self._deliver(snapshot, plan, delivery)
        self._log.info("---------- Finished Negotiation Cycle ----------")
        return self._report(started, submitters, snapshot, plan, delivery.delivered)

    async def _gather_ads(self) -> list[Submitter]:
        self._log.info("Phase 1:  Obtaining ads from collector ...")
        with self._watch.timing("slots"):
            ads = await fetch_submitter_ads(self._setup.collectors, self._settings.submitter_constraint)
            slots = await self._setup.feed.slots(self._memory.claim_ids)
            submitters = read_submitters(ads, self._settings)
        self._log.info(f"Got ads: {len(ads) + len(slots)} public and {len(self._memory.claim_ids)} private")
        self._log.info(f"Public ads include {len(ads)} submitter, {len(slots)} startd")
        return submitters

    def _update_priorities(self, submitters: Sequence[Submitter]) -> None:
        self._log.info("Phase 2:  Performing accounting ...")
        with self._watch.timing("accounting"):
            self._memory.matchmaker.update_priorities(self._memory.clock.now())
            self._memory.matchmaker.ledger.enrol(each.queue.submitter for each in submitters)

    async def _gather_requests(self, submitters: Sequence[Submitter]) -> None:
        self._log.info("Phase 3:  Sorting submitter ads by priority ...")
        schedds, gatherer, slots = self._memory.schedds, self._memory.gatherer, self._setup.feed.current
        schedds.timeout, schedds.cache_size = self._settings.gathering_timeout, self._settings.socket_cache_size
        self._memory.run_times.addresses = addresses = {each.queue.address for each in submitters}
        schedds.retain(addresses)
        self._memory.newcomers.note_cycle(submitters)
        if not self._memory.matchmaker.reservations.current:
            gatherer.significant.of_run_time, self._memory.matchmaker.reservations.run_times = (), {}
        with self._watch.timing("requests"):
            if slots and any(each.idle_jobs for each in submitters):
                arguments = slots, self._setup.policy, self._settings, self._memory.formulas
                gatherer.significant.for_all = await asyncio.to_thread(significant_attributes, *arguments)
                gatherer.size_filter = not_too_large(slots)
            await gatherer.gather(self._negotiations, submitters if slots else [])
        schedds.timeout = self._settings.timeout

    async def _plan_and_reserve(self) -> tuple[Snapshot, Plan, Delivery]:
        memory, gatherer = self._memory, self._memory.gatherer
        self._log.info("Phase 4.1:  Negotiating with schedds ...")
        with self._watch.timing("accounting"):
            planning.observe(self._setup, memory)
        snapshot, (plan, matches) = await self._plan()
        # A refill does this as a rule, but it would come too late for a share of the slots that this plan hands out.
        if matches and not plan.leaves_room and (unserved := gatherer.worth_reading_deeper(plan)):
            with self._watch.timing("requests"):
                has_more = await gatherer.read_deeper(self._negotiations, unserved)
            if has_more:
                snapshot, (plan, matches) = await self._plan()
        match_log.log_plan(plan)
        memory.matchmaker.finish(plan)
        self._note_unmatchable(plan)
        delivery = Delivery(self._setup, memory, self._negotiations, match_log.MatchLog(snapshot.standings))
        delivery.reserve(plan, matches)
        return snapshot, plan, delivery

    async def _plan(self) -> tuple[Snapshot, planning.Checked]:
        memory, budgets = self._memory, self._settings.budgets
        with self._watch.timing("accounting"):
            requests = [request for listed in memory.gatherer.lists.values() for request in listed.requests()]
            snapshot = planning.take_snapshot(self._setup, memory, requests, may_wake=True)
        # However long a schedd kept us waiting, the others' requests must be looked at.
        time_left = PreparationTime(max(self._deadline, time.monotonic() + budgets.cycle / 2), budgets.submitter)
        with self._watch.timing("matching"):
            checked = await planning.make_plan(snapshot, self._setup.policy, memory.tables, time_left)
        for rejection in checked.plan.rejections:
            if isinstance(rejection.reason, OutOfTime):
                self._negotiations.cut_short(rejection.request.queue, time_left.knob_that_refused(rejection.request))
        return snapshot, checked

    def _note_unmatchable(self, plan: Plan) -> None:
        lists = self._memory.gatherer.lists
        for listed in lists.values():
            listed.is_planned, listed.unmatchable = True, set()
        for rejection in plan.rejections:
            queue, autocluster = rejection.request.kind
            if isinstance(rejection.reason, NoMatch) and not rejection.reason.unexamined and queue in lists:
                lists[queue].unmatchable.add(autocluster)

    async def _deliver(self, snapshot: Snapshot, plan: Plan, delivery: Delivery) -> None:
        self._on_planned(plan)
        with self._watch.timing("matching"):
            await delivery.run(lists_are_new=True)
            await send_rejections(
                plan, self._memory.gatherer, self._negotiations, match_log.MatchLog(snapshot.standings)
            )

    def _report(
        self, started: float, submitters: Sequence[Submitter], snapshot: Snapshot, plan: Plan, delivered: list[Grant]
    ) -> CycleReport:
        troubles = self._negotiations.troubles
        return CycleReport(
            started=started,
            seconds=self._watch.spent["whole"].seconds,
            policy=self._setup.policy,
            snapshot=snapshot,
            plan=plan,
            delivered=delivered,
            idle_jobs={each.queue: each.idle_jobs for each in submitters},
            failed=troubles.failed,
            out_of_time=troubles.out_of_time,
            partly_read={queue for queue, each in self._memory.gatherer.lists.items() if each.is_partial},
            lease_ends=self._memory.matchmaker.lease_ends(),
            spent=self._watch.spent,
            schedds_out_of_time=troubles.schedds_out_of_time,
        )


async def _unlocked(lock: asyncio.Lock, task: asyncio.Task[None]) -> None:
    lock.release()
    try:
        await task
    finally:
        await lock.acquire()
