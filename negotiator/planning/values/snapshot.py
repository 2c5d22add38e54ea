"""The inputs of one plan. The same snapshot and policy always give the same plan."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from negotiator.accounting.ledger import Standing
from negotiator.planning.values.observations import Observations
from negotiator.planning.values.slots import Claim, Resources, Slot, SlotKey
from negotiator.shares.carries import Carry
from negotiator.shares.entitlements import Party
from protocol.ad import Ad, integer_in

PRIORITY_ATTRIBUTES = ("PreJobPrio1", "PreJobPrio2", "JobPrio", "PostJobPrio1", "PostJobPrio2")
"""What a schedd sorts one submitter's jobs by, each descending."""
_OCU_PROC = -99
_IDENTIFYING = ("ClusterId", "ProcId", "AutoClusterId", "_condor_RESOURCE_COUNT")


class Queue(NamedTuple):
    """One submitter's jobs at one schedd."""

    submitter: str
    schedd: str
    address: str

    @property
    def is_parallel(self) -> bool:
        return self.submitter.startswith("DedicatedScheduler@")


class JobId(NamedTuple):
    cluster: int
    proc: int

    def __str__(self) -> str:
        return f"{self.cluster}.{self.proc}"


class AutoCluster(NamedTuple):
    """The jobs of one queue that look alike to the negotiator."""

    queue: Queue
    autocluster: int


@dataclass(slots=True, eq=False)
class Request:
    """A run of like jobs that stand next to each other in a schedd's order."""

    kind: AutoCluster
    position: int
    ad: Ad
    job: JobId
    """The first job of the run."""
    count: int
    priority: tuple[int, ...]
    queue: Queue = field(init=False)
    submitter: str = field(init=False)

    def __post_init__(self) -> None:
        self.queue, self.submitter = self.kind.queue, self.kind.queue.submitter

    @property
    def is_for_capacity(self) -> bool:
        """Whether it stands for no job, but for an owner's capacity unit (OCU), whose claim is meant to last."""
        return self.job.proc == _OCU_PROC

    @property
    def order(self) -> tuple[tuple[int, ...], JobId]:
        """Sorts as a schedd sorts one submitter's jobs: highest priority first, then oldest."""
        return tuple(-each for each in self.priority), self.job

    @classmethod
    def read(cls, queue: Queue, position: int, ad: Ad) -> "Request":
        cluster, proc, autocluster, count = _integers(ad.pick(_IDENTIFYING), -1)
        priority = _priority(ad.pick(PRIORITY_ATTRIBUTES))
        return cls(AutoCluster(queue, autocluster), position, ad, JobId(cluster, proc), max(1, count), priority)


class InFlight(NamedTuple):
    """A claim that a match is to make, and that the slot ads do not show yet."""

    slot: SlotKey
    claim: Claim
    victims: tuple[SlotKey, ...] = ()
    acknowledged: bool = True
    """False if it probably came to nothing: the match then costs no share, but still counts against caps."""
    leaves: Resources | None = None
    """What a partitionable slot will have left."""
    schedd: str = ""


class BackOff(NamedTuple):
    """Jobs of this kind stay away from this slot, which refused one of them."""

    kind: AutoCluster
    slot: SlotKey
    until: int


class Reservation(NamedTuple):
    """Room that is held on a partitionable slot for one wide job."""

    slot: SlotKey
    queue: Queue
    job: JobId
    """The first job of its run."""
    needs: dict[str, float]
    since: int
    moves: int = 0
    """How often it has changed machines."""
    free: dict[str, float] = {}  # noqa: RUF012
    """How much of `needs` the machine has now."""
    idle_cpus: float = 0
    """The cores that no other job can have because of it."""
    expected_start: int = 0
    backfill_until: int | None = None
    """A running job has declared that it may keep the room from us until then."""


@dataclass(frozen=True, slots=True)
class ClassHistory:
    """What earlier plans have left of one class of slots."""

    usage: Mapping[str, float] = field(default_factory=dict)
    """By submitter, the decayed usage that is its real priority here. Those that have none are left out."""
    carries: Mapping[Party, Carry] = field(default_factory=dict)
    passed_over: Mapping[Party, int] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Snapshot:
    now: int
    slots: Sequence[Slot]
    requests: Sequence[Request]
    standings: Mapping[str, Standing]
    """For every submitter that asks for or holds anything."""
    unavailable: frozenset[SlotKey] = frozenset()
    """Slots that cannot be offered now: they have no fresh claim id, or are about to shut down."""
    in_flight: Sequence[InFlight] = ()
    back_offs: Sequence[BackOff] = ()
    carries: Mapping[Party, Carry] = field(default_factory=dict)
    passed_over: Mapping[Party, int] = field(default_factory=dict)
    """For each party that the last plan left waiting, the grants that have gone to others since its own last."""
    overdue: frozenset[AutoCluster] = frozenset()
    """What the last cycle had no time to look at. It is looked at first."""
    claim_ids: Mapping[SlotKey, int] = field(default_factory=dict)
    """For partitionable slots that do not have exactly one, the number of matches that each can take now."""
    single_job_limits: frozenset[str] = frozenset()
    """The limits of which a single-job claim holds some units."""
    observations: Observations = field(default_factory=Observations)
    classes: Mapping[str, ClassHistory] = field(default_factory=dict)
    """With NEGOTIATOR_SLOT_CLASS, these take the place of `carries` and `passed_over`."""
    reservations: Sequence[Reservation] = ()
    """Those of the last plan."""
    unreservable: frozenset[str] = frozenset()
    """The submitters that get no reservation for now, because earlier ones were of no use."""
    run_times: Mapping[SlotKey, float] = field(default_factory=dict)
    """The bounds that running jobs have declared, in seconds, as far as they are known."""

    def claims(self) -> Iterator[tuple[SlotKey, Claim]]:
        """Who holds which slot, once every match in flight has arrived and its victims have left."""
        evicted = {key for match in self.in_flight for key in match.victims}
        yield from ((slot.key, slot.occupant) for slot in self.slots if slot.occupant and slot.key not in evicted)
        yield from ((match.slot, match.claim) for match in self.in_flight)


def _integers(texts: Sequence[str | None], default: int) -> list[int]:
    return [default if text is None or (value := integer_in(text)) is None else value for text in texts]


@lru_cache(maxsize=256)
def _priority(texts: tuple[str | None, ...]) -> tuple[int, ...]:
    return tuple(_integers(texts, 0))
