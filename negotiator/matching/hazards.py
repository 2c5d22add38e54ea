"""Expressions that would crash the library or exhaust it, as far as their text shows. `library` guards the rest.

Scopes are ignored here: a name stands for the attribute of either ad, since nested ads can lead to both.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, lru_cache
from math import prod
from typing import NamedTuple, TypeAlias

from negotiator.matching.library import LIST_WALKERS, REPLACERS, quote
from negotiator.matching.scalars import match_literal
from negotiator.matching.syntax import (
    AD_NAMES,
    MAX_LENGTH,
    NAMING,
    Expression,
    Form,
    Node,
    is_reference,
    is_scope,
    parse,
)

MAX_WRITTEN_OUT = 4_000_000  # characters, if each name were replaced by what it stands for
MAX_BRACKETS = 4000  # the library does not count calls towards its limit on depth
MAX_CHECKS = 200  # each may take a walk through both ads
MAX_INNER_RESTARTS = 8

CIRCULAR = "refers to itself"
TOO_LARGE = "is too large with all that it refers to"
COMPUTED_LIST = "countMatches() and evalInEachContext() need a list that is written out, outside any nested ad"
NESTED_WALK = "countMatches() and evalInEachContext() cannot be used inside one another"
COMPUTED_BASE = "in x.name, x must be an ad or a list of ads that is written out"
IN_NESTED_AD = "holds a nested ad that cannot be checked for circles"
COMPOUND_RESULT = "evalInEachContext() cannot collect lists or ads"

# The attributes that the library is given of each ad, under lower-case names.
Ads: TypeAlias = Sequence[Mapping[str, str]]

_MULTIPLYING = (*REPLACERS, "join")  # the result can be as long as the product of two arguments
# The others can double a text by quoting it.
_GROWING = (*_MULTIPLYING, "split", "argstolist", "listtoargs", "envv1tov2", "mergeenvironment")
# They evaluate the items of a list, and neither notice a circle nor count its depth.
_LIST_READERS = frozenset(
    {"sum", "avg", "min", "max", "member", "identicalmember", "regexpmember"}
    | {"anycompare", "allcompare", "quantize", "listtoargs"}
)
_MAY_GIVE_AN_AD = ("eval", "splittime", "debug")


class _Outline(NamedTuple):
    names: Counter[str]
    opaque: bool  # may lead to any attribute
    restarts: tuple[Node, ...]  # where the library starts afresh, with no memory of depth or of circles
    fields: tuple[Node, ...]  # of nested ads
    growing: tuple[Node, ...]
    selected: tuple[Node, ...]  # the x of each `x.name` that has no guard


_PLAIN = _Outline(Counter(), False, (), (), (), ())


def hazard(expression: str, *ads: Mapping[str, str]) -> str | None:
    """Why the library must not be given `expression` with these attributes. With eval(), it may read any of them."""
    if expression.count("(") + sum("".join(ad.values()).count("(") for ad in ads) > MAX_BRACKETS:
        return TOO_LARGE  # those in strings count too, as eval() may be given them
    return _hazard(expression, *(tuple(zip(ad, map(_stand_in, ad.values()), strict=True)) for ad in ads))


def needs_checks(source: str) -> bool:
    """Whether one call on plain values, in the library's syntax, is better left to `hazard` and the guards."""
    if source.startswith(_MULTIPLYING):
        return len(source) ** 2 > 4 * MAX_WRITTEN_OUT or quote(r"\K", mark="") in source
    return len(source) > MAX_LENGTH


def _stand_in(text: str) -> str:
    """Of a literal only the rough length matters, so that most slots share one verdict."""
    return _filler(max(4, len(text).bit_length())) if match_literal(text) else text


@cache
def _filler(bits: int) -> str:
    return '"' + "x" * min(1 << bits, MAX_WRITTEN_OUT) + '"'


@lru_cache(maxsize=256)
def _hazard(expression: str, *attributes: tuple[tuple[str, str], ...]) -> str | None:
    ads = [dict(each) for each in attributes]
    formulas = [expression, *(text for ad in ads for text in ad.values() if not match_literal(text))]
    restarts = {node.text: node for text in formulas for node in _outline(text).restarts}
    if len(restarts) > MAX_CHECKS:
        return TOO_LARGE
    if _written_out(formulas, ads) > MAX_WRITTEN_OUT:
        return TOO_LARGE
    fields = [field for text in formulas for field in _outline(text).fields]
    selected = {node.text: node for text in formulas for node in _outline(text).selected}
    if len(selected) > MAX_CHECKS:
        return TOO_LARGE
    if not all(_holds_only_ads(node, ads, fields) for node in selected.values()):
        return COMPUTED_BASE
    return next(filter(None, (_restart_hazard(node, ads, formulas, fields) for node in restarts.values())), None)


def _restart_hazard(node: Node, ads: Ads, formulas: list[str], fields: list[Node]) -> str | None:
    walks = _walks(node)
    reached = _reached([child.text for child in node.children[: 1 if node.form is Form.SUBSCRIPT else None]], ads)
    if any(outline.opaque for outline in reached):
        reached += _reached(formulas[1:], ads)
    inner = {each.text: each for outline in reached for each in outline.restarts}
    if any(node.text in field.text for field in fields):
        return COMPUTED_LIST if walks else IN_NESTED_AD  # there a name may stand for a field
    if walks and any(each.form not in (Form.LIST, Form.RECORD) for each in _origins(node.children[1], ads)):
        return COMPUTED_LIST  # the library frees such a list before it walks it
    if node.text in inner:
        return CIRCULAR
    if walks and any(map(_walks, inner.values())):
        return NESTED_WALK
    if walks and node.label == "evalineachcontext" and node.children[0].form in NAMING:  # no guard fits round a name
        origins = _origins(node.children[0], ads, fields)
        if any(each.form is not Form.CALL or each.label in _MAY_GIVE_AN_AD for each in origins):
            return COMPOUND_RESULT
    return TOO_LARGE if len(inner) > MAX_INNER_RESTARTS else None


