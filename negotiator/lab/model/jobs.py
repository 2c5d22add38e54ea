"""Modelled jobs, and the requests that a schedd makes of them."""

from bisect import insort
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby

from negotiator.planning.values.snapshot import PRIORITY_ATTRIBUTES, JobId, Queue, Request
from protocol.ad import Ad


@dataclass(slots=True, eq=False)
class Job:
    id: JobId
    queue: Queue
    ad: Ad
    """Without its ids. The jobs of a cluster share one."""
    seconds: float

    @property
    def order(self) -> tuple[tuple[int, ...], JobId]:
        return tuple(-(self.ad.integer(name) or 0) for name in PRIORITY_ATTRIBUTES), self.id


class IdleJobs:
    """Every queue's idle jobs. A cycle's work grows with the number of clusters, not of jobs."""

    def __init__(self) -> None:
        self._clusters: dict[Queue, dict[int, list[Job]]] = defaultdict(dict)
        """A cluster's next job stands last."""
        self._autoclusters: dict[tuple[tuple[str, ...], ...], int] = {}

    def __iter__(self) -> Iterator[Job]:
        return (job for queue in self._clusters for jobs in self._in_order(queue) for job in reversed(jobs))

    def __bool__(self) -> bool:
        return any(self._clusters.values())

    def first_of(self, queue: Queue, autocluster: int) -> Job | None:
        return next((job for job in self.heads(queue) if self.autocluster(job) == autocluster), None)

    def add(self, job: Job) -> None:
        insort(self._clusters[job.queue].setdefault(job.id.cluster, []), job, key=lambda job: -job.id.proc)

    def add_cluster(self, jobs: Iterable[Job]) -> None:
        if backwards := sorted(jobs, key=lambda job: -job.id.proc):
            self._clusters[backwards[0].queue][backwards[0].id.cluster] = backwards

    def take(self, head: Job) -> None:
        """Remove one of `heads`."""
        clusters = self._clusters[head.queue]
        clusters[head.id.cluster].pop()
        if not clusters[head.id.cluster]:
            del clusters[head.id.cluster]

    def take_cluster(self, cluster: int) -> list[Job]:
        return [job for clusters in self._clusters.values() for job in clusters.pop(cluster, ())]

    def heads(self, queue: Queue) -> Iterator[Job]:
        """The next job of each cluster, in the schedd's order."""
        return (jobs[-1] for jobs in self._in_order(queue))

    def autocluster(self, job: Job) -> int:
        return self._autoclusters.setdefault((job.ad.names, job.ad.texts), len(self._autoclusters) + 1)

    def requests(self) -> Iterator[Request]:
        for queue in self._clusters:
            runs = groupby(self._in_order(queue), key=lambda jobs: self.autocluster(jobs[-1]))
            for position, (autocluster, run) in enumerate(runs):
                clusters = list(run)
                first, count = clusters[0][-1], sum(map(len, clusters))
                ids = Ad.of(ClusterId=first.id.cluster, ProcId=first.id.proc, AutoClusterId=autocluster)
                yield Request.read(queue, position, first.ad.updated({**ids, "_condor_RESOURCE_COUNT": str(count)}))

    def _in_order(self, queue: Queue) -> list[list[Job]]:
        return sorted(self._clusters[queue].values(), key=lambda jobs: jobs[-1].order)
