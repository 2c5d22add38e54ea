"""The Resource records: which submitter holds which slot, and since when."""

from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import quote

from negotiator.accounting.table import RESOURCE, UNSTORABLE, Record, Table, is_storable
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
        self._held: dict[str, tuple[str, Amount] | None] = dict.fromkeys(table.names(RESOURCE))
        """Submitter and weight by slot; None for a record from the journal that no recount has met yet."""
        self._repeats: defaultdict[str, int] = defaultdict(int)

    def replace(self, holdings: Iterable[Holding], now: int) -> dict[str, list[float]]:
        """Make these the only holdings, and return each submitter's weights."""
        earlier, self._held = self._held, {}
        self._repeats.clear()
        weights = defaultdict(list)
        for name, submitter, weight in holdings:
            slot = self._vacant_key(name)
            held = self._held[slot] = submitter, weight
            weights[submitter].append(float(weight))
            if earlier.pop(slot, None) != held:
                self._record(slot, submitter, weight, now)
        for slot in earlier:
            self._table.destroy(RESOURCE + slot)
        return weights

    def add(self, holding: Holding, now: int) -> float:
        """Add one holding, and return its weight."""
        name, submitter, weight = holding
        slot = self._vacant_key(name)
        self._held[slot] = submitter, weight
        self._record(slot, submitter, weight, now)
        return float(weight)

    def of(self, submitter: str) -> list[tuple[str, int]]:
        """Each slot that `submitter` holds, with the time at which it took it."""
        user = literal(submitter)
        return [
            (slot, int(self._table.number(RESOURCE + slot, "StartTime")))
            for slot in self._held
            if self._table.records.get(RESOURCE + slot, {}).get("RemoteUser") == user
        ]

    def _vacant_key(self, name: str) -> str:
        slot = name if is_storable(name) else UNSTORABLE.sub(lambda found: quote(found[0]), name)
        if slot in self._held:
            # Stock's suffix for further matches on one slot; it drops such records by itself.
            self._repeats[slot] += 1
            slot += f"_cp_match_{self._repeats[slot]:03}"
        return slot

    def _record(self, slot: str, submitter: str, weight: Amount, now: int) -> None:
        key, texts = RESOURCE + slot, _new_record(submitter, weight, now)
        record = self._table.records.get(key)
        if texts is None:
            self._table.destroy(key)
        elif record and record.get("RemoteUser") == texts["RemoteUser"]:
            self._table.assign_texts(key, {"SlotWeight": texts["SlotWeight"]})
        else:
            self._table.assign_texts(key, texts)


@lru_cache(maxsize=2048)
def _new_record(submitter: str, weight: Amount, now: int) -> Record | None:
    """None for a name that cannot be stored: stock 23.9 would make a customer of any stand-in."""
    texts = {"RemoteUser": literal(submitter), "SlotWeight": repr(float(weight)), "StartTime": str(now)}
    return texts if is_storable(submitter) else None
