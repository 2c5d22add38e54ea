"""One cycle, from top to bottom."""

import asyncio
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import structlog

from negotiator.daemon.cycle.clock import Clock
from negotiator.daemon.cycle.collector.claim_ids import ClaimIds
from negotiator.daemon.cycle.collector.slot_feed import SlotFeed
from negotiator.daemon.cycle.collector.submitters import Submitter, fetch_submitter_ads, read_submitters
from negotiator.daemon.cycle.preparation_time import PreparationTime
from negotiator.daemon.cycle.report import CycleReport, Pass
from negotiator.daemon.cycle.schedds import match_log
from negotiator.daemon.cycle.schedds.delivery import Delivery, Depot
from negotiator.daemon.cycle.schedds.gathering import Gatherer, RequestList
from negotiator.daemon.cycle.schedds.negotiations import Negotiations
from negotiator.daemon.cycle.schedds.significant import significant_attributes
from negotiator.daemon.cycle.schedds.startds import Announcer
from negotiator.daemon.cycle.settings import CycleSettings
from negotiator.matching.language.external import Formulas
from negotiator.matching.single.evaluate import evaluate
from negotiator.matching.table import Tables
from negotiator.matchmaker.matchmaker import Matchmaker, Patience
from negotiator.planning import planner
from negotiator.planning.values.plan import Grant, Plan
from negotiator.planning.values.policy import Policy
from negotiator.planning.values.reasons import OutOfTime
from negotiator.planning.values.slots import Slot, SlotKey
from negotiator.planning.values.snapshot import JobId, Snapshot
from protocol.ad import Ad
from protocol.collector import Collectors
from protocol.errors import ProtocolError
from protocol.negotiate import Schedds

_MOST_PASSES = 3


@dataclass(frozen=True, slots=True)
class Setup:
    """What follows from one configuration."""

    name: str
    policy: Policy
    settings: CycleSettings
    collectors: Collectors
    feed: SlotFeed
    announcer: Announcer


@dataclass(frozen=True, slots=True)
class Memory:
    """What cycles hand on to each other, whatever the configuration."""

    matchmaker: Matchmaker
    clock: Clock
    claim_ids: ClaimIds
    gatherer: Gatherer
    schedds: Schedds
    formulas: Formulas
    tables: Tables


