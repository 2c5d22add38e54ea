"""Divide an amount down a tree of nodes, exactly."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import groupby
from typing import Literal, NamedTuple

from negotiator.shares.amounts import Amount, rounded, simplest


class Party(NamedTuple):
    """Who has a share: a group with all below it, a group's own submitters together, or one submitter."""

    kind: Literal["group", "members", "submitter"]
    name: str


@dataclass(eq=False, slots=True)
class ShareNode:
    party: Party
    weight: Amount
    """Its size beside its siblings. Those of weight 0 share only what the others leave."""
    quota: Amount | None = None
    """What it receives before any sibling receives surplus."""
    cap: Amount | None = None
    precedence: float = 0.0
    """Siblings of lower precedence are served first, up to their quota."""
    floor: Amount = 0
    held: Amount = 0
    wanted: Amount = 0
    """What a submitter asks for on top of what it holds."""
    children: list["ShareNode"] = field(default_factory=list)
    parent: "ShareNode | None" = None

    def adopt(self, child: "ShareNode") -> "ShareNode":
        child.parent = self
        self.children.append(child)
        return child

    def lineage(self) -> Iterator["ShareNode"]:
        """This node, its parent, and so on up to the root."""
        node: ShareNode | None = self
        while node is not None:
            yield node
            node = node.parent

    def subtree(self) -> list["ShareNode"]:
        """This node and all below it, parents first."""
        nodes = [self]
        for child in self.children:
            nodes += child.subtree() if child.children else (child,)
        return nodes

    @property
    def demand(self) -> Amount:
        """What the submitters at or below this node ask for."""
        return sum([child.demand for child in self.children]) if self.children else self.wanted


def priority_weights(priorities: Sequence[float]) -> list[int]:
    """Integers in inverse proportion to effective priorities, true to 12 digits.

    Fractions of the raw floats would give denominators of thousands of digits.
    """
    worst = max(priorities, default=1.0)
    return [rounded(worst, priority, 10**12) for priority in priorities]


def entitlements(root: ShareNode, total: Amount) -> dict[Party, Amount]:
    """Every node's part of `total`. Children's parts add up to their parent's, exactly."""
    bounds = _bounds(root)
    result = {root.party: min(total, bounds[root].most)}
    for node in root.subtree():
        if node.children:
            parts = _divide(result[node.party], node.children, [bounds[child] for child in node.children])
            result.update((child.party, simplest(part)) for child, part in zip(node.children, parts, strict=True))
    return result


class _Bounds(NamedTuple):
    least: Amount
    most: Amount


def _bounds(root: ShareNode) -> dict[ShareNode, _Bounds]:
    """What floors promise each node, and the most that its demand and caps let it use."""
    bounds: dict[ShareNode, _Bounds] = {}
    for node in reversed(root.subtree()):
        least, most = node.floor, node.held + node.wanted
        if node.children:
            least, most = map(sum, zip(*map(bounds.__getitem__, node.children), strict=True))
        if node.cap is not None and node.cap < most:
            most = node.cap
        bounds[node] = _Bounds(least if least < most else most, most)
    return bounds


def _divide(total: Amount, siblings: list[ShareNode], bounds: list[_Bounds]) -> list[Amount]:
    most = [bound.most for bound in bounds]
    if sum(most) <= total:
        return most
    parts: list[Amount] = [0] * len(siblings)
    for weights, tops in _stages(siblings, bounds):
        parts, is_spent = _raise_to_level(total, weights, parts, tops)
        if is_spent:
            break
    return parts


def _stages(siblings: list[ShareNode], bounds: list[_Bounds]) -> Iterator[tuple[list[Amount], list[Amount]]]:
    """Floors first; then quotas, in order of precedence; then surplus, by weight; then the weightless, equally.

    Each stage has its weights, and the most that it raises each sibling to.
    """
    floors, most = [bound.least for bound in bounds], [bound.most for bound in bounds]
    weights = [sibling.weight for sibling in siblings]
    yield floors, floors
    by_precedence = sorted(range(len(siblings)), key=lambda index: siblings[index].precedence)
    for _, equals in groupby(by_precedence, key=lambda index: siblings[index].precedence):
        tops: list[Amount] = [0] * len(siblings)
        for index in equals:
            quota = siblings[index].quota
            tops[index] = most[index] if quota is None else min(most[index], quota)
        yield weights, tops
    yield weights, most
    yield [int(weight == 0) for weight in weights], most


def _raise_to_level(
    total: Amount, weights: list[Amount], parts: list[Amount], tops: list[Amount]
) -> tuple[list[Amount], bool]:
    """Raise `parts` towards `level * weight`, none past its top, until all are full or, True, add up to `total`."""
    rising = [index for index, weight in enumerate(weights) if weight and tops[index] > parts[index]]
    fixed = sum(parts)
    if not rising or fixed >= total:
        return parts, fixed >= total
    starts = [(parts[index], weights[index], 1) for index in rising if parts[index]]
    stops = [(tops[index], weights[index], -1) for index in rising]
    slope = sum(weights[index] for index in rising if not parts[index])
    # Each event is at the level amount / weight. Between two, the sum of the parts is fixed + slope * level.
    for amount, weight, sign in _by_level(starts + stops):
        if slope * amount >= (total - fixed) * weight:
            break
        slope += sign * weight
        fixed -= sign * amount
    else:
        full = zip(weights, parts, tops, strict=True)
        return [top if weight and top > part else part for weight, part, top in full], False
    raised = list(parts)
    for index in rising:
        scaled = (total - fixed) * weights[index]
        if scaled > slope * parts[index]:
            raised[index] = tops[index] if scaled >= slope * tops[index] else _quotient(scaled, slope)
    return raised, True


def _quotient(dividend: Amount, divisor: Amount) -> Amount:
    whole, rest = divmod(dividend, divisor)
    return Fraction(dividend, divisor) if rest else whole


def _by_level(events: list[tuple[Amount, Amount, int]]) -> list[tuple[Amount, Amount, int]]:
    """Sorted by integers: two fractions differ by at least the inverse of the larger denominator's square."""
    levels = [(a.numerator * w.denominator, a.denominator * w.numerator) for a, w, _ in events]
    scale = max(denominator for _, denominator in levels) ** 2
    keys = [numerator * scale // denominator for numerator, denominator in levels]
    return [events[index] for index in sorted(range(len(events)), key=keys.__getitem__)]
