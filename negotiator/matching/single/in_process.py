"""Decides which expressions are sure to be quick and harmless, so that the library may run them in our own process.

All others go to the `sandbox`.
"""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

from negotiator.matching.language.scalars import Scalar, match_literal
from negotiator.matching.language.syntax import Expression, Form, Node, is_reference, parse

MAX_SAFE_LENGTH = 10_000  # characters; this also bounds the depth of the library's recursion

# Each takes plain values or a list of them, and gives one plain value that is no longer than they are together.
_SAFE_FUNCTIONS = frozenset(
    {"ifthenelse", "isundefined", "iserror", "isstring", "isinteger", "isreal", "isboolean", "islist", "isclassad"}
    | {"int", "real", "bool", "string", "floor", "ceiling", "round", "quantize", "random", "time"}
    | {"size", "member", "identicalmember", "sum", "avg", "min", "max"}
    | {"strcat", "substr", "tolower", "toupper", "strcmp", "stricmp"}
    | {"versioncmp", "versiongt", "versionge", "versionlt", "versionle", "versioneq"}
    | {"stringlistmember", "stringlistimember", "stringlistsize", "stringlistsintersect"}
)
# Characters, classes, anchors, alternatives and groups; no group is repeated.
_SIMPLE_PATTERN = re.compile(r"(?:(?:[\w @:/.-]|\\[dsw./-]|\[\^?[\w@:/.-]+\])[*+?]?|[()|^$])*+", re.ASCII)
# A list of alternatives with nothing after it. Trying them all takes no more steps than the pattern has characters.
_ONE_CHOICE = re.compile(r"[^()]*|[^()|]*\([^()]*\)\$?")
_MOST_PATTERN_STEPS, _MOST_GROUPS = 100_000, 50


def is_safe_in_process(expression: str, *ads: Mapping[str, str]) -> bool:
    """Whether it stays short and plain when each name is replaced by what it stands for in any of the ads."""
    pending, length = [expression], 0
    for text in pending:
        length += len(text)
        if length > MAX_SAFE_LENGTH or (names := _names_in(text)) is None:
            return False
        pending += (ad[name] for name in names for ad in ads if name in ad)
    return True


def is_safe_call(node: Node, operands: Sequence[Scalar]) -> bool:
    """Whether the function or operator is safe on these plain values."""
    match node.label, operands:
        case "regexp", [str(pattern), subject] | [str(pattern), subject, "i"]:
            return is_quick_pattern(pattern, len(str(subject)))
    return _is_safe_step(node)


def is_quick_pattern(pattern: str, length: int) -> bool:
    """Whether the regular expression is plain, and takes few steps on any subject of this length."""
    if not _SIMPLE_PATTERN.fullmatch(pattern) or pattern.count("(") > _MOST_GROUPS:
        return False
    # Each choice doubles the ways to match, and the start and each repetition multiply them by the length.
    choices, repeats = pattern.count("?"), pattern.count("*") + pattern.count("+")
    if not _ONE_CHOICE.fullmatch(pattern):
        choices += pattern.count("|")
    ways: int = 2**choices * (length + 1) ** min(repeats + 1, 20)
    return ways * len(pattern) <= _MOST_PATTERN_STEPS


def _is_safe_step(node: Node) -> bool:
    """Whether it is safe, given that its operands are."""
    if node.form is Form.CALL:
        return node.label in _SAFE_FUNCTIONS
    if node.form is Form.LIST:
        return all(item.form is Form.LITERAL for item in node.children)
    return node.form in (Form.LITERAL, Form.GROUP, Form.OPERATOR)


def _picks_a_word(node: Node) -> bool:
    """Like `split(CondorVersion)[1]`, which condor_submit adds to most jobs."""
    if node.form is not Form.SUBSCRIPT:
        return False
    words, index = node.children
    return words.form is Form.CALL and words.label == "split" and index.text.isdecimal()


def _names_in(text: str) -> tuple[str, ...] | None:
    """In lower case, each as often as it stands there; None if the text has a step that is not safe."""
    return () if match_literal(text) else _names_in_formula(text)


@lru_cache(maxsize=4096)
def _names_in_formula(text: str) -> tuple[str, ...] | None:
    parsed = parse(text)
    nodes, names = [parsed.root] if isinstance(parsed, Expression) else [], []
    for node in nodes:
        if is_reference(node):
            names.append(node.label.lower())
        elif _is_safe_step(node):
            nodes += node.children
        elif _picks_a_word(node):
            nodes += node.children[0].children
        else:
            return None
    return tuple(names)
