"""Carries reservations from plan to plan, and pauses the submitters whose reservations keep cores idle in vain."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from negotiator.planning.values.plan import Plan
from negotiator.planning.values.slots import Slot, SlotKey
from negotiator.planning.values.snapshot import Reservation

_MEMORY_SECONDS = 86400
_SHORTEST_WASTE = 60
_MOST_STRIKES = 4

RunTimes = Mapping[tuple[str, str], float]
"""The bounds that running jobs have declared, by the name of the slot and the id of the job."""


class _Record(NamedTuple):
    strikes: int
    paused_until: int


class Reservations:
    def __init__(self) -> None:
        self.current: Sequence[Reservation] = ()
        self.run_times: RunTimes = {}
        self._records: dict[str, _Record] = {}

    def note(self, plan: Plan, now: int) -> None:
        """The first waste is free. The next ones cost 1, 3, 7 and then 15 times as long as the reservation stood."""
        self._records = {name: e for name, e in self._records.items() if now < e.paused_until + _MEMORY_SECONDS}
        for name, since in {each.queue.submitter: each.since for each in plan.abandoned}.items():
            strikes = min(self._records[name].strikes + 1, _MOST_STRIKES) if name in self._records else 0
            pause = max(_SHORTEST_WASTE, now - since) * (2**strikes - 1)
            self._records[name] = _Record(strikes, now + min(pause, _MEMORY_SECONDS))
        self.current = plan.reservations

    def paused(self, now: int) -> frozenset[str]:
        return frozenset(name for name, record in self._records.items() if now < record.paused_until)

    def run_times_on(self, slots: Sequence[Slot]) -> dict[SlotKey, float]:
        jobs = ((slot.key, (slot.key.name, slot.ad.string("JobId") or "")) for slot in slots if slot.parent)
        return {key: self.run_times[job] for key, job in jobs if job in self.run_times} if self.run_times else {}

    def shift(self, seconds: int) -> None:
        self.current = [each._replace(since=each.since + seconds) for each in self.current]
        self._records = {
            n: each._replace(paused_until=each.paused_until + seconds) for n, each in self._records.items()
        }
