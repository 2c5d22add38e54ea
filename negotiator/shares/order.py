"""Chooses the submitter that gets the next slot: the one furthest below its entitlement.

Entitlements only set the order. A submitter above its entitlement still gets a slot that nobody else can use.
"""

import heapq
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from negotiator.shares.amounts import Amount
from negotiator.shares.entitlements import Party, ShareNode, entitlements

# Shares that leavers give up are dealt again at once, except among so many that dealing is the larger cost.
_SUBMITTERS_PER_UNIT_OF_SLACK = 64


_WHOLE_SLOT, _REMAINDER, _NOTHING = range(3)
_Place = tuple[Any, ...]
"""What an entrant lacks, its order among those who lack the same, and last its node. The lowest is next."""


class History(NamedTuple):
    """What earlier cycles left."""

    owed: Mapping[Party, Amount]
    passed_over: Mapping[Party, int]
    yields_to_precedence: bool = False
    """Whether the site's own order of groups decides who gets an odd slot, before any turn."""


class FairShareOrder:
    """Sends each grant down the tree to whoever is furthest below entitlement.

    Among siblings, all who lack a whole slot come first, lowest holding per weight first. Then come the remainders,
    largest first, with what earlier cycles left owing added. On identical slots everyone thus ends within one slot
    of their entitlement. Of equals, the next is whoever has been passed over most often, times its weight; that
    rotates what is scarcer than slots, such as the units of a limit.
    """

    def __init__(self, root: ShareNode, waiting: Iterable[str], total: Amount, unit: Amount, history: History) -> None:
        """`unit` is the weight of the smallest grant to be expected."""
        self._total, self._unit = total, unit
        self._entrants: dict[ShareNode | None, _Entrant] = {}
        lineages: dict[ShareNode | None, list[_Entrant]] = {}
        for node in root.subtree():
            self._entrants[node] = _Entrant(node, self._entrants.get(node.parent), history)
            lineages[node] = [self._entrants[node], *lineages.get(node.parent, ())]
        self._root = self._entrants[root]
        self._lineages = {each[0].node.party.name: each for each in lineages.values() if each[0].is_submitter}
        for name in waiting:
            for entrant in self._lineages[name]:
                entrant.place = ()
        self._root.place = None
        self._deal()

    def next(self) -> str | None:
        """The submitter whose turn it is."""
        entrant = self._root
        while not entrant.is_submitter:
            queue = entrant.children
            while queue and (first := self._entrants[queue[0][-1]]).place is not queue[0]:
                heapq.heappop(queue)
            if queue:
                entrant = first
            elif entrant is self._root:
                return None
            else:
                entrant.place, entrant = None, self._root
        return entrant.node.party.name

    def confirm(self, submitter: str) -> bool:
        """Whether the turn stands. Before a remainder is granted, shares that were given up flow on."""
        if self._much_was_given_up:
            for entrant in self._lineages[submitter]:
                if entrant.place and entrant.place[0] != _WHOLE_SLOT:
                    self._deal()
                    return False
        return True

    def change(self, submitter: str, held: Amount, wanted: Amount) -> None:
        """Add to what a submitter holds, and set what it still wants."""
        lineage = self._lineages[submitter]
        leaf = lineage[0].node
        before, after = leaf.held + leaf.wanted, leaf.held + held + wanted
        if after < before and after < lineage[0].entitled:
            self._given_up += min(before, lineage[0].entitled) - after
            slack = self._unit * (len(self._lineages) // _SUBMITTERS_PER_UNIT_OF_SLACK)
            self._much_was_given_up = self._given_up > slack
        leaf.wanted = wanted
        if held:
            for entrant in lineage:
                entrant.node.held += held
                entrant.line_up()

    def debit(self, submitter: str, weight: Amount) -> None:
        """An evicted job goes back to its queue, so its owner's demand stays as it was."""
        if submitter in self._lineages:
            self.change(submitter, held=-weight, wanted=self._lineages[submitter][0].node.wanted + weight)

    def leave(self, submitter: str) -> None:
        self.change(submitter, held=0, wanted=0)
        self._lineages[submitter][0].place = None

    def _deal(self) -> None:
        entitled = entitlements(self._root.node, self._total)
        self._given_up: Amount = 0
        self._much_was_given_up = False
        for entrant in self._entrants.values():
            entrant.restart(entitled[entrant.node.party], self._unit)


class _Entrant:
    """A node of the tree, with its place in the order.

    Its fractions are held as pairs of integers, which compare five times as fast. Its place has their correctly rounded
    quotients, which keep order and ties.
    """

    def __init__(self, node: ShareNode, parent: "_Entrant | None", history: History) -> None:
        self.node, self.is_submitter = node, node.party.kind == "submitter"
        self.place: _Place | None = None
        """None for the root, and for one that is out."""
        self.children: list[_Place] = []
        """A heap, in which some places are out of date."""
        self._siblings = parent.children if parent else []
        self._owed = history.owed.get(node.party, 0)
        self._remainder_precedence = node.precedence if history.yields_to_precedence else 0
        self._weight, self._is_weightless = (node.weight or 1).as_integer_ratio(), node.weight == 0
        self._tie_break = -(history.passed_over.get(node.party, 0) + 1) * (node.weight or 1)

    def restart(self, entitled: Amount, unit: Amount) -> None:
        """Parents must restart before their children."""
        self.entitled = entitled
        self._full_at = entitled.as_integer_ratio()
        self._whole_up_to = _difference(self._full_at, unit.as_integer_ratio())
        self.children.clear()
        self.line_up()

    def line_up(self) -> None:
        if self.place is None:
            return
        node, queue = self.node, self._siblings
        held, parts = node.held.as_integer_ratio()
        lacks_a_slot = held * self._whole_up_to[1] <= self._whole_up_to[0] * parts
        if lacks_a_slot or held * self._full_at[1] >= self._full_at[0] * parts:
            level = held * self._weight[1] / (self._weight[0] * parts)
            need = _WHOLE_SLOT if lacks_a_slot else _NOTHING
            self.place = need, node.precedence, self._is_weightless, level, self._tie_break, node.party, node
        else:
            excess, parts = _difference(_difference((held, parts), self._full_at), self._owed.as_integer_ratio())
            self.place = _REMAINDER, self._remainder_precedence, excess / parts, self._tie_break, node.party, node
        (heapq.heapreplace if queue and queue[0][-1] is node else heapq.heappush)(queue, self.place)


def _difference(first: tuple[int, int], second: tuple[int, int]) -> tuple[int, int]:
    return first[0] * second[1] - second[0] * first[1], first[1] * second[1]
