"""What outlives a cycle: connections, caches and matchmaker."""

from collections.abc import Sequence

from negotiator.accounting.accountant import Accountant
from negotiator.daemon.cycle.clock import Clock
from negotiator.daemon.cycle.collector.claim_ids import ClaimIds
from negotiator.daemon.cycle.collector.slot_feed import SlotFeed
from negotiator.daemon.cycle.collector.slot_queries import SlotQueries
from negotiator.daemon.cycle.cycle import Cycle, Memory, Setup
from negotiator.daemon.cycle.report import CycleReport
from negotiator.daemon.cycle.schedds.gathering import Gatherer
from negotiator.daemon.cycle.schedds.startds import Announcer
from negotiator.daemon.cycle.settings import CycleSettings
from negotiator.matching.language.external import Formulas
from negotiator.matching.table import Tables
from negotiator.matchmaker.matchmaker import Matchmaker
from negotiator.planning.values.policy import Policy
from negotiator.planning.values.slots import Slot
from protocol.ad import Ad
from protocol.client import Client
from protocol.collector import Collectors
from protocol.lines import forget_lines
from protocol.negotiate import Schedds


class CycleRunner:
    _setup: Setup
    _queries: SlotQueries

    def __init__(self, client: Client, accountant: Accountant, name: str) -> None:
        self.negotiator_ad = Ad()
        """NEGOTIATOR_TRIM_SHUTDOWN_THRESHOLD may refer to it."""
        self._client, self._accountant, self._name = client, accountant, name
        matchmaker, schedds = Matchmaker(accountant.ledger), Schedds(client, timeout=0, cache_size=0)
        self._memory = Memory(
            matchmaker, Clock(matchmaker.shift), ClaimIds(), Gatherer(), schedds, Formulas(), Tables()
        )

    def reconfigure(self, settings: CycleSettings, policy: Policy, collectors: Collectors) -> None:
        """Takes effect at the next cycle. Must be called before the first."""
        self._queries = SlotQueries(collectors, policy, settings.slot_constraint)
        feed = SlotFeed(self._queries, policy)
        announcer = Announcer(self._client, collectors, settings)
        self._setup = Setup(self._name, policy, settings, collectors, feed, announcer)

    async def run(self) -> CycleReport:
        """Raises ProtocolError if no collector answers."""
        try:
            return await Cycle(self._setup, self._memory, self.negotiator_ad).run()
        finally:
            self._accountant.save()
            forget_lines()

    async def with_whole_ads(self, slots: Sequence[Slot]) -> Sequence[Slot]:
        return await self._queries.completed(slots)

    async def close(self) -> None:
        self._memory.schedds.close()
