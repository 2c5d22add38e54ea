"""A command port of our own: where the configuration says to listen, and the address to publish for it."""

import errno
import socket
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from ipaddress import ip_address

from protocol.address import Address
from protocol.errors import SettingError
from protocol.security.host_names import addresses_of
from protocol.transport.listeners import bind_tcp
from protocol.transport.network import NetworkSettings

_FIRST_UNPRIVILEGED_PORT = 1024


def rights_to_bind(port: int, network: NetworkSettings) -> AbstractContextManager[None]:
    return network.knobs.as_root() if 0 < port < _FIRST_UNPRIVILEGED_PORT else nullcontext()


def bind_ports(network: NetworkSettings, port: int = 0) -> list[socket.socket]:
    """A listening socket for each IP version, all on `port` or, if that is 0, on a free one that is allowed."""
    hosts = [host for version in network.own_hosts if (host := network.local_host(version))]
    if not hosts:
        raise SettingError("NETWORK_INTERFACE, ENABLE_IPV4 and ENABLE_IPV6 leave no address to listen on")
    # A port that the system chose for one version may be taken in the other, hence the tries.
    *candidates, last = [port] if port else network.incoming_ports or [0] * 10
    for candidate in candidates:
        try:
            return _bind_all(hosts, candidate, network)
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
    return _bind_all(hosts, last, network)


def _bind_all(hosts: Sequence[str], port: int, network: NetworkSettings) -> list[socket.socket]:
    listeners = []
    with rights_to_bind(port, network), ExitStack() as on_failure:
        for host in hosts:
            listeners.append(on_failure.enter_context(bind_tcp(host, port)))
            port = listeners[0].getsockname()[1]
        on_failure.pop_all()
    return listeners


def published_address(network: NetworkSettings, listeners: Sequence[socket.socket]) -> Address:
    """The address by which others reach these TCP sockets, bound by us or by the master."""
    bound = {4 if listener.family == socket.AF_INET else 6: listener.getsockname() for listener in listeners}
    own, knobs = network.own_hosts, network.knobs
    routes = []
    for version in sorted(bound, key=lambda version: version != next(iter(own), 4)):
        host, port, *_ = bound[version]
        routes.append(Address(own.get(version, host) if ip_address(host).is_unspecified else host, port))
    if forwarder := knobs.text("TCP_FORWARDING_HOST"):
        routes = [Address(str(min(addresses_of(forwarder, knobs), key=lambda ip: ip.version)), routes[0].port)]
    parameters = {"addrs": "+".join(route.host_and_port.replace(":", "-") for route in routes), "noUDP": ""}
    if alias := knobs.text("HOST_ALIAS") or knobs.text("FULL_HOSTNAME"):
        parameters["alias"] = alias
    return routes[0].updated(parameters)
