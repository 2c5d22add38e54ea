"""What a plan has decided so far: which slots are still to be had, and who holds what.

Searches read this state. `PoolState.assign` is the only code that changes it.
"""

from collections.abc import Sequence

from negotiator.matching.language import dialect
from negotiator.matching.single.evaluate import evaluate
from negotiator.planning.state.attributes import PolicyAttributes
from negotiator.planning.state.candidates import CandidateSlots, MakeTable, Mask
from negotiator.planning.state.partitionable import PartitionableSlots
from negotiator.planning.state.usage import Usage
from negotiator.planning.values.plan import Grant, Placement
from negotiator.planning.values.policy import Policy
from negotiator.planning.values.reasons import Cap
from negotiator.planning.values.slots import Claim, usable_weight
from negotiator.planning.values.snapshot import Request, Snapshot
from negotiator.shares.amounts import Amount
from negotiator.shares.quotas import quotas
from protocol.ad import Ad


class PoolState:
    def __init__(self, snapshot: Snapshot, policy: Policy, make_table: MakeTable) -> None:
        dialect.use(policy.dialect)
        self.snapshot, self.policy = snapshot, policy
        self.pool_size = _pool_size(snapshot, policy)
        self.quotas = quotas(policy.groups, self.pool_size, policy.oversubscribe)
        self.usage = Usage(snapshot, policy, self.quotas)
        self.attributes = PolicyAttributes(snapshot, policy, self.quotas, self.usage)
        self.candidates = candidates = CandidateSlots(snapshot, policy, self.attributes, make_table)
        self.pslots = PartitionableSlots(candidates, snapshot, policy)
        self._free = candidates.available & ~candidates.occupied
        self._free[self.pslots.full] = False
        self._evictable = candidates.available & candidates.preemptable
        self._grants: list[Grant] = []
        self.free = _read_only(self._free)
        """The slots that can take another job without an eviction."""
        self.evictable = _read_only(self._evictable)
        """The claimed slots that no grant has taken from their claims yet."""

    @property
    def grants(self) -> Sequence[Grant]:
        return self._grants

    def blocker(self, claim: Claim, replaces: Sequence[Claim], autoregroup: bool) -> Cap | None:
        """The first ceiling, quota or limit that `claim` would break, if it took the place of `replaces`."""
        return self.usage.obstacle(claim, replaces, autoregroup)

    def free_weight(self, row: int) -> Amount:
        """Of a free slot. What a match in flight will take from a partitionable slot is not free."""
        pslot = self.pslots.at.get(row)
        if not (pslot and pslot.cuts):
            return self.candidates.slots[row].weight
        if self.policy.weighing.use_weights:
            return self.pslots.weight(row, pslot.left)
        return usable_weight(pslot.left.get("cpus"))

    def assign(self, request: Request, job: Ad, placement: Placement, autoregroup: bool) -> Grant:
        """Give one of the request's jobs this place."""
        slots, row = self.candidates.slots, placement.row
        victims = tuple(map(slots.__getitem__, placement.victims))
        grant = Grant(len(self._grants), request, job, slots[row], placement, victims, autoregroup)
        self._grants.append(grant)
        self.usage.add(placement.claim, grant.evicted)
        for victim in placement.victims:
            self._evictable[victim] = False
        if placement.size is not None:
            self.pslots.take(row, placement.size, grant)
        if placement.size is None or self.pslots.at[row].is_full:
            self._free[row] = False
        return grant


def _pool_size(snapshot: Snapshot, policy: Policy) -> Amount:
    test = policy.pool_size_constraint
    return sum(slot.weight for slot in snapshot.slots if not test or evaluate(test, slot.ad, None, snapshot.now))


def _read_only(mask: Mask) -> Mask:
    view = mask.view()
    view.flags.writeable = False
    return view
