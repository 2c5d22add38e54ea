"""What is left of each partitionable slot, how large a piece a job would take from it, and what that piece weighs."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from negotiator.matching.single.own_value import own_value
from negotiator.matching.table import Side, SlotTable
from negotiator.planning.state import consumption
from negotiator.planning.state.candidates import CandidateSlots, Mask, Numbers, Rows
from negotiator.planning.state.devices import Devices, with_all_devices
from negotiator.planning.state.expectations import Expectations
from negotiator.planning.values.plan import Grant
from negotiator.planning.values.policy import Policy
from negotiator.planning.values.slots import Resources, usable_weight
from negotiator.planning.values.snapshot import Snapshot
from negotiator.shares.amounts import Amount
from protocol.ad import Ad, literal


@dataclass
class PartitionableSlot:
    ad: Ad
    left: dict[str, float]
    consuming: bool
    """Whether a consumption policy, not the job, says what is taken."""
    weighing: str | None
    """The text of its `SlotWeight`."""
    grants: list[Grant] = field(default_factory=list)
    changes: Resources = field(default_factory=dict)
    """What is left, as the startd would advertise it; empty while the slot is as advertised."""
    cuts: int = 0
    """How often it has changed since it was advertised."""

    @classmethod
    def of(cls, slot: Ad) -> "PartitionableSlot":
        return cls(
            slot, consumption.resources_of(slot), consumption.has_consumption_policy(slot), slot.text("SlotWeight")
        )

    def set_left(self, left: dict[str, float]) -> None:
        self.left, self.changes, self.cuts = left, consumption.as_advertised(left), self.cuts + 1

    @property
    def is_full(self) -> bool:
        return any(self.left.get(name, 1) <= 0 for name in consumption.ESSENTIAL)

    @property
    def judges_room_itself(self) -> bool:
        """Then a job that matches has room, whatever it asks for: its common files may be on the disk already."""
        return self.consuming or (not self.cuts and "WithinResourceLimits" in self.ad)

    @cached_property
    def devices(self) -> Devices:
        return Devices(self.ad)

    @cached_property
    def advertised(self) -> dict[str, float]:
        return consumption.resources_of(self.ad)

    @cached_property
    def total(self) -> dict[str, float]:
        """What it would have if it were empty."""
        return self.advertised | consumption.resources_of(self.ad, "TotalSlot")


class PartitionableSlots:
    def __init__(self, candidates: CandidateSlots, snapshot: Snapshot, policy: Policy) -> None:
        self._candidates, self._weighing, self._now = candidates, policy.weighing, snapshot.now
        self._claim_ids, self._depth_first = snapshot.claim_ids, policy.ranking.depth_first
        self.expectations = Expectations(policy.cutting, snapshot.observations, snapshot.now)
        self.rows = np.flatnonzero(candidates.partitionable)
        self.at = {row: PartitionableSlot.of(candidates.ads[row]) for row in self.rows.tolist()}
        self.crowded = np.zeros(len(candidates.slots), dtype=np.bool_)
        """The slots that give no leftovers and have no claim id to spare. Other slots are tried first."""
        self.children: dict[int, list[int]] = defaultdict(list)
        self.machine = np.arange(len(candidates.slots))
        """For a dynamic slot its parent's row, for any other its own."""
        for row, slot in enumerate(candidates.slots):
            if slot.parent and (parent := candidates.row_of.get(slot.parent)) in self.at:
                self.children[parent].append(row)
                self.machine[row] = parent
        self._left: dict[str, Numbers] = defaultdict(lambda: np.full(len(candidates.slots), np.inf))
        self._weights: dict[tuple[object, ...], Amount] = {}
        for row in self.at:
            self._publish(row)
        for match in snapshot.in_flight:
            if match.acknowledged and match.leaves and (row := candidates.row_of.get(match.slot, -1)) in self.at:
                left = {name: min(amount, match.leaves.get(name, amount)) for name, amount in self.at[row].left.items()}
                self._cut(row, left, match.schedd)

    def claim_ids(self, row: int) -> int:
        """How many matches the slot can take now."""
        return self._claim_ids.get(self._candidates.slots[row].key, 1)

    def fixed_needs(self, job: Ad) -> Resources | None:
        """What the job asks for, if that is the same on every slot."""
        names = dict.fromkeys(self._left, 0.0)
        if any(self.depends_on_slot(f"Request{name}", job) for name in names):
            return None
        return consumption.needs(names, lambda name: own_value(job, f"Request{name}", self._now))

    def depends_on_slot(self, attribute: str, job: Ad) -> bool:
        if attribute not in job or job.number(attribute) is not None or job.string(attribute) is not None:
            return False
        read = self._candidates.table.reads(job[attribute], job, my=Side.JOB)
        return not read.isdisjoint(self._candidates.attribute_names)

    def has_room(self, row: int, needed: Resources | None) -> bool:
        """`keep_roomy` for one slot."""
        pslot = self.at[row]
        return needed is None or pslot.judges_room_itself or consumption.fits(needed, pslot.left)

    def keep_roomy(self, passing: Mask, rows: Rows, needed: Resources) -> None:
        """Clears `passing` where these rows lack room. Static slots, and those that judge it themselves, never do."""
        for name, amount in needed.items():
            if amount:
                passing &= self._left[name].take(rows) >= float(amount)

    def slot_size(self, row: int, job: Ad, fixed: Resources | None, left: Resources | None = None) -> Resources | None:
        """What the job would take from the slot; None if it does not fit in what is left, or in `left`."""
        pslot, table = self.at[row], self._candidates.table
        changes = pslot.changes if left is None else consumption.as_advertised(left)
        is_as_cut, left = left is None, left or pslot.left
        needed: Resources | None
        if pslot.consuming:
            needed = consumption.needs(left, lambda name: table.value(f"Consumption{name}", job, row, changes=changes))
            return needed if needed and any(needed.values()) and consumption.fits(needed, left) else None
        if (needed := fixed) is None:
            needed = consumption.needs(
                left, lambda name: table.value(f"MY.Request{name}", job, row, my=Side.JOB, changes=changes)
            )
        if needed and is_as_cut and pslot.judges_room_itself:
            needed = {name: min(amount, left.get(name, amount)) for name, amount in needed.items()}
        size: Resources | None = None if needed is None else consumption.slot_size(needed, left)
        if size is None or needed is None or (is_as_cut and pslot.cuts and not pslot.devices.suffice(job, size)):
            return None
        if self.expectations.usual_sizes:
            return size
        return self.expectations.corrected(size, needed, left, job, self._candidates.slots[row])

    def weight(self, row: int, resources: Resources) -> Amount:
        """The weight of a dynamic slot of this size."""
        if not self._weighing.use_weights:
            return 1
        # Most weights read nothing but the size, and are then the same on every machine.
        sizes = tuple(map(resources.get, self._weight_reads))
        key = row if None in sizes else None, self.at[row].weighing, sizes
        if (weight := self._weights.get(key)) is None:
            value = self._candidates.table.value("SlotWeight", None, row, changes=consumption.as_advertised(resources))
            weight = self._weights[key] = usable_weight(value)
        return weight

    def weighed_resources(self, row: int) -> list[str]:
        """Those that the weight of a piece depends on."""
        names = self._weight_reads if self._weighing.use_weights else ()
        return [name for name in self.at[row].left if name in names]

    def heaviest(self, row: int) -> Amount | None:
        """The most that all pieces of the slot can weigh together; None unless they weigh by the core."""
        total = self.at[row].total
        nothing, ample = dict.fromkeys(total, 0.0), dict.fromkeys(total, 2.0**20)
        one = self.weight(row, ample | {"cpus": 1})
        by_the_core = not self._weighing.use_weights or self.weight(row, nothing | {"cpus": 2}) == 2 * one
        return one * usable_weight(total.get("cpus")) if by_the_core else None

    def take(self, row: int, size: Resources, grant: Grant) -> None:
        """Only `PoolState.assign` calls this."""
        pslot = self.at[row]
        pslot.grants.append(grant)
        if len(size) > len(consumption.ESSENTIAL):
            pslot.devices.take(grant.job, size)
        # What evictions free beyond the job's needs is not there until the victims have left.
        left = {name: 0 if grant.victims else amount - size[name] for name, amount in pslot.left.items()}
        self._cut(row, left, grant.request.queue.schedd)

    def change(self, row: int, amounts: Resources) -> None:
        """Adds to what is left. Only `PoolState` calls this."""
        pslot = self.at[row]
        if any(amounts.values()):
            pslot.set_left({name: amount + amounts.get(name, 0) for name, amount in pslot.left.items()})
            self._publish(row)

    def match_if_drained(self, job: Ad) -> Mask:
        matching = np.zeros(len(self._candidates.slots), dtype=np.bool_)
        if self.at:
            matching[self.rows] = self._drained.matches(job)
        return matching

    def show_drained(self, table: SlotTable, candidate_rows: Mapping[int, int]) -> None:
        """Give some rows of `table` what these rows of the candidates would have if they were empty."""
        totals = {row: consumption.as_advertised(self.at[ours].total) for row, ours in candidate_rows.items()}
        for name in set().union(*totals.values()):
            rows = [row for row, total in totals.items() if name in total]
            table.assign(name, rows, [literal(totals[row][name]) for row in rows])

    @property
    def full(self) -> list[int]:
        return [row for row, pslot in self.at.items() if pslot.is_full]

    def priced_like(self, row: int) -> Mask:
        """The partitionable slots on which a cut weighs what it does on this one."""
        alike: Mask = self._prices == self._prices[row]
        return alike

    @cached_property
    def _weight_reads(self) -> frozenset[str]:
        return self._candidates.table.reads("MY.SlotWeight", None) - {"slotweight"}

    @cached_property
    def _drained(self) -> SlotTable:
        table = self._candidates.table.taken(self.at, with_all_devices)
        self.show_drained(table, dict(enumerate(self.at)))
        return table

    @cached_property
    def _prices(self) -> Rows:
        def price(row: int) -> object:
            if row not in self.at:
                return None
            ad, left = self._candidates.ads[row], self.at[row].left
            policy = tuple(ad.text(f"Consumption{name}") for name in left)
            return self.at[row].weighing, policy, self.weight(row, dict.fromkeys(left, 1024))

        return self._candidates.codes(map(price, range(len(self._candidates.slots))))[0]

    def _cut(self, row: int, left: dict[str, float], schedd: str) -> None:
        pslot = self.at[row]
        pslot.set_left(left)
        if not (self._depth_first or self.expectations.takes_leftovers(schedd, self._candidates.slots[row])):
            self.crowded[row] = len(pslot.grants) >= self.claim_ids(row)
        self._publish(row)

    def _publish(self, row: int) -> None:
        pslot = self.at[row]
        for name, amount in pslot.left.items():
            self._left[name][row] = np.inf if pslot.judges_room_itself else amount