class Cycle:
    def __init__(self, setup: Setup, memory: Memory, negotiator_ad: Ad) -> None:
        self._setup, self._memory, self._negotiator_ad = setup, memory, negotiator_ad
        self._settings, self._matchmaker = setup.settings, memory.matchmaker
        self._report = CycleReport(setup.policy, started=time.time())
        self._negotiations = Negotiations(memory.schedds, setup.settings, setup.name, self._report)
        self._deadline = time.monotonic() + setup.settings.budgets.cycle
        self._follow_up_deadline: float | None = None
        self._log = structlog.get_logger()

    async def run(self) -> CycleReport:
        report = self._report
        self._log.info("---------- Started Negotiation Cycle ----------")
        with report.timing("whole"):
            slots, submitters = await self._gather_ads()
            self._update_priorities(submitters)
            while True:
                lists = await self._gather_requests(slots, submitters)
                snapshot = self._take_snapshot(slots, lists)
                plan, sound_grants = await self._plan(snapshot)
                withdrawn = await self._deliver(snapshot, plan, sound_grants, lists)
                if not (withdrawn and self._may_plan_again() and (slots := await self._gather_slots_again())):
                    break
            self._matchmaker.finish(report.plan)
        self._log.info("---------- Finished Negotiation Cycle ----------")
        return report

    async def _gather_ads(self) -> tuple[list[Slot], list[Submitter]]:
        self._log.info("Phase 1:  Obtaining ads from collector ...")
        with self._report.timing("slots"):
            ads = await fetch_submitter_ads(self._setup.collectors, self._settings.submitter_constraint)
            slots = await self._setup.feed.slots(self._memory.claim_ids)
            submitters = read_submitters(ads, self._settings)
        self._log.info(f"Got ads: {len(ads) + len(slots)} public and {len(self._memory.claim_ids)} private")
        self._log.info(f"Public ads include {len(ads)} submitter, {len(slots)} startd")
        self._report.idle_jobs = {each.queue: each.idle_jobs for each in submitters}
        return slots, submitters

    async def _gather_slots_again(self) -> list[Slot]:
        try:
            return await self._setup.feed.slots(self._memory.claim_ids)
        except ProtocolError as error:
            self._log.warning(f"  No further pass in this cycle: {error}")
            return []

    def _update_priorities(self, submitters: Sequence[Submitter]) -> None:
        self._log.info("Phase 2:  Performing accounting ...")
        with self._report.timing("accounting"):
            self._matchmaker.update_priorities(self._memory.clock.now())
            self._matchmaker.ledger.enrol(each.queue.submitter for each in submitters)

    async def _gather_requests(self, slots: Sequence[Slot], submitters: Sequence[Submitter]) -> list[RequestList]:
        self._log.info("Phase 3:  Sorting submitter ads by priority ...")
        schedds = self._memory.schedds
        schedds.timeout, schedds.cache_size = self._settings.gathering_timeout, self._settings.socket_cache_size
        schedds.retain(each.queue.address for each in submitters)
        if not (slots and any(each.idle_jobs for each in submitters)):
            return []
        with self._report.timing("requests"):
            arguments = slots, self._setup.policy, self._settings, self._memory.formulas
            self._negotiations.significant = await asyncio.to_thread(significant_attributes, *arguments)
            delivered = Counter(grant.request.queue for grant in self._report.delivered)
            idle = {each.queue: each.idle_jobs - delivered[each.queue] for each in submitters}
            return await self._memory.gatherer.gather(self._negotiations, submitters, idle)

    def _take_snapshot(self, slots: Sequence[Slot], lists: Sequence[RequestList]) -> Snapshot:
        claim_ids, outcomes, settings = self._memory.claim_ids, self._matchmaker.outcomes, self._settings
        with self._report.timing("accounting"):
            now = self._memory.clock.now()
            may_guess = len(self._report.passes) + 1 < _MOST_PASSES
            requests = [each for listed in lists for each in (listed.estimated() if may_guess else listed.offered)]
            patience = Patience(settings.match_timeout, settings.back_off)
            for refusal in self._matchmaker.observe(slots, requests, claim_ids.renewed(), now, patience):
                match_log.log_refusal(refusal)
            claim_ids.forget_spent(except_on={match.slot for match in outcomes.in_flight if match.acknowledged})
            unclaimable = [slot.key for slot in slots if not claim_ids.can_claim(slot)]
            return self._matchmaker.snapshot(unclaimable + self._shutting_down(slots, now), now)

    async def _plan(self, snapshot: Snapshot) -> tuple[Plan, list[Grant]]:
        """The plan, and those of its grants that pass the independent check."""
        self._log.info(f"Phase 4.{len(self._report.passes) + 1}:  Negotiating with schedds ...")
        # However long a schedd kept us waiting, the others' requests must be looked at.
        self._deadline = max(self._deadline, time.monotonic() + self._settings.budgets.cycle / 2)
        policy, make_table = self._setup.policy, self._memory.tables
        time_left = PreparationTime(self._deadline, self._settings.budgets.submitter)
        with self._report.timing("matching"):
            try:
                plan, faults = await asyncio.to_thread(
                    planner.checked_plan, snapshot, policy, make_table, time_left.allows
                )
            except asyncio.CancelledError:
                time_left.deadline = 0  # The thread cannot be cancelled, but it can run out of time.
                raise
        self._report.passes.append(Pass(snapshot, plan))
        match_log.log_plan(plan, faults)
        for rejection in plan.rejections:
            if isinstance(rejection.reason, OutOfTime):
                self._negotiations.cut_short(rejection.request.queue, time_left.knob_that_refused(rejection.request))
        unsound = {fault.grant.slot.key for fault in faults}
        return plan, [grant for grant in plan.grants if grant.slot.key not in unsound]

    async def _deliver(
        self, snapshot: Snapshot, plan: Plan, grants: Sequence[Grant], lists: Sequence[RequestList]
    ) -> int:
        """Returns the number of matches that could not be sent."""
        self._memory.schedds.timeout = self._settings.timeout
        if self._follow_up_deadline is None:
            self._follow_up_deadline = min(self._deadline, time.monotonic() + self._settings.budgets.follow_up)
        depot = Depot(self._setup.feed, self._memory.claim_ids, self._setup.announcer.announce, self._charge)
        delivery = Delivery(self._negotiations, lists, depot, match_log.MatchLog(snapshot.standings))
        with self._report.timing("matching"):
            await delivery.run(grants, plan.rejections, self._follow_up_deadline)
        return delivery.withdrawn

    def _charge(self, grant: Grant, job: JobId | None, acknowledged: bool) -> None:
        self._matchmaker.sent(grant, job, self._memory.clock.now(), acknowledged)
        if acknowledged:
            self._report.delivered.append(grant)
            self._memory.gatherer.note_match(grant.request.queue)

    def _may_plan_again(self) -> bool:
        return len(self._report.passes) < _MOST_PASSES and time.monotonic() < self._deadline

    def _shutting_down(self, slots: Sequence[Slot], now: int) -> list[SlotKey]:
        ahead = evaluate(self._settings.shutdown_threshold or "0", self._negotiator_ad, None, now)
        if not isinstance(ahead, int | float) or not 0 < ahead < 2**31:
            return []
        test = "MY.DaemonShutdown =?= true || MY.DaemonShutdownFast =?= true"
        return [slot.key for slot in slots if evaluate(test, slot.ad, None, now + int(ahead))]
