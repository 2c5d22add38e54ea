"""Which attributes an expression reads."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from negotiator.matching.scalars import match_literal
from negotiator.matching.syntax import CURRENT_TIME, LIST_WALKERS, Form, Node, ParseError, parse

# Functions that evaluate an argument in the scope of other ads, or not at all.
SCOPED_FUNCTIONS = LIST_WALKERS | {"unparse", "unresolved"}
CLOCK_FUNCTIONS = frozenset({"time", "currenttime", "daytime", "timezoneoffset", "formattime", "abstime", "splittime"})
# Names by which an expression gets hold of a whole ad, or of the library's own match ad.
_AD_NAMES = frozenset(
    {"my", "target", "self", "other", "parent", "root", "toplevel", "ad", "left", "right", "lctx", "rctx"}
    | {"symmetricmatch", "leftmatchesright", "rightmatchesleft", "leftrankvalue", "rightrankvalue"}
)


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
    walked_lists: tuple[Node, ...] = ()  # the second arguments of evalInEachContext() and countMatches()


READS_NOTHING = Summary()


@lru_cache(maxsize=16384)
def summarize(text: str) -> Summary:
    parsed = None if match_literal(text) else parse(text)
    if parsed is None or isinstance(parsed, ParseError):
        return READS_NOTHING
    references: dict[Reference, None] = {}
    calls: set[str] = set()
    walked_lists: list[Node] = []
    opaque = False
    pending: list[tuple[Node, bool, frozenset[str]]] = [(parsed.root, False, frozenset())]
    while pending:
        node, anywhere, local = pending.pop()
        if reference := reference_in(node):
            if anywhere:
                references[reference._replace(scope=Scope.ANY)] = None
            elif reference.scope is Scope.TARGET or reference.name not in local:
                references[reference] = None
            continue
        if node.form is Form.CALL:
            calls.add(node.label)
            anywhere |= node.label in SCOPED_FUNCTIONS
            if node.label in LIST_WALKERS:
                # Inside a nested ad names cannot be followed, so the list counts as computed.
                walked_lists += [node] if local else node.children[1:2]
        elif node.form is Form.RECORD:
            local |= {field.label.lower() for field in node.children}
        if node.form in (Form.NAME, Form.ROOT_NAME) or (node.form is Form.CALL and node.label == "eval"):
            opaque = True
            references.update(dict.fromkeys(_likely_references(node.text)))
        pending.extend((child, anywhere, local) for child in reversed(node.children))
    timed = bool(calls & CLOCK_FUNCTIONS) or any(reference.name == CURRENT_TIME for reference in references)
    return Summary(tuple(references), timed, "random" in calls, opaque, tuple(walked_lists))


def reference_in(node: Node) -> Reference | None:
    """The attribute that `node` names, if it is a plain `x`, `MY.x` or `TARGET.x`."""
    scope = None
    if node.form is Form.NAME:
        scope = Scope.UNSCOPED
    elif node.form is Form.SELECT and node.children[0].form is Form.NAME:
        scope = _SCOPES.get(node.children[0].label.lower())
    name = node.label.lower()
    return None if scope is None or name in _AD_NAMES else Reference(scope, name, node.label)


def _likely_references(text: str) -> Iterator[Reference]:
    """A guess at what an opaque expression reads: its words, those inside strings included."""
    for word in re.findall(r"\b[A-Za-z_]\w*+(?!\s*\()", text, re.ASCII):
        if word.lower() not in _AD_NAMES and not match_literal(word):
            yield Reference(Scope.ANY, word.lower(), word)
