"""The latest matches, kept so that one can be explained some cycles after it was made."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from negotiator.insight.cycle import FinishedCycle
from negotiator.insight.jobs import Job
from negotiator.planning.values.plan import Grant, Handover, Ranks
from negotiator.planning.values.slots import parent_name
from negotiator.planning.values.snapshot import JobId, Queue

MOST_MATCHES = 50_000
MOST_CYCLES_WITH_ADS = 20
MOST_ADS = 100_000
"""Slots and requests, over the cycles that are kept whole. The newest cycle with a match is kept whatever its size."""


@dataclass(slots=True)
class PastMatch:
    """Refers to no ad."""

    cycle: int
    position: int
    """Among the cycle's delivered grants."""
    time: float
    queue: Queue
    job: JobId
    count: int
    slot: str
    ranks: Ranks
    handover: Handover
    evicted: tuple[str, ...]

    def is_for(self, job: JobId) -> bool:
        return job.cluster == self.job.cluster and 0 <= job.proc - self.job.proc < self.count


class History:
    def __init__(self) -> None:
        self._matches: deque[PastMatch] = deque(maxlen=MOST_MATCHES)
        self._cycles: dict[int, FinishedCycle] = {}
        self._count = 0

    def add(self, cycle: FinishedCycle) -> None:
        if not cycle.delivered:
            return
        self._count += 1
        self._matches.extend(self._note(cycle, position, grant) for position, grant in enumerate(cycle.delivered))
        self._cycles[self._count] = cycle
        while len(self._cycles) > MOST_CYCLES_WITH_ADS or (len(self._cycles) > 1 and self._ads() > MOST_ADS):
            del self._cycles[next(iter(self._cycles))]

    def cycle_of(self, match: PastMatch) -> FinishedCycle | None:
        return self._cycles.get(match.cycle)

    def that_started(self, job: Job, queue: Queue | None) -> PastMatch | None:
        """The match by which a running job came to its slot. It may have been made for another of the queue's jobs."""
        # A match names the partitionable slot, and the job the dynamic one that was cut from it.
        names = {job.slot, parent_name(job.slot or "")}
        on_slot = [match for match in self._newest_first(job) if match.slot in names and queue in (None, match.queue)]
        return next((match for match in on_slot if match.is_for(job.id)), on_slot[0] if on_slot and queue else None)

    def that_named(self, job: Job) -> PastMatch | None:
        """The newest match for a run that began with this job. Of a run's matches, the first is its first job's."""
        named = [match for match in self._newest_first(job) if match.job == job.id]
        return min(named, key=lambda match: (-match.cycle, match.position), default=None)

    def _newest_first(self, job: Job) -> Iterator[PastMatch]:
        return (match for match in reversed(self._matches) if job.schedd in (None, match.queue.schedd))

    def _ads(self) -> int:
        return sum(len(kept.snapshot.slots) + len(kept.snapshot.requests) for kept in self._cycles.values())

    def _note(self, cycle: FinishedCycle, position: int, grant: Grant) -> PastMatch:
        request = grant.request
        return PastMatch(
            self._count,
            position,
            cycle.started,
            request.queue,
            request.job,
            request.count,
            grant.slot.key.name,
            grant.ranks,
            grant.handover,
            tuple(claim.submitter for claim in grant.evicted),
        )
