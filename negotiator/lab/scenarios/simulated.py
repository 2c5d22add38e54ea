"""The modelled pool as a testbed. Its clock jumps from one event to the next."""

import math
import statistics
import tempfile
from pathlib import Path

from negotiator.config.config import Config, ConfigError
from negotiator.config.daemon import daemon_settings_from
from negotiator.daemon.timer import CycleTimer
from negotiator.insight.cycle import FinishedCycle
from negotiator.insight.inspection import Inspection
from negotiator.insight.outlook import of_rejection
from negotiator.lab.errors import LabError
from negotiator.lab.layout import DOMAIN
from negotiator.lab.model.jobs import Job
from negotiator.lab.model.machines import Machine, Tenant
from negotiator.lab.model.pool import ModelPool
from negotiator.lab.model.schedds import Delays
from negotiator.lab.model.translation import Translator
from negotiator.lab.progress import Progress
from negotiator.lab.releases import Release
from negotiator.lab.scenarios.format import Scenario, Wait
from negotiator.lab.scenarios.outcome import recorded_outcome
from negotiator.lab.scenarios.report import Report
from negotiator.lab.scenarios.runner import play
from negotiator.lab.scenarios.timeline import Batch, Cycle, Run, Timeline
from negotiator.planning.values.reasons import NoMatch
from negotiator.planning.values.slots import read_slot
from negotiator.planning.values.snapshot import JobId

_DAGMAN_HOLD_CLAIM_TIME = 20
_DELAYS = Delays(after_match=0.5, after_last_job=0.2)
"""As measured on real daemons. A refill comes at the next whole second, which stands for the ads' delay."""
_PLANNING_BUDGET, _COST_OF_A_PLAN = 10_000_000, 400
"""In slots that are looked at. The budget takes a few minutes."""
_STEPS = (1, 2, 5, 10, 20, 30, 60, 120, 180, 300, 600, 900, 1800, 3600)
_LONGEST_QUIET = 3600
"""While jobs wait and nothing changes, priorities still drift."""
_LOOKS_PER_WAIT = 100
"""A step's wait for some seconds ends late by at most one such part of them."""


def simulate(
    scenario: Scenario, release: Release, cycles: int | None, progress: Progress, step: int | None = None
) -> Report:
    """Without `cycles`, the run ends as it would on a real pool. `step` is the least time between two plans."""
    step = _affordable_step(scenario) if step is None else step
    activity = f"Simulating {scenario.name}"
    commands = [name for each in scenario.submissions for name in each.commands]
    attributes = [name for kind in scenario.slots for name in kind.attributes]
    with tempfile.TemporaryDirectory(prefix="negotiator-simulation-") as folder:
        try:
            translator = Translator(release, Path(folder), commands, attributes, scenario.timing)
            testbed = SimulatedTestbed(
                scenario, translator, step, skips_cycles=not cycles and bool(scenario.arrivals())
            )
            outcome = play(scenario, testbed, lambda state: progress(f"{activity}: {state}"), cycles=cycles)
        except ConfigError as error:
            raise LabError(f"{scenario.file}: config: {error}") from None
    progress(f"{activity}: adding up")
    recorded = recorded_outcome(scenario, translator.config)
    sides = ({"recorded": recorded} if recorded else {}) | {"ours": outcome}
    return Report(scenario, "a simulated pool", sides, step_seconds=step if step > 1 else None)


def _affordable_step(scenario: Scenario) -> int:
    """1, unless a plan for every arrival and every end would take too long."""
    if not (arrivals := scenario.arrivals()):
        return 1
    span = max(1, arrivals[-1].at + statistics.fmean(each.seconds for each in arrivals))
    running = min(scenario.cores, sum(min(each.seconds, span) for each in arrivals) / span)
    plans = _PLANNING_BUDGET / (_COST_OF_A_PLAN + running + sum(kind.count for kind in scenario.slots))
    return 1 if 3 * len(arrivals) <= plans else next((each for each in _STEPS if span / each <= plans), _STEPS[-1])


