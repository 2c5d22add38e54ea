"""What a negotiator remembers from one plan to the next, and how a snapshot is made from it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from negotiator.accounting.ledger import Holding, Ledger
from negotiator.matchmaker.in_flight import MatchesInFlight
from negotiator.planning.values.plan import Grant, Plan
from negotiator.planning.values.reasons import OutOfTime
from negotiator.planning.values.slots import Claim, Slot, SlotKey
from negotiator.planning.values.snapshot import AutoCluster, JobId, Request, Snapshot
from negotiator.shares.carries import Carry
from negotiator.shares.entitlements import Party


class Matchmaker:
    """Only the ledger outlives a restart; losing the rest costs at most a turn or a wasted match."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.outcomes = MatchesInFlight()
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

    def snapshot(
        self, slots: Sequence[Slot], requests: Sequence[Request], unavailable: Collection[SlotKey], now: int
    ) -> Snapshot:
        """Recounts the ledger's usage too. `outcomes` must have reviewed these slots."""
        in_flight = self.outcomes.in_flight
        delivered = [match for match in in_flight if match.acknowledged]
        running = [_holding(slot.key, slot.running) for slot in slots if slot.running and slot.running.weight]
        self.ledger.recount(running + [_holding(each.slot, each.claim) for each in delivered if not each.victims], now)

        names = {claim.submitter for slot in slots for claim in (slot.running, slot.arriving) if claim}
        names |= {match.claim.submitter for match in in_flight} | {request.submitter for request in requests}
        self.ledger.enrol(names)
        partitionable = {slot.key for slot in slots if slot.partitionable}
        promised = {key for match in delivered for key in (match.slot, *match.victims)} - partitionable
        return Snapshot(
            now,
            slots,
            requests,
            standings={name: self.ledger.standing(name) for name in sorted(names)},
            unavailable=frozenset(promised.union(self.outcomes.being_cut, unavailable)),
            in_flight=in_flight,
            back_offs=self.outcomes.back_offs,
            carries=self._carries,
            passed_over=self._passed_over,
            overdue=self._overdue,
        )

    def charge(self, grant: Grant, job: JobId | None, now: int, acknowledged: bool = True) -> None:
        """Count a grant that was sent, until its outcome shows. Nothing will run on a slot that takes no claims."""
        if grant.slot.claimable:
            self.outcomes.record(grant, job, now, acknowledged)
            if acknowledged and not grant.victims:
                self.ledger.charge(_holding(grant.slot.key, grant.claim), now)

    def close_cycle(self, plan: Plan) -> None:
        self._carries, self._passed_over = dict(plan.carries), plan.passed_over
        late = frozenset(each.request.kind for each in plan.rejections if isinstance(each.reason, OutOfTime))
        # Those that have had their turn get no other until all have.
        self._overdue = late & self._overdue or late


def _holding(slot: SlotKey, claim: Claim) -> Holding:
    return Holding(f"{slot.name}@{slot.address}", claim.submitter, claim.weight)
