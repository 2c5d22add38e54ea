"""Follows each match from its plan until the slot ads show what became of it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from negotiator.planning.values.plan import Match
from negotiator.planning.values.slots import Claim, Slot, SlotKey
from negotiator.planning.values.snapshot import AutoCluster, InFlight, JobId, Queue, Request

SETTLING_SECONDS = 3
"""How long the ads of a machine may take to show a claim, and to agree with each other."""
_CLAIMING_SECONDS = 10
"""A slot that advertises the same claim id this long after a match was probably never asked for."""

Tenancy = tuple[SlotKey, int | None, str]
"""One submitter's stay on one slot, told from others by when it began: None while it waits for a victim to leave."""


class Outcome(Enum):
    STARTED = auto()
    GONE = auto()
    """It has run and ended, or was not needed."""
    DOUBTFUL = auto()
    """No claim was seen. It may have been refused, or its job may have failed at once."""
    REFUSED = auto()


@dataclass(slots=True, eq=False)
class Flight:
    match: Match
    earlier: frozenset[Tenancy]
    """The claims on the slot and its dynamic slots that are not this match's."""
    time: int
    """When it was planned; later, when it was sent."""
    is_sent: bool = False
    acknowledged: bool = True
    job: JobId | None = None
    """The job that the schedd was told to start, if this match was the first to name it."""
    lease_end: int | None = None
    claims: dict[Tenancy, Slot] = field(default_factory=dict)
    """What the ads have shown of it so far."""
    first_seen: int | None = None
    saw_other_claims: bool = False
    """Other claims have appeared on the slot meanwhile. They count against a bound as the match's own do."""
    offered_again: bool = False
    """A schedd offers no job that has a match, so this one's match is gone."""
    queue_is_empty: bool = False
    """The schedd has since offered no job like it."""
    listed: int = 0
    """When the schedd was last asked, since the match was sent."""

    @property
    def key(self) -> SlotKey:
        return self.match.slot.key

    @property
    def kind(self) -> AutoCluster:
        return self.match.request.kind

    @property
    def cutoff(self) -> int:
        """The schedd takes no leftovers from then on. It needs about a twentieth of a second for each."""
        return self.time + 4 + len(self.match.grants) // 8

    @property
    def is_complete(self) -> bool:
        planned = sum(grant.claim.weight for grant in self.match.grants)
        return len(self.claims) >= len(self.match.grants) or 0 < planned <= sum(s.weight for s in self.claims.values())

    def comes_after(self, tenancy: Tenancy) -> bool:
        """Whether the claim is among the earlier ones, if only from when it waited for its victim to leave."""
        key, _, submitter = tenancy
        return tenancy in self.earlier or (key, None, submitter) in self.earlier

    def unseen(self) -> Iterator[InFlight]:
        for grant in () if self.is_complete else self.match.grants[len(self.claims) :]:
            victims = tuple(victim.key for victim in grant.victims)
            yield InFlight(self.key, grant.claim, victims, self.acknowledged, self.match.leaves, self.kind.queue.schedd)


class Settled(NamedTuple):
    flight: Flight
    outcome: Outcome
    slot: Slot | None
    was_renewed: bool


class PoolView:
    """The slots of one observation, by key and by machine."""

    def __init__(self, slots: Sequence[Slot]) -> None:
        self.slots = {slot.key: slot for slot in slots}
        self.children: dict[SlotKey, list[Slot]] = defaultdict(list)
        for slot in slots:
            if slot.parent:
                self.children[slot.parent].append(slot)

    def tenancies(self, key: SlotKey) -> dict[Tenancy, Slot]:
        """The slot's own, and those of its dynamic slots."""
        slots = (self.slots.get(key), *self.children.get(key, ()))
        return {tenancy: slot for slot in slots if slot and (tenancy := tenancy_of(slot))}

    def is_consistent(self, slot: Slot) -> bool:
        """Whether a partitionable slot counts as many dynamic slots as have ads of their own."""
        return slot.ad.integer("NumDynamicSlots") in (None, len(self.children.get(slot.key, ())))


