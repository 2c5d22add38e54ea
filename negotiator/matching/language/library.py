"""The bridge to `classad2`, HTCondor's ClassAd library, which decides what an expression means.

Ads travel in the old ClassAd syntax, and the library reads the new one. "Text" means the old syntax everywhere in
`matching`, and "source" the new.
"""

import ctypes
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import classad2
from classad2 import classad2_impl

from negotiator.matching.language.scalars import Compound, Scalar, Special, Value, to_python

# On its own classad2 lacks HTCondor's functions (stringListMember, ...) and never looks for an unscoped name in
# TARGET. HTCondor's ClassAdReconfig() turns both on. Importing htcondor2 would call it too, but only after reading
# the pool's configuration, and a bad one would end the process.
ctypes.CDLL(classad2_impl.__file__)._Z15ClassAdReconfigv()

ParsedAd = Any  # classad2 ships no types
Sources = Mapping[str, str]
"""An ad's attributes, as source."""
Runner = Callable[[Sequence[str], Sources, Sources], list[Scalar]]
"""`run_each`, here or in the sandbox."""

_NEEDS_ESCAPE = re.compile(r"""[\\"'\x01-\x1f\udc80-\udcff]""")
_NO_ATTRIBUTES = classad2.ClassAd()
_MOST_REPEATED = 1_000_000  # characters of source that may be parsed to get at the elements of one list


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
