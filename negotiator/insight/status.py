"""The last cycle by group, submitter and limit."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from negotiator.insight import holders
from negotiator.insight.answers import (
    Cause,
    ClassAccount,
    ClassShare,
    CycleSummary,
    GroupAccount,
    Limit,
    Status,
    SubmitterAccount,
)
from negotiator.insight.causes import REASON_KINDS, binding, cause_of, kind_of
from negotiator.insight.cycle import FinishedCycle
from negotiator.insight.jobs import not_offered
from negotiator.insight.machines import held_room, idle_cores
from negotiator.planning.values.plan import Plan, Rejection, Share
from negotiator.planning.values.reasons import NoMatch
from negotiator.planning.values.snapshot import Queue, Snapshot
from negotiator.shares.entitlements import Party
from negotiator.shares.groups import ROOT, Group, GroupTree
from protocol.ad import integer_in

_NO_SHARE = Share(demand=0, entitlement=0, held=0, granted=0)
_MOST_PROBLEMS = 100


def summarize(negotiator: str, cycle: FinishedCycle, recent: Sequence[CycleSummary]) -> Status:
    tally = _Tally(cycle)
    submitters = {party.name for party in cycle.plan.shares if party.kind == "submitter"} | tally.unheard.keys()
    return Status(
        negotiator=negotiator,
        cycles=list(recent),
        pool_size=float(cycle.plan.pool_size),
        groups=[tally.of_group(group) for group in as_outline(cycle.policy.groups)],
        submitters=[tally.of_submitter(name) for name in sorted(submitters)],
        limits=_limits(cycle),
        waiting_by_reason=_waiting_by_reason(cycle),
        problems=list(cycle.plan.problems[:_MOST_PROBLEMS]),
        classes=class_accounts(cycle.plan, cycle.policy.groups),
        reservations=list(map(held_room, cycle.plan.reservations)),
        idle_cores_by_cause=idle_cores(cycle.snapshot, cycle.plan),
        oldest_wait_seconds=oldest_wait(cycle.snapshot, cycle.plan),
    )


def class_accounts(plan: Plan, groups: GroupTree) -> list[ClassAccount]:
    def figures(shares: Mapping[Party, Share], parties: Iterable[Party]) -> list[ClassShare]:
        return [
            ClassShare(party.name, *map(float, (each.demand, each.entitlement, each.held, each.granted)))
            for party in parties
            if (each := shares.get(party))
        ]

    in_order = [Party("group", group.name) for group in as_outline(groups)]
    return [
        ClassAccount(
            name or ROOT,
            float(each.size),
            figures(each.shares, in_order),
            figures(each.shares, sorted(party for party in each.shares if party.kind == "submitter")),
        )
        for name, each in plan.classes.items()
    ]


def oldest_wait(snapshot: Snapshot, plan: Plan) -> float:
    """Since the submission of the oldest waiting job that some slot matches. A job's global id ends with that time."""
    ids = (each.request.ad.string("GlobalJobId") for each in plan.rejections if not isinstance(each.reason, NoMatch))
    times = (integer_in(each.rpartition("#")[2]) for each in ids if each)
    return max(0, snapshot.now - min(filter(None, times), default=snapshot.now))


def as_outline(groups: GroupTree) -> list[Group]:
    """Each group followed by all that are below it."""
    return sorted(groups, key=lambda group: [above.name.lower() for above in groups.lineage(group)[-2::-1]])


class _Tally:
    def __init__(self, cycle: FinishedCycle) -> None:
        self._cycle, self._groups = cycle, cycle.policy.groups
        heard = {request.queue for request in cycle.snapshot.requests}
        self.unheard = {
            queue.submitter: queue for queue, idle in cycle.idle_jobs.items() if idle and queue not in heard
        }
        """Submitters whose ad counts idle jobs, of which a schedd offered none."""
        self._rejections: dict[Party, list[Rejection]] = defaultdict(list)
        self._waiting = Counter[Party]()
        parties = {queue: self._parties(queue) for queue in cycle.waiting}
        for rejection in cycle.plan.rejections:
            for party in parties[rejection.request.queue]:
                self._rejections[party].append(rejection)
        for queue, count in cycle.waiting.items():
            self._waiting.update(dict.fromkeys(parties[queue], count))

    def of_group(self, group: Group) -> GroupAccount:
        party = Party("group", group.name)
        return GroupAccount(
            **self._figures(party),
            binding=self._binding(party),
            depth=len(self._groups.lineage(group)) - 1,
            quota=float(self._cycle.plan.quotas[group.name].subtree),
            accept_surplus=group.accept_surplus,
        )

    def of_submitter(self, name: str) -> SubmitterAccount:
        party, standing = Party("submitter", name), self._cycle.snapshot.standings.get(name)
        unheard = not_offered(self._cycle, self.unheard[name]) if name in self.unheard else None
        return SubmitterAccount(
            **self._figures(party),
            binding=self._binding(party) or unheard,
            group=self._groups.group_of(name).name,
            priority=standing.priority if standing else None,
            floor=standing.floor if standing else None,
            ceiling=standing.ceiling if standing else None,
        )

    def _parties(self, queue: Queue) -> list[Party]:
        lineage = self._groups.lineage(self._groups.group_of(queue.submitter))
        return [Party("submitter", queue.submitter), *(Party("group", group.name) for group in lineage)]

    def _figures(self, party: Party) -> dict[str, Any]:
        share = self._cycle.plan.shares.get(party, _NO_SHARE)
        return {
            "name": party.name,
            "demand": float(share.demand),
            "entitlement": float(share.entitlement),
            "held": float(share.held),
            "granted": float(share.granted),
            "waiting_jobs": self._waiting[party],
        }

    def _binding(self, party: Party) -> Cause | None:
        rejection = binding(self._rejections[party], party.name if party.kind == "group" else None)
        return cause_of(rejection.reason) if rejection else None


def _limits(cycle: FinishedCycle) -> list[Limit]:
    """Those that some job holds or waits for."""
    capacities, holding = cycle.policy.capacities, holders.of_limits(cycle.snapshot, cycle.plan)
    return [
        Limit(name, name in capacities.named, float(capacities.of(name)), float(in_use), holding.get(name, []))
        for name, in_use in sorted(cycle.plan.limits_in_use.items())
    ]


def _waiting_by_reason(cycle: FinishedCycle) -> dict[str, int]:
    jobs, left = dict.fromkeys(REASON_KINDS, 0), dict(cycle.waiting)
    for rejection in cycle.plan.rejections:
        count = min(rejection.count, left[rejection.request.queue])
        left[rejection.request.queue] -= count
        jobs[kind_of(type(rejection.reason))] += count
    return jobs