class MatchesInFlight:
    def __init__(self) -> None:
        self.flights: dict[Flight, None] = {}
        """In the order they were planned."""
        self._by_queue: dict[Queue, dict[Flight, None]] = defaultdict(dict)
        self._view = PoolView(())

    def reserve(self, match: Match, now: int) -> Flight:
        """Follow a match that was planned on the slots last given to `review`."""
        flight = Flight(match, frozenset(self._view.tenancies(match.slot.key)), now)
        self.flights[flight] = self._by_queue[flight.kind.queue][flight] = None
        return flight

    def forget(self, flight: Flight) -> None:
        queue = flight.kind.queue
        self.flights.pop(flight, None)
        self._by_queue[queue].pop(flight, None)
        if not self._by_queue[queue]:
            del self._by_queue[queue]

    def listed(self, queue: Queue, requests: Sequence[Request], now: int) -> Counter[int]:
        """The schedd has just offered these. Gives the jobs among them, by autocluster, that matches will yet take."""
        heads, kinds = {request.job for request in requests}, {request.kind for request in requests}
        promised = Counter[int]()
        for flight in self._by_queue.get(queue, ()):
            if flight.is_sent:
                flight.offered_again |= flight.job in heads
                flight.queue_is_empty, flight.listed = flight.kind not in kinds, now
            is_over = flight.offered_again or flight.is_complete or (flight.is_sent and now > flight.cutoff)
            if flight.acknowledged and not is_over:
                taken = max(len(flight.claims), flight.is_sent)
                promised.update(grant.request.kind.autocluster for grant in flight.match.grants[taken:])
        return promised

    def note_empty_queues(self, with_idle_jobs: Collection[Queue], now: int) -> None:
        """A job counts as idle until it starts, so the match of a queue that has none will start nothing more."""
        for flight in self.flights:
            if flight.is_sent and flight.kind.queue not in with_idle_jobs and now - flight.time >= SETTLING_SECONDS:
                flight.queue_is_empty, flight.job = True, flight.job if flight.claims else None

    def in_doubt(self, now: int) -> set[Queue]:
        """The queues whose schedds can tell more than the ads do about a match. Each is asked ever less often."""
        return {
            flight.kind.queue
            for flight in self.flights
            if flight.is_sent
            and not flight.is_complete
            and now - max(flight.time, flight.listed) >= max(SETTLING_SECONDS, flight.listed - flight.time)
        }

    def review(self, view: PoolView, renewed: Collection[SlotKey], now: int, timeout: int) -> list[Settled]:
        """`renewed` are the slots whose claim id is no longer the one that was sent."""
        self._view = view
        sent = [flight for flight in self.flights if flight.is_sent]
        explained = self._attribute_claims(sent, now)
        settled = []
        for flight in sent:
            slot, was_renewed = view.slots.get(flight.key), flight.key in renewed
            others = view.tenancies(flight.key).keys() - flight.earlier - flight.claims.keys()
            flight.saw_other_claims |= bool(others)
            outcome = self._outcome(flight, slot, was_renewed, is_overtaken=bool(others - explained), now=now)
            if outcome or abs(now - flight.time) >= timeout:
                settled.append(Settled(flight, outcome or Outcome.GONE, slot, was_renewed))
                self.forget(flight)
        for flight in self.flights:
            # A claim that explains one match must not explain another later.
            flight.earlier |= (view.tenancies(flight.key).keys() & explained) - flight.claims.keys()
        return settled

    def _attribute_claims(self, flights: Sequence[Flight], now: int) -> set[Tenancy]:
        explained = {tenancy for flight in flights for tenancy in flight.claims}
        rivals = Counter((flight.key, flight.kind.queue.submitter) for flight in flights)
        # A match on a dynamic slot can explain only that slot's claim, so it chooses before a match on the parent.
        for flight in sorted(flights, key=lambda each: each.match.slot.parent is None):
            submitter = flight.kind.queue.submitter
            for tenancy, slot in sorted(self._view.tenancies(flight.key).items(), key=lambda each: each[0][0]):
                is_new = tenancy[2] == submitter and not flight.comes_after(tenancy) and tenancy not in explained
                if tenancy in flight.claims or (is_new and not (flight.claims and rivals[flight.key, submitter] > 1)):
                    flight.claims[tenancy] = slot
                    flight.first_seen = flight.first_seen or now
                    explained.add(tenancy)
        return explained

    def _outcome(
        self, flight: Flight, slot: Slot | None, renewed: bool, is_overtaken: bool, now: int
    ) -> Outcome | None:
        """None while it is too early to tell."""
        age = abs(now - flight.time)
        if slot is None:
            # A dynamic slot goes with its claim. Any other may be missing because the collector has restarted.
            is_gone = flight.match.slot.parent or flight.match.grants[0].victims
            return Outcome.GONE if is_gone else None
        if flight.claims:
            return self._after_claims(flight, slot, now)
        is_foreseen = not is_overtaken and _was_consistent(flight)
        started = _has_started_a_job(flight, slot)
        if flight.offered_again and flight.acknowledged and age >= SETTLING_SECONDS:
            return Outcome.GONE if not is_foreseen else Outcome.DOUBTFUL if started else Outcome.REFUSED
        if renewed:
            if started and _is_vacant(slot) and not flight.offered_again:
                return Outcome.GONE
            if age < 2 * SETTLING_SECONDS:
                return None
            return Outcome.DOUBTFUL if is_foreseen and not (started or flight.queue_is_empty) else Outcome.GONE
        if age >= _CLAIMING_SECONDS:
            # LastHeardFrom is by the collector's clock, which may be far ahead of ours.
            heard = slot.ad.integer("LastHeardFrom") or 0
            is_newer = heard != flight.match.slot.ad.integer("LastHeardFrom")
            if is_newer and min(heard, now) >= flight.time + 2 * _CLAIMING_SECONDS:
                return Outcome.GONE
            # A schedd that has run out of jobs drops a match in silence.
            flight.acknowledged &= not (flight.queue_is_empty and flight.job is None)
        return None

    def _after_claims(self, flight: Flight, slot: Slot, now: int) -> Outcome | None:
        match, age = flight.match, abs(now - flight.time)
        if not any(each.ad.string("Activity") != "Idle" for each in flight.claims.values()):
            # Until a job runs, the startd may yet refuse to activate the claim.
            if flight.offered_again and age >= SETTLING_SECONDS:
                return Outcome.DOUBTFUL if _has_started_a_job(flight, slot) else Outcome.REFUSED
            if age < SETTLING_SECONDS and not (match.bound and flight.is_complete):
                return None
        if not slot.partitionable or now > flight.cutoff + 1:
            return Outcome.STARTED
        is_at_bound = not match.bound or (slot.ad.number("Cpus") or 0) <= match.bound.cpus_left
        if match.bound and match.bound.is_counted and not match.bound.most:
            is_at_bound |= len(flight.claims) >= len(match.grants)
        is_over = flight.is_complete and (is_at_bound or now > (flight.first_seen or now) + 1)
        return Outcome.STARTED if is_over and self._view.is_consistent(slot) else None


def tenancy_of(slot: Slot) -> Tenancy | None:
    claim: Claim | None = slot.occupant
    return claim and (slot.key, None if slot.arriving else slot.ad.integer("EnteredCurrentState"), claim.submitter)


def _was_consistent(flight: Flight) -> bool:
    """If the matched ad did not count all dynamic slots, a claim that we did not foresee had used its id."""
    children = flight.match.slot.ad.integer("NumDynamicSlots")
    return children is None or children >= sum(tenancy[0] != flight.key for tenancy in flight.earlier)


def _has_started_a_job(flight: Flight, slot: Slot) -> bool:
    """On any slot of the machine, since the match."""
    return slot.ad.integer("JobStarts") != flight.match.slot.ad.integer("JobStarts")


def _is_vacant(slot: Slot) -> bool:
    """By its own ad, so that no other ad can be on its way."""
    return slot.ad.integer("NumDynamicSlots") == 0 if slot.partitionable else slot.ad.string("State") == "Unclaimed"
