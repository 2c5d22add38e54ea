"""The Resource records: which submitter holds which slot, and since when."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import quote

from negotiator.accounting.table import RESOURCE, UNSTORABLE, Table, is_storable
from negotiator.shares.amounts import Amount
from protocol.ad import literal


class Holding(NamedTuple):
    slot: str
    """`Name@StartdIpAddr`."""
    submitter: str
    weight: Amount


class Holdings:
    """Keeps the records in step with the pool, touching only those that differ."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._held: dict[str, tuple[str, float] | None] = dict.fromkeys(table.names(RESOURCE))
        """Submitter and weight by slot; None for a record from the journal that no recount has met yet."""
        self._repeats: defaultdict[str, int] = defaultdict(int)

    def replace(self, holdings: Iterable[Holding], now: int) -> dict[str, list[float]]:
        """Make these the only holdings, and return each submitter's weights."""
        earlier, self._held = self._held, {}
        self._repeats.clear()
        weights = defaultdict(list)
        for holding in holdings:
            slot, weight = self._hold(holding)
            weights[holding.submitter].append(weight)
            if earlier.pop(slot, None) != self._held[slot]:
                self._record(slot, holding.submitter, weight, now)
        for slot in earlier:
            self._table.destroy(RESOURCE + slot)
        return weights

    def add(self, holding: Holding, now: int) -> float:
        """Add one holding, and return its weight."""
        slot, weight = self._hold(holding)
        self._record(slot, holding.submitter, weight, now)
        return weight

    def of(self, submitter: str) -> list[tuple[str, int]]:
        """Each slot that `submitter` holds, with the time at which it took it."""
        user = literal(submitter)
        return [
            (slot, int(self._table.number(RESOURCE + slot, "StartTime")))
            for slot in self._held
            if self._table.records.get(RESOURCE + slot, {}).get("RemoteUser") == user
        ]

    def _hold(self, holding: Holding) -> tuple[str, float]:
        slot = _escaped(holding.slot)
        if slot in self._held:
            # Stock's suffix for further matches on one slot; it drops such records by itself.
            self._repeats[slot] += 1
            slot += f"_cp_match_{self._repeats[slot]:03}"
        weight = holding.weight.numerator / holding.weight.denominator
        self._held[slot] = (holding.submitter, weight)
        return slot, weight

    def _record(self, slot: str, submitter: str, weight: float, now: int) -> None:
        if not is_storable(submitter):
            # Stock 23.9 would make a customer of any stand-in name.
            self._table.destroy(RESOURCE + slot)
            return
        texts = {"RemoteUser": literal(submitter), "SlotWeight": repr(weight)}
        record = self._table.records.get(RESOURCE + slot)
        if record is None or record.get("RemoteUser") != texts["RemoteUser"]:
            texts["StartTime"] = str(now)
        self._table.assign_texts(RESOURCE + slot, texts)


def _escaped(slot: str) -> str:
    return slot if is_storable(slot) else UNSTORABLE.sub(lambda found: quote(found[0]), slot)
