"""What the pages need from the daemon."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Protocol

from negotiator.insight.answers import Explanation, MachineUse, Status
from negotiator.insight.questions import Question
from negotiator.insight.trends import Figures, Series


@dataclass
class Totals:
    """Since the daemon started."""

    cycles: int = 0
    aborted_cycles: int = 0
    refills: int = 0
    matches: int = 0
    seconds: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    """By phase."""
    refill_delays: int = 0
    refill_delay_seconds: float = 0
    """Over the matches of refills, from the arrival of the slot's ad at the collector until the match was sent."""


class Source(Protocol):
    totals: Totals

    def trouble(self) -> str | None: ...

    async def status(self) -> Status: ...

    async def explain_to_visitor(self, question: Question) -> Explanation: ...

    async def series(self) -> Series: ...

    async def sums_over_time(self) -> Figures: ...

    async def machines(self) -> list[MachineUse]: ...