class SimulatedTestbed:
    def __init__(self, scenario: Scenario, translator: Translator, step: int, skips_cycles: bool) -> None:
        """With `skips_cycles`, there is no cycle while nothing changes."""
        translator.configure(scenario.config)
        self._translator = translator
        self._pool = pool = ModelPool(translator.config, observer=self, delays=_DELAYS)
        self.timeline = Timeline(now=pool.now)
        self._step, self._skips_cycles, self._has_news, pool.is_coarse = step, skips_cycles, True, step > 1
        self._timer = CycleTimer(daemon_settings_from(translator.config).timing)
        self._clusters: dict[Batch, int] = {}
        self._batches: dict[int, Batch] = {}
        self._runs: dict[JobId, Run] = {}
        moments = [
            *(step.at for step in scenario.step),
            *(scenario.measure or ()),
            *(each.at for each in scenario.arrivals()),
        ]
        self._step_times = sorted((pool.now + seconds for seconds in moments), reverse=True)
        self._is_on, self._last_plan = True, pool.now
        waits = [step.wait.seconds for step in scenario.step if isinstance(step, Wait) and step.wait.seconds]
        self._longest_jump = min(waits, default=math.inf) / _LOOKS_PER_WAIT
        for kind in scenario.slots:
            startd = f"node{kind.startd}@localhost"
            pool.add_slots(kind.count, kind.cpus, kind.partitionable, startd, kind.memory, kind.gpus, **kind.attributes)
        self._configure_slots()
        for name, account in scenario.accounts.items():
            pool.matchmaker.ledger.assign(f"{name}@{DOMAIN}", **account.attributes)

    def config(self) -> Config:
        return self._translator.config

    def start_negotiator(self) -> None:
        self._timer.request()

    def switch_negotiator(self, on: bool) -> None:
        self._is_on = on
        self._ask_for_cycle()

    def submit(self, batch: Batch) -> None:
        step = batch.step
        attributes = self._translator.job_attributes(batch.submitter, step.all_commands)
        if step.dag:
            attributes["KeepClaimIdle"] = str(_DAGMAN_HOLD_CLAIM_TIME)
        lengths = batch.lengths
        cluster = self._pool.submit(batch.submitter, len(lengths), seconds=lengths, schedd=step.schedd, **attributes)
        self._clusters[batch], self._batches[cluster] = cluster, batch
        self._ask_for_cycle()

    def reprioritize(self, batch: Batch, priority: int) -> None:
        self._pool.reprioritize(self._clusters[batch], priority)
        self._has_news = True

    def remove(self, batch: Batch) -> None:
        self._pool.remove(self._clusters[batch])

    def reconfigure(self, lines: str) -> None:
        self._translator.configure(lines)
        self._pool.reconfigure(self.config())
        self._timer.reconfigure(daemon_settings_from(self.config()).timing)
        self._configure_slots()
        self._has_news = True

    def advance(self) -> None:
        """Run a cycle or a refill if one is due. Otherwise go on to the next moment at which anything can happen."""
        pool, cycles = self._pool, self.timeline.cycles
        next_cycle = self._next_cycle() if self._is_on else math.inf
        may_refill = self._is_on and bool(cycles) and not pool.is_coarse and pool.wants_refill
        if next_cycle <= pool.now and not (cycles and cycles[-1].start == pool.now):
            self._cycle()
        elif may_refill and self._last_plan + self._refill_seconds() <= pool.now:
            self._last_plan = pool.now
            cycles[-1].matches += len(pool.refill().matches)
        else:
            while self._step_times and self._step_times[-1] <= pool.now:
                self._step_times.pop()
            next_refill = pool.now + 1 if may_refill else math.inf if pool.is_coarse else pool.matchmaker.next_lapse
            moment = min(next_cycle, next_refill, pool.schedds_model.next_ending, *self._step_times[-1:])
            moment = min(
                moment, pool.now + min(self._longest_jump, _LONGEST_QUIET * 24 if self._skips_cycles else math.inf)
            )
            pool.wait(max(1, math.ceil(moment) - pool.now))
        # Events take no time, yet a step that follows one must count as later.
        self.timeline.now = math.nextafter(pool.now, math.inf)

    def started(self, machine: Machine, tenant: Tenant) -> None:
        job, slot = tenant.job.id, (machine.ad.string("Name") or "").removesuffix("@localhost")
        run = Run(self._batches[job.cluster], job.proc, slot, tenant.slot.integer("Cpus") or 0, tenant.job_began)
        if self._pool.policy.weighing.class_expression:
            run.slot_class = read_slot(machine.ad, self._pool.policy.weighing).slot_class or "<none>"
        self._runs[job] = run
        self.timeline.runs.append(run)

    def stopped(self, job: Job, at: float, evicted: bool) -> None:
        run = self._runs.pop(job.id)
        run.end, run.preempted = at, evicted

    def hopeless(self) -> dict[Batch, str]:
        pool = self._pool
        if not (pool.snapshot and pool.plan):
            return {}
        cycle = FinishedCycle(pool.now, 0, pool.policy, pool.snapshot, pool.plan, (), {})
        inspection, reasons = Inspection(pool.snapshot, pool.policy, pool.plan), {}
        for each in pool.plan.rejections:
            if isinstance(each.reason, NoMatch):
                outlook = of_rejection(each, cycle, inspection.clauses(each.request))
                reasons[each.request.kind.autocluster] = outlook.verdict == "never" and outlook.because
        heads = (
            job for queue in {each.request.queue for each in pool.plan.rejections} for job in pool.idle.heads(queue)
        )
        return {self._batches[job.id.cluster]: why for job in heads if (why := reasons.get(pool.idle.autocluster(job)))}

    def _ask_for_cycle(self) -> None:
        self._has_news = True
        self._timer.request()

    def _next_cycle(self) -> float:
        pool = self._pool
        due = max(
            self._timer.next_start(), self._last_plan + self._step if pool.is_coarse and self.timeline.cycles else 0
        )
        if not self._skips_cycles or self._has_news or pool.schedds_model.changed:
            return due
        return max(due, self._last_plan + _LONGEST_QUIET) if pool.idle else math.inf

    def _cycle(self) -> None:
        now, self._has_news = self._pool.now, False
        self._timer.started(now)
        self._last_plan, matches = now, len(self._pool.cycle(follow_up=False).matches)
        self._timer.ended(now)
        self.timeline.cycles.append(Cycle(now, now, matches, passes=1))

    def _refill_seconds(self) -> float:
        return max(1, self._pool.settings.refill_interval)

    def _configure_slots(self) -> None:
        attributes = self._translator.slot_attributes()
        for machine in self._pool.machines.values():
            machine.set(attributes)
        self._pool.schedds_model.changed.update(self._pool.machines.values())
