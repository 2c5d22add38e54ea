"""Real daemons as a testbed. It watches through their logs, which costs them nothing and misses no short job."""

import math
import re
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Protocol

from negotiator.config.config import Config
from negotiator.config.loader import SUBSYSTEM, parse_dump
from negotiator.lab.errors import LabError, ToolError
from negotiator.lab.layout import DOMAIN, Slots, dag_description, schedd_name
from negotiator.lab.pool import PATIENCE, Negotiator, Pool
from negotiator.lab.releases import Release
from negotiator.lab.scenarios.format import Account, Scenario
from negotiator.lab.scenarios.timeline import Batch, Cycle, Run, Timeline

OBSERVABLE = """
NEGOTIATOR_DEBUG = D_MATCH D_SUB_SECOND
DEFAULT_USERLOG_FORMAT_OPTIONS = UTC, ISO_DATE, SUB_SECOND
# The event log of 23.9 leaves the startd out of a slot's name.
Node = "$(STARTD_NAME)"
STARTD_ATTRS = $(STARTD_ATTRS) Node
# DAGMan would refuse to keep its log in a temporary folder.
DAGMAN_USE_STRICT = 0
"""
"""Configuration that a pool needs to be a testbed. Its daemons must also run with TZ=UTC."""

_POLL_SECONDS = 0.25
_REST_PER_READING = 20
"""Logs grow, and reading them must leave the processor to the daemons: rest this many times as long."""
_EVENT = re.compile(r"^(\d{3}) \((\d+)\.(\d+)\.\d+\) (\S+ \S+)(.*?)^\.\.\.$", re.MULTILINE | re.DOTALL)
_PLACE = re.compile(r'SlotName: (?P<slot>[^_@]+).*\tCpus = (?P<cpus>\d+).*\tNode = "(?P<node>[^@"]+)', re.DOTALL)
_NODE = re.compile(r'(?:DAG Node: |DAGNodeName = ")(\w+)_(\d+)')  # As 23.9 and 25 write it.
_MILESTONE = re.compile(
    r"^(\d\d/\S+ [\d:.]+) .*?(Started Neg|Finished Neg|Phase 4\.|Successfully matched)", re.MULTILINE
)
_SUBMITTED = "000"
_EXECUTING, _EVICTED, _TERMINATED, _SHADOW_FAILED, _ABORTED, _HELD = "001", "004", "005", "007", "009", "012"
_ENDINGS = {_EVICTED, _TERMINATED, _SHADOW_FAILED, _ABORTED, _HELD}


class Daemons(Protocol):
    """What a testbed needs of a `Pool`, or of anything else that runs real daemons."""

    def run(self, *command: str | Path) -> "subprocess.CompletedProcess[str]": ...
    def submit(
        self, user: str, count: int, *, seconds: float | Sequence[float], schedd: int, **commands: object
    ) -> int: ...
    def submit_dag(self, name: str, description: str) -> None: ...
    def log_file(self, daemon: str) -> Path: ...
    def log(self, daemon: str) -> str: ...
    def reconfig(self, config: str) -> None: ...
    def start_negotiator(self) -> None: ...


class LiveTestbed:
    def __init__(self, daemons: Daemons) -> None:
        self.timeline = Timeline(now=time.time())
        self.daemons = daemons
        self._clusters: dict[Batch, int] = {}
        self._dags: dict[str, Batch] = {}
        self._negotiator_started = 0.0
        """Infinite while the negotiator is switched off."""
        self._planned_exits = 0
        self._rest = _POLL_SECONDS

    def config(self) -> Config:
        dump = self._run("condor_config_val", "-subsystem", SUBSYSTEM, "-dump", "-expand", "-verbose")
        return parse_dump(dump, local_name=None)

    def start_negotiator(self) -> None:
        self.daemons.start_negotiator()
        self._negotiator_started = time.time()

    def switch_negotiator(self, on: bool) -> None:
        self._run("condor_on" if on else "condor_off", "-daemon", "negotiator")
        self._planned_exits += not on
        self._negotiator_started = time.time() if on else math.inf

    def submit(self, batch: Batch) -> None:
        step = batch.step
        observed = {"log": self.daemons.log_file(f"jobs{step.schedd}"), "ulog_execute_attrs": "Node"}
        commands = step.all_commands | observed
        if step.dag:
            self._submit_dag(batch, commands)
        else:
            seconds = batch.lengths if len(set(batch.lengths)) > 1 else batch.lengths[0]
            self._clusters[batch] = self.daemons.submit(
                batch.submitter, len(batch.lengths), seconds=seconds, schedd=step.schedd, **commands
            )
        batch.submitted = self.timeline.now = time.time()

    def reprioritize(self, batch: Batch, priority: int) -> None:
        self._run("condor_prio", "-n", schedd_name(batch.step.schedd), "-p", priority, self._clusters[batch])

    def remove(self, batch: Batch) -> None:
        self._run("condor_rm", "-name", schedd_name(batch.step.schedd), self._clusters[batch])

    def reconfigure(self, lines: str) -> None:
        self.daemons.reconfig(lines)

    def advance(self) -> None:
        time.sleep(self._rest)
        timeline, began = self.timeline, time.thread_time()
        timeline.cycles = read_cycles(self.daemons.log("negotiator"))
        timeline.runs = []
        for schedd in {batch.step.schedd for batch in timeline.batches}:
            batches = {cluster: batch for batch, cluster in self._clusters.items() if batch.step.schedd == schedd}
            timeline.runs += read_runs(self.daemons.log(f"jobs{schedd}"), batches, self._dags)
        timeline.now = time.time()
        self._rest = max(_POLL_SECONDS, _REST_PER_READING * (time.thread_time() - began))
        self._require_live_negotiator()

    def hopeless(self) -> dict[Batch, str]:
        """Stock does not say whether a job could match if the pool were empty."""
        return {}

    def _submit_dag(self, batch: Batch, commands: Mapping[str, object]) -> None:
        """Returns once DAGMan has queued every node, so that the batch arrives at one time, as any other does."""
        name = f"dag{len(self._dags) + 1}"
        self._dags[name] = batch
        self.daemons.submit_dag(name, dag_description(name, batch.submitter, batch.lengths, commands))
        deadline = time.monotonic() + PATIENCE
        while sum(dag == name for dag, _ in _NODE.findall(self.daemons.log("jobs1"))) < len(batch.lengths):
            if time.monotonic() > deadline:
                raise ToolError(f"DAGMan has not queued all {len(batch.lengths)} nodes within {PATIENCE:g} s")
            time.sleep(_POLL_SECONDS)

    def _run(self, *command: str | int) -> str:
        output = self.daemons.run(*map(str, command)).stdout
        self.timeline.now = time.time()
        return output

    def _require_live_negotiator(self) -> None:
        if deaths := re.findall(r"The NEGOTIATOR \(pid \d+\) (.*)", self.daemons.log("master"))[self._planned_exits :]:
            raise LabError(f"the negotiator {deaths[0]}")
        ends = (cycle.end for cycle in self.timeline.cycles if cycle.end <= self.timeline.now)
        silence = self.timeline.now - max([*ends, self._negotiator_started])
        if silence > PATIENCE and silence > PATIENCE + self.config().integer("NEGOTIATOR_INTERVAL"):
            raise LabError(f"the negotiator has finished no cycle for {silence:.0f} s")


