"""Why a request was left waiting. Each reason carries the numbers that bind."""

from dataclasses import dataclass
from enum import Enum

from negotiator.planning.values.snapshot import JobId
from negotiator.shares.amounts import Amount


@dataclass(frozen=True, slots=True)
class NoMatch:
    """No slot that was looked at passes both `Requirements`."""

    examined: int
    unexamined: int
    """Slots that are no candidates, such as claimed ones while preemption is off."""


@dataclass(frozen=True, slots=True)
class NeedsDraining:
    """Machines are large enough, but none has enough left in one piece, and none is held for the job."""

    machines: int


@dataclass(frozen=True, slots=True)
class WaitingForRoom:
    """A machine is held for the job. `resource` is the one that it lacks most."""

    slot: str
    resource: str
    free: float
    wanted: float
    seconds: int
    """Until the job is expected to start."""


@dataclass(frozen=True, slots=True)
class SlotsReserved:
    """The only room that the job could use is held for a wide job."""

    slot: str
    submitter: str
    job: JobId
    cpus: float
    backfill_seconds: int | None
    """A job that declares that it runs no longer than this may use the room."""


class NoEviction(Enum):
    """Why no claimed slot could be taken."""

    NONE_CLAIMED = "none claimed"
    POLICY = "policy"
    FAIR_SHARE = "fair share"


@dataclass(frozen=True, slots=True)
class SlotsBusy:
    """Every matching slot is in use, or went to someone further below their entitlement."""

    matching: int
    held: Amount
    entitlement: Amount
    eviction: NoEviction
    slot_class: str = ""


@dataclass(frozen=True, slots=True)
class CeilingReached:
    held: Amount
    wanted: Amount
    ceiling: Amount


@dataclass(frozen=True, slots=True)
class QuotaReached:
    """`group` is the submitter's own or an ancestor, and accepts no surplus."""

    group: str
    held: Amount
    wanted: Amount
    quota: Amount
    slot_class: str = ""


@dataclass(frozen=True, slots=True)
class LimitReached:
    limit: str
    in_use: Amount
    wanted: Amount
    capacity: Amount


@dataclass(frozen=True, slots=True)
class LimitHeld:
    """The free units are kept for a job of the same submitter with higher priority."""

    limit: str
    free: Amount
    job: JobId


@dataclass(frozen=True, slots=True)
class BackingOff:
    """The only slots left refused such a job lately."""

    slots: tuple[str, ...]
    seconds: int


@dataclass(frozen=True, slots=True)
class OutOfTime:
    """The cycle's time ran out first. The next cycle starts with this request."""


Cap = CeilingReached | QuotaReached | LimitReached | LimitHeld
Reason = NoMatch | NeedsDraining | WaitingForRoom | SlotsReserved | SlotsBusy | Cap | BackingOff | OutOfTime
