"""The tree of accounting groups, and which group a submitter belongs to."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction

ROOT = "<none>"


@dataclass(frozen=True, slots=True)
class Group:
    """One group as configured. A static quota wins over a dynamic one; with neither, the quota is 0."""

    name: str
    static_quota: Fraction | None = None
    dynamic_quota: Fraction | None = None
    accept_surplus: bool = False
    autoregroup: bool = False


class GroupTree:
    """Groups under the root, `<none>`. Names compare without case and keep their configured spelling."""

    def __init__(self, groups: Iterable[Group] = ()) -> None:
        self.root = Group(ROOT, accept_surplus=True)
        self.orphans: list[str] = []
        """Groups left out because their parent is not listed."""
        self._lineages: dict[str, tuple[Group, ...]] = {ROOT: (self.root,)}
        self._children: dict[str, list[Group]] = {ROOT: []}
        for group in sorted(groups, key=lambda group: group.name.lower()):
            key = group.name.lower()
            above = self._lineages.get(key.rpartition(".")[0] or ROOT)
            if above is None:
                self.orphans.append(group.name)
            elif key not in self._lineages:
                self._lineages[key] = (group, *above)
                self._children[above[0].name].append(group)
                self._children[group.name] = []

    def __iter__(self) -> Iterator[Group]:
        """Every group, breadth first from the root."""
        return (lineage[0] for lineage in sorted(self._lineages.values(), key=len))

    def __len__(self) -> int:
        """The number of groups, the root included."""
        return len(self._lineages)

    def find(self, name: str) -> Group | None:
        lineage = self._lineages.get(name.lower())
        return lineage[0] if lineage else None

    def children(self, group: Group) -> list[Group]:
        return self._children[group.name]

    def lineage(self, group: Group) -> tuple[Group, ...]:
        """`group`, its parent, and so on up to the root."""
        return self._lineages[group.name.lower()]

    def group_of(self, submitter: str) -> Group:
        """The deepest listed group on the path that `[group.]user@domain` names."""
        user = submitter.rpartition("@")[0] or submitter
        group, path = self.root, ""
        for part in user.split(".")[:-1]:
            path = f"{path}.{part}" if path else part
            deeper = self.find(path)
            if deeper is None:
                break
            group = deeper
        return group
