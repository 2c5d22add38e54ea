"""Faults found in ads while evaluating them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from negotiator.matching.evaluate import Fault
from negotiator.matching.reach import Side
from protocol.ad import Ad

MAX_PROBLEMS = 1000


@dataclass(frozen=True, slots=True)
class Problem:
    """Of a slot, of a job, of the two together, or with neither of the expression that was asked for."""

    row: int | None
    job: Ad | None
    attribute: str
    message: str


class ProblemLog:
    """Each problem once, and the first MAX_PROBLEMS only."""

    def __init__(self) -> None:
        self._problems: dict[tuple[int | None, str | None, str, str], Problem] = {}

    def __iter__(self) -> Iterator[Problem]:
        return iter(self._problems.values())

    def add(self, attribute: str, message: str, *, row: int | None = None, job: Ad | None = None) -> None:
        if len(self._problems) < MAX_PROBLEMS:
            job_id = None if job is None else " ".join(job.get(n, "") for n in ("GlobalJobId", "ClusterId", "ProcId"))
            self._problems.setdefault((row, job_id, attribute, message), Problem(row, job, attribute[:200], message))

    def add_faults(self, faults: Iterable[Fault], my: Side, row: int, job: Ad) -> None:
        for in_target, attribute, message in faults:
            if in_target is None:
                self.add(attribute, message, row=row, job=job)
            elif in_target == (my is Side.JOB):
                self.add(attribute, message, row=row)
            else:
                self.add(attribute, message, job=job)
