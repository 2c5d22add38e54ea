"""The accountant's records in memory, under stock's keys and attribute names, and what changed in them."""

import math
import re
from dataclasses import dataclass, field

from protocol.ad import literal

CLOCK = "Accountant."
CUSTOMER = "Customer."
RESOURCE = "Resource."

NUMERIC_ATTRIBUTES = (
    "AccumulatedUsage",
    "BeginUsageTime",
    "Ceiling",
    "Floor",
    "HierWeightedResourcesUsed",
    "LastUpdateTime",
    "LastUsageTime",
    "Priority",
    "PriorityFactor",
    "ResourcesUsed",
    "SlotWeight",
    "StartTime",
    "UnchargedTime",
    "WeightedAccumulatedUsage",
    "WeightedResourcesUsed",
    "WeightedUnchargedTime",
)

Record = dict[str, str]
"""Attribute name to expression text. As text, attributes that we do not know survive unchanged.

A table never changes one in place, so that keys can share it.
"""

UNSTORABLE = re.compile(r"[\x00-\x20\x7f]|\\\Z")
"""What would end a field or a line of the journal; and a last backslash, which 23.9's tools cannot read back."""


def is_storable(name: str) -> bool:
    """Whether `name` can have a record. Others are charged to their group only."""
    is_plain = name.isprintable() and " " not in name and name[-1:] != "\\"  # far quicker than the search
    return bool(name) and (is_plain or not UNSTORABLE.search(name))


@dataclass(slots=True)
class Changes:
    """To be applied in this order. A record that was destroyed and made anew is in both."""

    destroyed: set[str] = field(default_factory=set)
    created: set[str] = field(default_factory=set)
    assigned: dict[str, Record] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.destroyed or self.assigned)


class Table:
    def __init__(self, records: dict[str, Record] | None = None) -> None:
        self.records = records or {}
        self.changes = Changes()

    def names(self, prefix: str) -> list[str]:
        """The names of all records of one kind."""
        return [key[len(prefix) :] for key in self.records if key.startswith(prefix)]

    def number(self, key: str, attribute: str, default: float = 0.0) -> float:
        try:
            value = float(self.records[key][attribute])
        except (KeyError, ValueError):
            return default
        return value if math.isfinite(value) else default

    def assign(self, key: str, **values: float | str) -> None:
        self.assign_texts(key, {attribute: literal(value) for attribute, value in values.items()})

    def assign_texts(self, key: str, texts: Record) -> None:
        record = self.records.get(key)
        if record is None:
            self.records[key] = self.changes.assigned[key] = texts
            self.changes.created.add(key)
        elif changed := {attribute: text for attribute, text in texts.items() if record.get(attribute) != text}:
            self.records[key] = record | changed
            self.changes.assigned[key] = self.changes.assigned.get(key, {}) | changed

    def destroy(self, key: str) -> None:
        if self.records.pop(key, None) is None:
            return
        self.changes.assigned.pop(key, None)
        if key in self.changes.created:
            self.changes.created.remove(key)
        else:
            self.changes.destroyed.add(key)
