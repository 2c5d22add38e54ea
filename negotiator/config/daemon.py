"""The knobs of the daemon itself: its timers, its ad and its files."""

from dataclasses import dataclass
from pathlib import Path

from negotiator.config.collectors import collectors_from
from negotiator.config.config import Config, ConfigError
from protocol.address import Address

_MOST_CYCLES_PUBLISHED = 100


@dataclass(frozen=True, slots=True)
class Timing:
    interval: int
    min_interval: int
    cycle_delay: int


@dataclass(frozen=True, slots=True)
class DaemonSettings:
    timing: Timing
    collectors: tuple[Address, ...]
    """In the order in which they are asked."""
    timeout: int
    query_timeout: int
    uses_shared_port: bool
    most_descriptors: int
    """0 leaves the limit as the master set it."""
    dns_refresh: int
    """Seconds after which the host names in ALLOW_* and DENY_* are looked up again; 0 for never."""
    pause_after_cycle: int
    read_config_before_cycle: bool
    not_responding_timeout: int
    journal: Path
    journal_size: int
    address_file: Path | None
    update_interval: int
    update_after_cycle: bool
    advertise_accounting: bool
    cycles_published: int
    attributes: dict[str, str]
    """The site's own additions to the Negotiator ad."""
    shutdown_conditions: tuple[str, ...]


def daemon_settings_from(config: Config) -> DaemonSettings:
    address_file = config.text("NEGOTIATOR_ADDRESS_FILE")
    any_daemons_timeout = config.integer("NOT_RESPONDING_TIMEOUT", 1, default=3600)
    return DaemonSettings(
        timing=Timing(
            interval=config.integer("NEGOTIATOR_INTERVAL", 0),
            min_interval=config.integer("NEGOTIATOR_MIN_INTERVAL", 0),
            cycle_delay=config.integer("NEGOTIATOR_CYCLE_DELAY", 0),
        ),
        collectors=collectors_from(config),
        timeout=config.integer("NEGOTIATOR_TIMEOUT", 1),
        query_timeout=config.integer("QUERY_TIMEOUT", 1, default=60),
        uses_shared_port=config.boolean("NEGOTIATOR_USE_SHARED_PORT", config.boolean("USE_SHARED_PORT", True)),
        most_descriptors=max(0, config.integer("NEGOTIATOR_MAX_FILE_DESCRIPTORS", default=0))
        or max(0, config.integer("MAX_FILE_DESCRIPTORS", default=0)),
        dns_refresh=config.integer("DNS_CACHE_REFRESH", 0, default=28800),
        pause_after_cycle=config.integer("INSERT_NEGOTIATOR_CYCLE_TEST_DURATION", 0),
        read_config_before_cycle=config.boolean("NEGOTIATOR_READ_CONFIG_BEFORE_CYCLE"),
        not_responding_timeout=config.integer("NEGOTIATOR_NOT_RESPONDING_TIMEOUT", 1, default=any_daemons_timeout),
        journal=Path(config.text("ACCOUNTANT_DATABASE_FILE") or Path(config.text("SPOOL") or "", "Accountantnew.log")),
        journal_size=config.integer("MAX_ACCOUNTANT_DATABASE_SIZE", 0),
        address_file=Path(address_file) if address_file else None,
        update_interval=config.integer("NEGOTIATOR_UPDATE_INTERVAL", 1),
        update_after_cycle=config.boolean("NEGOTIATOR_UPDATE_AFTER_CYCLE"),
        advertise_accounting=config.boolean("NEGOTIATOR_ADVERTISE_ACCOUNTING"),
        cycles_published=_cycles_published(config),
        attributes={name: text for name, knob in attribute_knobs(config).items() if (text := config.expression(knob))},
        shutdown_conditions=tuple(filter(None, map(config.expression, ("DAEMON_SHUTDOWN", "DAEMON_SHUTDOWN_FAST")))),
    )


def _cycles_published(config: Config) -> int:
    count = config.integer("NEGOTIATION_CYCLE_STATS_LENGTH", 0)
    if count > _MOST_CYCLES_PUBLISHED:
        raise ConfigError.of("NEGOTIATION_CYCLE_STATS_LENGTH", count, f"must be at most {_MOST_CYCLES_PUBLISHED}")
    return count


def attribute_knobs(config: Config) -> dict[str, str]:
    """For each attribute that the site adds to the Negotiator ad, the knob that has its value.

    With a local name, `<local name>_X` is read before `X`, for the lists and for the values.
    """
    prefix = f"{local_name}_" if (local_name := config.text("LOCALNAME")) else ""
    lists = ["NEGOTIATOR_ATTRS", "NEGOTIATOR_EXPRS", f"{prefix}NEGOTIATOR_ATTRS", f"{prefix}NEGOTIATOR_EXPRS"]
    names = [name for knob in [*lists, "SYSTEM_NEGOTIATOR_ATTRS"] for name in config.names(knob)]
    return {name: prefix + name if config.text(prefix + name) else name for name in names}
