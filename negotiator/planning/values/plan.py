"""What a plan says: who gets which slot, who waits and why, and the figures behind it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, IntEnum
from typing import NamedTuple

from negotiator.planning.values.reasons import Reason
from negotiator.planning.values.slots import Claim, Resources, Slot
from negotiator.planning.values.snapshot import Request, Reservation
from negotiator.shares.amounts import Amount
from negotiator.shares.carries import Carry
from negotiator.shares.entitlements import Party
from negotiator.shares.quotas import Quota
from protocol.ad import Ad


class Vacancy(IntEnum):
    """How a slot comes free. Among slots of equal rank the higher is preferred."""

    PRIORITY_PREEMPTION = 0
    RANK_PREEMPTION = 1
    FREE = 2


class Ranks(NamedTuple):
    """What slots are compared by, in order; higher wins, and a rank that is no number is minus infinity."""

    pre_job: float
    job: float
    post_job: float
    vacancy: Vacancy = Vacancy.FREE
    preemption: float = 0.0


class Handover(Enum):
    """How a grant reaches the schedd."""

    WHOLE = "whole"
    """In a match of its own, whose claim the schedd may reuse until the lease ends."""
    SINGLE_JOB = "single job"
    """In a match of its own, whose claim runs one job and ends."""
    LEFTOVERS = "leftovers"
    """The schedd takes it from the leftovers of the match before."""
    LATER = "later"
    """Not at all: the slot's claim id goes to another match. A refill plans it again when the startd has a new id."""


class Placement(NamedTuple):
    """A place that a search proposes for one job. Rows are positions among the plan's candidate slots."""

    row: int
    ranks: Ranks
    claim: Claim
    size: Resources | None = None
    """What the job takes from a partitionable slot; None where it takes a slot whole."""
    victims: tuple[int, ...] = ()
    needs: Resources | None = None
    """What the job asks of a partitionable slot, if that is the same on every slot."""
    is_backfill: bool = False
    """Whether it uses room that is held for a wide job, which a declared bound on its run time allows."""


class Grant(NamedTuple):
    """A placement that the plan has decided on."""

    number: int
    """How many grants the plan had made before this one."""
    request: Request
    job: Ad
    """The request's ad as it was matched, with the `Submitter*` attributes."""
    slot: Slot
    placement: Placement
    victims: tuple[Slot, ...] = ()
    """The slot itself when it is preempted, or the dynamic slots that make room on a partitionable one."""
    autoregroup: bool = False
    """Granted outside the group's quota, by GROUP_AUTOREGROUP."""
    handover: Handover = Handover.WHOLE

    @property
    def claim(self) -> Claim:
        return self.placement.claim

    @property
    def ranks(self) -> Ranks:
        return self.placement.ranks

    @property
    def evicted(self) -> list[Claim]:
        return [victim.occupant for victim in self.victims if victim.occupant]


CLAIMS = "#"
"""In a bound, the name for the number of claims, as if that were a resource."""


class Bound(NamedTuple):
    """When a schedd must stop making claims from a partitionable slot's leftovers."""

    cpus_left: float
    """It stops when the slot has no more cores than this. That alone lets it take cores freed since the slot's ad."""
    is_counted: bool = False
    """Where others wait for such cores: it also stops when it has made as many claims as were planned."""
    most: Resources | None = None
    """Where a cap needs an exact bound: it stops when its new claims hold more than this of any one resource."""


class Match(NamedTuple):
    """One message to a schedd. It names the first grant's job; the schedd takes the others from the leftovers."""

    grants: tuple[Grant, ...]
    is_restricted: bool
    """False if the schedd may take and reuse what it likes, as under stock."""
    bound: Bound | None = None
    """None if the match is good for one claim."""
    widest: Resources | None = None
    """Where a cap could break: the largest job that the schedd may put in the place of the named one."""
    leaves: Resources | None = None
    """What a partitionable slot has left afterwards."""

    @property
    def slot(self) -> Slot:
        return self.grants[0].slot

    @property
    def request(self) -> Request:
        return self.grants[0].request

    @property
    def is_single(self) -> bool:
        return self.grants[0].handover is Handover.SINGLE_JOB


@dataclass(slots=True)
class Rejection:
    request: Request
    count: int
    """How many of the request's jobs are left waiting."""
    reason: Reason


@dataclass(frozen=True, slots=True)
class Share:
    """One party's figures, in slot weight."""

    demand: Amount
    """What it asked for that some slot matches."""
    entitlement: Amount
    held: Amount
    """Before this plan."""
    granted: Amount
    """Less what this plan takes from it."""


@dataclass(frozen=True, slots=True)
class ClassPlan:
    """A plan's figures for one class of slots."""

    size: Amount
    quotas: Mapping[str, Quota]
    capped: frozenset[str]
    """The groups that may not pass their quota in this class."""
    shares: Mapping[Party, Share]
    carries: Mapping[Party, Carry]
    passed_over: Mapping[Party, int]


@dataclass(frozen=True, slots=True)
class Plan:
    grants: Sequence[Grant]
    """In the order they were made."""
    matches: Sequence[Match]
    """The grants that can be sent now."""
    rejections: Sequence[Rejection]
    pool_size: Amount
    quotas: Mapping[str, Quota]
    sort_keys: Mapping[str, float]
    """Each group's GROUP_SORT_EXPR."""
    shares: Mapping[Party, Share]
    limits_in_use: Mapping[str, Amount]
    carries: Mapping[Party, Carry]
    passed_over: Mapping[Party, int]
    candidates: int
    """The number of slots that were looked at."""
    leaves_room: bool
    """Whether any slot can still take a job."""
    problems: Sequence[str]
    """One line for each ad that could not be understood."""
    classes: Mapping[str, ClassPlan]
    """Empty without NEGOTIATOR_SLOT_CLASS. With it, `shares` are their sums, and `carries` are here."""
    reservations: Sequence[Reservation]
    abandoned: Sequence[Reservation]
    """The last plan's reservations that kept cores idle in vain: the job has left, or did not start on the room."""
