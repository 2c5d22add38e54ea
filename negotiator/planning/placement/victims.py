"""The test of `fair_preemption` for all kinds of claimed slot at once, in floats.

It only rules victims out; the exact test decides on the one that is taken. With 1,000 submitters on 10,000 slots, this
cuts a cycle's CPU time to a third.
"""

from collections.abc import Sequence

import numpy as np

from negotiator.planning.placement.fair_preemption import MARGIN, Justification
from negotiator.planning.placement.scope import ClassShares
from negotiator.planning.state.candidates import Numbers, Rows
from negotiator.planning.state.pool_state import PoolState
from negotiator.planning.values.slots import Slot
from negotiator.shares.entitlements import Party

_ROUNDING = 1e-12
_WITHOUT_WEIGHT = 1e30
"""Added to what a party without weight holds, so that it comes after every other."""


class Victims:
    def __init__(self, state: PoolState, shares: ClassShares, kinds: Sequence[Slot]) -> None:
        self._state, self._shares, self._seen = state, shares, len(state.grants)
        self._exactly_held = state.usage.held_in(shares.slot_class)
        lineages = [state.usage.parties(slot.occupant.submitter)[::-1] if slot.occupant else () for slot in kinds]
        parties = list(dict.fromkeys(party for each in lineages for party in each))
        self._number = {party: number for number, party in enumerate(parties)}
        self._lineages = np.full((len(kinds), max(map(len, lineages))), -1)
        """From the root down to the occupant."""
        for row, each in zip(self._lineages, lineages, strict=True):
            row[: len(each)] = [self._number[party] for party in each]
        self._occupants = np.array([self._number[each[-1]] if each else -1 for each in lineages])
        self._slot_weights = np.array([float(slot.weight) for slot in kinds])
        self._claim_weights = np.array([float(slot.occupant.weight) if slot.occupant else 0 for slot in kinds])
        self._figures = np.array([self._figures_of(party) for party in parties])

    def best_justifications(self, submitter: str) -> Rows:
        self._follow_grants()
        lineage = self._state.usage.parties(submitter)[::-1][: self._lineages.shape[1]]
        differs = self._lineages[:, : len(lineage)] != [self._number.get(party, -2) for party in lineage]
        level, taken, lost = differs.argmax(axis=1), self._slot_weights, self._claim_weights
        held, excess, weight = np.array([self._figures_of(party) for party in lineage])[level].T
        their_held, their_excess, their_weight = self._figures[self._lineages[np.arange(len(level)), level]].T
        gain = lost * (2 * their_excess - lost) - taken * (2 * excess + taken)
        least = np.where(excess + taken > _ROUNDING * taken, float(MARGIN) * taken**2, 0)
        is_fair = differs.any(axis=1) & (self._occupants >= 0) & (excess < 0) & (gain > least + _ROUNDING * taken**2)
        if not is_fair.any():
            return np.full(len(is_fair), Justification.NONE)
        is_over = (their_excess > 0) & (self._figures[self._occupants, 1] > 0)
        keeps_more = _per_weight(held + taken, weight) <= _per_weight(their_held - lost, their_weight) * (1 + _ROUNDING)
        return np.select(
            [~is_fair, is_over, keeps_more], [Justification.NONE, Justification.FULL, Justification.LAST_RESORT]
        )

    def _figures_of(self, party: Party) -> tuple[float, float, float]:
        held = self._exactly_held[party]
        return float(held), float(held - self._shares.entitled[party]), float(self._shares.weight(party))

    def _follow_grants(self) -> None:
        grants, self._seen = self._state.grants[self._seen :], len(self._state.grants)
        claims = (claim for each in grants for claim in (each.claim, *(slot.occupant for slot in each.victims)))
        for party in {party for claim in claims if claim for party in self._state.usage.parties(claim.submitter)}:
            if party in self._number:
                self._figures[self._number[party]] = self._figures_of(party)


def _per_weight(held: Numbers, weight: Numbers) -> Numbers:
    return np.where(weight > 0, held / np.where(weight > 0, weight, 1), held + _WITHOUT_WEIGHT)
