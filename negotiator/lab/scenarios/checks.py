"""Holds a timeline against a scenario's conditions."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from negotiator.lab.scenarios.format import Conditions
from negotiator.lab.scenarios.means import mean_held, waits_of
from negotiator.lab.scenarios.timeline import Timeline, peak


@dataclass(frozen=True, slots=True)
class Check:
    what: str
    expected: str
    observed: str
    met: bool


def _running(timeline: Timeline, selector: str) -> float:
    return len(timeline.running(selector))


def _started(timeline: Timeline, selector: str) -> float:
    return len({(run.batch, run.job) for run in timeline.runs_of(selector)})


def _peak(timeline: Timeline, selector: str) -> float:
    return peak((run, 1) for run in timeline.runs_of(selector))


def _preempted(timeline: Timeline, selector: str) -> float:
    return sum(run.preempted for run in timeline.runs_of(selector))


def _overtaken(timeline: Timeline, selector: str) -> float:
    """Other jobs that started after these were queued or reprioritized, and before the first of these started."""
    batches = [batch for batch in timeline.batches if batch.among(selector)]
    since = min((batch.reprioritized or batch.submitted for batch in batches), default=timeline.now)
    until = min((run.start for run in timeline.runs_of(selector)), default=timeline.now)
    return sum(since <= run.start < until for run in timeline.runs)


def _mean_cores(timeline: Timeline, selector: str) -> float:
    return mean_held(((run, run.cpus) for run in timeline.runs_of(selector)), timeline.window)


def _wait(figure: str) -> Callable[[Timeline, str], float]:
    """Where no job has started, the wait has no end."""

    def seconds(timeline: Timeline, selector: str) -> float:
        batches = [batch for batch in timeline.batches if batch.among(selector)]
        waited: float | None = getattr(waits_of(batches, timeline.runs_of(selector), timeline), figure)
        return math.inf if waited is None else waited

    return seconds


_COUNTS: dict[str, tuple[str, Callable[[Timeline, str], float]]] = {
    "running": ("running jobs of {}", _running),
    "started": ("started jobs of {}", _started),
    "peak": ("most jobs of {} at once", _peak),
    "preempted": ("preempted jobs of {}", _preempted),
    "overtaken": ("jobs that started ahead of {}", _overtaken),
    "mean_cores": ("mean cores of {}", _mean_cores),
    "mean_wait": ("mean wait of {}, in seconds", _wait("mean_seconds")),
    "first_wait": ("seconds until the first job of {} started", _wait("first_seconds")),
    "longest_wait": ("longest wait of {}, in seconds", _wait("longest_seconds")),
}


def check(conditions: Conditions, timeline: Timeline) -> Iterator[Check]:
    for key, (wording, count) in _COUNTS.items():
        for selector, amount in getattr(conditions, key).items():
            observed = count(timeline, selector)
            yield Check(wording.format(selector), str(amount), f"{observed:g}", amount.holds(observed))
    for selector, names in conditions.slots.items():
        used = {run.slot for run in timeline.running(selector)}
        yield _equal(f"slots that run {selector}", sorted({name.lower() for name in names}), sorted(used))
    if conditions.split is not None:
        split = Counter(run.batch.submitter for run in timeline.running()).values()
        expected = sorted(filter(None, conditions.split), reverse=True)
        yield _equal("running jobs per submitter", expected, sorted(split, reverse=True))
    if conditions.matches is not None:
        matches = sum(cycle.matches for cycle in timeline.cycles)
        yield Check("matches", str(conditions.matches), str(matches), conditions.matches.holds(matches))
    if (latest := conditions.matched_by_cycle) is not None:
        last = max((number for number, cycle in enumerate(timeline.cycles, 1) if cycle.matches), default=0)
        yield Check("cycle of the last match", f"at most {latest}", str(last or "none"), 0 < last <= latest)
    if conditions.passes is not None:
        yield _equal("passes in the first cycle", [conditions.passes], [cycle.passes for cycle in timeline.cycles[:1]])


def _equal(what: str, expected: list[int] | list[str], observed: list[int] | list[str]) -> Check:
    wanted, seen = (", ".join(map(str, values)) or "none" for values in (expected, observed))
    return Check(what, wanted, seen, expected == observed)
