"""Remainders carried from cycle to cycle, so that what cannot be divided takes turns."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction

from negotiator.shares.amounts import Amount, simplest
from negotiator.shares.entitlements import Party

LIFETIME = 3600
"""Seconds for which a carry outlives its owner's last shortfall or excess."""
MOST_JOBS = 100
"""A carry is clamped to the weight of this many jobs."""
_RESOLUTION = 10**9


@dataclass(frozen=True, slots=True)
class Carry:
    owed: Amount
    """Entitlement less holding, summed over cycles. It orders remainders and never changes an entitlement."""
    updated: int


def carried(
    before: Mapping[Party, Carry], shortfalls: Mapping[Party, Amount], job_weight: Amount, now: int
) -> dict[Party, Carry]:
    """The carries after a cycle that left each party this far below its entitlement."""
    after = {party: carry for party, carry in before.items() if abs(now - carry.updated) < LIFETIME}
    for party, shortfall in shortfalls.items():
        if shortfall:
            owed = shortfall + (after[party].owed if party in after else 0)
            jobs = max(Fraction(-MOST_JOBS), min(Fraction(MOST_JOBS), Fraction(owed, job_weight)))
            # Rounding keeps denominators from growing with every cycle.
            after[party] = Carry(simplest(Fraction(round(jobs * _RESOLUTION), _RESOLUTION) * job_weight), now)
    return after
