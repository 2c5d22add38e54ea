"""A timeline boiled down to what reports show. Its fields are the keys of the JSON."""

import statistics
from collections import Counter
from dataclasses import dataclass

from negotiator.config.config import Config
from negotiator.lab.scenarios.checks import Check
from negotiator.lab.scenarios.fairness import BrokenCap, Fairness
from negotiator.lab.scenarios.format import Scenario
from negotiator.lab.scenarios.timeline import Run, Timeline

SAMPLES = 120


@dataclass(frozen=True, slots=True)
class Share:
    running_jobs: int
    running_cores: int
    entitled_cores: float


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
    broken = fairness.broken_caps(timeline)
    described = "; ".join(f"{cap.name}: {cap.peak:g} of {cap.cap:g}" for cap in broken)
    checks = [*checks, Check("caps broken", "none", described or "none", not broken)]
    running, entitled = timeline.running(), history[-1].entitled_cores
    members: dict[str, set[str]] = {}
    for submitter in scenario.submitters:
        for group in reversed(fairness.groups_of(submitter)):
            members.setdefault(group.name, set()).add(submitter)
    durations = [cycle.end - cycle.start for cycle in timeline.cycles if cycle.end <= timeline.now]
    return Outcome(
        met=all(check.met for check in checks),
        checks=checks,
        submitters={name: _share({name}, running, entitled) for name in scenario.submitters},
        groups={group: _share(names, running, entitled) for group, names in members.items()},
        idle_cores=scenario.cores - sum(run.cpus for run in running),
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
    entitled = fairness.entitled_cores({batch: batch.step.count - finished[batch] for batch in queued})
    cores = dict.fromkeys(entitled, 0)
    for run in timeline.runs:
        if run.active(moment):
            cores[run.batch.submitter] += run.cpus
    return Sample(round(moment - timeline.origin, 2), cores, entitled)


def _share(submitters: set[str], running: list[Run], entitled: dict[str, float]) -> Share:
    cores = [run.cpus for run in running if run.batch.submitter in submitters]
    return Share(len(cores), sum(cores), round(sum(entitled[name] for name in submitters), 6))


def _churning(timeline: Timeline) -> bool:
    """Whether some batch has finished jobs, and others yet to start."""
    finished = {run.batch for run in timeline.runs if run.end <= timeline.now and not run.preempted}
    starts = Counter(run.batch for run in timeline.runs if not run.preempted)
    return any(starts[batch] < batch.step.count and timeline.now < batch.removed for batch in finished)
