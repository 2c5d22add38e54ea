"""Both ends of the protocol in one process, over loopback."""

import asyncio
import time
from contextlib import asynccontextmanager, closing, suppress

from protocol.address import Address
from protocol.client import Client
from protocol.security import Security
from protocol.security.methods.token import sign
from protocol.server import CommandServer
from protocol.transport.listeners import bind_tcp

TIMEOUT = 30
OPEN = {"ALLOW_DEFAULT": "*", "UID_DOMAIN": "test", "TRUST_DOMAIN": "test"}
STRICT = {f"SEC_DEFAULT_{feature}": "REQUIRED" for feature in ("AUTHENTICATION", "ENCRYPTION", "INTEGRITY")}


def security(**knobs):
    return Security((OPEN | {name: str(value) for name, value in knobs.items()}).get)


def client(**knobs):
    return Client(security(**knobs))


@asynccontextmanager
async def serving(handlers=(), **knobs):
    """`handlers` are (command, level, handler)."""
    with closing(CommandServer(security(**knobs))) as server:
        for handler in handlers:
            server.register(*handler)
        server.listen(bind_tcp("127.0.0.1"))
        yield server


def secret_file(path, data):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(data)
    path.chmod(0o600)
    return path


def token_knobs(folder, signing_key, **claims):
    """The settings of a client that has only a token with these claims."""
    token = sign({"iss": "test", "iat": int(time.time()), "jti": "1"} | claims, "POOL", signing_key)
    secret_file(folder / "token", token.encode())
    return {"SEC_TOKEN_DIRECTORY": folder, "SEC_DEFAULT_AUTHENTICATION_METHODS": "IDTOKENS"}


async def until(condition):
    async with asyncio.timeout(TIMEOUT):
        while not condition():
            await asyncio.sleep(0.005)


async def play(address, data):
    """Send bytes, and wait for the peer to hang up. Gives what it said."""
    reader, writer = await asyncio.open_connection(address.host, address.port)
    with closing(writer), suppress(ConnectionError):
        writer.write(data)
        return await asyncio.wait_for(reader.read(), TIMEOUT)
    return b""


@asynccontextmanager
async def relay(target, alter=lambda packet: packet):
    """An address that leads to `target`, and the packets that clients sent there. Each goes through `alter`."""
    packets = []

    async def forward(reader, writer, outbound):
        with closing(writer), suppress(asyncio.IncompleteReadError, ConnectionError):
            while header := await reader.readexactly(5):
                packet = header + await reader.readexactly(int.from_bytes(header[1:]))
                if outbound:
                    packets.append(packet)
                writer.write(alter(packet) if outbound else packet)

    async def join(reader, writer):
        far_reader, far_writer = await asyncio.open_connection(target.host, target.port)
        await asyncio.gather(forward(reader, far_writer, True), forward(far_reader, writer, False))

    with closing(await asyncio.start_server(join, "127.0.0.1")) as server:
        yield Address(*server.sockets[0].getsockname()), packets
