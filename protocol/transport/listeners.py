"""The sockets on which commands arrive: a TCP port of our own, or an endpoint of the shared port."""

import asyncio
import re
import socket
from pathlib import Path

from protocol.address import Address
from protocol.commands import Command
from protocol.errors import Disconnected, Malformed
from protocol.transport.framing import Framer
from protocol.values import encode

_BACKLOG = 500
_PASS_SOCKET = Framer().frame(encode([Command.SHARED_PORT_PASS_SOCK], counted=False))


def bind_tcp(host: str, port: int = 0) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    return socket.create_server((host, port), family=family, backlog=_BACKLOG)


def bind_endpoint(path: Path) -> socket.socket:
    """A socket in DAEMON_SOCKET_DIR, to which the shared port passes connections for `sock=<file name>`."""
    path.parent.mkdir(mode=0o755, parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    return socket.create_server(str(path), family=socket.AF_UNIX, backlog=_BACKLOG)


def shared_port_address(ad_file: Path, endpoint: str) -> Address | None:
    """Our address behind the shared port, or None until that daemon has written SHARED_PORT_DAEMON_AD_FILE."""
    try:
        found = re.search(r'^MyAddress = "(.*)"$', ad_file.read_text(), re.MULTILINE)
    except FileNotFoundError:
        return None
    return Address.parse(found[1]).behind_shared_port(endpoint) if found else None


async def readable(source: socket.socket) -> None:
    loop = asyncio.get_running_loop()
    ready = asyncio.Event()
    descriptor = source.fileno()
    loop.add_reader(descriptor, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(descriptor)


async def receive_passed_socket(carrier: socket.socket) -> socket.socket:
    """The client's connection, which the shared port sends over `carrier`."""
    carrier.setblocking(False)
    try:
        # Reading one byte too many would discard the descriptor that comes with it.
        preamble = b""
        while len(preamble) < len(_PASS_SOCKET):
            data = await asyncio.get_running_loop().sock_recv(carrier, len(_PASS_SOCKET) - len(preamble))
            if not data:
                raise Disconnected("the shared port hung up")
            preamble += data
        if preamble != _PASS_SOCKET:
            raise Malformed("the shared port sent something other than a connection")
        await readable(carrier)
        _, descriptors, _, _ = socket.recv_fds(carrier, 1, 1)
        if not descriptors:
            raise Malformed("the shared port passed no connection")
        connection = socket.socket(fileno=descriptors[0])
    except OSError as error:
        raise Disconnected(f"the shared port failed to pass a connection: {error.strerror}") from None
    connection.set_inheritable(False)
    return connection
