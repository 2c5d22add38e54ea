"""The daemon's answers. Their fields are the JSON that the commands and the status page give.

Amounts are in slot weight, or in units of a limit. Times are seconds since the epoch.
"""

import json
from dataclasses import dataclass, field
from typing import Any, Literal


def as_json(answer: object) -> str:
    return json.dumps(answer, default=vars)


@dataclass(frozen=True)
class Cause:
    kind: str
    brief: str
    """A few words, for a table."""
    text: str
    figures: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class CycleSummary:
    started: float
    seconds: float
    slots: int
    matches: int
    waiting_jobs: int
    failed_schedds: list[str]


@dataclass(frozen=True, kw_only=True)
class Account:
    """How a group or a submitter fared."""

    name: str
    demand: float
    entitlement: float
    held: float
    granted: float
    waiting_jobs: int
    binding: Cause | None


@dataclass(frozen=True, kw_only=True)
class GroupAccount(Account):
    """With all the groups below it."""

    depth: int
    quota: float
    accept_surplus: bool


@dataclass(frozen=True, kw_only=True)
class SubmitterAccount(Account):
    group: str
    priority: float | None
    floor: int | None
    ceiling: int | None


@dataclass(frozen=True)
class Holder:
    submitter: str
    amount: float


@dataclass(frozen=True)
class Limit:
    name: str
    configured: bool
    """False if it has a default size."""
    capacity: float
    in_use: float
    holders: list[Holder]


@dataclass(frozen=True)
class ClassShare:
    name: str
    demand: float
    entitlement: float
    held: float
    granted: float


@dataclass(frozen=True)
class ClassAccount:
    """One class of slots. The slots for which NEGOTIATOR_SLOT_CLASS is undefined have the name `<none>`."""

    name: str
    size: float
    groups: list[ClassShare]
    """The first is the whole class."""
    submitters: list[ClassShare]


@dataclass(frozen=True)
class HeldRoom:
    """A reservation."""

    slot: str
    submitter: str
    schedd: str
    job: str
    needs: dict[str, float]
    free: dict[str, float]
    idle_cores: float
    since: float
    expected_start: float
    backfill_until: float | None


@dataclass(frozen=True)
class MachineUse:
    """A static or partitionable slot, with all that was cut from it."""

    name: str
    slot_class: str
    state: str
    cores: float
    busy_cores: float
    memory: float
    busy_memory: float
    gpus: float
    busy_gpus: float
    holders: list[Holder]
    leased_claims: int
    last_lease_end: float | None
    reservation: HeldRoom | None


@dataclass(frozen=True)
class Status:
    negotiator: str
    cycles: list[CycleSummary]
    """Newest first. All else is about the newest."""
    pool_size: float
    groups: list[GroupAccount]
    submitters: list[SubmitterAccount]
    limits: list[Limit]
    waiting_by_reason: dict[str, int]
    problems: list[str]
    classes: list[ClassAccount] = field(default_factory=list)
    reservations: list[HeldRoom] = field(default_factory=list)
    idle_cores_by_cause: dict[str, float] = field(default_factory=dict)
    oldest_wait_seconds: float = 0


@dataclass(frozen=True)
class ClauseCount:
    side: Literal["job", "slot"]
    text: str
    remaining: int


@dataclass(frozen=True)
class Refusal:
    """A slot that jobs of one kind stay away from."""

    slot: str
    seconds_left: int


@dataclass(frozen=True)
class WaitingRun:
    """Like jobs that stand next to each other in a queue, named by the first."""

    submitter: str
    schedd: str
    job: str
    count: int
    cause: Cause


@dataclass(frozen=True)
class RankedSlot:
    """A rank that is no number is None."""

    slot: str
    pre_job_rank: float | None
    job_rank: float | None
    post_job_rank: float | None
    outcome: str


@dataclass(frozen=True)
class MatchStory:
    time: float
    job: str
    """The first of the run that the match was made for."""
    handover: str
    evicted: list[str]
    decided_by: str
    slots: list[RankedSlot]
    """The winner and its nearest rivals, best first."""


Verdict = Literal["waiting", "starting", "never", "running", "not_waiting"]


@dataclass(frozen=True)
class Outlook:
    """An answer in plain words."""

    verdict: Verdict
    """`never` holds for the job and the pool as they are."""
    because: str
    advice: str | None = None
    start: str | None = None
    """When it may start, where that can be told."""


@dataclass
class Explanation:
    subject: str
    cycle: CycleSummary
    cause: Cause
    jobs_ahead: int | None = None
    holders: list[Holder] = field(default_factory=list)
    candidate_slots: int | None = None
    clauses: list[ClauseCount] = field(default_factory=list)
    back_offs: list[Refusal] = field(default_factory=list)
    match: MatchStory | None = None
    groups: list[GroupAccount] = field(default_factory=list)
    submitters: list[SubmitterAccount] = field(default_factory=list)
    requests: list[WaitingRun] = field(default_factory=list)
    requests_omitted: int = 0
    outlook: Outlook | None = None
