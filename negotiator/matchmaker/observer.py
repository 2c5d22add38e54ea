"""Learns from finished matches how startds cut their slots, and what schedds do with bounds and leftovers."""

from collections.abc import Iterator
from typing import NamedTuple, TypeVar

from negotiator.matchmaker.in_flight import Flight, PoolView, Tenancy, tenancy_of
from negotiator.matchmaker.restriction import has_own_sizes
from negotiator.planning.values.observations import Leftovers, Observations, Piece, machine_names
from negotiator.planning.values.plan import Grant
from negotiator.planning.values.slots import Slot
from negotiator.planning.values.snapshot import JobId

_PIECE_SECONDS = 86400
_LEFTOVERS_SECONDS = 600
_UNBOUNDED_SECONDS = 3600
"""For how long each kind of observation counts. After that it is put to the test again."""
_MOST_PIECES = 20_000
_Key = TypeVar("_Key")


class _Cut(NamedTuple):
    """A dynamic slot that may be the named job's. Its ad says so once that job runs."""

    grant: Grant
    job: JobId


class Observer:
    def __init__(self) -> None:
        self._pieces: dict[tuple[str, str, float], tuple[int, float]] = {}
        self._without_leftovers: dict[Leftovers, int] = {}
        self._overruns: dict[str, int] = {}
        self._unbounded: dict[str, int] = {}
        """Each with the time at which it is forgotten."""
        self._cuts: dict[Tenancy, _Cut] = {}

    def observations(self) -> Observations:
        pieces = [Piece(*key, got) for key, (_, got) in self._pieces.items()]
        return Observations(pieces, list(self._without_leftovers), list(self._unbounded))

    def learn(self, started: list[Flight], view: PoolView, now: int) -> Iterator[str]:
        """Gives a line for the log about each surprise."""
        self._pieces = {key: value for key, value in self._pieces.items() if value[0] > now}
        self._without_leftovers, self._overruns = _current(self._without_leftovers, now), _current(self._overruns, now)
        self._unbounded = _current(self._unbounded, now)
        for flight in started:
            if flight.match.slot.partitionable and flight.match.grants[0].placement.size:
                yield from self._of_leftovers(flight, now)
                yield from self._of_bound(flight, now)
                if flight.job and not has_own_sizes(flight.match.slot):
                    self._cuts.update(dict.fromkeys(flight.claims, _Cut(flight.match.grants[0], flight.job)))
        for tenancy, cut in list(self._cuts.items()):
            slot = view.slots.get(tenancy[0])
            is_there = slot is not None and tenancy_of(slot) == tenancy
            if slot and is_there and slot.ad.string("JobId") == str(cut.job):
                yield from self._of_piece(cut.grant, slot, now)
            if not (slot and is_there) or slot.ad.string("Activity") != "Idle":
                del self._cuts[tenancy]

    def _of_leftovers(self, flight: Flight, now: int) -> Iterator[str]:
        """Only a schedd that had time, jobs and room for them can be said not to take leftovers."""
        is_prompt = (flight.first_seen or now) < flight.cutoff - 1
        had_jobs = flight.listed and not flight.queue_is_empty
        is_exact = flight.match.bound and flight.match.bound.most  # Such a bound may err on the safe side.
        had_room = not (is_exact or flight.saw_other_claims)
        if len(flight.claims) == 1 and not flight.is_complete and is_prompt and had_jobs and had_room:
            schedd = flight.kind.queue.schedd
            own, alike = (Leftovers(name, schedd) for name in machine_names(flight.match.slot))
            if alike not in self._without_leftovers:
                yield f"{schedd} took no leftovers of {own.machines}; it gets one match for each job on such machines"
            self._without_leftovers[alike] = now + _LEFTOVERS_SECONDS

    def _of_bound(self, flight: Flight, now: int) -> Iterator[str]:
        """One overrun may be an earlier match's late claim. Two within ten minutes are the schedd's doing."""
        weights = sorted(slot.weight for slot in flight.claims.values())
        planned, schedd = sum(grant.claim.weight for grant in flight.match.grants), flight.kind.queue.schedd
        if flight.match.widest is None or len(weights) <= len(flight.match.grants) or sum(weights[:-1]) < planned:
            return
        if schedd in self._overruns:
            self._unbounded[schedd] = now + _UNBOUNDED_SECONDS
            yield (
                f"{schedd} ignores the bounds of matches. For an hour, its submitters that have a ceiling or a hard "
                "quota get a partitionable slot only if all that is left of the slot fits under the cap"
            )
        else:
            yield f"{schedd} made {len(weights)} claims on {flight.key.name}, more than its match allowed"
        self._overruns[schedd] = now + _LEFTOVERS_SECONDS

    def _of_piece(self, grant: Grant, slot: Slot, now: int) -> Iterator[str]:
        needs, expected = grant.placement.needs or {}, grant.placement.size or {}
        for name in needs.keys() & expected.keys() - {"disk"}:  # Disk is cut from an amount that keeps changing.
            got, room = slot.ad.number(name), grant.slot.ad.number(name) or 0
            if got is None or got == expected[name] or needs[name] <= room <= got < expected[name]:
                continue
            for machines in machine_names(grant.slot) if len(self._pieces) < _MOST_PIECES else ():
                self._pieces[machines, name, needs[name]] = now + _PIECE_SECONDS, got
            yield f"{grant.slot.key.name} gave {got:g} {name} to a job that asked for {needs[name]:g}; noted for plans"


def _current(until: dict[_Key, int], now: int) -> dict[_Key, int]:
    return {key: end for key, end in until.items() if end > now}
