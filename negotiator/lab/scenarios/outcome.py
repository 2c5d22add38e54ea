"""A timeline boiled down to what reports show. Its fields are the keys of the JSON."""

import statistics
from collections import Counter
from dataclasses import dataclass

from negotiator.config.config import Config
from negotiator.lab.scenarios.checks import Check
from negotiator.lab.scenarios.fairness import BrokenCap, CapUse, Fairness
from negotiator.lab.scenarios.format import Range, Scenario
from negotiator.lab.scenarios.means import Waits, held_seconds, mean_held, waits_of
from negotiator.lab.scenarios.timeline import Timeline

SAMPLES = 120


@dataclass(frozen=True, slots=True)
class Share:
    running_jobs: int
    running_cores: int
    entitled_cores: float
    mean_cores: float
    mean_entitled_cores: float
    core_hours: float
    """Over the whole run, as the waits are."""
    waits: Waits


@dataclass(frozen=True, slots=True)
class Sample:
    seconds: float
    running_cores: dict[str, int]
    entitled_cores: dict[str, float]


@dataclass(frozen=True, slots=True)
class Outcome:
    """The state at the end, unless a field says otherwise. Seconds count from the start of the first cycle."""

    met: bool
    checks: list[Check]
    submitters: dict[str, Share]
    groups: dict[str, Share]
    idle_cores: int
    measured_seconds: tuple[float, float]
    """The time over which the means are taken."""
    mean_busy_cores: float
    mean_entitled_cores: float
    waits: Waits
    caps: list[CapUse]
    caps_broken: list[BrokenCap]
    preemptions: int
    settle_seconds: float | None
    """When a job last started or stopped; None while short jobs still come and go."""
    cycles: int
    cycle_seconds: float | None
    """The median."""
    longest_cycle_seconds: float | None
    first_cycle_matches: int
    history: list[Sample]


def summarize(scenario: Scenario, config: Config, timeline: Timeline, checks: list[Check]) -> Outcome:
    fairness = Fairness(scenario, config)
    span = timeline.now - timeline.origin
    moments = [timeline.now - span * remaining / SAMPLES for remaining in range(SAMPLES, -1, -1)]
    history = [_sample(fairness, timeline, moment) for moment in moments]
    window = timeline.window
    middles = (window.low + (window.high - window.low) * (part + 0.5) / SAMPLES for part in range(SAMPLES))
    within = [_sample(fairness, timeline, moment) for moment in middles]
    caps = fairness.caps(timeline)
    broken = [BrokenCap(cap.name, cap.cap, cap.peak) for cap in caps if cap.is_broken]
    described = "; ".join(f"{cap.name}: {cap.peak:g} of {cap.cap:g}" for cap in broken)
    checks = [*checks, Check("caps broken", "none", described or "none", not broken)]
    everyone = _share(set(scenario.submitters), timeline, history[-1], within)
    members: dict[str, set[str]] = {}
    for submitter in scenario.submitters:
        for group in reversed(fairness.groups_of(submitter)):
            members.setdefault(group.name, set()).add(submitter)
    durations = [cycle.end - cycle.start for cycle in timeline.cycles if cycle.end <= timeline.now]
    return Outcome(
        met=all(check.met for check in checks),
        checks=checks,
        submitters={name: _share({name}, timeline, history[-1], within) for name in scenario.submitters},
        groups={group: _share(names, timeline, history[-1], within) for group, names in members.items()},
        idle_cores=scenario.cores - everyone.running_cores,
        measured_seconds=(round(window.low - timeline.origin, 1), round(window.high - timeline.origin, 1)),
        mean_busy_cores=everyone.mean_cores,
        mean_entitled_cores=everyone.mean_entitled_cores,
        waits=everyone.waits,
        caps=caps,
        caps_broken=broken,
        preemptions=sum(run.preempted for run in timeline.runs),
        settle_seconds=None if _churning(timeline) else round(timeline.last_change() - timeline.origin, 1),
        cycles=len(timeline.cycles),
        cycle_seconds=round(statistics.median(durations), 3) if durations else None,
        longest_cycle_seconds=round(max(durations), 3) if durations else None,
        first_cycle_matches=timeline.cycles[0].matches,
        history=history,
    )


def _sample(fairness: Fairness, timeline: Timeline, moment: float) -> Sample:
    finished = Counter(run.batch for run in timeline.runs if run.end <= moment and not run.preempted)
    queued = (batch for batch in timeline.batches if batch.submitted <= moment < batch.removed)
    entitled = fairness.entitled_cores({batch: len(batch.lengths) - finished[batch] for batch in queued})
    cores = dict.fromkeys(entitled, 0)
    for run in timeline.runs:
        if run.active(moment):
            cores[run.batch.submitter] += run.cpus
    return Sample(round(moment - timeline.origin, 2), cores, entitled)


def _share(submitters: set[str], timeline: Timeline, last: Sample, measured: list[Sample]) -> Share:
    def entitled(sample: Sample) -> float:
        return sum(sample.entitled_cores[name] for name in submitters)

    runs = [run for run in timeline.runs if run.batch.submitter in submitters]
    cores = [run.cpus for run in runs if run.active(timeline.now)]
    holdings = [(run, run.cpus) for run in runs]
    return Share(
        running_jobs=len(cores),
        running_cores=sum(cores),
        entitled_cores=round(entitled(last), 6),
        mean_cores=mean_held(holdings, timeline.window),
        mean_entitled_cores=round(statistics.fmean(map(entitled, measured)), 2),
        core_hours=round(held_seconds(holdings, Range(timeline.origin, timeline.now)) / 3600, 4),
        waits=waits_of([batch for batch in timeline.batches if batch.submitter in submitters], runs, timeline),
    )


def _churning(timeline: Timeline) -> bool:
    """Whether some batch has finished jobs, and others yet to start."""
    finished = {run.batch for run in timeline.runs if run.end <= timeline.now and not run.preempted}
    starts = Counter(run.batch for run in timeline.runs if not run.preempted)
    return any(starts[batch] < len(batch.lengths) and timeline.now < batch.removed for batch in finished)
