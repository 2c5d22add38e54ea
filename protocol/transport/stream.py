"""Messages over a socket: the thin asyncio layer on the codec."""

import asyncio
import select
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext, suppress
from typing import Self

from protocol import limits
from protocol.ad import Ad
from protocol.address import Address, parse_ip
from protocol.errors import Disconnected, TimedOut, TooLarge
from protocol.transport.framing import Framer
from protocol.transport.peer import Peer
from protocol.values import AdList, NoTrailer, Reader, WireValue, encode

__all__ = ["NoTrailer", "Reader", "Stream", "deadline"]

_CHUNK = 64 * limits.KIB
_BULK_CHUNK = 256 * limits.KIB
_READS_PER_TURN = 4


@asynccontextmanager
async def deadline(seconds: float, awaited: str) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(seconds):
            yield
    except TimeoutError:
        raise TimedOut(f"timed out after {seconds:g} s waiting for {awaited}") from None


def _address(name: tuple[str, int]) -> Address:
    return Address(str(parse_ip(name[0])), name[1])


class Stream:
    """One TCP connection. No wait is longer than `timeout`; after any error the stream can only be closed."""

    def __init__(self, connection: socket.socket, timeout: float) -> None:
        try:
            connection.setblocking(False)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, True)
            self.local = _address(connection.getsockname())
            self.peer = Peer(_address(connection.getpeername()))
        except OSError as error:
            connection.close()
            raise Disconnected(f"the connection was lost at once: {error.strerror}") from None
        self.timeout = timeout
        self.framer = Framer()
        self.bulk = False  # Set once a daemon that we chose has passed the handshake: its replies may be large.
        self._socket = connection
        self._outgoing = bytearray()
        self._reads = 0
        self._put_back: Reader | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._socket.close()

    @property
    def same_host(self) -> bool:
        ip = parse_ip(self.peer.address.host)
        return self.peer.address.host == self.local.host or bool(ip and ip.is_loopback)

    @property
    def reusable(self) -> bool:
        """Whether an idle connection is still open and silent."""
        if self._socket.fileno() < 0 or self.framer.buffered:
            return False
        poll = select.poll()
        poll.register(self._socket, select.POLLIN)
        return not poll.poll(0)

    async def send(self, *values: WireValue) -> None:
        """Write one message, after any that are queued."""
        await self.queue(*values)
        await self.flush()

    async def queue(self, *values: WireValue) -> None:
        """Like `send`, but small messages wait to share a write with the next."""
        self._outgoing += self.framer.frame(encode(values, self.framer.encrypted))
        if len(self._outgoing) >= _CHUNK:
            await self.flush()
            await asyncio.sleep(0)

    async def send_unframed(self, data: bytes) -> None:
        """Write bytes outside any packet, which is how a file travels on a stream that has no key."""
        self._outgoing += data
        await self.flush()

    async def flush(self) -> None:
        data, self._outgoing = self._outgoing, bytearray()
        try:
            # A timer costs more than the write, so only what the kernel does not take at once gets one.
            with suppress(BlockingIOError):
                del data[: self._socket.send(data) if data else 0]
            if data:
                async with deadline(self.timeout, f"{self.peer.address} to read"):
                    await asyncio.get_running_loop().sock_sendall(self._socket, data)
        except OSError as error:
            raise Disconnected(f"{self.peer.address} hung up: {error.strerror}") from None

    def put_back(self, reader: Reader) -> None:
        """Make the rest of a message the result of the next `receive`."""
        self._put_back = reader

    async def receive(self, timed: bool = True) -> Reader:
        """The next message, which must arrive whole within the timeout, unless the caller has a deadline of its own."""
        if self._put_back:
            reader, self._put_back = self._put_back, None
            return reader
        data, last = self.framer.next_packet() or (b"", False)
        if not last:
            async with deadline(self.timeout, f"{self.peer.address} to answer") if timed else nullcontext():
                data = await self._complete(bytearray(data))
        self._check_size(len(data))
        return Reader(data, self.framer.encrypted, self.bulk)

    async def receive_ads(self) -> AsyncIterator[list[Ad]]:
        """A reply of the form `[1, ad, 1, ad, ..., 0]`, in batches. The timeout bounds each silence."""
        reply, last = AdList(self.framer.encrypted), False
        while not last:
            if packet := self.framer.next_packet():
                data, last = packet
                if ads := reply.feed(data, last):
                    yield ads
            else:
                async with deadline(self.timeout, f"{self.peer.address} to answer"):
                    await self._read()

    async def _complete(self, message: bytearray) -> bytes:
        last = False
        while not last:
            if packet := self.framer.next_packet():
                data, last = packet
                message += data
                self._check_size(len(message))
            else:
                await self._read()
        return bytes(message)

    def _check_size(self, size: int) -> None:
        limit = limits.MESSAGE_BYTES if self.bulk else limits.COMMAND_BYTES
        if size > limit:
            raise TooLarge(f"a message from {self.peer.address} is larger than {limit} bytes")

    async def _read(self) -> None:
        self._reads += 1
        if self._reads % _READS_PER_TURN == 0:
            # A socket that always has data would otherwise never let another task run.
            await asyncio.sleep(0)
        try:
            data = await asyncio.get_running_loop().sock_recv(self._socket, _BULK_CHUNK if self.bulk else _CHUNK)
        except OSError as error:
            raise Disconnected(f"{self.peer.address} hung up: {error.strerror}") from None
        if not data:
            raise Disconnected(f"{self.peer.address} hung up")
        self.framer.feed(data)
