"""What happened on a testbed. Times are seconds on the testbed's own clock."""

import math
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass, field

from negotiator.lab.scenarios.format import ALL, Range, Submit, selects


@dataclass(eq=False, slots=True)
class Batch:
    """The jobs that one step queued for one submitter."""

    submitter: str
    step: Submit
    submitted: float
    lengths: list[float]
    """How long each job runs, in seconds."""
    reprioritized: float | None = None
    removed: float = math.inf

    def among(self, selector: str) -> bool:
        return selects(selector, self.submitter, self.step.name)


@dataclass(slots=True)
class Run:
    """One stay of a job on a slot."""

    batch: Batch
    job: int
    """The job's number within its batch."""
    slot: str
    """The static or partitionable slot, such as `slot1@node1`."""
    cpus: int
    """Of the static or dynamic slot: what the job is charged for."""
    start: float
    end: float = math.inf
    preempted: bool = False
    slot_class: str | None = None
    """Known only in a simulation."""

    def active(self, time: float) -> bool:
        return self.start <= time < self.end


@dataclass(slots=True)
class Cycle:
    start: float
    end: float = math.inf
    matches: int = 0
    """With those of the refills before the next cycle."""
    passes: int = 0


@dataclass(slots=True)
class Timeline:
    now: float = 0
    reconfigured: float = 0
    measured: Range | None = None
    """The seconds after `origin` over which means are taken, if not the whole run."""
    batches: list[Batch] = field(default_factory=list)
    runs: list[Run] = field(default_factory=list)
    cycles: list[Cycle] = field(default_factory=list)

    @property
    def origin(self) -> float:
        """The start of the first cycle, from which steps and reports count time."""
        return self.cycles[0].start if self.cycles else self.now

    @property
    def window(self) -> Range:
        """The part of the measured time that has passed."""
        begin, end = self.measured or (0, math.inf)
        return Range(min(self.origin + begin, self.now), min(self.origin + end, self.now))

    def runs_of(self, selector: str) -> list[Run]:
        chosen = {batch for batch in self.batches if batch.among(selector)}
        return [run for run in self.runs if run.batch in chosen]

    def running(self, selector: str = ALL) -> list[Run]:
        return [run for run in self.runs_of(selector) if run.active(self.now)]

    def cycles_since(self, time: float) -> int:
        """Cycles that began at `time` or later, and have ended."""
        first = bisect_left(self.cycles, time, key=lambda cycle: cycle.start)
        return sum(cycle.end <= self.now for cycle in self.cycles[first:])

    def last_change(self) -> float:
        """When a job last started or stopped."""
        return max((run.start if run.end == math.inf else run.end for run in self.runs), default=self.origin)


def peak(holdings: Iterable[tuple[Run, float]], since: float = 0) -> float:
    """The most that the runs held together, at any start from `since` on."""
    changes = sorted(change for run, held in holdings for change in ((run.start, held), (run.end, -held)))
    level = highest = 0.0
    for time, amount in changes:
        level = round(level + amount, 9)
        if amount > 0 and time >= since:
            highest = max(highest, level)
    return highest
