"""The recording: one JSON object with these fields. docs/explaining.md describes it."""

from dataclasses import dataclass, field
from typing import Literal

from negotiator.accounting.ledger import Standing
from negotiator.insight.causes import kind_of
from negotiator.planning.values.observations import Observations
from negotiator.planning.values.plan import Plan
from negotiator.planning.values.slots import SlotKey
from negotiator.planning.values.snapshot import AutoCluster, BackOff, Queue, Request, Reservation
from negotiator.planning.values.wording import describe
from negotiator.shares.entitlements import Party

FORMAT = "exact-negotiator recording"
VERSION = 1

MOST_BYTES = 1 << 30
MOST_ADS = 2_000_000
MOST_ATTRIBUTES = 200_000_000
"""In all ads together, once each has taken over those of the ad it is like."""

Ratio = tuple[int, int]
"""An exact amount: numerator and denominator."""


@dataclass(frozen=True, order=True)
class Match:
    submitter: str
    schedd: str
    job: str
    """The first job of the run. The schedd decides which of the run's jobs gets the slot."""
    slot: str
    weight: float
    handover: str
    evicted: tuple[str, ...]
    """The slots whose jobs make way."""


@dataclass(frozen=True, order=True)
class Waiting:
    submitter: str
    schedd: str
    job: str
    count: int
    kind: str
    reason: str


@dataclass(frozen=True)
class Outcome:
    """A plan, without its ads."""

    matches: list[Match]
    waiting: list[Waiting]

    @classmethod
    def of(cls, plan: Plan) -> "Outcome":
        matches = [
            Match(
                *_named(grant.request),
                grant.slot.key.name,
                float(grant.claim.weight),
                grant.handover.value,
                tuple(victim.key.name for victim in grant.victims),
            )
            for grant in plan.grants
        ]
        waiting = [
            Waiting(*_named(each.request), each.count, kind_of(type(each.reason)), describe(each.reason))
            for each in plan.rejections
        ]
        return cls(matches, sorted(waiting))


@dataclass(frozen=True)
class StoredAd:
    """Expression texts by attribute name, laid over those of the ad at position `like`, an earlier one of its list."""

    like: int | None
    attributes: dict[str, str]


@dataclass(frozen=True)
class StoredRequest(StoredAd):
    queue: Queue
    position: int
    count: int
    late: bool
    """The live plan ran out of time before it came to this request."""


@dataclass(frozen=True)
class StoredInFlight:
    slot: SlotKey
    submitter: str
    weight: Ratio
    limits: str
    victims: tuple[SlotKey, ...]
    acknowledged: bool
    leaves: dict[str, float] | None = None
    schedd: str = ""


@dataclass(frozen=True)
class StoredCarry:
    party: Party
    owed: Ratio
    updated: int


@dataclass(frozen=True)
class StoredClass:
    usage: dict[str, float]
    carries: list[StoredCarry]
    passed_over: list[tuple[Party, int]]


@dataclass(frozen=True)
class Document:
    format: str
    version: int
    source: Literal["negotiator", "pool"]
    now: int
    knobs: dict[str, str]
    standings: dict[str, Standing]
    unavailable: list[SlotKey]
    in_flight: list[StoredInFlight]
    back_offs: list[BackOff]
    carries: list[StoredCarry]
    overdue: list[AutoCluster]
    requests: list[StoredRequest]
    slots: list[StoredAd]
    live: Outcome | None
    """What the daemon planned. A recording of a pool has none."""
    passed_over: list[tuple[Party, int]] = field(default_factory=list)
    claim_ids: list[tuple[SlotKey, int]] | None = None
    """None in a recording from before matches had leases. Its handovers followed other rules."""
    single_job_limits: list[str] = field(default_factory=list)
    observations: Observations = field(default_factory=Observations)
    classes: dict[str, StoredClass] = field(default_factory=dict)
    reservations: list[Reservation] | None = None
    """None in a recording from before room was held for wide jobs."""
    unreservable: list[str] = field(default_factory=list)
    run_times: list[tuple[SlotKey, float]] = field(default_factory=list)


def _named(request: Request) -> tuple[str, str, str]:
    return request.submitter, request.queue.schedd, str(request.job)
