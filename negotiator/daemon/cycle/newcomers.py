"""Finds the submitters that a schedd has not advertised yet.

A 25.14 schedd that already has idle jobs advertises a new submitter only at its next SCHEDD_INTERVAL, five minutes by
default, and meanwhile every lease that ends would go to the others. It ignores RESCHEDULE. But it counts its jobs and
sends its ads after each conversation in which it had nothing to ask for.
"""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Sequence

from negotiator.daemon.cycle.collector.submitters import Submitter, fetch_submitter_ads, read_submitters
from negotiator.daemon.cycle.schedds.negotiations import Negotiations
from negotiator.planning.values.snapshot import Queue
from protocol.ad import Ad
from protocol.collector import Collectors
from protocol.commands import Command

_INTERVAL = 20
_JOBS_PER_SECOND = 500
"""A schedd with more than 10,000 idle jobs is asked less often, because it counts them all."""
_TURNOVER_SECONDS = 120
"""If no match has been made for this long, a newcomer would get nothing anyway."""
_ADVERTISING_SECONDS = 1.5


class Newcomers:
    def __init__(self) -> None:
        self._submitters: Sequence[Submitter] = ()
        self._waiting: set[Queue] = set()
        self._asked: dict[str, float] = {}
        self._last_look, self._last_match = time.monotonic(), -math.inf

    def note_cycle(self, submitters: Sequence[Submitter]) -> None:
        self._submitters, self._waiting = submitters, {each.queue for each in submitters if each.idle_jobs}
        self._asked = {each.address: self._asked.get(each.address, -math.inf) for each in self._waiting}

    def note_match(self) -> None:
        if time.monotonic() > self._last_match + _TURNOVER_SECONDS:
            self._last_look = time.monotonic()
        self._last_match = time.monotonic()

    def take_turn(self) -> bool:
        """Whether it is time to `look`."""
        now = time.monotonic()
        if is_due := self._last_look + _INTERVAL <= now <= self._last_match + _TURNOVER_SECONDS:
            self._last_look = now
        return is_due

    async def look(self, collectors: Collectors, negotiations: Negotiations) -> bool:
        """Gives whether a submitter has idle jobs that had none in the last cycle."""

        async def prompt(submitter: Submitter) -> None:
            self._asked[submitter.queue.address] = self._last_look
            async with negotiations.open(submitter, only="false"):
                pass

        if not (chosen := self._one_for_each_schedd(await _flocking_schedds(collectors))):
            return False
        await negotiations.with_each(chosen, prompt)
        await asyncio.sleep(_ADVERTISING_SECONDS)
        settings = negotiations.settings
        ads = await fetch_submitter_ads(collectors, f"IdleJobs > 0 && ({settings.submitter_constraint or 'true'})")
        return any(each.idle_jobs and each.queue not in self._waiting for each in read_submitters(ads, settings))

    def _one_for_each_schedd(self, flocking: set[str | None]) -> list[Submitter]:
        """Such a conversation also ends the submitter's flocking, so a schedd that flocks is left alone."""
        jobs, chosen = Counter[str](), {}
        for each in self._submitters:
            jobs[each.queue.address] += each.idle_jobs
            if each.idle_jobs and not (each.tag or each.queue.is_parallel or each.queue.schedd in flocking):
                chosen[each.queue.address] = each
        due = (at for at in chosen if self._last_look >= self._asked[at] + jobs[at] / _JOBS_PER_SECOND)
        return [chosen[address] for address in due]


async def _flocking_schedds(collectors: Collectors) -> set[str | None]:
    query = Ad.of(MyType="Query", TargetType="Scheduler", Projection="Name")
    ads = await collectors.query(
        Command.QUERY_SCHEDD_ADS, query.updated({"Requirements": "isString(EffectiveFlockList)"})
    )
    return {ad.string("Name") for ad in ads}
