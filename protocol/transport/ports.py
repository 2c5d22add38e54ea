"""A command port of our own: where the configuration says to listen, and the address to publish for it."""

import errno
import socket
from collections.abc import Sequence
from contextlib import ExitStack

from protocol.address import Address, parse_ip
from protocol.errors import SettingError
from protocol.security.knobs import Knobs
from protocol.transport.listeners import bind_tcp

_ANY_INTERFACE = {4: "0.0.0.0", 6: "::"}


def _own_hosts(knobs: Knobs) -> dict[int, str]:
    """Our address in each IP version, the preferred first. HTCondor has already applied NETWORK_INTERFACE."""
    versions = (6, 4) if knobs.is_off("PREFER_IPV4") else (4, 6)
    hosts = {v: knobs.text(f"IPV{v}_ADDRESS") for v in versions if not knobs.is_off(f"ENABLE_IPV{v}")}
    return {version: host for version, host in hosts.items() if host}


def bind_ports(knobs: Knobs, port: int = 0) -> list[socket.socket]:
    """A listening socket for each IP version, all on `port` or, if that is 0, on a free one that is allowed."""
    everywhere = knobs.flag("BIND_ALL_INTERFACES", True)
    hosts = [_ANY_INTERFACE[version] if everywhere else host for version, host in _own_hosts(knobs).items()]
    if not hosts:
        raise SettingError("NETWORK_INTERFACE, ENABLE_IPV4 and ENABLE_IPV6 leave no address to listen on")
    low, high = (knobs.integer(f"IN_{end}PORT", knobs.integer(f"{end}PORT", 0)) for end in ("LOW", "HIGH"))
    if not 0 <= low <= high <= 65535:
        raise SettingError(f"LOWPORT and HIGHPORT, or IN_LOWPORT and IN_HIGHPORT, give no range: {low} to {high}")
    # A port that the system chose for one version may be taken in the other, hence the tries.
    *candidates, last = [port] if port else range(low, high + 1) if low else [0] * 10
    for candidate in candidates:
        try:
            return _bind_all(hosts, candidate)
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
    return _bind_all(hosts, last)


def _bind_all(hosts: Sequence[str], port: int) -> list[socket.socket]:
    listeners = []
    with ExitStack() as on_failure:
        for host in hosts:
            listeners.append(on_failure.enter_context(bind_tcp(host, port)))
            port = listeners[0].getsockname()[1]
        on_failure.pop_all()
    return listeners


def published_address(knobs: Knobs, listeners: Sequence[socket.socket]) -> Address:
    """The address by which others reach these TCP sockets, bound by us or by the master."""
    bound = {4 if listener.family == socket.AF_INET else 6: listener.getsockname() for listener in listeners}
    own = _own_hosts(knobs)
    routes = []
    for version in sorted(bound, key=lambda version: version != next(iter(own), 4)):
        host, port, *_ = bound[version]
        routes.append(Address(own.get(version, host) if host == _ANY_INTERFACE[version] else host, port))
    if forwarder := knobs.text("TCP_FORWARDING_HOST"):
        routes = [Address(str(parse_ip(forwarder) or socket.gethostbyname(forwarder)), routes[0].port)]
    parameters = {"addrs": "+".join(route.host_and_port.replace(":", "-") for route in routes), "noUDP": ""}
    if alias := knobs.text("HOST_ALIAS") or knobs.text("FULL_HOSTNAME"):
        parameters["alias"] = alias
    return routes[0].updated(parameters)
