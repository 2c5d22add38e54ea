"""Who holds what, and the priorities that follow from it, by stock's formula. Time is always an argument."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from negotiator.accounting.classes import ClassUsage
from negotiator.accounting.holdings import Holding, Holdings
from negotiator.accounting.rules import BEST_PRIORITY, SMALLEST_FACTOR, AccountingRules
from negotiator.accounting.table import CLOCK, CUSTOMER, Table, is_storable

__all__ = ["LEASABLE", "AccountingRules", "Holding", "Ledger", "Standing", "is_storable"]

LEASABLE: dict[str, type[int | float]] = {"Ceiling": int, "Floor": int, "PriorityFactor": float}
"""Attributes that can be set for a time, and their types."""


@dataclass(frozen=True, slots=True)
class Standing:
    priority: float
    """Effective: the real priority times the factor. Lower is better."""
    floor: int | None
    ceiling: int | None
    factor: float = 1.0


class Ledger:
    """One record for each submitter and group, by name."""

    def __init__(self, rules: AccountingRules, table: Table | None = None) -> None:
        self._table = table or Table()
        self._unsettled: defaultdict[tuple[str, int], list[float]] = defaultdict(list)
        """The weights of matches that are not yet in the submitters' records, by submitter and second."""
        self.holdings, self.class_usage = Holdings(self._table), ClassUsage(self._table)
        self.reconfigure(rules)

    @property
    def table(self) -> Table:
        if self._unsettled:
            self.settle()
        return self._table

    def reconfigure(self, rules: AccountingRules) -> None:
        self.settle()
        self.rules = rules
        self.enrol(group.name for group in rules.groups)

    @property
    def last_update(self) -> int:
        return int(self.table.number(CLOCK, "LastUpdateTime"))

    def names(self) -> list[str]:
        return self.table.names(CUSTOMER)

    def has(self, name: str, attribute: str) -> bool:
        return attribute in self.table.records.get(CUSTOMER + name, ())

    def number(self, name: str, attribute: str, default: float = 0.0) -> float:
        return self.table.number(CUSTOMER + name, attribute, default)

    def assign(self, name: str, **values: float) -> None:
        if is_storable(name):
            self.table.assign(CUSTOMER + name, **values)

    def factor(self, name: str) -> float:
        stored = self.number(name, "PriorityFactor")
        return stored if stored >= SMALLEST_FACTOR else self.rules.first_factor(name)

    def standing(self, submitter: str) -> Standing:
        floor, ceiling = int(self.number(submitter, "Floor")), int(self.number(submitter, "Ceiling", -1))
        return Standing(
            priority=max(BEST_PRIORITY, self.number(submitter, "Priority")) * self.factor(submitter),
            floor=floor if floor > 0 else None,
            ceiling=ceiling if ceiling >= 0 else None,
            factor=self.factor(submitter),
        )

    def enrol(self, names: Iterable[str]) -> None:
        """Store a factor for each name that has none, so that later changes to the knobs do not reach it."""
        for name in names:
            if self.number(name, "PriorityFactor") < SMALLEST_FACTOR:
                self.assign(name, PriorityFactor=self.rules.first_factor(name))

    def expire_leases(self, now: float) -> None:
        for name in self.names():
            for attribute in LEASABLE:
                if 0 < self.number(name, f"{attribute}LeaseExpiration") <= now:
                    self.end_lease(name, attribute)

    def end_lease(self, name: str, attribute: str) -> None:
        unset = {"Ceiling": -1, "Floor": 0, "PriorityFactor": self.rules.default_factor}[attribute]
        earlier = LEASABLE[attribute](self.number(name, f"{attribute}PreLeaseValue", unset))
        self.assign(name, **{attribute: earlier, f"{attribute}LeaseExpiration": 0})

    def shift(self, seconds: int) -> None:
        """The clock was set by this much, which is no time to charge for."""
        self.class_usage.shift(seconds)
        if self.last_update:
            self.table.assign(CLOCK, LastUpdateTime=self.last_update + seconds)

    def decay(self, now: float) -> None:
        """Move every priority towards the usage since the last update. A clock that went back charges nothing."""
        elapsed = int(now) - self.last_update
        self.table.assign(CLOCK, LastUpdateTime=int(now))
        self.class_usage.decay(elapsed, self.rules.half_life, now)
        if elapsed > 0:
            for name in self.names():
                self._decay_one(name, elapsed, int(now))

    def recount(self, holdings: Iterable[Holding], now: float) -> None:
        """Replace all usage with `holdings`."""
        by_submitter = self.holdings.replace(holdings, int(now))
        self.enrol(by_submitter)
        own: defaultdict[str, list[float]] = defaultdict(list)
        below: defaultdict[str, list[float]] = defaultdict(list)
        for submitter, weights in by_submitter.items():
            group, ancestors = self._groups_charged(submitter)
            for name in {submitter, group}:
                own[name] += weights
            total = math.fsum(weights)
            for ancestor in ancestors:
                below[ancestor].append(total)
        for name in self.names():
            if own[name] or self.number(name, "ResourcesUsed") or self.number(name, "WeightedResourcesUsed"):
                self._set_usage(name, len(own[name]), math.fsum(own[name]), now)
            if below[name] or self.number(name, "HierWeightedResourcesUsed"):
                self.assign(name, HierWeightedResourcesUsed=math.fsum(below[name]))

    def charge(self, holding: Holding, now: float) -> None:
        """Add one match to the usage, until the next recount."""
        self._unsettled[holding.submitter, int(now)].append(self.holdings.add(holding, int(now)))

    def settle(self) -> None:
        """Enter the charges in the records. This waits for the next reader, so that a run of them costs one update."""
        charges, self._unsettled = self._unsettled, defaultdict(list)
        for (submitter, now), weights in charges.items():
            self.enrol([submitter])
            weight = math.fsum(weights)
            group, ancestors = self._groups_charged(submitter)
            for name in {submitter, group}:
                count = int(self.number(name, "ResourcesUsed")) + len(weights)
                self._set_usage(name, count, self.number(name, "WeightedResourcesUsed") + weight, now)
            for name in ancestors:
                self.assign(name, HierWeightedResourcesUsed=self.number(name, "HierWeightedResourcesUsed") + weight)

    def _groups_charged(self, submitter: str) -> tuple[str, list[str]]:
        """The submitter's group, and those whose subtree usage it adds to. The root counts only its own."""
        lineage = self.rules.groups.lineage(self.rules.groups.group_of(submitter))
        return lineage[0].name, [group.name for group in lineage[:-1] or lineage]

    def _set_usage(self, name: str, count: int, weight: float, now: float) -> None:
        """The next decay takes this usage to have lasted since the last one; the uncharged times correct that."""
        late = max(0, int(now) - self.last_update) if self.last_update else 0
        count_gained = count - self.number(name, "ResourcesUsed")
        weight_gained = weight - self.number(name, "WeightedResourcesUsed")
        self.assign(
            name,
            ResourcesUsed=count,
            WeightedResourcesUsed=weight,
            UnchargedTime=int(self.number(name, "UnchargedTime") - count_gained * late),
            WeightedUnchargedTime=self.number(name, "WeightedUnchargedTime") - weight_gained * late,
        )

    def _decay_one(self, name: str, elapsed: int, now: int) -> None:
        used = self.number(name, "ResourcesUsed") * elapsed + self.number(name, "UnchargedTime")
        weighted = self.number(name, "WeightedResourcesUsed") * elapsed + self.number(name, "WeightedUnchargedTime")
        recent = self.number(name, "HierWeightedResourcesUsed") or weighted / elapsed
        kept = 0.5 ** (elapsed / self.rules.half_life)
        before = max(BEST_PRIORITY, self.number(name, "Priority"))
        after = max(BEST_PRIORITY, kept * before + (1 - kept) * recent)
        changes: dict[str, float] = {"UnchargedTime": 0, "WeightedUnchargedTime": 0.0}
        if after != before:
            changes["Priority"] = after
        accumulated = self.number(name, "AccumulatedUsage")
        if used > 0:
            changes["AccumulatedUsage"] = accumulated + used
            changes["WeightedAccumulatedUsage"] = self.number(name, "WeightedAccumulatedUsage", accumulated) + weighted
            changes["LastUsageTime"] = now
        if accumulated + used > 0 and not self.number(name, "BeginUsageTime"):
            changes["BeginUsageTime"] = now
        self.assign(name, **changes)
