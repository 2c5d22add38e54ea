"""Finds the submitters that a schedd has not advertised yet.

A 25.14 schedd that already has idle jobs advertises a new submitter only at its next SCHEDD_INTERVAL, five minutes by
default, and meanwhile every lease that ends would go to the others. It ignores RESCHEDULE. But it counts its jobs and
sends its ads after a conversation that brought it a match and no rejection. So now and then we leave the rejection out.
"""

import math
import time
from collections import Counter
from collections.abc import Sequence

from negotiator.daemon.cycle.collector.submitters import Submitter, fetch_submitter_ads, read_submitters
from negotiator.daemon.cycle.settings import CycleSettings
from negotiator.planning.values.snapshot import Queue
from protocol.ad import Ad
from protocol.collector import Collectors
from protocol.commands import Command

_INTERVAL = 15
_JOBS_PER_SECOND = 500
"""A schedd with more than 7,500 idle jobs is prompted less often, because it counts them all."""
_ADVERTISING_SECONDS = (0.7, 6)
"""When the ads have arrived. SCHEDD_MIN_INTERVAL can hold them back for 5 s."""


class Newcomers:
    def __init__(self) -> None:
        self._waiting: set[Queue] = set()
        self._idle_jobs = Counter[str]()
        self._prompted: dict[str, float] = {}
        self._flocking: set[str | None] | None = None
        self._looks: list[float] = []

    def note_cycle(self, submitters: Sequence[Submitter]) -> None:
        self._waiting, self._idle_jobs = {each.queue for each in submitters if each.idle_jobs}, Counter()
        for each in submitters:
            self._idle_jobs[each.queue.address] += each.idle_jobs
        self._prompted = {address: at for address, at in self._prompted.items() if address in self._idle_jobs}

    def prompt(self, submitter: Submitter) -> bool:
        """Whether to leave out the rejection now. Never for a schedd that flocks, which would stop flocking."""
        queue, now = submitter.queue, time.monotonic()
        pause = max(_INTERVAL, self._idle_jobs[queue.address] / _JOBS_PER_SECOND)
        if submitter.tag or queue.is_parallel or now < self._prompted.get(queue.address, -math.inf) + pause:
            return False
        self._prompted[queue.address] = now
        self._looks = self._looks or [now + seconds for seconds in _ADVERTISING_SECONDS]
        return self._flocking is not None and queue.schedd not in self._flocking

    def take_turn(self) -> bool:
        """Whether it is time to `look`."""
        is_due = bool(self._looks) and self._looks[0] <= time.monotonic()
        del self._looks[:is_due]
        return is_due

    async def look(self, collectors: Collectors, settings: CycleSettings) -> bool:
        """Gives whether a submitter has idle jobs that had none in the last cycle."""
        query = Ad.of(MyType="Query", TargetType="Scheduler", Projection="Name")
        query = query.updated({"Requirements": "isString(EffectiveFlockList)"})
        self._flocking = {ad.string("Name") for ad in await collectors.query(Command.QUERY_SCHEDD_ADS, query)}
        ads = await fetch_submitter_ads(collectors, f"IdleJobs > 0 && ({settings.submitter_constraint or 'true'})")
        return any(each.idle_jobs and each.queue not in self._waiting for each in read_submitters(ads, settings))
