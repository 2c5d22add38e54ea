"""What a plan has decided so far: which slots are still to be had, and who holds what.

Searches read this state. Only `PoolState.assign` changes who has what; `hold` and `release` keep room from searches.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from negotiator.matching.language import dialect
from negotiator.planning.state.attributes import PolicyAttributes
from negotiator.planning.state.candidates import CandidateSlots, MakeTable, Mask
from negotiator.planning.state.classes import SlotClass, SlotClasses
from negotiator.planning.state.partitionable import PartitionableSlots
from negotiator.planning.state.room import Room
from negotiator.planning.state.usage import Usage
from negotiator.planning.values.plan import Grant, Placement
from negotiator.planning.values.policy import Policy
from negotiator.planning.values.reasons import Cap
from negotiator.planning.values.slots import Claim, usable_weight
from negotiator.planning.values.snapshot import Request, Reservation, Snapshot
from negotiator.shares.amounts import Amount
from protocol.ad import Ad


class PoolState:
    def __init__(self, snapshot: Snapshot, policy: Policy, make_table: MakeTable) -> None:
        dialect.use(policy.dialect)
        self.snapshot, self.policy = snapshot, policy
        self.classes = classes = SlotClasses(snapshot, policy)
        self.usage = Usage(snapshot, policy, classes)
        self.attributes = PolicyAttributes(snapshot, policy, classes.quotas, self.usage)
        self.candidates = candidates = CandidateSlots(snapshot, policy, self.attributes, make_table)
        self.pslots = PartitionableSlots(candidates, snapshot, policy)
        self.class_numbers = np.zeros(len(candidates.slots), dtype=np.intp)
        """For each row, the number of its class."""
        if classes.are_in_use:
            self.class_numbers[:] = [classes.named(slot.slot_class).number for slot in candidates.slots]
        self._reserved: dict[int, Reservation] = {}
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

    @property
    def reserved(self) -> Mapping[int, Reservation]:
        """By row."""
        return self._reserved

    @cached_property
    def room(self) -> Room:
        return Room(self.candidates, self.pslots, self.snapshot)

    def rows_of(self, slot_class: SlotClass) -> Mask:
        rows: Mask = self.class_numbers == slot_class.number
        return rows

    def hold(self, row: int, reservation: Reservation) -> None:
        """Keep what the partitionable slot has of the reservation's needs from every search."""
        pslot = self.pslots.at[row]
        free = {name: min(amount, pslot.left.get(name, 0)) for name, amount in reservation.needs.items()}
        self.pslots.change(row, {name: -amount for name, amount in free.items()})
        idle = free["cpus"] + (pslot.left.get("cpus", 0) if pslot.is_full else 0)
        self._reserved[row] = reservation._replace(free=free, idle_cpus=idle)
        self._free[row] &= not pslot.is_full
        # An idle claim there must end and give its room back, not pass to another small job.
        self._free[self.pslots.children.get(row, [])] = False

    def release(self, row: int) -> Reservation:
        reservation = self._reserved.pop(row)
        self.pslots.change(row, reservation.free)
        self._free[row] = self.candidates.available[row] and not self.pslots.at[row].is_full
        return reservation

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


def _read_only(mask: Mask) -> Mask:
    view = mask.view()
    view.flags.writeable = False
    return view
