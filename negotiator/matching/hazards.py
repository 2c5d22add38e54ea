"""Uses of countMatches() and evalInEachContext() that would kill the process if the library were given them."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import filterfalse
from typing import TypeAlias

from negotiator.matching.references import reference_in, summarize
from negotiator.matching.scalars import match_literal
from negotiator.matching.syntax import Expression, Form, Node, parse

CIRCULAR = "refers to itself"
COMPUTED_LIST = "countMatches() and evalInEachContext() need a list that is written out, outside any nested ad"

# An attribute that was read: its side (0 is MY), its name, and whether it may be evaluated in a foreign scope.
Read: TypeAlias = tuple[int, str, bool]


def hazard(expression: str, texts: Mapping[Read, str], links: Sequence[tuple[Read, Read]]) -> str | None:
    """`texts` are the attributes that the expression can reach, and `links` lead from each to those it reads."""
    walkers = [read for read, text in texts.items() if summarize(text).walked_lists]
    lists = [node for text in (expression, *map(texts.__getitem__, walkers)) for node in summarize(text).walked_lists]
    if _any_computed(lists, texts):  # the library frees such a list before it walks it
        return COMPUTED_LIST
    if any(_reaches_itself(read, links) for read in walkers if read[2]):  # its depth limit starts anew in each walk
        return CIRCULAR
    return None


def _any_computed(lists: Iterable[Node], texts: Mapping[Read, str]) -> bool:
    pending, followed = list(lists), set[str]()
    for node in pending:
        if reference := reference_in(node):
            named = {text for read, text in texts.items() if read[1] == reference.name} - followed
            followed |= named
            formulas = map(parse, filterfalse(match_literal, named))
            pending += [formula.root for formula in formulas if isinstance(formula, Expression)]
        elif node.form is Form.GROUP or node.label in ("?", "?:", "ifthenelse"):
            pending += node.children[-2:]
        elif node.form in (Form.CALL, Form.SELECT, Form.SUBSCRIPT):
            return True
    return False


def _reaches_itself(start: Read, links: Sequence[tuple[Read, Read]]) -> bool:
    reached, frontier = set[Read](), {start}
    while frontier and start not in reached:
        frontier = {read for reader, read in links if reader in frontier} - reached
        reached |= frontier
    return start in reached