@dataclass(frozen=True, slots=True)
class LocalPools:
    """The backend of throwaway pools on this machine."""

    release: Release
    logs: Path | None = None
    """Where to keep each pool's logs."""

    @property
    def major(self) -> int:
        return self.release.major

    @property
    def name(self) -> str:
        return f"HTCondor {self.release.version}"

    @contextmanager
    def testbed(self, scenario: Scenario, negotiator: Negotiator) -> Iterator[LiveTestbed]:
        with Pool(
            self.release,
            negotiator=negotiator,
            slots=[Slots(**dict(kind)) for kind in scenario.slots],
            schedds=scenario.schedds,
            config=OBSERVABLE + scenario.config,
            hold_negotiator=True,
            security=scenario.security,
            timing=scenario.timing,
        ) as pool:
            if scenario.accounts:
                pool.write("spool/Accountantnew.log", accountant_log(scenario.accounts))
            try:
                yield LiveTestbed(pool)
            finally:
                if self.logs:
                    pool.keep_logs(self.logs / f"{scenario.name}-{negotiator}")


def accountant_log(accounts: Mapping[str, Account]) -> str:
    """An `Accountantnew.log` with these settings and no usage."""
    records = []
    for name, account in accounts.items():
        key = f"Customer.{name}@{DOMAIN}"
        records += [f"101 {key} * *", f"103 {key} Priority 0.5"]
        records += [f"103 {key} {attribute} {value}" for attribute, value in account.attributes.items()]
    return "\n".join([*records, ""])


def read_cycles(negotiator_log: str) -> list[Cycle]:
    cycles: list[Cycle] = []
    for stamp, milestone in _MILESTONE.findall(negotiator_log):
        if milestone == "Started Neg":
            cycles.append(Cycle(_log_time(stamp)))
        elif milestone == "Finished Neg":
            cycles[-1].end = _log_time(stamp)
        elif milestone == "Phase 4.":
            cycles[-1].passes += 1
        else:
            cycles[-1].matches += 1
    return cycles


def read_runs(event_log: str, batches: Mapping[int, Batch], dags: Mapping[str, Batch]) -> list[Run]:
    """From one schedd's job event log, its batches by cluster, and its DAGs by name."""
    current: dict[tuple[str, str], Run] = {}
    runs, nodes = [], {}
    for code, cluster, proc, stamp, body in _EVENT.findall(event_log):
        when = datetime.fromisoformat(stamp).timestamp()
        if code == _SUBMITTED and (node := _NODE.search(body)):
            nodes[cluster] = dags[node[1]], int(node[2])
        elif code == _EXECUTING:
            if not (place := _PLACE.search(body)):
                raise LabError(f"the job event log does not say where job {int(cluster)}.{int(proc)} runs")
            slot = f"{place['slot']}@{place['node']}"
            batch, job = nodes.get(cluster) or (batches[int(cluster)], int(proc))
            if lost := current.get((cluster, proc)):  # A shadow that crashes writes no event.
                lost.end = when
            current[cluster, proc] = Run(batch, job, slot, int(place["cpus"]), when)
            runs.append(current[cluster, proc])
        elif code in _ENDINGS and (run := current.pop((cluster, proc), None)):
            run.end = when
            run.preempted = code == _EVICTED and when < run.batch.removed
    return runs


def _log_time(stamp: str) -> float:
    layout = "%m/%d/%y %H:%M:%S.%f" if "." in stamp else "%m/%d/%y %H:%M:%S"
    return datetime.strptime(stamp, layout).replace(tzinfo=UTC).timestamp()
