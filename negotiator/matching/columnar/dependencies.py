"""Which attributes an expression may read, in one job and in any of a set of slots.

A cached result stays good for as long as none of those attributes changes.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from enum import IntEnum

from negotiator.matching.columnar.row_sets import RowSet
from negotiator.matching.language.references import Read, Summary, follow, summarize
from protocol.ad import Ad


class Side(IntEnum):
    SLOT = 0
    JOB = 1


@dataclass(slots=True)
class Dependencies:
    slot_names: set[str] = field(default_factory=set)
    job_names: set[str] = field(default_factory=set)
    walked: set[str] = field(default_factory=set)
    """The names that are read only as the list of countMatches() and the like."""
    random: bool = False
    opaque: bool = False


class Reads:
    """The names that expressions may read, remembered for jobs whose formulas read alike."""

    def __init__(self, row_set: RowSet) -> None:
        self._row_set = row_set
        self._job_names: dict[tuple[str, Side], tuple[str, ...]] = {}
        self._known: dict[Hashable, frozenset[str]] = {}

    def of(self, expression: str, my: Side, job: Ad) -> frozenset[str]:
        job_names = self._job_names.get((expression, my), ())
        names = self._known.get((expression, my, *[_summary(job, name) for name in job_names]))
        if names is not None:
            return names
        found = dependencies(expression, my, self._row_set, job)
        names = frozenset(found.slot_names | found.job_names)
        if found.opaque:
            return names.union(self._row_set.names(), job.positions)
        # The list only grows, so a key made from an older one is shorter and never matches again.
        job_names = self._job_names[expression, my] = (*job_names, *found.job_names.difference(job_names))
        self._known[expression, my, *[_summary(job, name) for name in job_names]] = names
        return names


def dependencies(expression: str, my: Side, row_set: RowSet, job: Ad) -> Dependencies:
    """Names that an ad lacks count as read: it may gain them."""
    found = Dependencies()

    def look_up(_: Read, read: Read) -> tuple[Iterable[Summary], bool]:
        side, name, _anywhere = read
        if side == Side.SLOT:
            found.slot_names.add(name)
            return row_set.summaries(name), False
        found.job_names.add(name)
        summary = _summary(job, name)
        return ((), False) if summary is None else ((summary,), True)

    summaries = follow(expression, my, look_up)
    for summary in summaries:
        found.random |= summary.random
        found.opaque |= summary.opaque
        found.walked |= summary.walked
    if found.walked:
        found.walked -= {name for each in summaries for _, name, _ in each.references if name not in each.walked}
    return found


def _summary(job: Ad, name: str) -> Summary | None:
    text = job.text(name)
    return None if text is None else summarize(text)
