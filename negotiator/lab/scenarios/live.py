"""Real daemons as a testbed. It watches through their logs, which costs them nothing and misses no short job."""

import re
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Protocol

from negotiator.config.config import Config
from negotiator.config.loader import SUBSYSTEM, parse_dump
from negotiator.lab.errors import LabError
from negotiator.lab.layout import DOMAIN, Slots, schedd_name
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
"""
"""Configuration that a pool needs to be a testbed. Its daemons must also run with TZ=UTC."""

_POLL_SECONDS = 0.25
_EVENT = re.compile(r"^(\d{3}) \((\d+)\.(\d+)\.\d+\) (\S+ \S+)(.*?)^\.\.\.$", re.MULTILINE | re.DOTALL)
_PLACE = re.compile(r'SlotName: (?P<slot>[^_@]+).*\tCpus = (?P<cpus>\d+).*\tNode = "(?P<node>[^@"]+)', re.DOTALL)
_MILESTONE = re.compile(
    r"^(\d\d/\S+ [\d:.]+) .*?(Started Neg|Finished Neg|Phase 4\.|Successfully matched)", re.MULTILINE
)
_EXECUTING, _EVICTED, _TERMINATED, _SHADOW_FAILED, _ABORTED, _HELD = "001", "004", "005", "007", "009", "012"
_ENDINGS = {_EVICTED, _TERMINATED, _SHADOW_FAILED, _ABORTED, _HELD}


class Daemons(Protocol):
    """What a testbed needs of a `Pool`, or of anything else that runs real daemons."""

    def run(self, *command: str | Path) -> "subprocess.CompletedProcess[str]": ...
    def submit(self, user: str, count: int, *, seconds: float, schedd: int, **commands: object) -> int: ...
    def log_file(self, daemon: str) -> Path: ...
    def log(self, daemon: str) -> str: ...
    def reconfig(self, config: str) -> None: ...
    def start_negotiator(self) -> None: ...


class LiveTestbed:
    def __init__(self, daemons: Daemons) -> None:
        self.timeline = Timeline(now=time.time())
        self._daemons = daemons
        self._clusters: dict[Batch, int] = {}
        self._negotiator_started = 0.0

    def config(self) -> Config:
        return parse_dump(self._run("condor_config_val", "-subsystem", SUBSYSTEM, "-dump", "-expand"), local_name=None)

    def start_negotiator(self) -> None:
        self._daemons.start_negotiator()
        self._negotiator_started = time.time()

    def submit(self, batch: Batch) -> None:
        step = batch.step
        observed = {"log": self._daemons.log_file(f"jobs{step.schedd}"), "ulog_execute_attrs": "Node"}
        commands = step.all_commands | observed
        self._clusters[batch] = self._daemons.submit(
            batch.submitter, step.count, seconds=step.seconds, schedd=step.schedd, **commands
        )
        batch.submitted = self.timeline.now = time.time()

    def reprioritize(self, batch: Batch, priority: int) -> None:
        self._run("condor_prio", "-n", schedd_name(batch.step.schedd), "-p", priority, self._clusters[batch])

    def remove(self, batch: Batch) -> None:
        self._run("condor_rm", "-name", schedd_name(batch.step.schedd), self._clusters[batch])

    def reconfigure(self, lines: str) -> None:
        self._daemons.reconfig(lines)

    def advance(self) -> None:
        time.sleep(_POLL_SECONDS)
        timeline = self.timeline
        timeline.cycles = read_cycles(self._daemons.log("negotiator"))
        timeline.runs = []
        for schedd in {batch.step.schedd for batch in self._clusters}:
            batches = {cluster: batch for batch, cluster in self._clusters.items() if batch.step.schedd == schedd}
            timeline.runs += read_runs(self._daemons.log(f"jobs{schedd}"), batches)
        timeline.now = time.time()
        self._require_live_negotiator()

    def _run(self, *command: str | int) -> str:
        output = self._daemons.run(*map(str, command)).stdout
        self.timeline.now = time.time()
        return output

    def _require_live_negotiator(self) -> None:
        if death := re.search(r"The NEGOTIATOR \(pid \d+\) (.*)", self._daemons.log("master")):
            raise LabError(f"the negotiator {death[1]}")
        ends = (cycle.end for cycle in self.timeline.cycles if cycle.end <= self.timeline.now)
        silence = self.timeline.now - max(ends, default=self._negotiator_started)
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


def read_runs(event_log: str, batches: Mapping[int, Batch]) -> list[Run]:
    """From one schedd's job event log, and its batches by cluster."""
    runs, current = [], {}
    for code, cluster, proc, stamp, body in _EVENT.findall(event_log):
        when = datetime.fromisoformat(stamp).timestamp()
        if code == _EXECUTING:
            if not (place := _PLACE.search(body)):
                raise LabError(f"the job event log does not say where job {int(cluster)}.{int(proc)} runs")
            slot = f"{place['slot']}@{place['node']}"
            current[cluster, proc] = Run(batches[int(cluster)], int(proc), slot, int(place["cpus"]), when)
            runs.append(current[cluster, proc])
        elif code in _ENDINGS and (run := current.pop((cluster, proc), None)):
            run.end = when
            run.preempted = code == _EVICTED and when < run.batch.removed
    return runs


def _log_time(stamp: str) -> float:
    layout = "%m/%d/%y %H:%M:%S.%f" if "." in stamp else "%m/%d/%y %H:%M:%S"
    return datetime.strptime(stamp, layout).replace(tzinfo=UTC).timestamp()
