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
