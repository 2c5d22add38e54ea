"""The classes of slots that are each shared on their own. Without NEGOTIATOR_SLOT_CLASS, the pool is one class."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from fractions import Fraction

from negotiator.accounting.rules import BEST_PRIORITY
from negotiator.matching.single.evaluate import evaluate
from negotiator.planning.values.policy import ClassGroups, Policy
from negotiator.planning.values.snapshot import ClassHistory, Snapshot
from negotiator.shares.amounts import Amount
from negotiator.shares.groups import GroupTree
from negotiator.shares.quotas import Quota, quotas

MOST_CLASSES = 256


@dataclass(frozen=True, slots=True, eq=False)
class SlotClass:
    number: int
    name: str
    size: Amount
    groups: GroupTree
    quotas: Mapping[str, Quota]
    history: ClassHistory

    @property
    def capped(self) -> frozenset[str]:
        return frozenset(group.name for group in self.groups if not group.accept_surplus)


class SlotClasses:
    def __init__(self, snapshot: Snapshot, policy: Policy) -> None:
        self._standings = snapshot.standings
        sizes = _sizes(snapshot, policy)
        self.pool_size = sum(sizes.values())
        self.quotas = quotas(policy.groups, self.pool_size, policy.oversubscribe)
        """Over the whole pool."""
        self.problem = None
        if len(sizes) > MOST_CLASSES:
            self.problem = (
                f"NEGOTIATOR_SLOT_CLASS gives {len(sizes)} classes, and the most is {MOST_CLASSES}; "
                "the pool is shared as one class"
            )
        self.are_in_use = bool(policy.weighing.class_expression and sizes and not self.problem)
        if self.are_in_use:
            self.all = [self._class(*each, sizes[each[1]], snapshot, policy) for each in enumerate(sorted(sizes))]
            self.quotas |= {
                group.name: self._summed(group.name) for group in policy.groups if group.static_quota is None
            }
        else:
            history = ClassHistory({}, snapshot.carries, snapshot.passed_over)
            self.all = [SlotClass(0, "", self.pool_size, policy.groups, self.quotas, history)]
        self._by_name = {each.name: each for each in self.all}
        self.capped = frozenset(
            group.name
            for group in policy.groups
            if not group.accept_surplus and (group.static_quota is not None or not self.are_in_use)
        )
        """The groups whose quota holds across the pool."""

    def named(self, name: str) -> SlotClass:
        return self._by_name.get(name, self.all[0])

    def priority(self, submitter: str, slot_class: SlotClass) -> float:
        """The effective priority, from the submitter's usage of this class alone."""
        standing = self._standings[submitter]
        if not self.are_in_use:
            return standing.priority
        return slot_class.history.usage.get(submitter, BEST_PRIORITY) * standing.factor

    def _class(self, number: int, name: str, size: Amount, snapshot: Snapshot, policy: Policy) -> SlotClass:
        """A static quota with no prefix is a cap on the whole pool. Here it only stands for the class's part of it."""
        configured, part = (
            policy.class_groups.get(name, ClassGroups(policy.groups)),
            Fraction(size, self.pool_size or 1),
        )
        groups = GroupTree(
            replace(group, static_quota=group.static_quota * part, accept_surplus=True)
            if group.static_quota is not None and group.name not in configured.own_quotas
            else group
            for group in configured.tree
            if group is not configured.tree.root
        )
        history = snapshot.classes.get(name, ClassHistory())
        return SlotClass(number, name, size, groups, quotas(groups, size, policy.oversubscribe), history)

    def _summed(self, group: str) -> Quota:
        parts = [each.quotas[group] for each in self.all]
        return Quota(sum((each.subtree for each in parts), Fraction()), sum((each.own for each in parts), Fraction()))


def _sizes(snapshot: Snapshot, policy: Policy) -> dict[str, Amount]:
    test, sizes = policy.pool_size_constraint, defaultdict[str, Amount](int)
    for slot in snapshot.slots:
        sizes[slot.slot_class] += slot.weight if not test or evaluate(test, slot.ad, None, snapshot.now) else 0
    return sizes
