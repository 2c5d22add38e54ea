"""Progressive filling: who is next. Shares decide that, never whether anyone is."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import count
from typing import NamedTuple

from negotiator.shares.amounts import Amount
from negotiator.shares.entitlements import Claimant, Party, entitlements

# Shares that leavers give up are dealt again at once, except among so many that dealing is the larger cost.
_CONTENDERS_PER_UNIT_OF_SLACK = 64


_WHOLE_SLOT, _REMAINDER, _NOTHING = range(3)
_Place = tuple[int, tuple[Amount | float, ...], Party]
"""What a claimant lacks, and its order among those who lack the same. Of siblings, the lowest is next."""


class History(NamedTuple):
    """What earlier cycles left."""

    owed: Mapping[Party, Amount]
    passed_over: Mapping[Party, int]


class Contest:
    """Sends each grant down the tree to whoever is furthest below entitlement.

    Among siblings, all who lack a whole slot come first, lowest holding per weight first. Then come the remainders,
    largest first, with what earlier cycles left owing added. On identical slots everyone thus ends within one slot
    of their entitlement. Of equals, the next is whoever has been passed over most often, times its weight; that
    rotates what is scarcer than slots, such as the units of a limit.
    """

    def __init__(self, root: Claimant, entrants: Iterable[str], total: Amount, unit: Amount, history: History) -> None:
        """`unit` is the weight of the smallest grant to be expected."""
        self._root, self._total, self._unit, self._owed = root, total, unit, history.owed
        self._leaves = {node.party.name: node for node in root.subtree() if node.party.kind == "submitter"}
        self._active = {node for name in entrants for node in self._leaves[name].lineage()}
        self._tie_breaks = {
            node: -(history.passed_over.get(node.party, 0) + 1) * (node.weight or 1) for node in self._active
        }
        self._serial = count()
        self._deal()

    def next(self) -> str | None:
        """The submitter whose turn it is."""
        node = self._root
        while node.party.kind != "submitter":
            queue = self._queues[node]
            while queue and self._places.get(queue[0][2]) is not queue[0][0]:
                heapq.heappop(queue)
            if queue:
                node = queue[0][2]
            elif node.parent is None:
                return None
            else:
                self._retire(node)
                node = node.parent
        return node.party.name

    def confirm(self, submitter: str) -> bool:
        """Whether the turn stands. Before a remainder is granted, shares that were given up flow on."""
        slack = self._unit * (len(self._leaves) // _CONTENDERS_PER_UNIT_OF_SLACK)
        if self._given_up <= slack:
            return True
        if all(self._places[node][0] == _WHOLE_SLOT for node in self._leaves[submitter].lineage() if node.parent):
            return True
        self._deal()
        return False

    def change(self, submitter: str, held: Amount, wanted: Amount) -> None:
        """Add to what a submitter holds, and set what it still wants."""
        leaf = self._leaves[submitter]
        before, after = leaf.held + leaf.wanted, leaf.held + held + wanted
        if after < before and not _at_most(entitled := self._entitled[leaf.party], after):
            self._given_up += min(before, entitled) - after
        leaf.wanted = wanted
        if held:
            for node in leaf.lineage():
                node.held += held
                self._enqueue(node)

    def debit(self, submitter: str, weight: Amount) -> None:
        """An evicted job goes back to its queue, so its owner's demand stays as it was."""
        if submitter in self._leaves:
            self.change(submitter, held=-weight, wanted=self._leaves[submitter].wanted + weight)

    def leave(self, submitter: str) -> None:
        self.change(submitter, held=0, wanted=0)
        self._retire(self._leaves[submitter])

    def _retire(self, node: Claimant) -> None:
        self._active.remove(node)
        del self._places[node]

    def _deal(self) -> None:
        self._entitled = entitlements(self._root, self._total)
        self._given_up: Amount = 0
        self._places: dict[Claimant, _Place] = {}
        self._queues: dict[Claimant, list[tuple[_Place, int, Claimant]]] = defaultdict(list)
        self._whole_below = {node: self._entitled[node.party] - self._unit for node in self._active}
        for node in self._active:
            self._enqueue(node)

    def _enqueue(self, node: Claimant) -> None:
        if node.parent is not None and node in self._active:
            place = self._places[node] = self._place(node)
            queue = self._queues[node.parent]
            enter = heapq.heapreplace if queue and queue[0][2] is node else heapq.heappush
            enter(queue, (place, next(self._serial), node))

    def _place(self, node: Claimant) -> _Place:
        entitled, tie_break = self._entitled[node.party], self._tie_breaks[node]
        if _at_most(node.held, self._whole_below[node]):
            need = _WHOLE_SLOT
        elif not _at_most(entitled, node.held):
            return _REMAINDER, (node.held - entitled - self._owed.get(node.party, 0), tie_break), node.party
        else:
            need = _NOTHING
        # A correctly rounded quotient keeps order and ties, and compares far faster than a fraction.
        level = float(node.held / (node.weight or 1))
        return need, (node.precedence, node.weight == 0, level, tie_break), node.party


def _at_most(a: Amount, b: Amount) -> bool:
    """`a <= b`, which a Fraction takes five times as long to tell."""
    return a.numerator * b.denominator <= b.numerator * a.denominator
