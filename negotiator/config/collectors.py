"""The knobs that say where the pool's collectors are, for the daemon and for the `negotiator` command."""

from collections.abc import Iterable

from negotiator.config.config import Config, ConfigError
from protocol.address import Address
from protocol.errors import Malformed

HOST_KNOBS = ("COLLECTOR_HOST", "COLLECTOR_IP_ADDR", "CM_IP_ADDR")
"""The first of these that is set counts."""


def collectors_from(config: Config) -> tuple[Address, ...]:
    """In the order in which they are asked: the one on this host first, or the one that the site prefers."""
    knob = next(filter(config.text, HOST_KNOBS), HOST_KNOBS[0])
    try:
        addresses = addresses_of(config.names(knob), config)
    except Malformed as error:
        raise ConfigError.of(knob, config.text(knob), str(error)) from None
    preferred = (config.text("COLLECTOR_HOST_FOR_NEGOTIATOR") or config.text("FULL_HOSTNAME") or "").lower()

    def is_preferred(address: Address) -> bool:
        host = address.host.lower()
        is_same_host = f"{host}.".startswith(f"{preferred}.") or preferred.startswith(f"{host}.")
        return is_same_host or preferred == address.host_and_port.lower()

    return tuple(sorted(addresses, key=is_preferred, reverse=True))


def addresses_of(collectors: Iterable[str], config: Config) -> list[Address]:
    port = config.integer("COLLECTOR_PORT", 0, default=9618)
    return [Address.parse(collector, port) for collector in collectors]
