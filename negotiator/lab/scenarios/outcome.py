"""A timeline boiled down to what reports show. Its fields are the keys of the JSON."""

import statistics
from collections import Counter, defaultdict, deque
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from negotiator.config.config import Config
from negotiator.lab.scenarios.checks import Check
from negotiator.lab.scenarios.fairness import BrokenCap, CapUse, Fairness
from negotiator.lab.scenarios.format import Range, Scenario
from negotiator.lab.scenarios.means import Waits, held_seconds, mean_held, waits_of
from negotiator.lab.scenarios.timeline import Batch, Cycle, Run, Timeline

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
    mean_cores_by_class: dict[str, float]


@dataclass(frozen=True, slots=True)
class NeverRuns:
    submitter: str
    jobs: int
    first_arrival: float
    reason: str


@dataclass(frozen=True, slots=True)
class Sample:
    seconds: float
    running_cores: dict[str, int]
    entitled_cores: dict[str, float]


@dataclass(frozen=True, slots=True)
class Outcome:
    """The state at the end, unless a field says otherwise. Seconds count from the start of the first cycle."""

    met: bool | None
    """None if nothing was expected, and no cap was broken."""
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
    waits_by_width: dict[str, Waits]
    """By the cores that a job asks for, such as `5-8`."""
    never_runs: list[NeverRuns]


def summarize(
    scenario: Scenario, config: Config, timeline: Timeline, checks: list[Check], hopeless: Mapping[Batch, str]
) -> Outcome:
    fairness, has_verdict = Fairness(scenario, config), bool(checks)
    started = {run.batch for run in timeline.runs}
    never = {b: why for b in timeline.batches if b not in started and (why := fairness.why_never(b) or hopeless.get(b))}
    jobs = _Jobs(timeline, never)
    span = timeline.now - timeline.origin
    moments = [timeline.now - span * remaining / SAMPLES for remaining in range(SAMPLES, -1, -1)]
    history = list(jobs.samples(fairness, moments))
    window = timeline.window
    middles = (window.low + (window.high - window.low) * (part + 0.5) / SAMPLES for part in range(SAMPLES))
    within = list(jobs.samples(fairness, middles))
    caps = fairness.caps(timeline)
    broken = [BrokenCap(cap.name, cap.cap, cap.peak) for cap in caps if cap.is_broken]
    described = "; ".join(f"{cap.name}: {cap.peak:g} of {cap.cap:g}" for cap in broken)
    checks = [*checks, Check("caps broken", "none", described or "none", not broken)]
    everyone = jobs.share(set(scenario.submitters), history[-1], within)
    members: dict[str, set[str]] = {}
    for submitter in scenario.submitters:
        for group in reversed(fairness.groups_of(submitter)):
            members.setdefault(group.name, set()).add(submitter)
    durations = [cycle.end - cycle.start for cycle in timeline.cycles if cycle.end <= timeline.now]
    return Outcome(
        met=all(check.met for check in checks) if has_verdict or broken else None,
        checks=checks,
        submitters={name: jobs.share({name}, history[-1], within) for name in scenario.submitters},
        groups={group: jobs.share(names, history[-1], within) for group, names in members.items()},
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
        waits_by_width=_waits_by_width(timeline),
        never_runs=_never_runs(never, timeline),
    )


def recorded_outcome(scenario: Scenario, config: Config) -> Outcome | None:
    """What really happened, if the scenario's table says when each job started."""
    if not scenario.table or any(job.recorded_start is None for job in scenario.table) or scenario.submissions:
        return None
    timeline = Timeline(measured=scenario.measure, cycles=[Cycle(0)])
    for job in scenario.table:
        start = job.recorded_start or 0
        timeline.batches.append(batch := Batch(job.submitter, job.step, job.at, [job.seconds]))
        timeline.runs.append(Run(batch, 0, "", job.recorded_cpus or job.step.cpus, start, start + job.seconds))
    timeline.now = timeline.last_change()
    return replace(summarize(scenario, config, timeline, [], {}), met=None, checks=[], cycles=0)


