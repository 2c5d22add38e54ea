"""The ledger as stock's tools read it: Accounting ads, and the numbered ad of the older commands."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from negotiator.accounting.ledger import LEASABLE, Ledger
from negotiator.daemon.cycle.report import CycleReport
from negotiator.shares.entitlements import Party
from negotiator.shares.groups import Group
from protocol.ad import Ad

Entry = dict[str, Any]

_SUMMED = ("ResourcesUsed", "WeightedResourcesUsed", "AccumulatedUsage", "WeightedAccumulatedUsage")
_REAL = ("WeightedResourcesUsed", "HierWeightedResourcesUsed", "AccumulatedUsage", "WeightedAccumulatedUsage")
_TIMES = ("BeginUsageTime", "LastUsageTime")
_LAST_SORT_KEY = 3.4e38


@dataclass(frozen=True, slots=True)
class AccountingAds:
    ledger: Ledger
    report: CycleReport | None
    """The last cycle, which supplies shares, quotas and limits."""

    def for_collector(self, negotiator: str) -> list[Ad]:
        """One ad for each group, and for each submitter of the last cycle that has ever held a slot."""
        active = {queue.submitter for queue in self.report.idle_jobs} if self.report else set()
        with_usage = [name for name in sorted(active) if self.ledger.has(name, "ResourcesUsed")]
        stamp: Entry = {"MyType": "Accounting", "NegotiatorName": negotiator, "LastUpdate": self.ledger.last_update}
        submitters = [Ad.of(self._submitter(name) | stamp).without(self._unset_times(name)) for name in with_usage]
        return submitters + [Ad.of(self._group(group) | stamp) for group in self.ledger.rules.groups]

    def for_query(self) -> Iterator[Ad]:
        """One ad for each record. Here a group is its own AccountingGroup.

        `condor_userprio` fills a missing attribute from the ad before, so those that lack most come first.
        """
        for name in sorted(self.ledger.names(), key=lambda name: (-len(self._unset_times(name)), name)):
            group = self.ledger.rules.groups.find(name)
            entry = self._submitter(name) | (self._group(group) | {"AccountingGroup": group.name} if group else {})
            yield Ad.of(entry, Name=name, LastUpdate=self.ledger.last_update).without(self._unset_times(name))

    def numbered(self, rollup: bool) -> Ad:
        """Groups breadth first, then submitters, with each entry's number after its attributes' names."""
        groups = {group.name: self._group(group) for group in self.ledger.rules.groups}
        if rollup:
            _roll_up(groups)
        else:
            for name, entry in groups.items():
                entry["PriorityFactor"] = self.ledger.rules.group_factors.get(name, 0.0)
        entries = [*groups.values(), *(self._submitter(name) for name in sorted(self.ledger.names()) if "@" in name)]
        values = {f"{name}{n}": value for n, entry in enumerate(entries, 1) for name, value in entry.items()}
        limits = self.report.plan.limits_in_use if self.report else {}
        values |= {f"ConcurrencyLimit_{name.replace('.', '_')}": float(count) for name, count in limits.items()}
        return Ad.of(values, LastUpdate=self.ledger.last_update, NumSubmittors=len(entries))

    def resources(self, submitter: str) -> Ad:
        values: Entry = {}
        for n, (slot, start) in enumerate(self.ledger.holdings.of(submitter), 1):
            values |= {f"Name{n}": slot, f"StartTime{n}": start}
        return Ad.of(values)

    def _unset_times(self, name: str) -> list[str]:
        """In an ad of its own these are left out, because `condor_userprio` would take 0 for 1970."""
        return [attribute for attribute in _TIMES if not self.ledger.has(name, attribute)]

    def _usage(self, name: str) -> Entry:
        return {
            "Name": name,
            "IsAccountingGroup": "@" not in name,
            "Priority": self.ledger.standing(name).priority,
            "PriorityFactor": self.ledger.factor(name),
            **{attribute: int(self.ledger.number(name, attribute)) for attribute in ("ResourcesUsed", *_TIMES)},
            **{attribute: self.ledger.number(name, attribute) for attribute in _REAL},
        }

    def _submitter(self, name: str) -> Entry:
        standing, group = self.ledger.standing(name), self.ledger.rules.groups.group_of(name)
        limit, among = self._entitlement(Party("submitter", name)), self._entitlement(Party("members", group.name))
        entry = self._usage(name) | {
            "AccountingGroup": group.name,
            "Ceiling": -1 if standing.ceiling is None else standing.ceiling,
            "Floor": standing.floor or 0,
            "SubmitterShare": min(1.0, limit / among) if among else 0.0,
            "SubmitterLimit": limit,
        }
        for leased, typed in LEASABLE.items():
            if expiry := int(self.ledger.number(name, f"{leased}LeaseExpiration")):
                entry[f"{leased}LeaseExpiration"] = expiry
                entry[f"{leased}PreLeaseValue"] = typed(self.ledger.number(name, f"{leased}PreLeaseValue"))
        return entry

    def _group(self, group: Group) -> Entry:
        plan = self.report.plan if self.report else None
        quota = plan.quotas.get(group.name) if plan else None
        own = plan.shares.get(Party("members", group.name)) if plan else None
        lineage = self.ledger.rules.groups.lineage(group)
        configured = group.dynamic_quota if group.static_quota is None else group.static_quota
        return self._usage(group.name) | {
            "AccountingGroup": lineage[:2][-1].name,
            "ConfigQuota": float(configured or 0),
            "EffectiveQuota": float(quota.own) if quota else 0.0,
            "SubtreeQuota": float(quota.subtree) if quota else 0.0,
            "GroupSortKey": min(_LAST_SORT_KEY, plan.sort_keys.get(group.name, 0.0)) if plan else 0.0,
            "Requested": float(own.held + own.demand) if own else 0.0,
            "SurplusPolicy": "regroup" if group.autoregroup else "byquota" if group.accept_surplus else "no",
        }

    def _entitlement(self, party: Party) -> float:
        share = self.report.plan.shares.get(party) if self.report else None
        return float(share.entitlement) if share else 0.0


def _roll_up(groups: dict[str, Entry]) -> None:
    """Add each group's usage to its parent's, deepest first. Sums have no priority."""
    for entry in reversed(groups.values()):
        entry["Priority"] = 0.0
        parent = groups[entry["AccountingGroup"]]
        if parent is not entry:
            parent.update({attribute: parent[attribute] + entry[attribute] for attribute in _SUMMED})
            parent["BeginUsageTime"] = min(parent["BeginUsageTime"], entry["BeginUsageTime"])
            parent["LastUsageTime"] = max(parent["LastUsageTime"], entry["LastUsageTime"])
