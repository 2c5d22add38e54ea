"""The knobs that say which addresses and ports our sockets use, and how patient they are."""

from dataclasses import dataclass

from protocol.security.knobs import Knobs


@dataclass(frozen=True, slots=True)
class NetworkSettings:
    knobs: Knobs
    own_hosts: dict[int, str]
    """Our address in each IP version, the preferred first. HTCondor has already applied NETWORK_INTERFACE."""
    all_interfaces: bool
    incoming_ports: range
    outgoing_ports: range
    """Empty where any port will do, as with `incoming_ports`."""
    keepalive_seconds: int
    timeout_multiplier: int

    def local_host(self, version: int) -> str | None:
        """What a socket of this IP version binds to; None if this host has no such address."""
        return {4: "0.0.0.0", 6: "::"}[version] if self.all_interfaces else self.own_hosts.get(version)


def network_settings_from(knobs: Knobs, subsystem: str = "NEGOTIATOR") -> NetworkSettings:
    versions = (6, 4) if knobs.is_off("PREFER_IPV4") else (4, 6)
    hosts = {v: knobs.text(f"IPV{v}_ADDRESS") for v in versions if not knobs.is_off(f"ENABLE_IPV{v}")}
    multiplier = knobs.integer(f"{subsystem}_TIMEOUT_MULTIPLIER", knobs.integer("TIMEOUT_MULTIPLIER", 0))
    knobs.flag("NO_DNS", False)  # A wrong value must be found now, and not at the first connection.
    return NetworkSettings(
        knobs,
        own_hosts={version: host for version, host in hosts.items() if host},
        all_interfaces=knobs.flag("BIND_ALL_INTERFACES", True),
        incoming_ports=_port_range(knobs, "IN_"),
        outgoing_ports=_port_range(knobs, "OUT_"),
        keepalive_seconds=knobs.integer("TCP_KEEPALIVE_INTERVAL", 360),
        timeout_multiplier=max(1, multiplier),
    )


def _port_range(knobs: Knobs, direction: str) -> range:
    for prefix in (direction, ""):
        low_knob, high_knob = f"{prefix}LOWPORT", f"{prefix}HIGHPORT"
        low, high = knobs.integer(low_knob, 0), knobs.integer(high_knob, 0)
        if knobs.text(low_knob) and 0 <= low <= high <= 65535 and high:
            return range(max(1, low), high + 1)
        if low or high:
            knob = low_knob if low else high_knob
            knobs.warn(knob, f"{low_knob} and {high_knob} give no range of ports, so they are ignored")
            if low:
                break
    return range(0)
