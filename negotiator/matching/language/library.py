"""The bridge to `classad2`, HTCondor's ClassAd library, which decides what an expression means.

Ads travel in the old ClassAd syntax, and the library reads the new one. "Text" means the old syntax everywhere in
`matching`, and "source" the new.
"""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import classad2

from negotiator.matching.language import dialect
from negotiator.matching.language.scalars import Compound, Scalar, Special, Value, to_python

NEEDED_RELEASE = "25.13 or a later 25.x"
"""Of the `htcondor` package. pyproject.toml pins the same."""
# Each must be true, with `a` and `b` referring to each other, and `x` defined only in the other ad.
_SELF_TEST = (
    "(5 ? : 2 * 3) == 15",  # The startd's WithinResourceLimits is written with `? :`.
    "isUndefined(a)",
    "MY.y == TARGET.x",
    'stringListMember("b", "a, b")',
    "countMatches(c > 1, {[c = 1], [c = 2]}) == 1",
)

ParsedAd = Any  # classad2 ships no types
Sources = Mapping[str, str]
"""An ad's attributes, as source."""
Runner = Callable[[Sequence[str], Sources, Sources], list[Scalar]]
"""`run_each`, here or in the sandbox."""

_NEEDS_ESCAPE = re.compile(r"""[\\"'\x01-\x1f\udc80-\udcff]""")
_NO_ATTRIBUTES, _NO_TARGET = classad2.ClassAd(), classad2.ClassAd()
_MOST_REPEATED = 1_000_000  # characters of source that may be parsed to get at the elements of one list


def fault_of_library() -> str | None:
    """Why the installed library cannot be used, if it cannot. With an older one, nothing would match, in silence."""
    ads = parse_ad([("a", "b"), ("b", "a"), ("y", "1")]), parse_ad([("x", "1")])
    if not dialect.HAS_SYMBOLS:
        fault = "lacks functions that the negotiator calls"
    elif wrong := [source for source in _SELF_TEST if run(source, *ads) is not True]:
        fault = f"does not find {wrong[0]} true"
    else:
        return None
    return f"the Python package htcondor {classad2.version()} {fault}: install htcondor {NEEDED_RELEASE}"


def quote(string: str, mark: str = '"') -> str:
    """A string, or with `mark` an attribute name, as source. Surrogates stand for bytes that were not UTF-8."""
    return mark + _NEEDS_ESCAPE.sub(lambda found: f"\\{ord(found[0]) & 0xFF:03o}", string) + mark


def source_of(scalar: bool | int | float | str | Special) -> str:
    if isinstance(scalar, str):
        return quote(scalar)
    if isinstance(scalar, Special):
        return scalar.value
    if isinstance(scalar, float) and not math.isfinite(scalar):
        return f'real("{scalar}")'
    return repr(scalar)


def accepts(source: str) -> bool:
    return _tree(source) is not None


def parse_ad(attributes: Iterable[tuple[str, str]]) -> ParsedAd:
    """An ad from names and sources, each of which `accepts` must allow."""
    return classad2.ClassAd("[" + ";".join(_assignment(name) + source for name, source in attributes) + "]")


def run(source: str, my: ParsedAd = _NO_ATTRIBUTES, target: ParsedAd = None) -> Scalar:
    result = _raw_result(source, my, target)
    if isinstance(result, float) and _raw_result(f"isRelTime({source})", my, target) is True:
        return Compound()  # classad2 hands back an interval as a plain float
    if isinstance(result, list):
        if sum(isinstance(element, classad2.ExprTree) for element in result) * len(source) > _MOST_REPEATED:
            return Compound()
        # Elements come back unevaluated, and only a subscript evaluates them in the right scope.
        elements = (
            _raw_result(f"({source})[{index}]", my, target) if isinstance(element, classad2.ExprTree) else element
            for index, element in enumerate(result)
        )
        return Compound([_element(element) for element in elements])
    return _scalar(result)


def run_each(sources: Sequence[str], my: Sources, target: Sources) -> list[Scalar]:
    ads = parse_ad(my.items()) if my else _NO_ATTRIBUTES, parse_ad(target.items()) if target else None
    return [run(source, *ads) for source in sources]


@lru_cache(maxsize=2048)
def _assignment(name: str) -> str:
    return quote(name, "'") + "="


@lru_cache(maxsize=2048)
def _tree(source: str) -> Any:
    try:
        return classad2.ExprTree(source)
    except (classad2.ClassAdException, UnicodeEncodeError):
        return None


def _raw_result(source: str, my: ParsedAd, target: ParsedAd) -> object:
    tree = _tree(source)
    if target is None and dialect.current.strict:
        target = _NO_TARGET  # Strictly, only a match defines MY.
    try:
        return Special.FAILED if tree is None else tree.eval(my, target)
    except UnicodeDecodeError as error:
        return error.object.decode(errors="surrogateescape")
    except SystemError:  # what classad2 raises for a list with a string that is not UTF-8
        return [classad2.ExprTree()] * classad2.ExprTree(f"size({source})").eval(my, target)
    except classad2.ClassAdException:
        return Special.FAILED


def _scalar(result: object) -> Scalar:
    if isinstance(result, classad2.Value):
        return Special.UNDEFINED if result is classad2.Value.Undefined else Special.ERROR
    return result if isinstance(result, int | float | str | Special) else Compound()


def _element(result: object) -> Value:
    return [_element(element) for element in result] if isinstance(result, list) else to_python(_scalar(result))