class _Jobs:
    """A timeline's batches and runs, sorted once so that figures cost no more than the jobs that they are about."""

    def __init__(self, timeline: Timeline, never_runs: Container[Batch]) -> None:
        self._timeline = timeline
        self._batches: dict[str, list[Batch]] = defaultdict(list)
        self._runs: dict[str, list[Run]] = defaultdict(list)
        self._changes: list[tuple[float, Batch, int, int]] = []
        """When a batch gains unfinished jobs, and running cores."""
        for batch in timeline.batches:
            self._batches[batch.submitter].append(batch)
            self._changes.append((batch.submitted, batch, 0 if batch in never_runs else len(batch.lengths), 0))
        for run in timeline.runs:
            self._runs[run.batch.submitter].append(run)
            self._changes += [
                (run.start, run.batch, 0, run.cpus),
                (run.end, run.batch, -(not run.preempted), -run.cpus),
            ]
        self._changes.sort(key=lambda change: change[0])

    def samples(self, fairness: Fairness, moments: Iterable[float]) -> Iterator[Sample]:
        changes, unfinished, cores = deque(self._changes), dict[Batch, int](), Counter[str]()
        for moment in moments:
            while changes and changes[0][0] <= moment:
                _, batch, jobs, cpus = changes.popleft()
                cores[batch.submitter] += cpus
                if left := unfinished.pop(batch, 0) + jobs:
                    unfinished[batch] = left
            entitled = fairness.entitled_cores({b: n for b, n in unfinished.items() if moment < b.removed and n > 0})
            yield Sample(round(moment - self._timeline.origin, 2), {name: cores[name] for name in entitled}, entitled)

    def share(self, submitters: set[str], last: Sample, measured: list[Sample]) -> Share:
        def entitled(sample: Sample) -> float:
            return sum(sample.entitled_cores[name] for name in submitters)

        timeline = self._timeline
        runs = [run for name in submitters for run in self._runs[name]]
        cores = [run.cpus for run in runs if run.active(timeline.now)]
        holdings = [(run, run.cpus) for run in runs]
        by_class = defaultdict(list)
        for run in runs:
            by_class[run.slot_class].append((run, run.cpus))
        return Share(
            running_jobs=len(cores),
            running_cores=sum(cores),
            entitled_cores=round(entitled(last), 6),
            mean_cores=mean_held(holdings, timeline.window),
            mean_entitled_cores=round(statistics.fmean(map(entitled, measured)), 2),
            core_hours=round(held_seconds(holdings, Range(timeline.origin, timeline.now)) / 3600, 4),
            waits=waits_of([batch for name in submitters for batch in self._batches[name]], runs, timeline),
            mean_cores_by_class={name: mean_held(own, timeline.window) for name, own in by_class.items() if name},
        )


def _waits_by_width(timeline: Timeline) -> dict[str, Waits]:
    batches: dict[int, list[Batch]] = defaultdict(list)
    runs: dict[int, list[Run]] = defaultdict(list)
    for batch in timeline.batches:
        batches[(batch.step.cpus - 1).bit_length()].append(batch)
    for run in timeline.runs:
        runs[(run.batch.step.cpus - 1).bit_length()].append(run)
    return {
        f"{2 ** (bits - 1) + 1}-{2**bits}" if bits > 1 else str(2**bits): waits_of(batches[bits], runs[bits], timeline)
        for bits in sorted(batches)
    }


def _never_runs(reasons: Mapping[Batch, str], timeline: Timeline) -> list[NeverRuns]:
    alike = defaultdict(list)
    for batch, reason in reasons.items():
        alike[batch.submitter, reason].append(batch)
    return [
        NeverRuns(
            name, sum(len(each.lengths) for each in own), round(max(0, own[0].submitted - timeline.origin), 1), reason
        )
        for (name, reason), own in alike.items()
    ]


def _churning(timeline: Timeline) -> bool:
    """Whether some batch has finished jobs, and others yet to start."""
    finished = {run.batch for run in timeline.runs if run.end <= timeline.now and not run.preempted}
    starts = Counter(run.batch for run in timeline.runs if not run.preempted)
    return any(starts[batch] < len(batch.lengths) and timeline.now < batch.removed for batch in finished)
