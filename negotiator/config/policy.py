"""The knobs that decide a plan, read into a Policy."""

from fractions import Fraction

from negotiator.config.config import Config, ConfigError
from negotiator.config.dialect import dialect_from
from negotiator.config.knobs import DEFAULTS
from negotiator.planning.values.policy import Capacities, Cutting, Policy, Preemption, Ranking, Weighing
from negotiator.shares.amounts import Amount, simplest
from negotiator.shares.groups import ROOT, Group, GroupTree

_PREFIX_DEFAULT = "concurrency_limit_default_"
_MATCH_EXPRESSION_PREFIX = "NegotiatorMatchExpr"
_ROUNDED = ("cpus", "memory")


def policy_from(config: Config) -> Policy:
    return Policy(
        dialect=dialect_from(config),
        groups=_groups(config),
        oversubscribe=config.boolean("NEGOTIATOR_ALLOW_QUOTA_OVERSUBSCRIPTION"),
        group_sort=_unless_default(config, "GROUP_SORT_EXPR"),
        ignore_user_priorities=config.boolean("NEGOTIATOR_IGNORE_USER_PRIORITIES"),
        global_job_priorities=config.boolean("USE_GLOBAL_JOB_PRIOS"),
        restrict_matches=config.boolean("NEGOTIATOR_SINGLE_JOB_MATCHES"),
        pool_size_constraint=config.expression("NEGOTIATOR_SLOT_POOLSIZE_CONSTRAINT")
        or config.expression("GROUP_DYNAMIC_MACH_CONSTRAINT"),
        match_working_cm_slots=config.boolean("MATCH_WORKING_CM_SLOTS"),
        weighing=Weighing(
            use_weights=config.boolean("NEGOTIATOR_USE_SLOT_WEIGHTS"),
            expression=config.expression("SLOT_WEIGHT") or "Cpus",
            forced=config.boolean("FORCE_NEGOTIATOR_SLOT_WEIGHT"),
            discount_suspended=config.boolean("NEGOTIATOR_DISCOUNT_SUSPENDED_RESOURCES"),
        ),
        match_expressions=_match_expressions(config),
        cutting=_cutting(config),
        ranking=Ranking(
            pre_job=config.expression("NEGOTIATOR_PRE_JOB_RANK"),
            post_job=config.expression("NEGOTIATOR_POST_JOB_RANK"),
            ignore_job_ranks=config.boolean("NEGOTIATOR_IGNORE_JOB_RANKS"),
            depth_first=config.boolean("NEGOTIATOR_DEPTH_FIRST"),
        ),
        preemption=_preemption(config),
        capacities=_capacities(config),
    )


def _groups(config: Config) -> GroupTree:
    surplus, regroup = config.boolean("GROUP_ACCEPT_SURPLUS"), config.boolean("GROUP_AUTOREGROUP")
    return GroupTree(
        Group(
            name,
            static_quota=_within(config, f"GROUP_QUOTA_{name}", most=None),
            dynamic_quota=_within(config, f"GROUP_QUOTA_DYNAMIC_{name}", most=1),
            accept_surplus=config.boolean(f"GROUP_ACCEPT_SURPLUS_{name}", surplus),
            autoregroup=config.boolean(f"GROUP_AUTOREGROUP_{name}", regroup),
        )
        for name in config.names("GROUP_NAMES")
        if name.lower() != ROOT
    )


def _within(config: Config, knob: str, most: int | None) -> Fraction | None:
    value = config.fraction(knob)
    if value is not None and (value < 0 or (most is not None and value > most)):
        raise ConfigError.of(knob, config.text(knob), f"must be from 0 to {most}" if most else "must not be negative")
    return value


def _match_expressions(config: Config) -> dict[str, str]:
    attributes = {}
    for knob in config.names("NEGOTIATOR_MATCH_EXPRS"):
        if text := config.expression(knob):
            attributes[_MATCH_EXPRESSION_PREFIX + knob.removeprefix(_MATCH_EXPRESSION_PREFIX)] = text
    return attributes


def _cutting(config: Config) -> Cutting:
    rounding = {name: _unless_default(config, f"MODIFY_REQUEST_EXPR_REQUEST{name.upper()}") for name in _ROUNDED}
    return Cutting(
        leftovers=config.boolean("CLAIM_PARTITIONABLE_LEFTOVERS", config.boolean("NEGOTIATOR_USE_SLOT_WEIGHTS")),
        rounding={name: text for name, text in rounding.items() if text},
    )


def _unless_default(config: Config, knob: str) -> str | None:
    text = config.expression(knob)
    is_default = "".join((text or "").split()).lower() == "".join(DEFAULTS[knob].split()).lower()
    return None if is_default else text


def _preemption(config: Config) -> Preemption:
    prefix = config.text("STARTD_RESOURCE_PREFIX") or "slot"
    return Preemption(
        considered=config.boolean("NEGOTIATOR_CONSIDER_PREEMPTION"),
        early=config.boolean("NEGOTIATOR_CONSIDER_EARLY_PREEMPTION"),
        requirements=config.expression("PREEMPTION_REQUIREMENTS"),
        rank=config.expression("PREEMPTION_RANK"),
        partitionable=config.boolean("ALLOW_PSLOT_PREEMPTION"),
        sibling_prefix=prefix if config.boolean("NEGOTIATOR_CROSS_SLOT_PRIOS") else None,
    )


def _capacities(config: Config) -> Capacities:
    named: dict[str, Amount] = {}
    by_prefix: dict[str, Amount] = {}
    unreadable: dict[str, str] = {}
    for knob, _ in config.items():
        name = knob.lower()
        if name.startswith(_PREFIX_DEFAULT) and (size := config.fraction(knob)) is not None:
            by_prefix[name.removeprefix(_PREFIX_DEFAULT)] = simplest(size)
        elif name.endswith("_limit"):
            # Other daemons have knobs that end like this too, so a bad one matters only once a job names it.
            try:
                size = config.fraction(knob)
            except ConfigError as error:
                size, unreadable[name.removesuffix("_limit")] = Fraction(0), str(error)
            if size is not None:
                named[name.removesuffix("_limit")] = simplest(size)
    return Capacities(named, by_prefix, simplest(config.fraction("CONCURRENCY_LIMIT_DEFAULT") or 0), unreadable)
