"""The leases of the claims that our matches have made, and the claims that stand idle although their lease is over."""

import zlib
from collections.abc import Sequence
from typing import NamedTuple

from negotiator.matchmaker.in_flight import Flight, PoolView, Tenancy, tenancy_of
from negotiator.planning.values.limits import units
from negotiator.planning.values.slots import Slot, SlotKey, is_projected
from protocol.ad import Ad

_STAGGER = 0.25
"""Leases are up to this part shorter than their length, so that claims which began together do not end together."""
_PROMPT_REFILL_SECONDS = 3
_ACTIVATION_SECONDS = 5
"""A job that a schedd chose for a claim just before its lease ended has started this much later."""
_CHOOSING_SECONDS = 3
"""A schedd may choose a claim's next job this long before the slot shows that it is idle."""
_RELEASING_SECONDS = 2
"""Most idle claims are released by then, and a match that is sent meanwhile would be refused."""
_OF_A_CLAIM = (
    *("RemoteOwner", "RemoteUser", "AccountingGroup", "RemoteGroup", "RemoteNegotiatingGroup", "RemoteAutoregroup"),
    *("ConcurrencyLimits", "ClientMachine", "RemoteScheddName"),
)


class Lease(NamedTuple):
    end: int
    """For a single-job claim, the time of its match."""
    is_single: bool


def lease_seconds(length: int, refill_seconds: float, slot: SlotKey, now: int) -> int:
    """Where a freed core waits longer than it should for a refill, leases grow in step, and so waste no larger part."""
    draw = zlib.crc32(f"{now} {slot.name}".encode(errors="replace")) / 2**32
    return round(length * max(1, refill_seconds / _PROMPT_REFILL_SECONDS) * (1 - _STAGGER * draw))


class Leases:
    def __init__(self) -> None:
        self._leases: dict[Tenancy, Lease] = {}
        self._keep_idle: set[str] = set()
        """The submitters whose last claim stayed idle after its lease, and was not released."""
        self.next_lapse: int | None = None
        """When the next idle claim can be matched again, though no ad changes."""

    def add(self, flight: Flight) -> None:
        if flight.lease_end is not None:
            self._leases.update(dict.fromkeys(flight.claims, Lease(flight.lease_end, flight.match.is_single)))

    def shift(self, seconds: int) -> None:
        self._leases = {key: lease._replace(end=lease.end + seconds) for key, lease in self._leases.items()}

    def ends(self) -> dict[SlotKey, int]:
        """A claim that has none, such as an earlier negotiator's, may be reused until CLAIM_WORKLIFE."""
        return {key: lease.end for (key, _, _), lease in self._leases.items()}

    def single_job_limits(self, slots: Sequence[Slot]) -> set[str]:
        single = {key for (key, _, _), lease in self._leases.items() if lease.is_single}
        slots = [slot for slot in slots if slot.key in single] if single else ()
        return {limit for slot in slots if slot.running for limit in units(slot.running.limits)}

    def with_idle_claims_freed(self, slots: Sequence[Slot], view: PoolView, now: int) -> Sequence[Slot]:
        """`keep_claim_idle`, which DAGMan sets, keeps a claim that may start nothing. A new match takes its place."""
        freed, lapses, kept = {}, [], {}
        for tenancy, lease in self._leases.items():
            slot = view.slots.get(tenancy[0])
            if slot and (slot.arriving or tenancy_of(slot) == tenancy):
                kept[tenancy] = lease
                if (lapse := _lapse(slot, lease, tenancy[2] in self._keep_idle)) is not None and lapse <= now:
                    freed[slot.key] = _as_unclaimed(slot)
                    self._keep_idle.add(tenancy[2])
                elif lapse is not None:
                    lapses.append(lapse)
            elif slot is None or not slot.claimed:
                self._keep_idle.discard(tenancy[2])
        self._leases, self.next_lapse = kept, min(lapses, default=None)
        self._keep_idle &= {submitter for _, _, submitter in kept}
        return [freed.get(slot.key, slot) for slot in slots] if freed else slots


def _lapse(slot: Slot, lease: Lease, is_likely_kept: bool) -> int | None:
    """By the collector's clock, the time from which an idle claim will start no job."""
    ad = slot.ad
    if ad.string("Activity") != "Idle" or ad.string("State") != "Claimed" or slot.arriving or is_projected(ad):
        return None
    claimed, idle, sent, heard = (
        ad.integer(name) or 0
        for name in ("EnteredCurrentState", "EnteredCurrentActivity", "MyCurrentTime", "LastHeardFrom")
    )
    has_run_a_job, idle_since = idle > claimed, heard - (sent - idle)
    if has_run_a_job and idle_since > lease.end + _CHOOSING_SECONDS:
        return idle_since + (0 if is_likely_kept else _RELEASING_SECONDS)
    if has_run_a_job and slot.running and slot.running.limits:
        # A 23.9 schedd never reuses such a claim, and a later one would have done so by then.
        return idle_since + _ACTIVATION_SECONDS
    return max(lease.end, idle_since) + _ACTIVATION_SECONDS * (1 if has_run_a_job else 4)


def _as_unclaimed(slot: Slot) -> Slot:
    ad = slot.ad.without(_OF_A_CLAIM).updated(Ad.of(State="Unclaimed"))
    return slot._replace(ad=ad, claimed=False, running=None, rank_is_unbeatable=False)
