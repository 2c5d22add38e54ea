"""What a plan says: who gets which slot, who waits and why, and the figures behind it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, IntEnum
from typing import NamedTuple

from negotiator.planning.values.reasons import Reason
from negotiator.planning.values.slots import Claim, Resources, Slot
from negotiator.planning.values.snapshot import Request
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
    """As in stock: the schedd may fill the leftovers and reuse the claim."""
    SINGLE_JOB = "single job"
    """The claim runs one named job and ends."""
    LEFTOVERS = "leftovers"
    """Not sent: the schedd takes it from the leftovers of the grant before."""


class Placement(NamedTuple):
    """A place that a search proposes for one job. Rows are positions among the plan's candidate slots."""

    row: int
    ranks: Ranks
    claim: Claim
    size: Resources | None = None
    """What the job takes from a partitionable slot; None where it takes a slot whole."""
    victims: tuple[int, ...] = ()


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
class Plan:
    grants: Sequence[Grant]
    """In the order they were made, except that on a partitionable slot the one handed over whole comes last."""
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
    problems: Sequence[str]
    """One line for each ad that could not be understood."""
