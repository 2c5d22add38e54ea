"""Collects the faults that evaluation finds in ads, such as a syntax error or a circular reference, for the log."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from negotiator.matching.columnar.dependencies import Side
from negotiator.matching.single.evaluate import Fault
from protocol.ad import Ad

MAX_PROBLEMS = 1000
_MOST_CHARACTERS = 200  # of an expression that stands in for an attribute name


@dataclass(frozen=True, slots=True)
class Problem:
    """Of a slot, of a job, of the two together, or with neither of the expression that was asked for."""

    row: int | None
    job: Ad | None
    attribute: str
    message: str
    slot_name: str | None = None

    def __str__(self) -> str:
        owners = [] if self.row is None else [f"slot {self.slot_name or self.row}"]
        owners += [] if self.job is None else [f"job {_job_name(self.job)}"]
        return ": ".join(filter(None, [" with ".join(owners), self.attribute, self.message]))


class ProblemLog:
    """Each problem once, and the first MAX_PROBLEMS only."""

    def __init__(self, slots: Sequence[Ad]) -> None:
        self._slots = slots
        self._problems: dict[tuple[int | None, str | None, str, str], Problem] = {}

    def __iter__(self) -> Iterator[Problem]:
        return iter(self._problems.values())

    def add(self, attribute: str, message: str, *, row: int | None = None, job: Ad | None = None) -> None:
        key = row, None if job is None else _job_name(job), attribute, message
        if key not in self._problems and len(self._problems) < MAX_PROBLEMS:
            slot_name = None if row is None else self._slots[row].string("Name")
            self._problems[key] = Problem(row, job, attribute[:_MOST_CHARACTERS], message, slot_name)

    def add_faults(self, faults: Iterable[Fault], my: Side, row: int, job: Ad) -> None:
        for in_target, attribute, message in faults:
            if in_target is None:
                self.add(attribute, message, row=row, job=job)
            elif in_target == (my is Side.JOB):
                self.add(attribute, message, row=row)
            else:
                self.add(attribute, message, job=job)


def _job_name(job: Ad) -> str:
    return job.string("GlobalJobId") or f"{job.get('ClusterId', '?')}.{job.get('ProcId', '?')}"
