"""The knobs that decide a plan, read into a Policy."""

import re
from collections import defaultdict
from fractions import Fraction

from negotiator.config.config import Config, ConfigError
from negotiator.config.dialect import dialect_from
from negotiator.config.knobs import DEFAULTS
from negotiator.planning.values.policy import (
    Capacities,
    ClassGroups,
    Cutting,
    Policy,
    Preemption,
    Ranking,
    Reserving,
    Weighing,
)
from negotiator.shares.amounts import Amount, simplest
from negotiator.shares.groups import ROOT, Group, GroupTree

_PREFIX_DEFAULT = "concurrency_limit_default_"
_MATCH_EXPRESSION_PREFIX = "NegotiatorMatchExpr"
_ROUNDED = ("cpus", "memory")


CLASS_KNOB = re.compile(r"(.+?)\.(SLOT_WEIGHT|GROUP_(?:QUOTA_|ACCEPT_SURPLUS|AUTOREGROUP).*)", re.IGNORECASE)
"""A knob with the name of a class of slots as its prefix."""


def policy_from(config: Config) -> Policy:
    class_expression = config.expression("NEGOTIATOR_SLOT_CLASS")
    by_class = _class_knobs(config) if class_expression else {}
    return Policy(
        dialect=dialect_from(config),
        groups=_groups(config),
        class_groups={name: _class_groups(config, name, knobs) for name, knobs in by_class.items()},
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
            class_expression=class_expression,
            by_class={name: text for name in by_class if (text := config.expression(f"{name}.SLOT_WEIGHT"))},
        ),
        reserving=Reserving(
            enabled=config.boolean("NEGOTIATOR_RESERVATIONS"),
            most_idle=_within(config, "NEGOTIATOR_MAX_RESERVED_FRACTION", most=1) or Fraction(0),
            run_time=config.expression("NEGOTIATOR_JOB_RUN_TIME"),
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


def _class_knobs(config: Config) -> dict[str, dict[str, str]]:
    """By class, the values that have its prefix, under their names without it."""
    by_class: dict[str, dict[str, str]] = defaultdict(dict)
    for name, _ in config.items():
        if (found := CLASS_KNOB.fullmatch(name)) and found[1].upper() != "NEGOTIATOR" and (text := config.text(name)):
            by_class[found[1].lower()][found[2].upper()] = text
    return by_class


def _class_groups(config: Config, prefix: str, knobs: dict[str, str]) -> ClassGroups:
    """A quota of either kind that has the prefix replaces a quota of either kind that has none."""
    kinds = {group: (f"GROUP_QUOTA_{group}", f"GROUP_QUOTA_DYNAMIC_{group}") for group in config.names("GROUP_NAMES")}
    own = {group: names for group, names in kinds.items() if any(name.upper() in knobs for name in names)}
    cleared = {name.upper(): "" for names in own.values() for name in names}
    try:
        return ClassGroups(_groups(config.overridden(cleared | knobs)), frozenset(own))
    except ConfigError as error:
        problem = str(error).rpartition(": ")[2]
        raise ConfigError.of(f"{prefix}.{error.knob}", knobs.get((error.knob or "").upper()), problem) from None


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
