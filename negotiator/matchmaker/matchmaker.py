"""What a negotiator remembers from one plan to the next, and how a snapshot is made from it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from negotiator.accounting.ledger import Holding, Ledger
from negotiator.matchmaker.in_flight import MatchesInFlight, Refusal
from negotiator.planning.values.plan import Grant, Plan
from negotiator.planning.values.reasons import OutOfTime
from negotiator.planning.values.slots import Claim, Slot, SlotKey
from negotiator.planning.values.snapshot import AutoCluster, JobId, Request, Snapshot
from negotiator.shares.carries import Carry
from negotiator.shares.entitlements import Party


class Patience(NamedTuple):
    """In seconds."""

    timeout: int = 120
    """How long a match may stay in flight."""
    back_off: int = 120


class Matchmaker:
    """Only the ledger outlives a restart; losing the rest costs at most a turn or a wasted match."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.outcomes = MatchesInFlight()
        self._slots: Sequence[Slot] = ()
        self._requests: Sequence[Request] = ()
        self._names: set[str] = set()
        self._carries: dict[Party, Carry] = {}
        self._passed_over: Mapping[Party, int] = {}
        self._overdue: frozenset[AutoCluster] = frozenset()

    def update_priorities(self, now: float) -> None:
        self.ledger.expire_leases(now)
        self.ledger.decay(now)

    def shift(self, seconds: int) -> None:
        """The clock was set by this much. Every moment that is remembered moves with it."""
        self.ledger.shift(seconds)
        self.outcomes.shift(seconds)
        self._carries = {party: replace(each, updated=each.updated + seconds) for party, each in self._carries.items()}

    def observe(
        self,
        slots: Sequence[Slot],
        requests: Sequence[Request],
        renewed: Collection[SlotKey],
        now: int,
        patience: Patience,
    ) -> list[Refusal]:
        """Take in the pool as it is now: settle the matches in flight, and recount the ledger's usage."""
        refusals = self.outcomes.review(
            slots, requests, renewed, now, timeout=patience.timeout, back_off=patience.back_off
        )
        in_flight = self.outcomes.in_flight
        held = [(slot.key, slot.running) for slot in slots if slot.running and slot.running.weight]
        held += [(match.slot, match.claim) for match in in_flight if match.acknowledged and not match.victims]
        self.ledger.recount([_holding(*each) for each in held], now)
        names = {claim.submitter for slot in slots for claim in (slot.running, slot.arriving) if claim}
        self._names = names | {match.claim.submitter for match in in_flight} | {each.submitter for each in requests}
        self.ledger.enrol(self._names)
        self._slots, self._requests = slots, requests
        return refusals

    def snapshot(self, unavailable: Collection[SlotKey], now: int) -> Snapshot:
        """Of the pool that was last observed. It changes nothing."""
        in_flight = self.outcomes.in_flight
        partitionable = {slot.key for slot in self._slots if slot.partitionable}
        promised = {key for match in in_flight if match.acknowledged for key in (match.slot, *match.victims)}
        return Snapshot(
            now,
            self._slots,
            self._requests,
            standings={name: self.ledger.standing(name) for name in sorted(self._names)},
            unavailable=frozenset((promised - partitionable).union(self.outcomes.being_cut, unavailable)),
            in_flight=in_flight,
            back_offs=self.outcomes.back_offs,
            carries=self._carries,
            passed_over=self._passed_over,
            overdue=self._overdue,
        )

    def sent(self, grant: Grant, job: JobId | None, now: int, acknowledged: bool = True) -> None:
        """Count a grant that was sent, until its outcome shows. Nothing will run on a slot that takes no claims."""
        if grant.slot.claimable:
            self.outcomes.record(grant, job, now, acknowledged)
            if acknowledged and not grant.victims:
                self.ledger.charge(_holding(grant.slot.key, grant.claim), now)

    def finish(self, plan: Plan) -> None:
        """Keep what the plan leaves for the next."""
        self._carries, self._passed_over = dict(plan.carries), plan.passed_over
        late = frozenset(each.request.kind for each in plan.rejections if isinstance(each.reason, OutOfTime))
        # The next plan looks first at requests that ran out of time. Keep only those that were overdue already, so that
        # each is looked at once before any is looked at twice. When none is left, start again with all that were late.
        self._overdue = late & self._overdue or late


def _holding(slot: SlotKey, claim: Claim) -> Holding:
    return Holding(f"{slot.name}@{slot.address}", claim.submitter, claim.weight)
