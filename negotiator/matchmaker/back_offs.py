"""Keeps jobs of one kind away from a slot that has refused such a job, for longer each time."""

from typing import NamedTuple

from negotiator.matchmaker.in_flight import Flight, Outcome, Settled
from negotiator.planning.values.slots import SlotKey
from negotiator.planning.values.snapshot import AutoCluster, BackOff

_LONGEST = 32
"""Each further refusal doubles the back-off, up to this many times the first."""
_DOUBTS_PER_REFUSAL = 3
_DOUBT_SECONDS = 600
"""For how long a doubtful outcome is held against a slot."""

_Pairing = tuple[AutoCluster, SlotKey]


class Refusal(NamedTuple):
    flight: Flight
    cause: str
    seconds: int


class BackOffs:
    def __init__(self) -> None:
        self._back_offs: dict[_Pairing, tuple[int, int]] = {}
        """When each ends, and its length."""
        self._doubts: dict[_Pairing, tuple[int, int]] = {}
        """When the last doubtful outcome was, and how many have come in a row."""

    def current(self) -> list[BackOff]:
        return [BackOff(kind, slot, until) for (kind, slot), (until, _) in self._back_offs.items()]

    def shift(self, seconds: int) -> None:
        self._back_offs = {key: (until + seconds, length) for key, (until, length) in self._back_offs.items()}
        self._doubts = {key: (last + seconds, count) for key, (last, count) in self._doubts.items()}

    def note(self, outcomes: list[Settled], now: int, first_seconds: int) -> list[Refusal]:
        self._back_offs = {key: value for key, value in self._back_offs.items() if _is_remembered(*value, now)}
        self._doubts = {key: value for key, value in self._doubts.items() if now - value[0] < _DOUBT_SECONDS}
        refusals = []
        # A claim for an owner's capacity has no user and starts no job, so no ad tells it from a refusal.
        for_jobs = (each for each in outcomes if not each.flight.match.request.is_for_capacity)
        for pairing, settled in {(each.flight.kind, each.flight.key): each for each in for_jobs}.items():
            doubts = self._doubts.pop(pairing, (now, 0))[1] + 1
            if settled.outcome is Outcome.DOUBTFUL and doubts < _DOUBTS_PER_REFUSAL:
                self._doubts[pairing] = now, doubts
            elif settled.outcome in (Outcome.DOUBTFUL, Outcome.REFUSED):
                _, last = self._back_offs.get(pairing, (0, 0))
                seconds = min(max(first_seconds, 2 * last), _LONGEST * first_seconds)
                self._back_offs[pairing] = (now + seconds, seconds)
                refusals.append(Refusal(settled.flight, _likely_cause(settled), seconds))
        return refusals


def _is_remembered(until: int, seconds: int, now: int) -> bool:
    """For as long again after it ends, so that a further refusal doubles it; not if the clock was set back."""
    return until - seconds <= now < until + seconds


def _likely_cause(settled: Settled) -> str:
    if settled.outcome is Outcome.DOUBTFUL:
        return (
            f"no job was seen to run after {_DOUBTS_PER_REFUSAL} matches in a row; see the StartLog and the ShadowLog"
        )
    if settled.was_renewed or (settled.slot and settled.slot.claimed):
        return (
            "the startd refused the claim or its activation; see its StartLog, and whether START changes once claimed"
        )
    return "the slot was never claimed: its ad may be stale, or the schedd cannot reach it; see the SchedLog"
