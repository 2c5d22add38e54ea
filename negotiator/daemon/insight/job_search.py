"""Looks a job up at the schedds, for `negotiator why` and for the page."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress

from negotiator.insight.errors import Unavailable, Unknown
from negotiator.insight.jobs import JOB_ATTRIBUTES, SCHEDD_ATTRIBUTES, Job
from negotiator.planning.values.snapshot import JobId
from protocol.ad import Ad
from protocol.address import Address
from protocol.client import Client
from protocol.collector import Collectors
from protocol.commands import Command
from protocol.errors import ProtocolError
from protocol.negotiate import Schedds

_MOST_AT_ONCE = 20
_BURST, _SECONDS_EACH = 10, 5
_TIMEOUT = 10


async def find_job(client: Client, job: JobId, schedds: Mapping[str, str], timeout: float) -> Job | None:
    """`schedds` are addresses by name. Raises ProtocolError if the job may be at one that did not answer."""
    constraint, turns = f"ClusterId == {job.cluster} && ProcId == {job.proc}", asyncio.Semaphore(_MOST_AT_ONCE)
    failures = []

    async def ask(name: str, address: str) -> list[Job]:
        async with turns:
            try:
                ads = await Schedds(client, timeout, cache_size=0).jobs(address, constraint, JOB_ATTRIBUTES, 1)
            except ProtocolError as error:
                failures.append(error)
                return []
            return [Job(job, name, ad.updated(await _about_schedd(client, address, timeout))) for ad in ads]

    found = [each for jobs in await asyncio.gather(*(ask(*each) for each in schedds.items())) for each in jobs]
    if len(found) > 1:
        raise Unknown(f"{', '.join(str(each.schedd) for each in found[:20])} each have a job {job}; choose with --name")
    if failures and not found:
        raise failures[0]
    return found[0] if found else None


async def _about_schedd(client: Client, address: str, timeout: float) -> dict[str, str]:
    """From the schedd itself: the collector's copy may be five minutes old."""
    query = Ad.of(MyType="Query", TargetType="Scheduler", Requirements=True, Projection=" ".join(SCHEDD_ATTRIBUTES))
    with suppress(ProtocolError):
        for ad in await Collectors(client, [Address.parse(address)], timeout).query(Command.QUERY_SCHEDD_ADS, query):
            if all(name in ad for name in SCHEDD_ATTRIBUTES):
                return {name: ad[name] for name in SCHEDD_ATTRIBUTES}
    return {}


class VisitorsSearches:
    """Anyone may ask the page, so all visitors together get ten look-ups at once, and then one every five seconds."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._allowance, self._since = float(_BURST), time.monotonic()
        self._found: dict[Job, Job] = {}

    def forget(self) -> None:
        self._found.clear()

    async def completed(self, job: Job, schedds: Mapping[str, str]) -> Job:
        """With its ad, if a schedd has it. Raises Unavailable if no schedd can be asked now."""
        if job not in self._found:
            now = time.monotonic()
            self._allowance, self._since = min(_BURST, self._allowance + (now - self._since) / _SECONDS_EACH), now
            if self._allowance < 1:
                raise Unavailable(f"the page has looked up too many jobs; ask again in {_SECONDS_EACH} s")
            self._allowance -= 1
            asked = {name: address for name, address in schedds.items() if job.schedd in (None, name)}
            try:
                found = await find_job(self._client, job.id, asked, _TIMEOUT)
            except ProtocolError as error:
                raise Unavailable(f"a schedd that may have {job} did not answer: {error}") from None
            self._found[job] = found or job
            return found or job
        return self._found[job]
