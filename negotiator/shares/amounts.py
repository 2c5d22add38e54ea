"""Exact quantities: slot weight, quotas and limit units."""

import math
from fractions import Fraction
from functools import lru_cache

Amount = int | Fraction
"""Whole amounts stay integers, which add fifty times faster than fractions."""


def simplest(amount: Amount) -> Amount:
    return amount.numerator if amount.denominator == 1 else amount


def rounded(dividend: Amount | float, divisor: Amount | float, scale: int) -> int:
    """The integer nearest to `scale * dividend / divisor`, for a positive divisor."""
    (a, b), (c, d) = dividend.as_integer_ratio(), divisor.as_integer_ratio()
    return (2 * scale * a * d + b * c) // (2 * b * c)


def exact(value: object) -> Amount | None:
    """An evaluated number, read to 15 significant digits so that 3 * 0.1 is 3/10. None for anything else."""
    if isinstance(value, int):
        return int(value)
    return _from_real(value) if isinstance(value, float) and math.isfinite(value) else None


@lru_cache(maxsize=4096)
def _from_real(value: float) -> Amount:
    return simplest(Fraction(f"{value:.15g}"))


def shown(amount: Amount) -> str:
    """For people: at most three decimals, or three digits of a tiny amount."""
    return _shown(float(amount))


@lru_cache(maxsize=1024)
def _shown(real: float) -> str:
    return f"{real:.3g}" if -1 < real < 1 else f"{real:.3f}".rstrip("0").rstrip(".")
