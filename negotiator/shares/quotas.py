"""Each group's quota in slot weight, from the configured tree and the size of the pool."""

from dataclasses import dataclass
from fractions import Fraction

from negotiator.shares.amounts import Amount
from negotiator.shares.groups import Group, GroupTree


@dataclass(frozen=True, slots=True)
class Quota:
    subtree: Fraction
    """For the group and all below it."""
    own: Fraction
    """What is left of that for the group's own submitters: a parent's quota is counted once."""


def quotas(tree: GroupTree, pool_size: Amount, oversubscribe: bool) -> dict[str, Quota]:
    """Static quotas come first, scaled to fit unless oversubscribed; dynamic ones divide what remains."""
    subtree = {tree.root.name: Fraction(pool_size)}
    result = {}
    for group in tree:
        total = subtree[group.name]
        shares = _divide(total, tree.children(group), oversubscribe)
        subtree.update(shares)
        result[group.name] = Quota(total, max(Fraction(0), total - sum(shares.values())))
    return result


def _divide(total: Fraction, children: list[Group], oversubscribe: bool) -> dict[str, Fraction]:
    static = {child.name: child.static_quota for child in children if child.static_quota is not None}
    asked = sum(static.values(), Fraction(0))
    if asked > total and not oversubscribe:
        static = {name: quota * total / asked for name, quota in static.items()}
    dynamic = {child.name: child.dynamic_quota or Fraction(0) for child in children if child.name not in static}
    unit = max(Fraction(0), total - asked) / max(Fraction(1), sum(dynamic.values(), Fraction(0)))
    return static | {name: fraction * unit for name, fraction in dynamic.items()}
