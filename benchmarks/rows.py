"""The rows of the benchmark."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmarks import measure
from benchmarks.measure import Figures
from benchmarks.stage import Stage
from benchmarks.workloads import BUSY, FILL, GROUPS, SCHEDDS, UNTIDY, Workload


@dataclass(frozen=True, slots=True)
class Row:
    workload: Workload
    slots: int
    knobs: tuple[str, ...] = ()
    measure: Callable[[Stage, Path], Figures] = measure.cold_cycle
    sides: tuple[str, ...] = ("stock", "ours")
    target: float | None = None
    """The least that stock's CPU time over ours should be."""


ROWS = {
    "fill-1k": Row(FILL, 1_000),
    "fill-10k": Row(FILL, 10_000, target=10),
    "groups-10k": Row(GROUPS, 10_000, target=20),
    "busy-1k": Row(BUSY, 1_000, target=25),
    "busy-10k": Row(BUSY, 10_000, target=100),
    "busy-10k-no-preemption": Row(BUSY, 10_000, ("NEGOTIATOR_CONSIDER_PREEMPTION = false",), target=1),
    "untidy-2k": Row(UNTIDY, 2_000),
    "schedds-2k": Row(SCHEDDS, 2_000),
    "fill-50k": Row(FILL, 50_000),
    "fill-100k": Row(FILL, 100_000, sides=("ours",)),
    "warm-10k": Row(BUSY, 10_000, measure.WARM_KNOBS, measure.warm_cycle, sides=("ours",)),
    "answers-10k": Row(BUSY, 10_000, measure=measure.answers_during_a_cycle, sides=("ours",)),
    "floor-10k": Row(FILL, 10_000, measure=lambda stage, _: measure.collector_floor(stage), sides=("stock",)),
}
