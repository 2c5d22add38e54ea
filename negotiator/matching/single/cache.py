"""`BoundedCache`: a cache with a limit on its total size, which drops the entries that were not used lately."""

from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

Entry = TypeVar("Entry")


class BoundedCache(Generic[Entry]):
    """Keeps what was used lately, within a total size.

    Entries live in two generations. When the young one holds half the capacity the old one is dropped, so a hit
    costs one dictionary look-up and no bookkeeping.
    """

    def __init__(self, capacity: int, size_of: Callable[[Any, Entry], int]) -> None:
        self._generation_size, self._size_of = capacity // 2, size_of
        self._young: dict[Hashable, Entry] = {}
        self._old: dict[Hashable, Entry] = {}
        self._young_size = 0
        self.get_if_young = self._young.get

    def __len__(self) -> int:
        return len(self._young) + len(self._old)

    def clear(self) -> None:
        self._young.clear()
        self._old, self._young_size = {}, 0

    def get(self, key: Hashable) -> Entry | None:
        entry = self._young.get(key)
        return self.get_if_old(key) if entry is None else entry

    def get_if_old(self, key: Hashable) -> Entry | None:
        entry = self._old.pop(key, None)
        if entry is not None:
            self.put(key, entry)
        return entry

    def put(self, key: Hashable, entry: Entry) -> None:
        size = self._size_of(key, entry)
        self._young_size += size
        if self._young_size > self._generation_size:
            self._old, self._young_size = self._young.copy(), size
            self._young.clear()
        self._young[key] = entry