def _holds_only_ads(node: Node, ads: Ads, fields: list[Node]) -> bool:
    """An ad, or a list of ads that is written out."""
    return all(
        origin.form is Form.RECORD or (origin.form, origin.label) == (Form.CALL, "splittime")
        for each in _origins(node, ads, fields)
        for item in (each.children if each.form is Form.LIST else [each])
        for origin in _origins(item, ads, fields)
    )


def _walks(node: Node) -> bool:
    return node.form is Form.CALL and node.label in LIST_WALKERS and len(node.children) == 2


def _restarts(node: Node) -> bool:
    """A walk, or a look into what may be a nested ad."""
    if node.form is Form.SUBSCRIPT:
        return not is_scope(node.children[0]) and not node.children[1].text.isdigit()
    return _walks(node) or (node.form is Form.CALL and node.label == "formattime" and bool(node.children))


def _reads_a_list(node: Node) -> bool:
    return node.form is Form.CALL and node.label in _LIST_READERS


def _nodes(roots: list[Node]) -> list[Node]:
    """With all below them, except the MY or TARGET of a reference."""
    nodes = list(roots)
    for node in nodes:
        nodes += () if is_reference(node) else node.children
    return nodes


def _parsed(text: str) -> Node | None:
    parsed = None if match_literal(text) else parse(text)
    return parsed.root if isinstance(parsed, Expression) else None


@lru_cache(maxsize=4096)
def _outline(text: str) -> _Outline:
    if (root := _parsed(text)) is None:
        return _PLAIN
    nodes = _nodes([root])
    names = Counter(node.label.lower() for node in nodes if node.form in NAMING)
    evals = any(node.form is Form.CALL and node.label == "eval" for node in nodes)
    used_up = {id(argument) for node in nodes if _reads_a_list(node) for argument in node.children}
    lists = [node for node in nodes if node.form is Form.LIST and id(node) not in used_up]
    restarts = (*filter(_restarts, nodes), *filter(_reads_a_list, _nodes(lists)))
    fields = tuple(node for node in nodes if node.form is Form.FIELD)
    growing = tuple(node for node in nodes if node.form is Form.CALL and node.label.startswith(_GROWING))
    selected = tuple(node.children[0] for node in nodes if node.form is Form.SELECT and is_reference(node.children[0]))
    return _Outline(names, evals or not AD_NAMES.isdisjoint(names), restarts, fields, growing, selected)


def _named(name: str, ads: Ads) -> list[str]:
    return [ad[name] for ad in ads if name in ad]


def _inner_texts(text: str, ads: Ads) -> set[str]:
    return {inner for name in _outline(text).names for inner in _named(name, ads)}


def _reached(starts: list[str], ads: Ads) -> list[_Outline]:
    pending, seen = list(starts), set(starts)
    for text in pending:
        fresh = _inner_texts(text, ads) - seen
        seen |= fresh
        pending += fresh
    return list(map(_outline, pending))


def _written_out(formulas: list[str], ads: Ads) -> int:
    """The greatest length among `formulas`. A name that leads back into a circle counts for nothing."""
    lengths: dict[str, int] = {}
    pending = sorted(formulas)
    while pending:
        text = pending[-1]
        if text not in lengths:
            lengths[text] = 0
            arguments = {argument.text for call in _outline(text).growing for argument in call.children}
            pending += sorted(inner for inner in _inner_texts(text, ads) | arguments if inner not in lengths)
        elif not lengths[pending.pop()]:
            lengths[text] = min(_length(text, ads, lengths), MAX_WRITTEN_OUT + 1)
    return max(lengths.values())


def _length(text: str, ads: Ads, lengths: Mapping[str, int]) -> int:
    total, outline = len(text), _outline(text)
    for name, times in outline.names.items():
        total += times * max(map(lengths.__getitem__, _named(name, ads)), default=0)
    for call in outline.growing:
        sizes = [lengths[argument.text] for argument in call.children]
        if call.label in REPLACERS:
            total += prod(sizes[1:3])
        else:
            total += sum(sizes[:1]) * sum(sizes[1:]) if call.label == "join" else sum(sizes)
    return total


def _origins(start: Node, ads: Ads, fields: Sequence[Node] = ()) -> Iterator[Node]:
    """What may give `start` a value that is a list or an ad, behind names, brackets and conditionals."""
    pending, followed = [start], set[str]()
    for node in pending:
        if is_reference(node):
            if (name := node.label.lower()) not in followed:
                followed.add(name)
                pending += filter(None, map(_parsed, _named(name, ads)))
                pending += [field.children[0] for field in fields if field.label.lower() == name]
        elif node.form is Form.GROUP or (node.form not in NAMING and node.label in ("?", "?:", "ifthenelse")):
            pending += node.children[-2:]
        elif node.form not in (Form.OPERATOR, Form.LITERAL) and not match_literal(node.text):
            yield node
