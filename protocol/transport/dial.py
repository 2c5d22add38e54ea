"""Opening a TCP connection to a daemon that can be reached directly."""

import asyncio
import os
import socket

from protocol.address import IP, Address, parse_ip
from protocol.commands import Command
from protocol.errors import Unreachable
from protocol.security.knobs import Knobs
from protocol.transport.stream import Stream


async def _resolve(host: str) -> list[IP]:
    if ip := parse_ip(host):
        return [ip]
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise Unreachable(f"cannot resolve {host}: {error}") from None
    return [ip for *_, address in found if (ip := parse_ip(str(address[0])))]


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

    found = [(ip, port) for host, port in address.routes() for ip in await _resolve(host)]
    return sorted((route for route in found if not knobs.is_off(f"ENABLE_IPV{route[0].version}")), key=order)


async def _connect(ip: IP, port: int) -> socket.socket:
    connection = socket.socket(socket.AF_INET if ip.version == 4 else socket.AF_INET6)
    try:
        connection.setblocking(False)
        await asyncio.get_running_loop().sock_connect(connection, (str(ip), port))
    except BaseException:
        connection.close()
        raise
    return connection


async def dial(address: Address, knobs: Knobs, timeout: float) -> Stream:
    """A connection on the first route that takes one, handed on by the shared port if there is one."""
    problem = "ENABLE_IPV4 and ENABLE_IPV6 rule out all its addresses"
    for ip, port in await routes(address, knobs):
        try:
            stream = Stream(await _connect(ip, port), timeout)
        except OSError as error:
            problem = os.strerror(error.errno or 0)
            continue
        if endpoint := address.parameter("sock"):
            await stream.queue(Command.SHARED_PORT_CONNECT, endpoint, "negotiator", -1, 0)
            stream.framer.restart_transcripts()
        return stream
    raise Unreachable(problem)
