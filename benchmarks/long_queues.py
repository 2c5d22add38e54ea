"""Rows that show what a long queue costs a real schedd, at its default throttles, intervals and time limits."""

import os
import signal
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.measure import Figures, Negotiator
from negotiator.lab import layout
from negotiator.lab.pool import Pool
from negotiator.lab.releases import Release

SLOTS = 8
_LONGEST_WAIT = 300
"""For the other submitters' matches."""
_KNOBS = """
SEC_USE_FAMILY_SESSION = false
CURB_MATCHMAKING = (RecentDaemonCoreDutyCycle > 0.98)
COLLECTOR_QUERY_WORKERS = 4
SCHEDD_QUERY_WORKERS = 8
NEGOTIATOR_DEBUG = D_MATCH D_SUB_SECOND
NEGOTIATOR_UPDATE_AFTER_CYCLE = true
"""


@dataclass(frozen=True, slots=True)
class LongQueue:
    """One submitter's jobs. The submit command `command` has the next of `values` in each."""

    submitter: str
    command: str
    values: Sequence[int]

    def description(self) -> str:
        commands = layout.job_commands(self.submitter, 3600, {self.command: "$(value)"})
        return "\n".join([f"{commands}queue value from (", *map(str, self.values), ")\n"])


def too_large(submitter: str, count: int) -> LongQueue:
    """Each job has a `request_memory` of its own, and no slot has that much."""
    return LongQueue(submitter, "request_memory", range(100_000, 100_000 + count))


@dataclass(frozen=True, slots=True)
class QueueRow:
    queues: Sequence[LongQueue]
    measure: Callable[[Negotiator, "QueueRow"], Figures]
    is_full: bool = False
    others: int = 0
    """Further submitters, with one job each that fits."""
    sides: tuple[str, ...] = ("stock", "ours")
    target: None = None
    enough_cpu_seconds: float = 0

    def run(self, release: Release, program: Path, logs: Path | None) -> Figures:
        with Pool(release, negotiator=None, slots=[layout.static(SLOTS)], config=_KNOBS, timing="default") as pool:
            if self.is_full:
                _fill(pool)
            for queue in self.queues:
                pool.run("condor_submit", "-terse", stdin=queue.description())
            for number in range(self.others):
                pool.submit(f"other{number}")
            # A schedd that has idle jobs would otherwise take five minutes to advertise further submitters.
            os.kill(pool.pid("schedd"), signal.SIGHUP)
            pool.wait_for_submitters()
            figures = self.measure(Negotiator(pool, program), self)
            if logs:
                pool.keep_logs(logs)
            return figures


def second_cycle(negotiator: Negotiator, row: QueueRow) -> Figures:
    """From the end of the first cycle to the end of the second, with all that happens between them."""
    first = negotiator.cycle(1)
    return negotiator.cycle(2) | {f"first_{name}": first[name] for name in ("schedd_cpu_s", "conversations")}


def until_the_others_are_matched(negotiator: Negotiator, row: QueueRow) -> Figures:
    """The first cycle, and longer if the matches take longer. `match_s` is absent if they never come."""
    deadline = time.monotonic() + _LONGEST_WAIT
    while time.monotonic() < deadline:
        if negotiator.cycles_finished() and len(negotiator.match_seconds()) >= row.others:
            break
        time.sleep(0.5)
    matched = negotiator.match_seconds()
    waited = {"match_s": matched[row.others - 1]} if len(matched) >= row.others else {}
    return negotiator.spent() | {"matches": len(matched)} | waited


def two_minutes(negotiator: Negotiator, row: QueueRow) -> Figures:
    time.sleep(120)
    return negotiator.spent() | {"cycles": negotiator.cycles_finished(), "matches": len(negotiator.match_seconds())}


def _fill(pool: Pool) -> None:
    """Stock's negotiator gives every slot a long job, and leaves."""
    pool.submit("holder", SLOTS)
    pool.wait_for_submitters()
    filler = pool.spawn(pool.release.prefix / "sbin/condor_negotiator", "-f")
    pool.wait_for_running({"holder": SLOTS})
    pool.wait_for(lambda: len(pool.ads("Machine", "Name", constraint='Activity == "Busy"')) == SLOTS, "the slots' ads")
    filler.terminate()
    filler.wait()
    pool.log_file().unlink()
