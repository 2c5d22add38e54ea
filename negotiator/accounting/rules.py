"""How fast usage is forgotten, and which priority factor a newcomer gets."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from negotiator.shares.groups import GroupTree

BEST_PRIORITY = 0.5
SMALLEST_FACTOR = 1.0


@dataclass(frozen=True, slots=True)
class AccountingRules:
    half_life: float = 86400.0
    default_factor: float = 1e3
    nice_factor: float = 1e10
    remote_factor: float = 1e7
    local_domain: str | None = None
    group_factors: Mapping[str, float] = field(default_factory=dict)
    groups: GroupTree = field(default_factory=GroupTree)

    def first_factor(self, name: str) -> float:
        """The factor that a submitter or group starts with: nice, else its group's, else remote, else the default."""
        group = self.groups.find(name) or self.groups.group_of(name)
        if name.startswith("nice-user"):
            factor = self.nice_factor
        elif group.name in self.group_factors:
            factor = self.group_factors[group.name]
        elif self.local_domain and not name.endswith(f"@{self.local_domain}"):
            factor = self.remote_factor
        else:
            factor = self.default_factor
        return max(SMALLEST_FACTOR, factor)
