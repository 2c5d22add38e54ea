"""The submitter ads: whose jobs wait at which schedd, and how to open a conversation about them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import structlog

from negotiator.accounting.ledger import is_storable
from negotiator.daemon.cycle.settings import CycleSettings
from negotiator.planning.values.snapshot import Queue
from protocol.ad import Ad
from protocol.address import Address
from protocol.collector import Collectors
from protocol.commands import Command
from protocol.errors import Malformed

_TRAVEL_SECONDS = 2
"""A smaller difference between two clocks may be the time that the ad took to arrive."""


@dataclass(frozen=True, slots=True)
class Submitter:
    queue: Queue
    owner: str
    """The name that the schedd knows, before any GROUP_PREFIX."""
    tag: str
    idle_jobs: int
    capability: str | None = field(repr=False)
    clock_ahead: int = 0
    """By how many seconds the schedd's clock is ahead of the collector's."""


async def fetch_submitter_ads(collectors: Collectors, constraint: str | None) -> list[Ad]:
    query = Ad.of(MyType="Query", TargetType="Submitter", SendPrivateAttributes=True, Requirements=True)
    # This command needs authentication, without which the collector would leave out each schedd's Capability.
    return await collectors.query(Command.QUERY_MULTIPLE_PVT_ADS, query.updated({"Requirements": constraint or "true"}))


def read_submitters(ads: Sequence[Ad], settings: CycleSettings) -> list[Submitter]:
    found: dict[tuple[str, str], Submitter] = {}
    # A schedd that has restarted may be listed under its old address too, so the newest ad wins.
    for ad in sorted(ads, key=lambda ad: ad.integer("LastHeardFrom") or 0):
        name, address = ad.string("Name") or "", ad.string("ScheddIpAddr") or ""
        if problem := _problem(name, address):
            structlog.get_logger().warning(f"Ignoring the ad of submitter {name!r}: {problem}")
        elif not ad.boolean("SkipMatchmaking"):
            queue = Queue(settings.rename_submitter(name), ad.string("ScheddName") or address, address)
            capability = ad.string("Capability") if settings.use_capabilities else None
            tag, idle = ad.string("SubmitterTag") or "", max(0, ad.integer("IdleJobs") or 0)
            found[queue.submitter, queue.schedd] = Submitter(queue, name, tag, idle, capability, _clock_ahead(ad))
    return sorted(found.values(), key=lambda submitter: submitter.queue)


def _clock_ahead(ad: Ad) -> int:
    sent, heard = ad.integer("MyCurrentTime"), ad.integer("LastHeardFrom")
    return sent - heard if sent and heard and abs(sent - heard) > _TRAVEL_SECONDS else 0


def _problem(name: str, address: str) -> str | None:
    try:
        Address.parse(address)
    except Malformed as error:
        return f"its ScheddIpAddr {error}"
    return None if is_storable(name) else "its Name is not a usable accounting name"
