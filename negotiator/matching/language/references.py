"""Which attributes an expression names, and the walk that follows those names through the two ads of a match."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from negotiator.matching.language.scalars import match_literal
from negotiator.matching.language.syntax import (
    AD_NAMES,
    CURRENT_TIME,
    LIST_WALKERS,
    Form,
    Node,
    ParseError,
    is_reference,
    parse,
)

# Functions that evaluate an argument in the scope of other ads, or not at all.
SCOPED_FUNCTIONS = LIST_WALKERS | {"unparse", "unresolved"}
CLOCK_FUNCTIONS = frozenset({"time", "currenttime", "daytime", "timezoneoffset", "formattime", "abstime", "splittime"})
_NO_NAMES: frozenset[str] = frozenset()


class Scope(IntEnum):
    MY = 0
    TARGET = 1
    UNSCOPED = 2  # MY, then TARGET
    ANY = 3  # not known before evaluation


_SCOPES = {"my": Scope.MY, "target": Scope.TARGET}
# SEARCH_ORDER[side][scope]: the sides of a match, 0 and 1, in which an expression of `side` looks for a name.
SEARCH_ORDER = (((0,), (1,), (0, 1), (0, 1)), ((1,), (0,), (1, 0), (1, 0)))


class Reference(NamedTuple):
    scope: Scope
    name: str  # in lower case
    spelling: str


@dataclass(frozen=True, slots=True, eq=False)
class Summary:
    """What one expression reads directly."""

    references: tuple[Reference, ...] = ()
    timed: bool = False  # reads the clock
    random: bool = False
    opaque: bool = False  # may read any attribute at all, as eval() does
    walked: frozenset[str] = _NO_NAMES  # the names that stand only as the list of countMatches() and the like


READS_NOTHING = Summary()


@lru_cache(maxsize=16384)
def summarize(text: str) -> Summary:
    parsed = None if match_literal(text) else parse(text)
    if parsed is None or isinstance(parsed, ParseError):
        return READS_NOTHING
    references: dict[Reference, None] = {}
    calls: set[str] = set()
    opaque = False
    uses: list[str] = []
    walks: list[str] = []
    pending: list[tuple[Node, bool, frozenset[str]]] = [(parsed.root, False, frozenset())]
    while pending:
        node, anywhere, local = pending.pop()
        if reference := reference_in(node):
            uses.append(reference.name)
            if anywhere:
                references[reference._replace(scope=Scope.ANY)] = None
            elif reference.scope is not Scope.UNSCOPED or reference.name not in local:
                references[reference] = None
            continue
        if node.form is Form.CALL:
            calls.add(node.label)
            anywhere |= node.label in SCOPED_FUNCTIONS
            if node.label in LIST_WALKERS and len(node.children) == 2 and (listed := reference_in(node.children[1])):
                walks.append(listed.name)
        elif node.form is Form.RECORD:
            local |= {field.label.lower() for field in node.children}
        if node.form in (Form.NAME, Form.ROOT_NAME) or (node.form is Form.CALL and node.label == "eval"):
            opaque = True
            references.update(dict.fromkeys(_likely_references(node.text)))
        pending.extend((child, anywhere, local) for child in reversed(node.children))
    timed = bool(calls & CLOCK_FUNCTIONS) or any(reference.name == CURRENT_TIME for reference in references)
    walked = frozenset(walks).difference(Counter(uses) - Counter(walks)) if walks else _NO_NAMES
    return Summary(tuple(references), timed, "random" in calls, opaque, walked)


Read: TypeAlias = tuple[int, str, bool]
"""An attribute that is looked up: its side, its name, and whether it may be evaluated in another ad's scope."""
LookUp: TypeAlias = Callable[[Read, Read], tuple[Iterable[Summary], bool]]
"""Given a reader and what it reads: the formulas found there, and whether the attribute is sure to be there."""


def follow(expression: str, side: int, look_up: LookUp) -> list[Summary]:
    """The summaries of `expression` and of every formula that it may come to evaluate, in either ad."""
    pending = [((side, "", False), summarize(expression))]
    followed: set[Read] = set()
    for reader, summary in pending:
        search_order = SEARCH_ORDER[reader[0]]
        for scope, name, _ in summary.references:
            anywhere = reader[2] or scope is Scope.ANY
            for searched in search_order[Scope.ANY if anywhere else scope]:
                read = searched, name, anywhere
                formulas, is_there = look_up(reader, read)
                if formulas and read not in followed:
                    followed.add(read)
                    pending += [(read, formula) for formula in formulas]
                if is_there and not anywhere:
                    break
    return [summary for _, summary in pending]


def reference_in(node: Node) -> Reference | None:
    """The attribute that `node` names, if it is a plain `x`, `MY.x` or `TARGET.x`."""
    if not is_reference(node):
        return None
    scope = _SCOPES[node.children[0].text.lower()] if node.children else Scope.UNSCOPED
    return Reference(scope, node.label.lower(), node.label)


def _likely_references(text: str) -> Iterator[Reference]:
    """A guess at what an opaque expression reads: its words, those inside strings included."""
    for word in re.findall(r"\b[A-Za-z_]\w*+(?!\s*\()", text, re.ASCII):
        if word.lower() not in AD_NAMES and not match_literal(word):
            yield Reference(Scope.ANY, word.lower(), word)
