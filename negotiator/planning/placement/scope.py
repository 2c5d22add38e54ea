"""Which slots a search may look at: those of the class that is being filled, or room that is open to backfill."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from negotiator.matching.single.evaluate import evaluate
from negotiator.planning.placement.requests import PendingRequest
from negotiator.planning.state.candidates import Mask, Numbers
from negotiator.planning.state.classes import SlotClass
from negotiator.planning.state.pool_state import PoolState
from negotiator.planning.values.slots import Claim
from negotiator.shares.amounts import Amount
from negotiator.shares.entitlements import Party

STARTING_SECONDS = 5
"""From a plan until its job runs, and from that job's end until its slot is free."""


class ClassShares(NamedTuple):
    slot_class: SlotClass
    entitled: Mapping[Party, Amount]
    weight: Callable[[Party], Amount]


class Scope:
    """Classes are filled one after another. A job may still go by rank to a class whose turn is yet to come, if its
    submitter is owed room there, and is owed enough in such classes for all the jobs of the request."""

    def __init__(self, state: PoolState, shares: Sequence[ClassShares]) -> None:
        self._state, self._shares = state, shares
        self._is_to_come = np.ones(len(shares), dtype=np.bool_)
        self._classes_to_come = len(shares)
        """With the one that is being filled."""
        self._figures = [(each.entitled, state.usage.held_in(each.slot_class)) for each in shares]
        self._owed: dict[str, Numbers] = {}
        self._deadlines: Numbers | None = None
        self.enter(shares[0].slot_class)

    def enter(self, slot_class: SlotClass) -> None:
        self.shares, self.rows = self._shares[slot_class.number], self._state.rows_of(slot_class)

    def finish_class(self) -> None:
        self._is_to_come[self.shares.slot_class.number] = False
        self._classes_to_come -= 1

    def open_for_backfill(self, deadlines: Mapping[int, int]) -> None:
        """From now on, only these rows, and only for jobs that declare that they end by then."""
        self._deadlines = np.zeros(len(self.rows))
        self._deadlines[list(deadlines)] = list(deadlines.values())

    @property
    def is_backfill(self) -> bool:
        return self._deadlines is not None

    def run_time(self, pending: PendingRequest) -> float:
        """The job's declared bound; infinite if it has none."""
        expression = self._state.policy.reserving.run_time
        seconds = expression and evaluate(expression, pending.job, None, self._state.snapshot.now)
        return seconds if isinstance(seconds, int | float) and seconds > 0 else math.inf

    def granted(self, claim: Claim) -> None:
        if claim.submitter in self._owed:
            self._owed[claim.submitter][self._state.classes.named(claim.slot_class).number] -= float(claim.weight)

    def other_classes(self, pending: PendingRequest) -> bytes | None:
        """The further classes that the request's next job may go to. Give the result to `rows_for`."""
        if self._classes_to_come <= 1 or self.is_backfill:
            return None
        owed, cost = self._owed_to(pending.request.submitter), float(min(pending.costs, default=0))
        is_open = self._is_to_come & (owed > cost / 2) & pending.matching.classes
        is_open[self.shares.slot_class.number] = False
        return is_open.tobytes() if pending.left * cost <= owed[is_open].sum() + cost / 2 else None

    def rows_for(self, pending: PendingRequest, other_classes: bytes | None) -> Mask | None:
        """None stands for all rows."""
        if self._deadlines is not None:
            return self.rows & (self._deadlines >= self._state.snapshot.now + self.run_time(pending) + STARTING_SECONDS)
        if other_classes:
            return self.rows | np.frombuffer(other_classes, dtype=np.bool_)[self._state.class_numbers]
        return self.rows if len(self._shares) > 1 else None

    def _owed_to(self, submitter: str) -> Numbers:
        if submitter not in self._owed:
            party = Party("submitter", submitter)
            owed = (float(entitled[party]) - held[party] for entitled, held in self._figures)
            self._owed[submitter] = np.fromiter(owed, dtype=float)
        return self._owed[submitter]
