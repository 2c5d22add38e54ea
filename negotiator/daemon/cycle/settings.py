"""The knobs that steer a cycle's conversations, as opposed to its plan."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from negotiator.config.config import Config, ConfigError
from negotiator.config.user_maps import UserMaps
from negotiator.matchmaker.matchmaker import Patience


@dataclass(frozen=True, slots=True)
class Budgets:
    """In seconds."""

    cycle: int
    schedd: int
    submitter: int
    gathering: float
    follow_up: int


@dataclass(frozen=True, slots=True)
class Insignificant:
    """Job attributes that must not split autoclusters. Names are in lower case."""

    names: frozenset[str]
    pattern: re.Pattern[str] | None
    copied_to_slots: frozenset[str]


@dataclass(frozen=True, slots=True)
class CycleSettings:
    slot_constraint: str | None
    submitter_constraint: str | None
    job_constraint: str | None
    shutdown_threshold: str | None
    rename_submitter: Callable[[str], str]
    insignificant: Insignificant
    use_capabilities: bool
    inform_startd: bool
    timeout: int
    gathering_timeout: int
    socket_cache_size: int
    list_size: int
    usual_throttle: int
    """How many jobs a schedd offers at a time, if it is configured as this host is."""
    pause_before_requests: int
    budgets: Budgets
    patience: Patience
    refill_interval: float
    """0 if refills only finish what a cycle has planned."""


def settings_from(config: Config) -> CycleSettings:
    timeout = config.integer("NEGOTIATOR_TIMEOUT", 1)
    refill_interval, follow_up = _refill_interval(config), config.integer("NEGOTIATOR_FOLLOW_UP_TIME", 0)
    return CycleSettings(
        slot_constraint=config.expression("NEGOTIATOR_SLOT_CONSTRAINT"),
        submitter_constraint=config.expression("NEGOTIATOR_SUBMITTER_CONSTRAINT"),
        job_constraint=config.expression("NEGOTIATOR_JOB_CONSTRAINT"),
        shutdown_threshold=config.expression("NEGOTIATOR_TRIM_SHUTDOWN_THRESHOLD"),
        rename_submitter=UserMaps(config).rename_submitter,
        insignificant=_insignificant(config),
        use_capabilities=config.boolean("SEC_ENABLE_MATCH_PASSWORD_AUTHENTICATION"),
        inform_startd=config.boolean("NEGOTIATOR_INFORM_STARTD"),
        timeout=timeout,
        gathering_timeout=config.integer("NEGOTIATOR_PREFETCH_REQUESTS_TIMEOUT", 1, default=timeout),
        socket_cache_size=config.integer("NEGOTIATOR_SOCKET_CACHE_SIZE", 1),
        list_size=config.integer("NEGOTIATOR_RESOURCE_REQUEST_LIST_SIZE", 1),
        usual_throttle=config.integer("MAX_CONCURRENT_UPLOADS_PER_USER", default=20),
        pause_before_requests=config.integer("NEG_SLEEP", 0),
        budgets=Budgets(
            cycle=config.integer("NEGOTIATOR_MAX_TIME_PER_CYCLE", 0),
            schedd=config.integer("NEGOTIATOR_MAX_TIME_PER_SCHEDD", 0),
            submitter=config.integer("NEGOTIATOR_MAX_TIME_PER_SUBMITTER", 0),
            gathering=config.integer("NEGOTIATOR_PREFETCH_REQUESTS_MAX_TIME", 0) or float("inf"),
            follow_up=follow_up,
        ),
        patience=Patience(
            timeout=config.integer("NEGOTIATOR_MATCH_TIMEOUT", 1),
            back_off=config.integer("NEGOTIATOR_REFUSAL_BACKOFF", 0),
            lease=config.integer("NEGOTIATOR_CLAIM_LEASE", 0),
            refill=refill_interval if refill_interval and follow_up else config.integer("NEGOTIATOR_INTERVAL"),
        ),
        refill_interval=refill_interval,
    )


def _refill_interval(config: Config) -> float:
    knob = "NEGOTIATOR_REFILL_INTERVAL"
    seconds = float(config.fraction(knob) or 0)
    if not (seconds == 0 or 0.05 <= seconds <= 3600):
        raise ConfigError.of(knob, config.text(knob), "must be 0, or from 0.05 to 3600")
    return seconds


def _insignificant(config: Config) -> Insignificant:
    def lowered(*knobs: str) -> frozenset[str]:
        return frozenset(name.lower() for knob in knobs for name in config.names(knob))

    knob = "REMOVE_SIGNIFICANT_ATTRIBUTES_REGEX"
    text = config.text(knob)
    try:
        pattern = re.compile(text, re.IGNORECASE) if text else None
    except re.error as error:
        raise ConfigError.of(knob, text, f"not a regular expression ({error})") from None
    copied = lowered("STARTD_JOB_ATTRS", "STARTD_JOB_EXPRS", "SYSTEM_STARTD_JOB_ATTRS")
    return Insignificant(lowered("REMOVE_SIGNIFICANT_ATTRIBUTES"), pattern, copied)
