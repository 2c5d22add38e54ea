"""Modelled jobs, and the requests that a schedd makes of them."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, islice

from negotiator.planning.values.snapshot import PRIORITY_ATTRIBUTES, JobId, Queue, Request
from protocol.ad import Ad

_Order = tuple[tuple[int, ...], int]
_FIRST_PAGE, _MOST_OFFERED, _MOST_LOOKED_AT = 20, 40, 2000


@dataclass(slots=True, eq=False)
class Job:
    id: JobId
    queue: Queue
    ad: Ad
    """Without its ids. The jobs of a cluster share one."""
    seconds: float

    @property
    def order(self) -> _Order:
        """Of its cluster."""
        return tuple(-(self.ad.integer(name) or 0) for name in PRIORITY_ATTRIBUTES), self.id.cluster


@dataclass(slots=True, eq=False)
class _Cluster:
    order: _Order
    autocluster: int
    jobs: list[Job]
    """The next stands last."""


class IdleJobs:
    """Every queue's idle jobs. A cycle's work grows with the number of clusters, not of jobs."""

    def __init__(self) -> None:
        self._queues: dict[Queue, list[_Cluster]] = defaultdict(list)
        """In the schedd's order."""
        self._clusters: dict[int, _Cluster] = {}
        self._autoclusters: dict[tuple[tuple[str, ...], ...], int] = {}

    def __iter__(self) -> Iterator[Job]:
        return (job for clusters in self._queues.values() for each in clusters for job in reversed(each.jobs))

    def __bool__(self) -> bool:
        return bool(self._clusters)

    def first_of(self, queue: Queue, autocluster: int) -> Job | None:
        return next((each.jobs[-1] for each in self._queues.get(queue, ()) if each.autocluster == autocluster), None)

    def add(self, job: Job) -> None:
        if cluster := self._clusters.get(job.id.cluster):
            insort(cluster.jobs, job, key=lambda job: -job.id.proc)
        else:
            self.add_cluster([job])

    def add_cluster(self, jobs: Iterable[Job]) -> None:
        if backwards := sorted(jobs, key=lambda job: -job.id.proc):
            job = backwards[0]
            cluster = self._clusters[job.id.cluster] = _Cluster(job.order, self.autocluster(job), backwards)
            insort(self._queues[job.queue], cluster, key=lambda each: each.order)

    def take(self, head: Job) -> None:
        """Remove one of `heads`."""
        if len(jobs := self._clusters[head.id.cluster].jobs) > 1:
            jobs.pop()
        else:
            self.take_cluster(head.id.cluster)

    def take_cluster(self, number: int) -> list[Job]:
        if not (cluster := self._clusters.pop(number, None)):
            return []
        clusters = self._queues[queue := cluster.jobs[0].queue]
        del clusters[bisect_left(clusters, cluster.order, key=lambda each: each.order)]
        if not clusters:
            del self._queues[queue]
        return cluster.jobs

    def heads(self, queue: Queue) -> Iterator[Job]:
        """The next job of each cluster, in the schedd's order."""
        return (each.jobs[-1] for each in self._queues.get(queue, ()))

    def kinds(self, queue: Queue) -> Iterator[Job]:
        """The next job of each autocluster, in the schedd's order."""
        seen = set()
        for cluster in self._queues.get(queue, ()):
            if cluster.autocluster not in seen:
                seen.add(cluster.autocluster)
                yield cluster.jobs[-1]

    def autocluster(self, job: Job) -> int:
        return self._autoclusters.setdefault((job.ad.names, job.ad.texts), len(self._autoclusters) + 1)

    def requests(self, in_pages: bool = False) -> Iterator[Request]:
        """With `in_pages`, as much as the daemon would know: each queue's first runs, and then its further kinds."""
        for queue, clusters in self._queues.items():
            runs = _runs(clusters[:_MOST_LOOKED_AT] if in_pages else clusters)
            for position, (first, count) in enumerate(_paged(runs) if in_pages else runs):
                job = first.jobs[-1]
                ids = {"ClusterId": job.id.cluster, "ProcId": job.id.proc, "AutoClusterId": first.autocluster}
                yield Request.read(queue, position, job.ad.updated(Ad.of(ids, _condor_RESOURCE_COUNT=count)))


def _runs(clusters: Iterable[_Cluster]) -> Iterator[tuple[_Cluster, int]]:
    for _, run in groupby(clusters, key=lambda each: each.autocluster):
        alike = list(run)
        yield alike[0], sum(len(each.jobs) for each in alike)


def _paged(runs: Iterator[tuple[_Cluster, int]]) -> list[tuple[_Cluster, int]]:
    """The jobs behind the first page are counted into the last run of their kind."""
    offered = list(islice(runs, _FIRST_PAGE))
    last = {first.autocluster: at for at, (first, _) in enumerate(offered)}
    for first, count in runs:
        if (at := last.get(first.autocluster)) is not None:
            offered[at] = offered[at][0], offered[at][1] + count
        elif len(offered) < _MOST_OFFERED:
            last[first.autocluster] = len(offered)
            offered.append((first, count))
    return offered
