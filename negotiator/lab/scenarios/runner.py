"""Plays a scenario's steps on a testbed."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Protocol

from negotiator.config.config import Config, ConfigError
from negotiator.config.policy import policy_from
from negotiator.lab.errors import LabError, ToolError
from negotiator.lab.pool import Negotiator
from negotiator.lab.progress import Progress
from negotiator.lab.scenarios.checks import Check, check
from negotiator.lab.scenarios.format import (
    Arrival,
    Conditions,
    Pause,
    Range,
    Reconfigure,
    Remove,
    Reprioritize,
    Scenario,
    Step,
    Submit,
    SwitchNegotiator,
    Wait,
)
from negotiator.lab.scenarios.outcome import Outcome, summarize
from negotiator.lab.scenarios.report import Report
from negotiator.lab.scenarios.timeline import Batch, Timeline
from negotiator.planning.values.wording import span

QUIET_CYCLES = 4
QUIET_SECONDS = 10
"""A pool in which no job has started or stopped for both of these has come to rest."""
_PROGRESS_SECONDS = 0.2


class Testbed(Protocol):
    """A pool, real or not, set up with a scenario's slots, accounts and configuration. Its negotiator is held."""

    timeline: Timeline

    def config(self) -> Config:
        """The configuration as the negotiator now sees it."""

    def start_negotiator(self) -> None: ...

    def switch_negotiator(self, on: bool) -> None:
        """Stop the negotiator that has been started, or let it run again."""

    def submit(self, batch: Batch) -> None: ...

    def reprioritize(self, batch: Batch, priority: int) -> None: ...

    def remove(self, batch: Batch) -> None: ...

    def reconfigure(self, lines: str) -> None: ...

    def advance(self) -> None:
        """Let a little time pass, and bring the timeline's clock, runs and cycles up to date."""

    def hopeless(self) -> dict[Batch, str]:
        """The waiting batches that the negotiator says no slot can ever take, with its reason."""


class Backend(Protocol):
    """Makes testbeds."""

    @property
    def name(self) -> str: ...

    def testbed(self, scenario: Scenario, negotiator: Negotiator) -> AbstractContextManager[Testbed]: ...


def compare(scenario: Scenario, backend: Backend, negotiators: Sequence[Negotiator], progress: Progress) -> Report:
    """Play the scenario under each negotiator in turn, on a fresh testbed."""

    def side(negotiator: Negotiator) -> Outcome:
        activity = f"Running {scenario.name} on {backend.name} ({negotiator})"
        progress(f"{activity}: starting the pool")
        try:
            with backend.testbed(scenario, negotiator) as testbed:
                return play(scenario, testbed, lambda state: progress(f"{activity}: {state}"))
        except ConfigError as error:
            raise LabError(f"{scenario.file}: config: {error}") from None

    return Report(scenario, backend.name, {negotiator: side(negotiator) for negotiator in negotiators})


def play(
    scenario: Scenario,
    testbed: Testbed,
    progress: Progress = lambda state: None,
    patience: float = 1,
    cycles: int | None = None,
) -> Outcome:
    """Jobs submitted ahead of any other step all meet the first cycle. `patience` stretches every time to give up.

    With `cycles`, the run lasts that many, in place of the scenario's `measure` or `watch`.
    """
    policy_from(testbed.config())  # Finds a bad knob now, and the same way for every negotiator.
    testbed.timeline.measured = scenario.measure
    player = _Player(scenario, testbed, progress, patience, deque(scenario.arrivals()))
    has_arrivals = bool(player.arrivals)
    player.let_arrive(until=0)
    for number, step in enumerate(scenario.step, 1):
        try:
            player.take(number, step)
        except ToolError as error:
            raise ToolError(f"{scenario.file}: step[{number}]: {error}") from None
    if cycles:
        player.last(cycles)
    elif scenario.measure:
        player.wait_until(scenario.measure.high)
    elif has_arrivals and all("seconds" in s.model_fields_set for s in scenario.step if isinstance(s, Submit)):
        player.finish_all_jobs()
    else:
        player.watch()
    checks = [*player.missed, *check(scenario.expect, testbed.timeline)]
    return summarize(scenario, testbed.config(), testbed.timeline, checks, testbed.hopeless())


