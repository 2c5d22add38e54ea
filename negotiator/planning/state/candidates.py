"""The slots that some job could take, as the rows of a table that expressions are evaluated over.

Everything here is as the snapshot found it. What the plan has done to the slots since is in `PoolState`.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from negotiator.matching.columnar.vectors import factorize
from negotiator.matching.table import SlotTable
from negotiator.planning.state.attributes import PolicyAttributes, names_usage, names_usage_lists
from negotiator.planning.values.policy import Policy
from negotiator.planning.values.slots import Slot, SlotKey, is_candidate, is_counted_in_parent
from negotiator.planning.values.snapshot import AutoCluster, Queue, Snapshot
from protocol.ad import Ad
from protocol.address import ip_families

Mask = NDArray[np.bool_]
Rows = NDArray[np.intp]
Numbers = NDArray[np.float64]
MakeTable = Callable[[Sequence[Ad], int], SlotTable]


class CandidateSlots:
    """Rows are in order of slot name, so that the lowest row wins a tie.

    A dynamic slot that no job can take is counted in its parent's row, because the next job there is cut from the
    parent.
    """

    def __init__(self, snapshot: Snapshot, policy: Policy, attributes: PolicyAttributes, make_table: MakeTable) -> None:
        self.slots = sorted((slot for slot in snapshot.slots if is_candidate(slot, policy)), key=lambda slot: slot.key)
        self.row_of = {slot.key: row for row, slot in enumerate(self.slots)}
        self.ads = [slot.for_matching for slot in self.slots]
        if policy.match_expressions:
            self.ads = [ad.updated(policy.match_expressions) for ad in self.ads]
        if policy.preemption.sibling_prefix:
            self.ads = attributes.with_siblings(self.slots, self.ads, policy.preemption.sibling_prefix)
        self.table = make_table(self.ads, snapshot.now)
        self.weights = np.array([float(slot.weight) for slot in self.slots])
        children = [
            slot for slot in snapshot.slots if slot.parent in self.row_of and is_counted_in_parent(slot, policy)
        ]
        parents = np.array([self.row_of[slot.parent] for slot in children if slot.parent], dtype=np.intp)
        self.counts_children = np.bincount(parents, minlength=len(self.slots)) > 0
        self.children_weights = np.bincount(parents, [float(slot.weight) for slot in children], len(self.slots))
        self.unexamined = len(snapshot.slots) - len(self.slots) - len(children)
        self.partitionable = self.where(slot.partitionable for slot in self.slots)
        self.occupied = self.where(slot.claimed for slot in self.slots) & ~self.partitionable
        self.available = ~self.among(snapshot.unavailable)
        self.preemptable = self.where(_is_evictable(slot, policy) for slot in self.slots)
        self.attribute_names = frozenset().union(*{id(ad.positions): ad.positions for ad in self.ads}.values())
        self.back_offs: dict[AutoCluster, dict[SlotKey, int]] = defaultdict(dict)
        for kind, key, until in snapshot.back_offs:
            if until > snapshot.now:
                self.back_offs[kind][key] = until
        self._reachable: dict[tuple[frozenset[int], str], Mask] = {}
        self._routes = self.codes(map(_route, self.slots))
        self._show_occupants(attributes, policy)

    def where(self, truths: Iterable[bool]) -> Mask:
        return np.fromiter(truths, dtype=np.bool_, count=len(self.slots))

    def among(self, keys: Iterable[SlotKey]) -> Mask:
        mask = np.zeros(len(self.slots), dtype=np.bool_)
        mask[[self.row_of[key] for key in keys if key in self.row_of]] = True
        return mask

    def codes(self, values: Iterable[Hashable]) -> tuple[Rows, list[int]]:
        """A code for each row, equal where the values are, and the first row of each code."""
        codes, _ = factorize(list(values))
        return codes, np.unique(codes, return_index=True)[1].tolist()

    def reachable(self, queue: Queue) -> Mask:
        """The slots that share an IP family with the schedd, and that no other schedd has claimed whole."""
        key = ip_families(queue.address), queue.schedd
        if key not in self._reachable:
            codes, first_rows = self._routes
            routes = (_route(self.slots[row]) for row in first_rows)
            usable = [bool(families & key[0]) and holder in (None, queue.schedd) for families, holder in routes]
            self._reachable[key] = np.array(usable, dtype=np.bool_)[codes]
        return self._reachable[key]

    def refresh_occupants(self) -> None:
        """Bring the `Remote*` usage attributes up to date. Worth calling only before something reads them."""
        for submitter, rows in self._rows_by_occupant.items():
            current = self._attributes.of_occupant(submitter)
            for name, text in current.items() - self._shown[submitter].items():
                self.table.assign(name, rows, text)
            self._shown[submitter] = current

    def with_usage_lists(self, job: Ad) -> Ad:
        """The job with everyone's usage as it is now, if some expression calls a function that needs it."""
        is_needed = self._reads_usage_lists or names_usage_lists(job.texts)
        return job.updated(self._attributes.usage_lists()) if is_needed else job

    def _show_occupants(self, attributes: PolicyAttributes, policy: Policy) -> None:
        occupants = {row: slot.occupant.submitter for row, slot in enumerate(self.slots) if slot.occupant}
        by_occupant = defaultdict(list)
        for row, submitter in occupants.items():
            by_occupant[submitter].append(row)
        self._attributes = attributes
        self._rows_by_occupant = {submitter: np.array(rows) for submitter, rows in by_occupant.items()}
        self._shown = {submitter: attributes.of_occupant(submitter) for submitter in by_occupant}
        rows = np.array(list(occupants), dtype=np.intp)
        for name in next(iter(self._shown.values()), ()):
            self.table.assign(name, rows, [self._shown[submitter][name] for submitter in occupants.values()])

        def reads(*expressions: str | None) -> set[str]:
            return {name for text in expressions if text for name in self.table.reads(text, None)}

        in_matching = reads("Requirements", "Rank", policy.ranking.pre_job, policy.ranking.post_job)
        in_preemption = reads(policy.preemption.requirements, policy.preemption.rank)
        self.matching_reads_usage, self.preemption_reads_usage = names_usage(in_matching), names_usage(in_preemption)
        self._reads_usage_lists = names_usage_lists(in_matching | in_preemption)


def _is_evictable(slot: Slot, policy: Policy) -> bool:
    if slot.partitionable or slot.occupant is None or slot.ad.string("State") == "Preempting":
        return False
    return policy.preemption.early or (slot.ad.number("RetirementTimeRemaining") or 0) <= 0


def _route(slot: Slot) -> tuple[frozenset[int], str | None]:
    return ip_families(slot.key.address), slot.holder
