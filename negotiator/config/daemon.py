"""The knobs of the daemon itself: its timers, its ad and its files."""

from dataclasses import dataclass
from pathlib import Path

from negotiator.config.config import Config, ConfigError
from protocol.address import Address
from protocol.errors import Malformed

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
        collectors=_collectors(config),
        timeout=config.integer("NEGOTIATOR_TIMEOUT", 1),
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
        attributes=_attributes(config),
        shutdown_conditions=tuple(filter(None, map(config.expression, ("DAEMON_SHUTDOWN", "DAEMON_SHUTDOWN_FAST")))),
    )


def _collectors(config: Config) -> tuple[Address, ...]:
    port = config.integer("COLLECTOR_PORT", 0, default=9618)
    try:
        addresses = [Address.parse(name, port) for name in config.names("COLLECTOR_HOST")]
    except Malformed as error:
        raise ConfigError.of("COLLECTOR_HOST", config.text("COLLECTOR_HOST"), str(error)) from None
    preferred = (config.text("COLLECTOR_HOST_FOR_NEGOTIATOR") or config.text("FULL_HOSTNAME") or "").lower()

    def is_preferred(address: Address) -> bool:
        host = address.host.lower()
        is_same_host = f"{host}.".startswith(f"{preferred}.") or preferred.startswith(f"{host}.")
        return is_same_host or preferred == address.host_and_port.lower()

    return tuple(sorted(addresses, key=is_preferred, reverse=True))


def _cycles_published(config: Config) -> int:
    count = config.integer("NEGOTIATION_CYCLE_STATS_LENGTH", 0)
    if count > _MOST_CYCLES_PUBLISHED:
        raise ConfigError.of("NEGOTIATION_CYCLE_STATS_LENGTH", count, f"must be at most {_MOST_CYCLES_PUBLISHED}")
    return count


def _attributes(config: Config) -> dict[str, str]:
    """With a local name, `<local name>_X` is read before `X`, for the lists and for the values."""
    prefix = f"{local_name}_" if (local_name := config.text("LOCALNAME")) else ""
    lists = ["NEGOTIATOR_ATTRS", "NEGOTIATOR_EXPRS", f"{prefix}NEGOTIATOR_ATTRS", f"{prefix}NEGOTIATOR_EXPRS"]
    names = [name for knob in [*lists, "SYSTEM_NEGOTIATOR_ATTRS"] for name in config.names(knob)]
    values = {name: config.expression(prefix + name) or config.expression(name) for name in names}
    return {name: value for name, value in values.items() if value}
