"""What is measured on a stage: a cold cycle, a warm one, answers during a cycle, and the collector alone."""

import os
import re
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeAlias

from benchmarks.stage import PATIENCE, Stage
from negotiator.lab.errors import LabError
from negotiator.lab.keeper import descendants
from negotiator.lab.layout import daemon_name
from negotiator.lab.pool import Pool

Figures: TypeAlias = dict[str, float]

WARM_KNOBS = ("NEGOTIATOR_INTERVAL = 1", "NEGOTIATOR_CYCLE_DELAY = 30")
"""A second cycle follows the first, after time enough to change some slots."""

_MARK = re.compile(rb"^(\S+ \S+\.\d+) .*(?:Started|Finished) Negotiation Cycle", re.MULTILINE)
_MATCH = re.compile(rb"^(\S+ \S+\.\d+) .*Successfully matched", re.MULTILINE)


def cpu_seconds(pid: int, children: bool = True) -> float:
    """User and system time of a process and its threads, with or without the children that it has reaped."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11 : 15 if children else 13])) / os.sysconf("SC_CLK_TCK")


def peak_mib(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


def queued_seconds(pid: int) -> float:
    """How long other work has kept the threads of a process off a CPU."""
    return sum(int(stat.read_text().split()[1]) for stat in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


class Negotiator:
    """A negotiator started by hand in a pool that has none, and followed through its log."""

    def __init__(self, pool: Pool, program: Path) -> None:
        self._pool = pool
        self._collector = pool.pid("collector")
        self._schedds = [self._pool.pid(daemon_name("SCHEDD", n + 1)) for n in range(self._pool.schedds)]
        self._marks: list[float] = []  # when each cycle started and finished, in turn
        self._log_offset = 0
        self._totals = {"cpu_s": 0.0} | self._peers_totals()
        self._process = self._pool.spawn(program, "-f")

    def cycles_finished(self) -> int:
        if self._process.poll() is not None:
            raise LabError(f"the negotiator exited with status {self._process.returncode}")
        if self._pool.log_file().exists():
            with self._pool.log_file().open("rb") as log:
                log.seek(self._log_offset)
                lines = log.read().rpartition(b"\n")[0]
            self._log_offset += len(lines)
            if b"Aborting negotiation cycle" in lines:
                raise LabError("the negotiator gave up its cycle")
            self._marks += map(_time, _MARK.findall(lines))
        return len(self._marks) // 2

    def cycle(self, number: int) -> Figures:
        """Waits for that cycle and its ad. CPU time counts from the end of the cycle before, or from the launch."""
        self._pool.wait_for(lambda: self.cycles_finished() >= number, f"cycle {number}", PATIENCE)
        matches, oldest = "LastNegotiationCycleMatches0", f"LastNegotiationCycleMatches{number - 1}"
        ads = self._pool.wait_for(lambda: self._pool.ads("Negotiator", matches, constraint=f"{oldest} >= 0"), "its ad")
        return self.spent() | {
            "wall_s": self._marks[2 * number - 1] - self._marks[2 * number - 2],
            "queued_s": queued_seconds(self._process.pid),
            "matches": ads[0][matches],
        }

    def spent(self) -> Figures:
        """What the negotiator and its peers have used since the last call, or since the launch."""
        family = [self._process.pid, *descendants(self._process.pid)]
        before, self._totals = self._totals, {"cpu_s": sum(map(cpu_seconds, family))} | self._peers_totals()
        used = {name: total - before[name] for name, total in self._totals.items()}
        return used | {"peak_mib": sum(map(peak_mib, family))}

    def match_seconds(self) -> list[float]:
        """When each match so far was made, from the start of the first cycle."""
        stamps = _MATCH.findall(self._pool.log().encode())
        self.cycles_finished()
        return [_time(stamp) - self._marks[0] for stamp in stamps]

    def _peers_totals(self) -> Figures:
        pool = self._pool
        logs = (pool.log(daemon_name("SCHEDD", n + 1)) for n in range(pool.schedds))
        return {
            "schedd_cpu_s": sum(map(cpu_seconds, self._schedds)),
            "collector_cpu_s": cpu_seconds(self._collector),
            "conversations": sum(log.count("Finished negotiating for") for log in logs),
            "job_queue_kb": sum(file.stat().st_size for file in pool.folder.glob("*/job_queue.log")) / 1000,
        }


def _time(stamp: bytes) -> float:
    return datetime.strptime(stamp.decode(), "%m/%d/%y %H:%M:%S.%f").replace(tzinfo=UTC).timestamp()


def cold_cycle(stage: Stage, program: Path) -> Figures:
    return Negotiator(stage.pool, program).cycle(1)


def warm_cycle(stage: Stage, program: Path) -> Figures:
    """The second cycle, with 1% of the slots changed since the first."""
    negotiator = Negotiator(stage.pool, program)
    cold = negotiator.cycle(1)
    stage.change_one_percent()
    return negotiator.cycle(2) | {"cold_cpu_s": cold["cpu_s"]}


def answers_during_a_cycle(stage: Stage, program: Path) -> Figures:
    """`condor_userprio -negotiator`, run again and again from the moment the negotiator can be found."""
    negotiator, waits = Negotiator(stage.pool, program), []
    stage.pool.wait_for(lambda: stage.pool.ads("Negotiator", "Name"), "the negotiator's ad", PATIENCE)
    while not negotiator.cycles_finished():
        asked = time.monotonic()
        stage.pool.run("condor_userprio", "-negotiator", "-allusers")
        waits.append(time.monotonic() - asked)
        time.sleep(0.1)
    return negotiator.cycle(1) | {"answers": len(waits), "slowest_answer_s": max(waits, default=0)}


def collector_floor(stage: Stage) -> Figures:
    """What the collector alone spends on serving every slot ad; the best of three."""
    collector, runs = stage.pool.pid("collector"), []
    for _ in range(3):
        cpu, started = cpu_seconds(collector), time.monotonic()
        size = stage.drain_slot_ads()
        seconds = time.monotonic() - started
        stage.pool.wait_for(lambda: not descendants(collector), "the collector to reap its worker")
        runs.append((cpu_seconds(collector) - cpu, seconds))
    return {"floor_cpu_s": min(run[0] for run in runs), "floor_wall_s": min(run[1] for run in runs), "mb": size / 1e6}
