"""The rows of the benchmark."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmarks import long_queues, measure
from benchmarks.long_queues import LongQueue, QueueRow, too_large
from benchmarks.measure import Figures
from benchmarks.stage import Stage, staged
from benchmarks.workloads import BUSY, FILL, GPUS, GROUPS, OWN_LISTS, SCHEDDS, UNTIDY, Workload, preempting
from negotiator.lab.errors import LabError
from negotiator.lab.releases import Release

_OLDEST_MAJOR = 25
_ENOUGH_CPU_SECONDS = 30
"""A short run is at the mercy of whatever else the machine does in those seconds, so it is repeated."""
_ENOUGH_FOR_A_TARGET = 150
"""A verdict should not rest on one run of stock."""


@dataclass(frozen=True, slots=True)
class Row:
    workload: Workload
    slots: int
    knobs: tuple[str, ...] = ()
    measure: Callable[[Stage, Path], Figures] = measure.cold_cycle
    sides: tuple[str, ...] = ("stock", "ours")
    target: float | None = None
    """The least that stock's CPU time over ours should be."""

    @property
    def enough_cpu_seconds(self) -> float:
        return _ENOUGH_FOR_A_TARGET if self.target else _ENOUGH_CPU_SECONDS

    def run(self, release: Release, program: Path, logs: Path | None) -> Figures:
        if release.major < _OLDEST_MAJOR:
            raise LabError(f"HTCondor {release.version} cannot match the benchmark's slot ads; try --htcondor sid")
        with staged(release, self.workload, self.slots, self.knobs) as stage:
            figures = self.measure(stage, program)
            if logs:
                stage.pool.keep_logs(logs)
            return figures


ROWS: dict[str, Row | QueueRow] = {
    "fill-1k": Row(FILL, 1_000),
    "fill-10k": Row(FILL, 10_000, target=10),
    "groups-10k": Row(GROUPS, 10_000, target=20),
    "busy-1k": Row(BUSY, 1_000, target=25),
    "busy-10k": Row(BUSY, 10_000, target=100),
    "busy-10k-no-preemption": Row(BUSY, 10_000, ("NEGOTIATOR_CONSIDER_PREEMPTION = false",), target=1),
    "untidy-2k": Row(UNTIDY, 2_000),
    "schedds-2k": Row(SCHEDDS, 2_000),
    "own-lists-2k": Row(OWN_LISTS, 2_000, target=2),
    "preempt-1k": Row(preempting(100), 1_000),
    "preempt-10k": Row(preempting(1_000), 10_000),
    "gpus-1k": Row(GPUS, 1_000),
    "gpus-10k": Row(GPUS, 10_000),
    "fill-50k": Row(FILL, 50_000),
    "fill-100k": Row(FILL, 100_000, sides=("ours",)),
    "warm-10k": Row(BUSY, 10_000, measure.WARM_KNOBS, measure.warm_cycle, sides=("ours",)),
    "answers-10k": Row(BUSY, 10_000, measure=measure.answers_during_a_cycle, sides=("ours",)),
    "floor-10k": Row(FILL, 10_000, measure=lambda stage, _: measure.collector_floor(stage), sides=("stock",)),
    "priorities-8k": QueueRow([LongQueue("a", "priority", range(8_000))], long_queues.second_cycle, is_full=True),
    "unfit-10k": QueueRow([too_large("a", 10_000)], long_queues.until_the_others_are_matched, others=1),
    "unfit-24k": QueueRow(
        [too_large("a", 12_000), too_large("b", 12_000)], long_queues.until_the_others_are_matched, others=8
    ),
    "two-sizes-20k": QueueRow(
        [LongQueue("a", "request_memory", [256, 512] * 10_000)], long_queues.second_cycle, is_full=True
    ),
    "nothing-matches": QueueRow([too_large("a", 10_000)], long_queues.two_minutes),
}
