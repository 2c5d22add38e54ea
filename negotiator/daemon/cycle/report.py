"""What a finished cycle leaves behind, for ads, commands and pages. It holds no claim id."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

from negotiator.insight.cycle import FinishedCycle
from negotiator.planning.values.snapshot import Queue

Phase = Literal["slots", "accounting", "requests", "matching", "whole"]
"""Stock's phases 1 to 4 are slots, accounting, requests and matching; requests is also its prefetch."""


@dataclass(slots=True)
class Spent:
    seconds: float = 0.0
    cpu_seconds: float = 0.0


class Stopwatch:
    def __init__(self) -> None:
        self.spent: dict[Phase, Spent] = defaultdict(Spent)

    @contextmanager
    def timing(self, phase: Phase) -> Iterator[None]:
        wall, cpu = time.monotonic(), time.process_time()
        try:
            yield
        finally:
            self.spent[phase].seconds += time.monotonic() - wall
            self.spent[phase].cpu_seconds += time.process_time() - cpu


@dataclass(slots=True)
class Troubles:
    """The queues and schedds that a cycle or a refill could not serve."""

    failed: set[Queue] = field(default_factory=set)
    out_of_time: set[Queue] = field(default_factory=set)
    schedds_out_of_time: set[str] = field(default_factory=set)


@dataclass(frozen=True, eq=False, kw_only=True)
class CycleReport(FinishedCycle):
    spent: Mapping[Phase, Spent]
    schedds_out_of_time: Collection[str]

    @property
    def ended(self) -> float:
        return self.started + self.seconds
