"""Remainders carried from plan to plan, so that what cannot be divided takes turns."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction

from negotiator.shares.amounts import Amount, rounded, simplest
from negotiator.shares.entitlements import Party

LIFETIME = 3600
"""Seconds for which a carry outlives its owner's last shortfall or excess."""
MOST_JOBS = 100
"""A carry is clamped to the weight of this many jobs, for a minute."""
_RESOLUTION = 10**9
_LONGEST_GAP = 600
"""Seconds. Nobody knows who waited during a longer time without a plan."""


@dataclass(frozen=True, slots=True)
class Carry:
    owed: Amount
    """Entitlement less holding, summed over minutes. It orders remainders and never changes an entitlement."""
    updated: int
    shortfall: Amount = 0
    """How far below its entitlement the last plan left the party. That is not in `owed` yet."""

    def at(self, now: int) -> "Carry":
        """With the time since the last plan added, so that frequent plans weigh no more than rare ones."""
        if not self.shortfall:
            return self
        seconds = max(0, min(now - self.updated, _LONGEST_GAP))
        return Carry(self.owed + Fraction(self.shortfall * seconds, 60), now)


def carried(
    before: Mapping[Party, Carry], shortfalls: Mapping[Party, Amount], job_weight: Amount, now: int
) -> dict[Party, Carry]:
    """The carries after a plan that left each party this far below its entitlement.

    At most one job's weight of that counts. The rest is a matter of whole slots, which the next to come free settle.
    """
    after = {party: carry for party, carry in before.items() if abs(now - carry.updated) < LIFETIME}
    most_steps = MOST_JOBS * _RESOLUTION
    for party, shortfall in shortfalls.items():
        if shortfall:
            owed = after[party].owed if party in after else 0
            # Rounding keeps denominators from growing with every plan.
            steps = max(-most_steps, min(most_steps, rounded(owed, job_weight, _RESOLUTION)))
            counted = max(-job_weight, min(job_weight, shortfall))
            after[party] = Carry(steps and simplest(Fraction(steps * job_weight, _RESOLUTION)), now, counted)
    return after
