"""Vectors remembered by the job attributes they were computed from, until a slot attribute they read is assigned."""

from collections.abc import Hashable, Iterable, Mapping

from negotiator.matching.cache import BoundedCache
from negotiator.matching.columns import Frame
from negotiator.matching.reach import Side
from negotiator.matching.vectors import Vector

_ENTRY_BYTES = 600


class Site:
    """One sub-expression of one side on one frame, and every attribute that it has been seen to read."""

    __slots__ = ("frame", "job_names", "reads", "side", "truth_only", "validated", "version")

    def __init__(self, frame: Frame, side: Side, truth_only: bool) -> None:
        self.frame, self.side = frame, side
        self.truth_only = truth_only  # any vector with the right truth will do
        self.reads: set[tuple[int, str]] = set()
        self.job_names: tuple[str, ...] = ()  # only grows, so older keys are shorter and never match again
        self.version = object()
        self.validated = 0

    def note(self, reads: Iterable[tuple[int, str]]) -> None:
        for read in reads:
            if read not in self.reads:
                self.reads.add(read)
                if read[0] == Side.JOB:
                    self.job_names += (read[1],)


class Memo:
    def __init__(self, capacity_bytes: int) -> None:
        self._vectors: BoundedCache[Vector] = BoundedCache(capacity_bytes)
        self.get = self._vectors.get
        self._assignments = 0
        self._last_assigned: dict[tuple[int, str], int] = {}

    def key(self, site: Site, job: Mapping[str, str]) -> Hashable:
        if site.validated != self._assignments:
            if any(when > site.validated and read in site.reads for read, when in self._last_assigned.items()):
                site.version = object()
            site.validated = self._assignments
        return site.version, *map(job.get, site.job_names)

    def put(self, key: Hashable, vector: Vector) -> None:
        self._vectors.put(key, vector, _ENTRY_BYTES + vector.nbytes)

    def note_assignment(self, slot_name: str) -> None:
        self._assignments += 1
        self._last_assigned[Side.SLOT, slot_name] = self._assignments
