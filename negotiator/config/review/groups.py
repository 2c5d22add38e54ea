"""Finds accounting groups that are left out or can never run, and quotas that do not add up."""

from collections.abc import Iterator
from fractions import Fraction

from negotiator.config.config import Config
from negotiator.planning.values.policy import Policy
from negotiator.shares.amounts import shown
from negotiator.shares.groups import Group, GroupTree
from negotiator.shares.quotas import quotas
from protocol.errors import SettingWarning

AMPLE_POOL = 10**12
"""So large that no group is short of quota for lack of slots."""
_ROUNDING = Fraction(1, 100)  # Sites write thirds as 0.34.


def warnings(config: Config, policy: Policy) -> Iterator[SettingWarning]:
    tree = policy.groups
    for orphan in tree.orphans:
        problem = f"its parent {orphan.rpartition('.')[0]} is missing from GROUP_NAMES"
        yield SettingWarning("GROUP_NAMES", f"group {orphan} is ignored: {problem}")
    ample = quotas(tree, AMPLE_POOL, policy.oversubscribe)
    for group in tree:
        if group.static_quota is not None and group.dynamic_quota is not None:
            dynamic, static = f"GROUP_QUOTA_DYNAMIC_{group.name}", f"GROUP_QUOTA_{group.name}"
            yield SettingWarning(dynamic, f"{dynamic} is ignored, because {static} is set")
        yield from _sum_of_fractions(group, tree)
        for prefix, own in policy.class_groups.items():
            if any(child.name in own.own_quotas for child in tree.children(group)):
                yield from _sum_of_fractions(
                    next(each for each in own.tree if each.name == group.name), own.tree, prefix
                )
        if group.autoregroup:
            continue
        capped = (each for each in tree.lineage(group) if not each.accept_surplus)
        closed = next((each for each in capped if ample[each.name].subtree < 1), None)
        if closed and (closed is group or not tree.children(group)):
            yield _never_runs(group, closed, ample[closed.name].subtree)


def _sum_of_fractions(parent: Group, tree: GroupTree, slot_class: str = "") -> Iterator[SettingWarning]:
    fractions = {
        child.name: child.dynamic_quota
        for child in tree.children(parent)
        if child.dynamic_quota and child.static_quota is None
    }
    total = sum(fractions.values())
    if total > 1 + _ROUNDING:
        name = max(fractions, key=fractions.__getitem__)
        place = "at the top" if parent is tree.root else f"under {parent.name}"
        prefix, place = (f"{slot_class}.", f"{place} in class {slot_class}") if slot_class else ("", place)
        yield SettingWarning(
            f"{prefix}GROUP_QUOTA_DYNAMIC_{name}",
            f"the dynamic quotas {place} sum to "
            f"{shown(100 * total)}%, so all are scaled down: {name} gets {shown(100 * fractions[name] / total)}%, "
            f"not {shown(100 * fractions[name])}%",
        )


def _never_runs(group: Group, closed: Group, quota: Fraction) -> SettingWarning:
    """`closed` is the group, or a group above it, that refuses surplus and has less than one slot of quota."""
    static, dynamic = f"GROUP_QUOTA_{closed.name}", f"GROUP_QUOTA_DYNAMIC_{closed.name}"
    advice = f"Give it a quota, or set GROUP_ACCEPT_SURPLUS_{closed.name} = true"
    if closed.static_quota is None and closed.dynamic_quota is None:
        knob, has = "GROUP_NAMES", "has no quota"
    elif closed.static_quota is not None and 0 < closed.static_quota < 1:
        knob, has = static, f"has a quota of {shown(quota)} slots"
        advice = f"For a fraction of the pool, write {dynamic}"
    else:
        knob, has = dynamic if closed.static_quota is None else static, f"is left a quota of {shown(quota)}"
    subject = "it" if closed is group else f"{closed.name}, above it,"
    return SettingWarning(
        knob, f"group {group.name} can never run a job: {subject} {has} and takes no surplus. {advice}"
    )
