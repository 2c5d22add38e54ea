"""Sends one queue's matches, never more than its schedd has just offered jobs for."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from negotiator.daemon.cycle.schedds.constraints import among, other_than
from negotiator.daemon.cycle.schedds.gathering import read_list
from negotiator.daemon.cycle.schedds.idle_jobs import by_autocluster
from negotiator.daemon.cycle.schedds.negotiations import Negotiations
from negotiator.daemon.cycle.schedds.request_list import RequestList
from negotiator.matchmaker.in_flight import Flight
from negotiator.planning.values.snapshot import JobId, Request

_MOST_EXCLUDED = 200


@dataclass(slots=True, eq=False)
class Outgoing:
    flight: Flight
    claim_string: str = field(repr=False)
    job: JobId | None = None
    names_job_first: bool = False

    @property
    def autocluster(self) -> int:
        return self.flight.kind.autocluster


@dataclass(slots=True, eq=False)
class Outbox:
    """What one plan has for one queue."""

    listed: RequestList
    matches: list[Outgoing] = field(default_factory=list)
    later: Counter[int] = field(default_factory=Counter)
    """By autocluster, the grants that have no match yet."""
    blocked: set[int] = field(default_factory=set)
    """The autoclusters that got no slot, although they stand before one that did."""
    has_waiting_jobs: bool = False

    def with_jobs(self, offer: Sequence[Request]) -> list[Outgoing]:
        """Takes out the matches for which the offer has a job, and names that job in each."""
        idle, is_parallel = by_autocluster(offer), self.listed.submitter.queue.is_parallel
        for each in self.matches:
            # A 23.9 schedd finds no job by itself for a claim whose limits depend on the slot.
            grant = each.flight.match.grants[0]
            needs_own_id = bool(grant.claim.limits) and grant.job.string("ConcurrencyLimits") is None
            if each.autocluster in idle and (taken := idle[each.autocluster].take(needs_own_id)):
                # Every node of a parallel job has the same id, so that id is still offered after a match.
                each.job, each.names_job_first = taken[0], taken[1] and not is_parallel
        named = [each for each in self.matches if each.job]
        self.matches = [each for each in self.matches if not each.job]
        # For a name that is used up the schedd picks a job, which must not be one that a later match names.
        return sorted(named, key=lambda each: not each.names_job_first)

    async def ask(self, negotiations: Negotiations) -> list[Request]:
        """The jobs at the head of the queue now, up to the first that the plan has no place for.

        That job has arrived or moved up since the plan, or stood behind the throttle. Later jobs must not pass it.
        """
        wanted = {each.autocluster for each in self.matches}
        passed = (self.blocked | self.listed.unmatchable) - wanted
        if len(self.listed.pages) > 1 or len(passed) > _MOST_EXCLUDED:
            only: str | None = among(wanted)
        else:
            only = other_than(passed) if passed else None
        planned = self.later + Counter(
            grant.request.kind.autocluster for each in self.matches for grant in each.flight.match.grants
        )
        queue, most = self.listed.submitter.queue, planned.total() + 1
        async with negotiations.open(self.listed.submitter, only) as conversation:
            size = min(most, negotiations.settings.list_size)
            ads = await read_list(conversation, size, lambda count: count < most and negotiations.has_time(queue))
        return list(_as_planned([Request.read(queue, at, ad) for at, ad in enumerate(ads)], planned))


def _as_planned(offer: Sequence[Request], planned: Counter[int]) -> Iterator[Request]:
    seen: dict[int, int] = defaultdict(int)
    for request in offer:
        autocluster = request.kind.autocluster
        if seen[autocluster] >= planned[autocluster]:
            return
        seen[autocluster] += request.count
        yield request
