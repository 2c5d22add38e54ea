"""What cycles and refills work with: what follows from the configuration, and what they hand on to each other."""

import asyncio
from dataclasses import dataclass

from negotiator.accounting.ledger import Ledger
from negotiator.daemon.cycle.clock import Clock
from negotiator.daemon.cycle.collector.claim_ids import ClaimIds
from negotiator.daemon.cycle.collector.slot_feed import SlotFeed
from negotiator.daemon.cycle.newcomers import Newcomers
from negotiator.daemon.cycle.run_times import RunTimeReader
from negotiator.daemon.cycle.schedds.gathering import Gatherer
from negotiator.daemon.cycle.schedds.negotiations import Negotiations
from negotiator.daemon.cycle.schedds.startds import Announcer
from negotiator.daemon.cycle.settings import CycleSettings
from negotiator.matching.language.external import Formulas
from negotiator.matching.table import Tables
from negotiator.matchmaker.matchmaker import Matchmaker
from negotiator.planning.values.policy import Policy
from protocol.ad import Ad
from protocol.collector import Collectors
from protocol.negotiate import Schedds


@dataclass(frozen=True, slots=True)
class Setup:
    name: str
    policy: Policy
    settings: CycleSettings
    collectors: Collectors
    feed: SlotFeed
    announcer: Announcer


class Memory:
    def __init__(self, ledger: Ledger, schedds: Schedds) -> None:
        self.matchmaker = Matchmaker(ledger)
        self.clock = Clock(self.matchmaker.shift)
        self.gatherer = Gatherer(self.matchmaker.in_flight, self.clock)
        self.claim_ids, self.schedds, self.formulas, self.tables = ClaimIds(), schedds, Formulas(), Tables()
        self.run_times, self.newcomers = RunTimeReader(schedds), Newcomers()
        self.negotiator_ad = Ad()
        """NEGOTIATOR_TRIM_SHUTDOWN_THRESHOLD may refer to it."""
        self.planning = asyncio.Lock()
        """Held from fetching slot ads until the matches planned on them are reserved."""
        self.has_news = False
        """Whether a list has changed, or a match was withdrawn, since the last plan."""

    def negotiations(self, setup: Setup) -> Negotiations:
        return Negotiations(self.schedds, setup.settings, setup.name, self.gatherer.significant)
