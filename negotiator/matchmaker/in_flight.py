"""Following each match until the slot ads show what became of it, and backing off from slots that refuse."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from enum import Enum, auto
from typing import NamedTuple

from negotiator.planning.values.plan import Grant, Handover
from negotiator.planning.values.slots import Claim, Slot, SlotKey
from negotiator.planning.values.snapshot import AutoCluster, BackOff, InFlight, JobId, Request

_SETTLING_SECONDS = 5
"""How long the ads of a machine may take to agree with each other."""
_CLAIMING_SECONDS = 20
"""A slot that advertises the same claim id this long after a match was never asked for."""
_LONGEST_BACK_OFF = 32
"""Each further refusal doubles the back-off, up to this many times the first."""

_Tenancy = tuple[SlotKey, int | None, Claim]
"""One claim's stay on one slot, told from others by when it began."""


class Sent(NamedTuple):
    match: InFlight
    kind: AutoCluster
    job: JobId | None
    """The job that the schedd was told to start, if this match was the first to name it."""
    time: int
    job_starts: int | None
    """The machine's count of started jobs before the match."""
    heard: int | None
    """The LastHeardFrom of the ad that was matched."""
    earlier: frozenset[_Tenancy]
    """The claims that the slot and its dynamic slots had before."""
    from_leftovers: bool
    ad_lagged: bool
    """Whether the ad that was matched did not count all the dynamic slots that had ads of their own."""


class Refusal(NamedTuple):
    sent: Sent
    cause: str
    seconds: int


class _Outcome(Enum):
    PENDING = auto()
    OVER = auto()
    """It is running, has run, or was not needed."""
    REFUSED = auto()


class _Tenancies(dict[SlotKey, frozenset[_Tenancy]]):
    """Each slot's own and those of its dynamic slots, worked out for the few that are asked about."""

    def __init__(self, slots: Sequence[Slot]) -> None:
        self._claimed = {slot.key: slot for slot in slots if slot.claimed}
        self._children: dict[SlotKey, list[Slot]] = defaultdict(list)
        for slot in slots:
            if slot.parent:
                self._children[slot.parent].append(slot)

    def __missing__(self, key: SlotKey) -> frozenset[_Tenancy]:
        found = self[key] = frozenset(
            (slot.key, None if slot.arriving else slot.ad.integer("EnteredCurrentState"), slot.occupant)
            for slot in (self._claimed.get(key), *self._children.get(key, ()))
            if slot and slot.occupant
        )
        return found


class MatchesInFlight:
    def __init__(self) -> None:
        self._sent: list[Sent] = []
        self._back_offs: dict[tuple[AutoCluster, SlotKey], tuple[int, int]] = {}
        """When each ends, and its length."""
        self._tenancies = _Tenancies(())

    @property
    def in_flight(self) -> list[InFlight]:
        return [sent.match for sent in self._sent]

    @property
    def being_cut(self) -> set[SlotKey]:
        """The slots whose leftovers a schedd is still taking, so that their ads show room that is already gone."""
        return {sent.match.slot for sent in self._sent if sent.from_leftovers and sent.match.acknowledged}

    @property
    def back_offs(self) -> list[BackOff]:
        return [BackOff(kind, slot, until) for (kind, slot), (until, _) in self._back_offs.items()]

    def record(self, grant: Grant, job: JobId | None, now: int, acknowledged: bool = True) -> None:
        """Follow a grant that was planned on the slots last given to `review`."""
        key = grant.slot.key
        match = InFlight(key, grant.claim, tuple(victim.key for victim in grant.victims), acknowledged)
        earlier = self._tenancies[key]
        job_starts, heard = map(grant.slot.ad.integer, ("JobStarts", "LastHeardFrom"))
        from_leftovers = grant.handover is Handover.LEFTOVERS
        children = grant.slot.ad.integer("NumDynamicSlots")
        lagged = children is not None and children < sum(tenancy[0] != key for tenancy in earlier)
        self._sent.append(Sent(match, grant.request.kind, job, now, job_starts, heard, earlier, from_leftovers, lagged))

    def shift(self, seconds: int) -> None:
        self._sent = [sent._replace(time=sent.time + seconds) for sent in self._sent]
        self._back_offs = {key: (until + seconds, length) for key, (until, length) in self._back_offs.items()}

    def review(
        self,
        slots: Sequence[Slot],
        requests: Sequence[Request],
        renewed: Collection[SlotKey],
        now: int,
        *,
        timeout: int,
        back_off: int,
    ) -> list[Refusal]:
        """Settle what can be. `renewed` are the slots whose claim id is no longer the one that was sent."""
        self._tenancies = _Tenancies(slots)
        self._back_offs = {key: value for key, value in self._back_offs.items() if _is_remembered(*value, now)}
        if not self._sent:
            return []
        by_key = {slot.key: slot for slot in slots}
        evidence = _Evidence(by_key, self._tenancies, requests, renewed, now, timeout)
        outcomes = [(sent, evidence.outcome(sent)) for sent in self._sent]
        # A claim that explains one match must not explain another in a later cycle.
        self._sent = [evidence.without_explained(sent) for sent, outcome in outcomes if outcome is _Outcome.PENDING]
        failed = (sent for sent, outcome in outcomes if outcome is _Outcome.REFUSED)
        refused = {(sent.kind, sent.match.slot): sent for sent in failed if not evidence.was_overtaken(sent)}
        refusals = []
        for pairing, sent in refused.items():
            _, last = self._back_offs.get(pairing, (0, 0))
            seconds = min(max(back_off, 2 * last), _LONGEST_BACK_OFF * back_off)
            self._back_offs[pairing] = (now + seconds, seconds)
            refusals.append(Refusal(sent, _likely_cause(by_key[sent.match.slot], sent.match.slot in renewed), seconds))
        return refusals