@dataclass(slots=True)
class _Player:
    scenario: Scenario
    testbed: Testbed
    progress: Progress
    patience: float
    arrivals: deque[Arrival]
    """Those that are yet to come."""
    missed: list[Check] = field(default_factory=list)
    """What steps waited for in vain."""
    _next_report: float = 0

    @property
    def timeline(self) -> Timeline:
        return self.testbed.timeline

    def take(self, number: int, step: Step) -> None:
        timeline = self.timeline
        if isinstance(step, Submit) and step.per_hour:
            return
        if step.at or not isinstance(step, Submit):
            self.wait_until(step.at)
        match step:
            case Submit():
                for user in step.users:
                    lengths = step.lengths(seed=f"{self.scenario.seed} {number} {user}")
                    timeline.batches.append(Batch(user, step, timeline.now, lengths))
                    self.testbed.submit(timeline.batches[-1])
            case Reprioritize():
                for batch in self._batches(step.reprioritize):
                    self.testbed.reprioritize(batch, step.priority)
                    batch.reprioritized = timeline.now
            case Remove():
                for batch in self._batches(step.remove):
                    batch.removed = timeline.now
                    self.testbed.remove(batch)
            case Reconfigure():
                self.testbed.reconfigure(step.config)
                timeline.reconfigured = timeline.now
            case SwitchNegotiator():
                self.testbed.switch_negotiator(step.negotiator == "on")
            case Wait():
                self._pause(number, step.wait)

    def let_arrive(self, until: float) -> None:
        while self.arrivals and self.arrivals[0].at <= until:
            arrival = self.arrivals.popleft()
            self.timeline.batches.append(Batch(arrival.submitter, arrival.step, self.timeline.now, [arrival.seconds]))
            self.testbed.submit(self.timeline.batches[-1])

    def finish_all_jobs(self) -> None:
        """Or until nothing runs and nothing more starts. Means are then taken up to the last job's end."""
        self._start()
        timeline = self.timeline
        self._advance_until(lambda: not self.arrivals)
        jobs, since, last = sum(len(batch.lengths) for batch in timeline.batches), timeline.now, 0

        def is_over() -> bool:
            nonlocal last
            if last < len(timeline.runs) and timeline.runs[last].end > timeline.now:
                return False
            running = next(
                (at for at in reversed(range(len(timeline.runs))) if timeline.runs[at].end > timeline.now), None
            )
            if running is not None:
                last = running
                return False
            quiet_since = max(since, timeline.last_change())
            has_ended = sum(not run.preempted for run in timeline.runs) >= jobs
            return has_ended or self._lasted(quiet_since, QUIET_SECONDS * self.patience, QUIET_CYCLES)

        self._advance_until(is_over)
        timeline.measured = Range(0, timeline.last_change() - timeline.origin)

    def wait_until(self, seconds: float) -> None:
        """Counted from the start of the first cycle."""
        self._start()
        self._advance_until(lambda: self.timeline.now >= self.timeline.origin + seconds)

    def watch(self) -> None:
        """Go on until the expectation has stayed true for a while, or there is no more hope of it."""
        self._start()
        self._advance_until(lambda: not self.arrivals)
        watch, expect = self.scenario.watch, self.scenario.expect
        began = true_since = self.timeline.now

        def decided() -> bool:
            nonlocal true_since
            if self._unmet(expect):
                true_since = self.timeline.now
                return self._hopeless(began)
            return self._lasted(true_since, watch.seconds, watch.cycles)

        self._advance_until(decided)

    def last(self, cycles: int) -> None:
        self._start()
        self._advance_until(lambda: len(self.timeline.cycles) >= cycles)

    def _start(self) -> None:
        if not self.timeline.cycles:
            self.testbed.start_negotiator()
            self._advance_until(lambda: bool(self.timeline.cycles))

    def _pause(self, number: int, pause: Pause) -> None:
        began = self.timeline.now
        self._advance_until(lambda: self._lasted(began, pause.seconds, pause.cycles))
        resumed = self.timeline.now
        self._advance_until(lambda: not self._unmet(pause) or self._hopeless(resumed))
        self.missed += [replace(miss, what=f"{miss.what}, in step {number}") for miss in self._unmet(pause)]

    def _batches(self, selector: str) -> list[Batch]:
        return [batch for batch in self.timeline.batches if batch.among(selector)]

    def _unmet(self, conditions: Conditions) -> list[Check]:
        return [result for result in check(conditions, self.timeline) if not result.met]

    def _lasted(self, since: float, seconds: float, cycles: int) -> bool:
        return self.timeline.now - since >= seconds and self.timeline.cycles_since(since) >= cycles

    def _hopeless(self, since: float) -> bool:
        quiet_since = max(since, self.timeline.last_change())
        at_rest = self._lasted(quiet_since, QUIET_SECONDS * self.patience, QUIET_CYCLES)
        return at_rest or self.timeline.now - since >= self.scenario.watch.timeout * self.patience

    def _advance_until(self, done: Callable[[], bool]) -> None:
        while not done():
            self.testbed.advance()
            timeline = self.timeline
            if timeline.cycles:
                self.let_arrive(until=timeline.now - timeline.origin)
            if time.monotonic() >= self._next_report:
                self._next_report = time.monotonic() + _PROGRESS_SECONDS
                to_come = f", {len(self.arrivals)} yet to arrive" if self.arrivals else ""
                self.progress(f"{span(timeline.now - timeline.origin)}, {len(timeline.runs)} jobs started{to_come}")
