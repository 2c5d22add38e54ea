"""Runs cycles and refills, and owns what outlives them: connections, caches and the matchmaker."""

from collections.abc import Callable, Sequence

from negotiator.accounting.accountant import Accountant
from negotiator.daemon.cycle.collector.slot_feed import SlotFeed
from negotiator.daemon.cycle.collector.slot_queries import SlotQueries
from negotiator.daemon.cycle.context import Memory, Setup
from negotiator.daemon.cycle.cycle import Cycle
from negotiator.daemon.cycle.refills import Refills
from negotiator.daemon.cycle.report import CycleReport
from negotiator.daemon.cycle.schedds.startds import Announcer
from negotiator.daemon.cycle.settings import CycleSettings
from negotiator.insight.cycle import FinishedCycle
from negotiator.planning.values.policy import Policy
from negotiator.planning.values.slots import Slot
from protocol.ad import Ad
from protocol.client import Client
from protocol.collector import Collectors
from protocol.lines import forget_lines
from protocol.negotiate import Schedds


class CycleRunner:
    _queries: SlotQueries

    def __init__(
        self,
        client: Client,
        accountant: Accountant,
        name: str,
        on_refill: Callable[[FinishedCycle], None],
        ask_for_cycle: Callable[[], None],
    ) -> None:
        self._client, self._accountant, self._name = client, accountant, name
        self._memory = Memory(accountant.ledger, Schedds(client, timeout=0, cache_size=0))
        self.refills = Refills(self._memory, on_refill, ask_for_cycle)
        self._read_under: tuple[str | None, ...] = ()

    def reconfigure(self, settings: CycleSettings, policy: Policy, collectors: Collectors) -> None:
        """Takes effect at the next cycle or refill. Must be called before the first."""
        self._queries = SlotQueries(collectors, policy, settings.slot_constraint)
        feed = SlotFeed(self._queries, policy)
        announcer = Announcer(self._client, collectors, settings)
        self.refills.setup = Setup(self._name, policy, settings, collectors, feed, announcer)
        self._drop_outdated_lists()

    async def run(self, negotiator_ad: Ad) -> CycleReport:
        """Raises ProtocolError if no collector answers."""
        self._memory.negotiator_ad = negotiator_ad
        self._read_under = _constraints(self.refills.setup.settings)
        try:
            return await Cycle(self.refills.setup, self._memory, self.refills.cycle_planned).run()
        finally:
            self._drop_outdated_lists()
            self._accountant.save()
            forget_lines()

    async def with_whole_ads(self, slots: Sequence[Slot]) -> Sequence[Slot]:
        return await self._queries.completed(slots)

    async def close(self) -> None:
        self.refills.close()
        self._memory.schedds.close()

    def _drop_outdated_lists(self) -> None:
        """Refills must not serve submitters or jobs that a new constraint leaves out."""
        if self._read_under != _constraints(self.refills.setup.settings):
            self._memory.gatherer.drop(list(self._memory.gatherer.lists))


def _constraints(settings: CycleSettings) -> tuple[str | None, ...]:
    return settings.submitter_constraint, settings.job_constraint
