"""Whether shares justify an eviction that the policy allows."""

from collections import defaultdict
from collections.abc import Sequence
from enum import IntEnum
from fractions import Fraction

from negotiator.planning.placement.scope import ClassShares
from negotiator.planning.state.usage import Usage
from negotiator.planning.values.slots import Claim
from negotiator.shares.amounts import Amount
from negotiator.shares.entitlements import Party

# A claim that overshoots its entitlement must gain this much, or drifting priorities would pass a slot to and fro.
MARGIN = Fraction(2, 5)


class Justification(IntEnum):
    NONE = 0
    LAST_RESORT = 1
    """The victim is not above its entitlement either, but still holds more for its weight afterwards."""
    FULL = 2


class FairSharePreemption:
    """An eviction must lower the sum of squared distances from entitlement, where the parties' lineages part.

    That sum cannot fall for ever, so submitters never evict each other in turn.
    """

    def __init__(self, usage: Usage, shares: ClassShares) -> None:
        self._usage, self._held = usage, usage.held_in(shares.slot_class)
        self.shares = shares
        self._entitled, self._weight = shares.entitled, shares.weight

    def is_short(self, submitter: str) -> bool:
        party = Party("submitter", submitter)
        return self._held[party] < self._entitled[party]

    def is_over(self, submitter: str) -> bool:
        return self._excess(Party("submitter", submitter)) > 0

    def justification(self, claim: Claim, victims: Sequence[Claim]) -> Justification:
        lineages = [self._usage.parties(each.submitter)[::-1] for each in (claim, *victims)]
        rivals = next((level for level in zip(*lineages, strict=False) if len(set(level)) > 1), None)
        if rivals is None or not self.is_short(claim.submitter):
            return Justification.NONE
        moves: dict[Party, Amount] = defaultdict(int, {rivals[0]: claim.weight})
        for party, victim in zip(rivals[1:], victims, strict=True):
            moves[party] -= victim.weight
        gain = sum(-move * (2 * self._excess(party) + move) for party, move in moves.items())
        overshoots = self._excess(rivals[0]) + moves[rivals[0]] > 0
        if self._excess(rivals[0]) >= 0 or gain <= (MARGIN * claim.weight**2 if overshoots else 0):
            return Justification.NONE
        groups_over = all(self._excess(party) > 0 for party in rivals[1:] if party != rivals[0])
        over = groups_over and all(self.is_over(victim.submitter) for victim in victims)
        if over:
            return Justification.FULL
        # Evicted jobs wait again, which can raise their owner's entitlement. Holding per weight has no such feedback.
        after = {party: self._holding_per_weight(party, move) for party, move in moves.items()}
        return Justification.LAST_RESORT if after[rivals[0]] == min(after.values()) else Justification.NONE

    def _holding_per_weight(self, party: Party, move: Amount) -> tuple[bool, Fraction]:
        weight = self._weight(party)
        return weight == 0, Fraction(self._held[party] + move, weight or 1)

    def _excess(self, party: Party) -> Amount:
        return self._held[party] - self._entitled[party]
