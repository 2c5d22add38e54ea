"""What a finished cycle leaves behind, for ads, commands and pages. It holds no claim id."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

from negotiator.planning.values.plan import Grant, Plan
from negotiator.planning.values.policy import Policy
from negotiator.planning.values.snapshot import Queue, Snapshot

Phase = Literal["slots", "accounting", "requests", "matching", "whole"]
"""Stock's phases 1 to 4 are slots, accounting, requests and matching; requests is also its prefetch."""


@dataclass(slots=True)
class Spent:
    seconds: float = 0.0
    cpu_seconds: float = 0.0


@dataclass(frozen=True, slots=True)
class Pass:
    """One plan with its inputs. A cycle has more than one only if deliveries failed."""

    snapshot: Snapshot
    plan: Plan


@dataclass(slots=True)
class CycleReport:
    policy: Policy
    started: float
    spent: dict[Phase, Spent] = field(default_factory=lambda: defaultdict(Spent))
    passes: list[Pass] = field(default_factory=list)
    idle_jobs: dict[Queue, int] = field(default_factory=dict)
    """Every queue that the collector listed, with the idle jobs that its ad counts."""
    delivered: list[Grant] = field(default_factory=list)
    """The grants that a schedd received, those it takes from leftovers included."""
    failed: set[Queue] = field(default_factory=set)
    out_of_time: set[Queue] = field(default_factory=set)
    schedds_out_of_time: set[str] = field(default_factory=set)

    @property
    def ended(self) -> float:
        return self.started + self.spent["whole"].seconds

    @property
    def plan(self) -> Plan:
        """The last plan, whose reasons and figures are the ones that stand."""
        return self.passes[-1].plan

    @property
    def snapshot(self) -> Snapshot:
        return self.passes[-1].snapshot

    @contextmanager
    def timing(self, phase: Phase) -> Iterator[None]:
        wall, cpu = time.monotonic(), time.process_time()
        try:
            yield
        finally:
            self.spent[phase].seconds += time.monotonic() - wall
            self.spent[phase].cpu_seconds += time.process_time() - cpu
