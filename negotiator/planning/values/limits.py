"""Reading a `ConcurrencyLimits` string."""

import re
from collections.abc import Mapping
from fractions import Fraction
from functools import lru_cache

from negotiator.shares.amounts import Amount, simplest

_ENTRY = re.compile(r"([a-z_][a-z0-9_]*(?:\.[a-z_][a-z0-9_]*)?)(?::(.*))?", re.ASCII)
_DECIMAL = re.compile(r"\+?([0-9]{1,30}\.?[0-9]{0,30}|\.[0-9]{1,30})(e[-+]?[0-9]{1,2})?", re.ASCII)


@lru_cache(maxsize=4096)
def units(limits: str) -> Mapping[str, Amount]:
    """Units by limit name. A name given twice counts twice; an amount that is not a positive number counts 1."""
    result: dict[str, Amount] = {}
    for entry in _entries(limits):
        if found := _ENTRY.fullmatch(entry):
            amount = Fraction(found[2]) if _DECIMAL.fullmatch(found[2] or "") else 0
            result[found[1]] = simplest(result.get(found[1], 0) + (amount or 1))
    return result


def malformed(limits: str) -> list[str]:
    """The entries that name no limit. As in stock, they restrict nothing."""
    return [entry for entry in _entries(limits) if not _ENTRY.fullmatch(entry)]


def _entries(limits: str) -> list[str]:
    return limits.lower().replace(",", " ").split()
