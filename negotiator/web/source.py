"""What the pages need from the daemon."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Protocol

from negotiator.insight.answers import Explanation, Status
from negotiator.insight.questions import Question


@dataclass
class Totals:
    """Since the daemon started."""

    cycles: int = 0
    aborted_cycles: int = 0
    refills: int = 0
    matches: int = 0
    seconds: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    """By phase."""


class Source(Protocol):
    totals: Totals

    def trouble(self) -> str | None: ...

    async def status(self) -> Status: ...

    async def explain(self, question: Question) -> Explanation: ...
