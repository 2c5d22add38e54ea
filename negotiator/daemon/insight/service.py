"""Answers about the last cycle. They are worked out in one thread of their own, so none holds up the event loop."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import structlog

from negotiator.daemon.cycle.report import CycleReport
from negotiator.daemon.insight.job_search import VisitorsSearches
from negotiator.daemon.settings import Settings
from negotiator.daemon.state import State
from negotiator.insight.answers import CycleSummary, Explanation, MachineUse, Status
from negotiator.insight.cycle import FinishedCycle
from negotiator.insight.errors import Unavailable, Unknown
from negotiator.insight.history import History
from negotiator.insight.jobs import Job
from negotiator.insight.machines import machines
from negotiator.insight.questions import Question
from negotiator.insight.recording.knobs import policy_knobs
from negotiator.insight.status import oldest_wait, summarize
from negotiator.insight.trends import Figures, PlanTrends, Series
from negotiator.insight.why import Explainer
from negotiator.planning.values.slots import Slot
from negotiator.web.source import Totals
from protocol.client import Client

MOST_PENDING = 32
MOST_RECORDINGS = 4
"""Each keeps its cycle's ads in memory for as long as its reader takes."""
_RECENT_CYCLES = 20
_LONGEST_DELAY = 60
"""A slot whose ad is older was waiting for a job, and not for a refill."""
_PIECE_BYTES = 256 * 1024
_Answer = TypeVar("_Answer")


@dataclass
class _Latest:
    """What is asked about one cycle is worked out once, and only if it is asked."""

    negotiator: str
    cycle: FinishedCycle
    settings: Settings
    recent: list[CycleSummary]
    history: History

    @cached_property
    def status(self) -> Status:
        return summarize(self.negotiator, self.cycle, self.recent)

    @cached_property
    def machines(self) -> list[MachineUse]:
        return machines(self.cycle)

    @cached_property
    def explainer(self) -> Explainer:
        return Explainer(self.cycle, self.status, self.history, self.settings.user_maps.rename_submitter)


class Insight:
    def __init__(
        self, state: State, with_whole_ads: Callable[[Sequence[Slot]], Awaitable[Sequence[Slot]]], client: Client
    ) -> None:
        self.totals = Totals()
        self._searches = VisitorsSearches(client)
        self._state, self._with_whole_ads = state, with_whole_ads
        self._worker = ThreadPoolExecutor(1, "insight")
        self._pending = self._recordings = 0
        self._report: CycleReport | None = None
        self._aborted = False
        self._last_end = time.monotonic()
        # These four belong to the worker.
        self._trends = PlanTrends()
        self._history = History()
        self._recent: deque[CycleSummary] = deque(maxlen=_RECENT_CYCLES)
        self._latest: _Latest | None = None

    def cycle_ended(self, settings: Settings) -> None:
        """`settings` are those that the cycle began with. One that left no new report was aborted."""
        report, self._last_end = self._state.report, time.monotonic()
        self._aborted = report is self._report
        if report is None or self._aborted:
            self.totals.aborted_cycles += 1
            return
        self._report = report
        self._searches.forget()
        self.totals.cycles += 1
        self.totals.matches += len(report.delivered)
        for phase, spent in report.spent.items():
            self.totals.seconds[phase] += spent.seconds
        self._worker.submit(self._remember, report, settings)

    def refill_ended(self, refill: FinishedCycle) -> None:
        self.totals.refills += 1
        self.totals.matches += len(refill.delivered)
        for match in refill.plan.matches if refill.delivered else ():
            heard = match.slot.ad.integer("LastHeardFrom") or refill.started
            self.totals.refill_delays += 1
            self.totals.refill_delay_seconds += min(max(0, refill.started + refill.seconds - heard), _LONGEST_DELAY)
        self._worker.submit(self._follow, refill)

    def trouble(self) -> str | None:
        """What is wrong with the daemon, if anything."""
        settings, silence = self._state.settings, time.monotonic() - self._last_end
        timing = settings.daemon.timing
        if self._aborted:
            return "the last cycle was aborted; the log says why"
        if silence > timing.interval + timing.cycle_delay + settings.config.integer("NEGOTIATOR_MAX_TIME_PER_CYCLE"):
            return f"no cycle has ended for {silence:.0f} s"
        return None

    async def status(self) -> Status:
        return await self._ask(lambda latest: latest.status)

    async def explain(self, question: Question) -> Explanation:
        return await self._ask(lambda latest: latest.explainer.explain(question))

    async def explain_to_visitor(self, question: Question) -> Explanation:
        """A job that cannot be looked up now is still explained if the last cycle knew it by its id."""
        if isinstance(question, Job) and self._report:
            schedds = {queue.schedd: queue.address for queue in self._report.idle_jobs}
            try:
                question = await self._searches.completed(question, schedds)
            except Unavailable as failure:
                try:
                    return await self.explain(question)
                except Unknown:
                    raise failure from None
        return await self.explain(question)

    async def series(self) -> Series:
        return await self._ask(lambda _: Series.of(self._trends.trends))

    async def sums_over_time(self) -> Figures:
        return await self._ask(lambda _: dict(self._trends.trends.totals))

    async def machines(self) -> list[MachineUse]:
        return await self._ask(lambda latest: latest.machines)

    async def recording(self) -> AsyncGenerator[bytes, None]:
        if self._recordings >= MOST_RECORDINGS:
            raise Unavailable(f"the negotiator is busy with {MOST_RECORDINGS} other recordings")
        self._recordings += 1
        try:
            from negotiator.insight.recording import writer  # Most daemons are never asked for one.

            latest = await self._ask(lambda latest: latest)
            snapshot, plan = latest.cycle.snapshot, latest.cycle.plan
            # A replay may allow the preemption for which the cycle needed no whole ads.
            snapshot = replace(snapshot, slots=await self._with_whole_ads(snapshot.slots))
            parts = writer.write(snapshot, policy_knobs(latest.settings.config, latest.settings.policy.dialect), plan)
            while piece := await asyncio.wrap_future(self._worker.submit(_next_piece, parts)):
                yield piece
        finally:
            self._recordings -= 1

    async def _ask(self, answer: Callable[[_Latest], _Answer]) -> _Answer:
        def work() -> _Answer:
            if self._latest is None:
                raise Unavailable("the negotiator has not finished a cycle yet")
            return answer(self._latest)

        if self._pending >= MOST_PENDING:
            raise Unavailable(f"the negotiator is busy with {MOST_PENDING} other questions")
        self._pending += 1
        try:
            return await asyncio.wrap_future(self._worker.submit(work))
        finally:
            self._pending -= 1

    def _follow(self, planned: FinishedCycle) -> None:
        self._history.add(planned)
        if self._state.settings.http_address:
            self._trends.add(planned.started, planned.snapshot, planned.plan, planned.policy.groups)

    def _remember(self, cycle: FinishedCycle, settings: Settings) -> None:
        try:
            self._follow(cycle)
            if settings.http_address:
                self._trends.note_waits(cycle.summary.waiting_jobs, oldest_wait(cycle.snapshot, cycle.plan))
            self._recent.appendleft(cycle.summary)
            self._latest = _Latest(self._state.name, cycle, settings, list(self._recent), self._history)
        except Exception:
            structlog.get_logger().exception("Answers stay with an earlier cycle after an internal error")


def _next_piece(parts: Iterator[str]) -> bytes:
    piece = bytearray()
    for part in parts:
        piece += part.encode()
        if len(piece) >= _PIECE_BYTES:
            break
    return bytes(piece)
