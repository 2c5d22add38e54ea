"""Everything that the configuration decides about a plan."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction

from negotiator.matching.language.dialect import Dialect
from negotiator.shares.amounts import Amount
from negotiator.shares.groups import GroupTree


@dataclass(frozen=True, slots=True)
class Weighing:
    """Which class a slot is in, and how its weight is measured."""

    use_weights: bool
    expression: str
    forced: bool
    discount_suspended: bool
    class_expression: str | None = None
    """NEGOTIATOR_SLOT_CLASS."""
    by_class: Mapping[str, str] = field(default_factory=dict)
    """The SLOT_WEIGHT of each class that has its own. It wins over the slots' own SlotWeight."""


@dataclass(frozen=True, slots=True)
class ClassGroups:
    """The groups as they are configured for one class of slots."""

    tree: GroupTree
    own_quotas: frozenset[str] = frozenset()
    """The groups whose quota is set with the class's prefix."""


@dataclass(frozen=True, slots=True)
class Reserving:
    enabled: bool
    most_idle: Fraction
    """The part of the pool that may stand idle for reservations. One reservation is always allowed."""
    run_time: str | None
    """Over a job: the seconds that it has declared it will run at most."""


@dataclass(frozen=True, slots=True)
class Cutting:
    """How partitionable slots are cut if startds and schedds are configured as this host is. It is a first guess."""

    leftovers: bool
    rounding: Mapping[str, str]
    """By resource, the MODIFY_REQUEST_EXPR_* expressions that differ from the default."""


@dataclass(frozen=True, slots=True)
class Ranking:
    pre_job: str | None
    post_job: str | None
    ignore_job_ranks: bool
    depth_first: bool


@dataclass(frozen=True, slots=True)
class Preemption:
    considered: bool
    early: bool
    requirements: str | None
    rank: str | None
    partitionable: bool
    sibling_prefix: str | None
    """Set when each slot also shows its siblings' users, as `<prefix><N>_RemoteUserPrio`."""

    @property
    def by_rank_only(self) -> bool:
        """As by default: a claim yields only to a job that its slot ranks higher."""
        return self.considered and (self.requirements or "").lower() == "false"


@dataclass(frozen=True, slots=True)
class Capacities:
    """The sizes of concurrency limits, by lower-case name."""

    named: Mapping[str, Amount]
    by_prefix: Mapping[str, Amount]
    default: Amount
    unreadable: Mapping[str, str]
    """What is wrong with each limit whose size is no number. Such a limit admits nothing."""

    def of(self, limit: str) -> Amount:
        if limit in self.named:
            return self.named[limit]
        prefix, dot, _ = limit.partition(".")
        return self.by_prefix.get(prefix, self.default) if dot else self.default


@dataclass(frozen=True, slots=True)
class Policy:
    groups: GroupTree
    class_groups: Mapping[str, ClassGroups]
    """For the classes whose name is the prefix of a group's knob."""
    oversubscribe: bool
    group_sort: str | None
    """GROUP_SORT_EXPR, unless it is the default, which progressive filling follows by itself."""
    ignore_user_priorities: bool
    global_job_priorities: bool
    restrict_matches: bool
    """Whether a match may carry a bound and a lease."""
    pool_size_constraint: str | None
    match_working_cm_slots: bool
    match_expressions: Mapping[str, str]
    """NEGOTIATOR_MATCH_EXPRS, by the name that each has in every slot's ad."""
    weighing: Weighing
    cutting: Cutting
    reserving: Reserving
    ranking: Ranking
    preemption: Preemption
    capacities: Capacities
    dialect: Dialect

    def without_preemption(self) -> "Policy":
        return replace(self, preemption=replace(self.preemption, considered=False))

    @property
    def slot_expressions(self) -> list[str]:
        """The expressions that are evaluated with a slot as MY and a job as TARGET."""
        texts = [self.ranking.pre_job, self.ranking.post_job, *self.match_expressions.values()]
        if self.preemption.considered:
            texts += [self.preemption.requirements, self.preemption.rank]
        return [text for text in texts if text]