class _Evidence:
    def __init__(
        self,
        slots: dict[SlotKey, Slot],
        tenancies: _Tenancies,
        requests: Sequence[Request],
        renewed: Collection[SlotKey],
        now: int,
        timeout: int,
    ) -> None:
        self._slots, self._tenancies, self._renewed, self._now, self._timeout = slots, tenancies, renewed, now, timeout
        self._offered = {(request.queue, request.job) for request in requests}
        self._wanted = {request.kind for request in requests}
        self._explained: dict[SlotKey, set[_Tenancy]] = defaultdict(set)

    def outcome(self, sent: Sent) -> _Outcome:
        key, age = sent.match.slot, abs(self._now - sent.time)
        slot = self._slots.get(key)
        if slot is None:
            return _Outcome.OVER if age >= self._timeout or key in sent.match.victims else _Outcome.PENDING
        tenancy = self._new_tenancy(sent)
        if sent.match.acknowledged and (sent.kind.queue, sent.job) in self._offered:
            # A schedd offers no job that has a match, so this one's is gone; but another job may have its claim.
            is_busy = tenancy is not None and self._slots[tenancy[0]].ad.string("Activity") != "Idle"
            return _Outcome.OVER if is_busy else _Outcome.REFUSED
        if tenancy:
            return _Outcome.OVER
        if key in self._renewed:
            started = None if sent.job_starts is None else slot.ad.integer("JobStarts") != sent.job_starts
            if age < _SETTLING_SECONDS and not (started and _is_vacant(slot)):
                return _Outcome.PENDING
            return _Outcome.REFUSED if started is False and sent.kind in self._wanted else _Outcome.OVER
        # LastHeardFrom is by the collector's clock, which may be far ahead of ours.
        heard = slot.ad.integer("LastHeardFrom") or 0
        never_asked = heard != sent.heard and min(heard, self._now) >= sent.time + _CLAIMING_SECONDS
        return _Outcome.OVER if never_asked or age >= self._timeout else _Outcome.PENDING

    def was_overtaken(self, sent: Sent) -> bool:
        """Whether a claim that we did not foresee may have used the id first. Ask once all outcomes are known."""
        return sent.ad_lagged or bool(self._unexplained(sent))

    def without_explained(self, sent: Sent) -> Sent:
        return sent._replace(earlier=sent.earlier | self._explained[sent.match.slot])

    def _unexplained(self, sent: Sent) -> frozenset[_Tenancy]:
        return self._tenancies[sent.match.slot] - sent.earlier - self._explained[sent.match.slot]

    def _new_tenancy(self, sent: Sent) -> _Tenancy | None:
        key = sent.match.slot
        ours = [tenancy for tenancy in self._unexplained(sent) if tenancy[2].submitter == sent.match.claim.submitter]
        if not ours:
            return None
        tenancy = min(ours, key=lambda tenancy: (tenancy[2] != sent.match.claim, tenancy[0]))
        self._explained[key].add(tenancy)
        return tenancy


def _is_vacant(slot: Slot) -> bool:
    """By its own ad, so that no other ad can be on its way."""
    return slot.ad.integer("NumDynamicSlots") == 0 if slot.partitionable else slot.ad.string("State") == "Unclaimed"


def _is_remembered(until: int, seconds: int, now: int) -> bool:
    """For as long again after it ends, so that a further refusal doubles it; not if the clock was set back."""
    return until - seconds <= now < until + seconds


def _likely_cause(slot: Slot, renewed: bool) -> str:
    if renewed or slot.claimed:
        return (
            "the startd refused the claim or its activation; see its StartLog, and whether START changes once claimed"
        )
    return "the slot was never claimed: its ad may be stale, or the schedd cannot reach it; see the SchedLog"
