"""Opening a TCP connection to a daemon that can be reached directly, from the address and ports that are ours."""

import asyncio
import errno
import os
import random
import socket
from itertools import chain

from protocol.address import IP, Address, parse_ip
from protocol.commands import Command
from protocol.errors import Unreachable
from protocol.security.host_names import addresses_of
from protocol.security.knobs import Knobs
from protocol.transport.network import NetworkSettings
from protocol.transport.ports import rights_to_bind
from protocol.transport.stream import Stream


async def _resolve(host: str, knobs: Knobs) -> list[IP]:
    return [ip] if (ip := parse_ip(host)) else await asyncio.to_thread(addresses_of, host, knobs)


async def routes(address: Address, knobs: Knobs) -> list[tuple[IP, int]]:
    """The daemon's IP addresses in the families that are enabled, the most widely reachable first."""

    def order(route: tuple[IP, int]) -> tuple[bool, ...]:
        ip = route[0]
        return (
            ip.is_loopback,
            ip.is_link_local,
            ip.version == 6 and not knobs.is_off("PREFER_OUTBOUND_IPV4"),
            ip.is_private,
        )

    found = [(ip, port) for host, port in address.routes() for ip in await _resolve(host, knobs)]
    return sorted((route for route in found if not knobs.is_off(f"ENABLE_IPV{route[0].version}")), key=order)


async def _connect(ip: IP, port: int, network: NetworkSettings) -> socket.socket:
    """From the first port of the outgoing range that is free. A random start passes over few ports in use."""
    allowed = network.outgoing_ports or range(1)
    start = random.randrange(len(allowed))
    for local_port in chain(allowed[start:], allowed[:start]):
        try:
            return await _connect_from(local_port, ip, port, network)
        except OSError as error:
            if not local_port or error.errno not in (errno.EADDRINUSE, errno.EADDRNOTAVAIL):
                raise
    raise Unreachable(f"every outgoing port from {allowed[0]} to {allowed[-1]} is in use; widen LOWPORT and HIGHPORT")


async def _connect_from(local_port: int, ip: IP, port: int, network: NetworkSettings) -> socket.socket:
    connection = socket.socket(socket.AF_INET if ip.version == 4 else socket.AF_INET6)
    try:
        connection.setblocking(False)
        if network.keepalive_seconds > 0:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, min(network.keepalive_seconds, 32767))
        if local_port or not network.all_interfaces:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, bool(local_port))
            with rights_to_bind(local_port, network):
                connection.bind((network.local_host(ip.version) or "", local_port))
        await asyncio.get_running_loop().sock_connect(connection, (str(ip), port))
    except BaseException:
        connection.close()
        raise
    return connection


async def dial(address: Address, network: NetworkSettings, timeout: float) -> Stream:
    """A connection on the first route that takes one, handed on by the shared port if there is one."""
    problem = "ENABLE_IPV4 and ENABLE_IPV6 rule out all its addresses"
    for ip, port in await routes(address, network.knobs):
        try:
            stream = Stream(await _connect(ip, port, network), timeout)
        except OSError as error:
            problem = os.strerror(error.errno or 0)
            continue
        if endpoint := address.parameter("sock"):
            await stream.queue(Command.SHARED_PORT_CONNECT, endpoint, "negotiator", -1, 0)
            stream.framer.restart_transcripts()
        return stream
    raise Unreachable(problem)
