"""What a negotiator remembers from one plan to the next, and how a snapshot is made from it."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from negotiator.accounting.ledger import Holding, Ledger
from negotiator.matchmaker.back_offs import BackOffs, Refusal
from negotiator.matchmaker.in_flight import SETTLING_SECONDS, Flight, MatchesInFlight, Outcome, PoolView
from negotiator.matchmaker.leases import Leases, lease_seconds
from negotiator.matchmaker.observer import Observer
from negotiator.matchmaker.reservations import Reservations
from negotiator.matchmaker.restriction import Terms
from negotiator.planning.values.limits import units
from negotiator.planning.values.plan import Match, Plan
from negotiator.planning.values.policy import Weighing
from negotiator.planning.values.reasons import OutOfTime
from negotiator.planning.values.slots import Claim, Slot, SlotKey, in_parents_classes
from negotiator.planning.values.snapshot import AutoCluster, ClassHistory, InFlight, JobId, Queue, Request, Snapshot
from negotiator.shares.carries import Carry


class Patience(NamedTuple):
    """In seconds."""

    timeout: int = 120
    """How long a match may stay in flight."""
    back_off: int = 120
    lease: int = 60
    """0 leaves the reuse of claims to CLAIM_WORKLIFE."""
    refill: float = 0
    """The least time between two plans that could give a freed core away."""


class Findings(NamedTuple):
    """What one observation has shown."""

    refusals: list[Refusal]
    surprises: list[str]
    """Lines for the log."""
    unsure: set[Queue]
    """The queues whose matches took fewer jobs than planned. Their lists are out of date."""


class Matchmaker:
    """Only the ledger outlives a restart; losing the rest costs at most a turn or a wasted match."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.in_flight = MatchesInFlight()
        self.reservations = Reservations()
        self._now = 0
        self._refill_seconds = 0.0
        """How long a freed core has lately had to wait for a plan."""
        self._back_offs, self._leases, self._observer = BackOffs(), Leases(), Observer()
        self._patience = Patience()
        self._slots: Sequence[Slot] = ()
        self._names: set[str] = set()
        self._single_job_limits: set[str] = set()
        self._turns: dict[str | None, ClassHistory] = {}
        """By class of slots; under None where the pool has no classes."""
        self._overdue: frozenset[AutoCluster] = frozenset()

    def update_priorities(self, now: float) -> None:
        self.ledger.expire_leases(now)
        self.ledger.decay(now)

    def shift(self, seconds: int) -> None:
        """The clock was set by this much. Every moment that is remembered moves with it."""
        for each in (self.ledger, self._back_offs, self._leases, self.reservations):
            each.shift(seconds)
        for flight in self.in_flight.flights:
            flight.time += seconds
        self._turns = self._with_carries(lambda carry: replace(carry, updated=carry.updated + seconds))

    def observe(
        self, slots: Sequence[Slot], renewed: Collection[SlotKey], now: int, patience: Patience, weighing: Weighing
    ) -> Findings:
        """Take in the pool as it is now: settle the matches in flight, and recount the ledger's usage."""
        slots = in_parents_classes(slots, weighing)
        view, self._patience, self._now = PoolView(slots), patience, now
        settled = self.in_flight.review(view, renewed, now, patience.timeout)
        started = [each.flight for each in settled if each.outcome is Outcome.STARTED]
        for flight in started:
            self._leases.add(flight)
        surprises = list(self._observer.learn(started, view, now))
        self._slots = slots = self._leases.with_idle_claims_freed(slots, view, now)
        self._single_job_limits = self._leases.single_job_limits(slots)
        unseen = self._unseen()
        held = [(slot.key, slot.running) for slot in slots if slot.running and slot.running.weight]
        held += [(match.slot, match.claim) for match in unseen if match.acknowledged and not match.victims]
        self.ledger.recount([_holding(*each) for each in held], now)
        in_classes = held if weighing.class_expression else ()
        self.ledger.class_usage.recount(((each.submitter, each.slot_class, each.weight) for _, each in in_classes), now)
        self._names = {claim.submitter for slot in slots for claim in (slot.running, slot.arriving) if claim}
        self._names.update(match.claim.submitter for match in unseen)
        unsure = {each.flight.kind.queue for each in settled if not each.flight.is_complete}
        return Findings(self._back_offs.note(settled, now, patience.back_off), surprises, unsure)

    def note_refill(self, seconds: float) -> None:
        """Refills are this far apart. One slow refill changes the leases little."""
        self._refill_seconds += (seconds - self._refill_seconds) / 8

    @property
    def next_lapse(self) -> float:
        """When the next idle claim can be matched again."""
        return self._leases.next_lapse or math.inf

    def lease_ends(self) -> dict[SlotKey, int]:
        return self._leases.ends()

    def is_due(self, now: int) -> bool:
        """Whether the passing of time alone may have made room."""
        return bool(self.in_flight.flights) or self.next_lapse <= now

    def snapshot(self, requests: Sequence[Request], claim_ids: Mapping[SlotKey, int], now: int) -> Snapshot:
        """Of the pool that was last observed. `claim_ids` counts the unspent ids of slots that have not just one."""
        flights = [flight for flight in self.in_flight.flights if flight.acknowledged]
        being_cut = {each.key for each in flights if each.match.leaves and now <= each.cutoff + SETTLING_SECONDS}
        promised = {each.key for each in flights} | {v.key for each in flights for v in each.match.grants[0].victims}
        names = sorted(self._names.union(request.submitter for request in requests))
        self.ledger.enrol(names)
        singles = (flight.match.grants[0].claim.limits for flight in flights if flight.match.is_single)
        turns, usage = self._with_carries(lambda carry: carry.at(now)), self.ledger.class_usage.by_class()
        whole = turns.pop(None, ClassHistory())
        classes = {
            n: replace(turns.get(n, ClassHistory()), usage=usage.get(n, {})) for n in {*turns, *usage} if n is not None
        }
        return Snapshot(
            now,
            self._slots,
            requests,
            standings={name: self.ledger.standing(name) for name in names},
            unavailable=frozenset(promised.union(key for key, count in claim_ids.items() if not count) - being_cut),
            in_flight=self._unseen(),
            back_offs=self._back_offs.current(),
            carries=whole.carries,
            passed_over=whole.passed_over,
            overdue=self._overdue,
            claim_ids={key: count for key, count in claim_ids.items() if count} | dict.fromkeys(being_cut, 0),
            single_job_limits=frozenset(self._single_job_limits.union(*map(units, singles))),
            observations=self._observer.observations(),
            classes=classes,
            reservations=self.reservations.current,
            unreservable=self.reservations.paused(now),
            run_times=self.reservations.run_times_on(self._slots),
        )

    def _with_carries(self, changed: Callable[[Carry], Carry]) -> dict[str | None, ClassHistory]:
        return {
            name: replace(each, carries={party: changed(carry) for party, carry in each.carries.items()})
            for name, each in self._turns.items()
        }

    def reserve(self, match: Match, now: int) -> Flight:
        """Keep the match's slot from later plans, until it is `sent` and its outcome shows, or is withdrawn."""
        return self.in_flight.reserve(match, now)

    def withdraw(self, flight: Flight) -> None:
        self.in_flight.forget(flight)

    def terms(self, flight: Flight, now: int, schedd_ahead: int = 0) -> Terms:
        """For a match that is about to be sent, to a schedd whose clock is this many seconds ahead of ours."""
        flight.time, match, length = now, flight.match, self._patience.lease
        if match.is_single:
            flight.lease_end = now
        elif match.is_restricted and length and not match.request.is_for_capacity:
            refill_seconds = max(self._refill_seconds, self._patience.refill)
            flight.lease_end = now + lease_seconds(length, refill_seconds, flight.key, now)
        return Terms(flight.lease_end and flight.lease_end + schedd_ahead, flight.cutoff + schedd_ahead)

    def sent(self, flight: Flight, job: JobId | None, now: int, acknowledged: bool = True) -> None:
        """Nothing will run on a slot that takes no claims."""
        flight.is_sent, flight.job, flight.acknowledged = True, job, acknowledged
        if not flight.match.slot.claimable:
            self.withdraw(flight)
        elif acknowledged:
            for grant in flight.match.grants:
                if not grant.victims:
                    self.ledger.charge(_holding(flight.key, grant.claim), now)

    def _unseen(self) -> list[InFlight]:
        return [each for flight in self.in_flight.flights for each in flight.unseen()]

    def finish(self, plan: Plan) -> None:
        """Keep what the plan leaves for the next."""
        self._turns = {None: ClassHistory({}, plan.carries, plan.passed_over)}
        self._turns.update(
            (name, ClassHistory({}, each.carries, each.passed_over)) for name, each in plan.classes.items()
        )
        self.reservations.note(plan, self._now)
        late = frozenset(each.request.kind for each in plan.rejections if isinstance(each.reason, OutOfTime))
        # The next plan looks first at requests that ran out of time. Keep only those that were overdue already, so that
        # each is looked at once before any is looked at twice. When none is left, start again with all that were late.
        self._overdue = late & self._overdue or late


def _holding(slot: SlotKey, claim: Claim) -> Holding:
    return Holding(f"{slot.name}@{slot.address}", claim.submitter, claim.weight)
