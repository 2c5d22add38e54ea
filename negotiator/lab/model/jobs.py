"""Modelled jobs, and the requests that a schedd makes of them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby

from negotiator.planning.snapshot import JobId, Queue, Request
from protocol.ad import Ad


@dataclass(slots=True, eq=False)
class Job:
    id: JobId
    queue: Queue
    ad: Ad
    """Without its ids. Like jobs share one."""
    seconds: float
    starts: int = 0

    @property
    def order(self) -> tuple[int, JobId]:
        return -(self.ad.integer("JobPrio") or 0), self.id


class IdleJobs:
    """Every queue's idle jobs, in the schedd's order."""

    def __init__(self) -> None:
        self.by_queue: dict[Queue, list[Job]] = defaultdict(list)
        self._autoclusters: dict[tuple[tuple[str, ...], ...], int] = {}

    def __iter__(self) -> Iterator[Job]:
        return (job for jobs in self.by_queue.values() for job in jobs)

    def add(self, jobs: Iterable[Job]) -> None:
        touched = set()
        for job in jobs:
            self.by_queue[job.queue].append(job)
            touched.add(job.queue)
        for queue in touched:
            self.by_queue[queue].sort(key=lambda job: job.order)

    def remove(self, job: Job) -> None:
        self.by_queue[job.queue].remove(job)

    def autocluster(self, job: Job) -> int:
        return self._autoclusters.setdefault((job.ad.names, job.ad.texts), len(self._autoclusters) + 1)

    def requests(self) -> Iterator[Request]:
        for queue, jobs in self.by_queue.items():
            for position, (autocluster, run) in enumerate(groupby(jobs, key=self.autocluster)):
                first, *rest = run
                ids = Ad.of(ClusterId=first.id.cluster, ProcId=first.id.proc, AutoClusterId=autocluster)
                ad = first.ad.updated({**ids, "_condor_RESOURCE_COUNT": str(1 + len(rest))})
                yield Request.read(queue, position, ad)
