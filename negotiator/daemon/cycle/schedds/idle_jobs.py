"""The jobs that a schedd has just offered, by autocluster, and the ids by which matches can name them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from negotiator.planning.values.snapshot import JobId, Request


@dataclass(slots=True)
class IdleJobs:
    """Of one autocluster. A request gives only the first id of its run."""

    count: int = 0
    heads: list[JobId] = field(default_factory=list)
    """The next is last, here and in `followers`."""
    followers: list[tuple[int, range]] = field(default_factory=list)
    """The cluster and further process numbers of the runs that are known to have no gap."""
    named: JobId | None = None

    def take(self, needs_own_id: bool) -> tuple[JobId, bool] | None:
        """An id for one more match, and whether no earlier match has it. Given a used id, the schedd picks a job."""
        if not self.count:
            return None
        fresh = self.heads.pop() if self.heads else self._follower()
        self.named = fresh or self.named
        if not self.named or (needs_own_id and not fresh):
            return None
        self.count -= 1
        return self.named, fresh is not None

    def _follower(self) -> JobId | None:
        if not self.followers:
            return None
        cluster, procs = self.followers.pop()
        if len(procs) > 1:
            self.followers.append((cluster, procs[1:]))
        return JobId(cluster, procs[0])


def by_autocluster(requests: Sequence[Request]) -> dict[int, IdleJobs]:
    """`requests` are in the schedd's order."""
    found: dict[int, IdleJobs] = defaultdict(IdleJobs)
    for following, request in pairwise([None, *reversed(requests)]):
        assert request
        idle, (cluster, proc) = found[request.kind.autocluster], request.job
        idle.heads.append(request.job)
        idle.count += request.count
        if following and _has_no_gap(request, following):
            idle.followers.append((cluster, range(proc + 1, proc + request.count)))
    return dict(found)


def _has_no_gap(run: Request, following: Request) -> bool:
    """Jobs of one priority are in order of id, so a run that just reaches the next has every id in between."""
    cluster, proc = run.job
    return run.count > 1 and following.job == (cluster, proc + run.count) and following.priority == run.priority
