"""A finished cycle or refill: what it saw, what it planned, and what reached the schedds."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from negotiator.insight.answers import CycleSummary
from negotiator.planning.values.plan import Grant, Plan
from negotiator.planning.values.policy import Policy
from negotiator.planning.values.slots import SlotKey
from negotiator.planning.values.snapshot import Queue, Snapshot


@dataclass(frozen=True, eq=False)
class FinishedCycle:
    started: float
    seconds: float
    policy: Policy
    snapshot: Snapshot
    plan: Plan
    delivered: Sequence[Grant]
    """The grants that a schedd received, those it takes from leftovers included."""
    idle_jobs: Mapping[Queue, int]
    """Every queue that the collector listed, with the idle jobs that its ad counts."""
    failed: Collection[Queue] = ()
    out_of_time: Collection[Queue] = ()
    partly_read: Collection[Queue] = ()
    """The queues that have jobs behind those which their schedd offered."""
    lease_ends: Mapping[SlotKey, int] = field(default_factory=dict)

    @cached_property
    def waiting(self) -> dict[Queue, int]:
        """Jobs that were offered and got no slot. A request's count may be a high guess, so the queue bounds it."""
        offered, rejected = Counter[Queue](), Counter[Queue]()
        for request in self.snapshot.requests:
            offered[request.queue] += request.ad.integer("_condor_RESOURCE_COUNT") or 1
        for rejection in self.plan.rejections:
            rejected[rejection.request.queue] += rejection.count
        granted = Counter(grant.request.queue for grant in self.plan.grants)
        return {
            queue: max(1, min(count, max(offered[queue], self.idle_jobs.get(queue, 0)) - granted[queue]))
            for queue, count in rejected.items()
        }

    @cached_property
    def summary(self) -> CycleSummary:
        return CycleSummary(
            started=self.started,
            seconds=self.seconds,
            slots=len(self.snapshot.slots),
            matches=len(self.delivered),
            waiting_jobs=sum(self.waiting.values()),
            failed_schedds=sorted({queue.schedd for queue in self.failed}),
        )
