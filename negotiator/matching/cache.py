"""A bounded cache."""

from collections.abc import Hashable
from typing import Generic, TypeVar

Entry = TypeVar("Entry")


class BoundedCache(Generic[Entry]):
    """Keeps what was used lately, within a total size.

    Entries live in two generations. When the young one holds half the capacity the old one is dropped, so a hit
    costs one dictionary look-up and no bookkeeping.
    """

    def __init__(self, capacity: int) -> None:
        self._generation_size = capacity // 2
        self._young: dict[Hashable, tuple[Entry, int]] = {}
        self._old: dict[Hashable, tuple[Entry, int]] = {}
        self._young_size = 0

    def __len__(self) -> int:
        return len(self._young) + len(self._old)

    def get(self, key: Hashable) -> Entry | None:
        found = self._young.get(key)
        if found is None:
            found = self._old.pop(key, None)
            if found is None:
                return None
            self.put(key, *found)
        return found[0]

    def put(self, key: Hashable, entry: Entry, size: int) -> None:
        self._young_size += size
        if self._young_size > self._generation_size:
            self._old, self._young, self._young_size = self._young, {}, size
        self._young[key] = entry, size
