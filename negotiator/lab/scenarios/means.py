"""Figures over time: how much a set of jobs held on average, and how long they waited."""

import statistics
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from negotiator.lab.scenarios.format import Range
from negotiator.lab.scenarios.timeline import Batch, Run, Timeline


@dataclass(frozen=True, slots=True)
class Waits:
    """A job waits from its submission, or from the first cycle if that is later, until it first starts."""

    started_jobs: int
    waiting_jobs: int
    first_seconds: float | None
    """From the first submission to the first start."""
    mean_seconds: float | None
    median_seconds: float | None
    longest_seconds: float | None
    """The only figure that also counts the jobs that are still waiting."""


def held_seconds(holdings: Iterable[tuple[Run, float]], window: Range) -> float:
    """The amount that each run holds, times the seconds for which it ran within the window."""
    return sum(held * max(0, min(run.end, window.high) - max(run.start, window.low)) for run, held in holdings)


def mean_held(holdings: Iterable[tuple[Run, float]], window: Range) -> float:
    if window.low == window.high:
        return sum(held for run, held in holdings if run.active(window.high))
    return round(held_seconds(holdings, window) / (window.high - window.low), 2)


def waits_of(batches: Sequence[Batch], runs: Iterable[Run], timeline: Timeline) -> Waits:
    """`runs` are those of the batches."""
    queued = {batch: max(batch.submitted, timeline.origin) for batch in batches}
    starts: dict[tuple[Batch, int], float] = {}
    for run in runs:
        starts.setdefault((run.batch, run.job), run.start)
    waits = [max(0, start - queued[batch]) for (batch, _), start in starts.items()]
    started = Counter(batch for batch, _ in starts)
    waiting = {batch: left for batch in batches if (left := len(batch.lengths) - started[batch])}
    waiting = {batch: left for batch, left in waiting.items() if timeline.now < batch.removed}
    every_wait = waits + [timeline.now - queued[batch] for batch in waiting]
    return Waits(
        started_jobs=len(waits),
        waiting_jobs=sum(waiting.values()),
        first_seconds=round(max(0, min(starts.values()) - min(queued.values())), 1) if waits else None,
        mean_seconds=round(statistics.fmean(waits), 1) if waits else None,
        median_seconds=round(statistics.median(waits), 1) if waits else None,
        longest_seconds=round(max(every_wait), 1) if every_wait else None,
    )
