"""The list and pattern tests that jobs commonly put to a slot's name, computed without the library.

A job's own list of machines, as in `!member(TARGET.Name, {...})`, is new to every cache, and the name is different on
every slot. Property tests hold each of these tests equal to the library's function.

This is a tuning, and changes no result. docs/performance.md has its gain, in the row `lists-2k`.
"""

import re
from collections.abc import Callable, Sequence
from functools import partial

from negotiator.matching.columnar.vectors import fold_case
from negotiator.matching.language.scalars import Compound, Scalar
from negotiator.matching.single.in_process import is_quick_pattern

StringTest = Callable[[str], bool | None]
"""Gives the function's value for one string, or None to leave that string to the library."""

_DELIMITERS, _BLANKS = ", \t\r\n", " \t\r\n\v\f"
_READ_OTHERWISE_BY_PYTHON = re.compile(r"\[[:.]|--")


def string_test(function: str, arguments: Sequence[Scalar | None], longest: int) -> StringTest | None:
    """`arguments` has None in place of the one that varies, whose values are at most `longest` characters long."""
    fold: Callable[[str], str] = fold_case if function in ("member", "stringlistimember") else str
    match function, arguments:
        case "member" | "identicalmember", [None, Compound(list(items))]:
            return _is_among([item for item in items if isinstance(item, str)], fold)
        case "stringlistmember" | "stringlistimember", [None, str(listed), *rest] if split := _splitter(rest):
            return _is_among(split(listed), fold)
        case "stringlistmember" | "stringlistimember", [str(item), None, *rest] if split := _splitter(rest):
            return partial(_lists, fold(item), split, fold)
        case "regexp", [str(pattern), None] | [str(pattern), None, "i"] if is_quick_pattern(pattern, longest):
            return _searcher(pattern, re.IGNORECASE if len(arguments) == 3 else re.NOFLAG)
    return None


def _is_among(items: list[str], fold: Callable[[str], str]) -> StringTest:
    among = set(map(fold, items))
    return lambda string: fold(string) in among


def _lists(item: str, split: Callable[[str], list[str]], fold: Callable[[str], str], listed: str) -> bool:
    return item in fold(listed) and item in map(fold, split(listed))


def _splitter(rest: Sequence[Scalar | None]) -> Callable[[str], list[str]] | None:
    """What cuts a string list into its items, given the function's further arguments."""
    delimiters = rest[0] if rest else _DELIMITERS
    if len(rest) > 1 or not isinstance(delimiters, str) or not delimiters or not delimiters.isascii():
        return None
    split = re.compile(f"[{re.escape(delimiters)}]").split
    return lambda listed: [item for piece in split(listed) if (item := piece.strip(_BLANKS))]


def _searcher(pattern: str, flags: re.RegexFlag) -> StringTest | None:
    if _READ_OTHERWISE_BY_PYTHON.search(pattern):
        return None
    try:
        search = re.compile(pattern, flags | re.ASCII).search
    except (re.error, RecursionError):
        return None
    return lambda string: search(string) is not None if string.isascii() else None  # The library matches bytes.
