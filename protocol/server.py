"""Serving commands: accept, shake hands, authorize, and hand the stream to the command's handler."""

import asyncio
import secrets
import socket
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager

import structlog

from protocol import limits
from protocol.ad import Ad
from protocol.address import Address
from protocol.commands import Command, Level, command_name
from protocol.errors import Disconnected, ProtocolError, Refused
from protocol.security import Security
from protocol.security.accept import Admission
from protocol.transport.listeners import receive_passed_socket
from protocol.transport.stream import Stream, deadline

Handler = Callable[[Stream], Awaitable[None]]

_NO_OPS = {
    Command.DC_NOP: Level.ALLOW,
    Command.DC_NOP_OWNER: Level.ADMINISTRATOR,
    **{Command[f"DC_NOP_{level.name}"]: level for level in Level if level not in (Level.ALLOW, Level.CLIENT)},
}


async def _do_nothing(stream: Stream) -> None:
    """Being admitted is all that the client wanted."""


async def _confirm_authorization(stream: Stream) -> None:
    await stream.send(Ad.of(AuthorizationSucceeded=True))


class CommandServer:
    def __init__(self, security: Security, timeout: float = 20) -> None:
        self.security = security
        self.timeout = timeout
        self.address: Address | None = None  # where others reach us; the owner may set a better one
        self.levels: dict[int, tuple[Level, ...]] = {}
        self._handlers: dict[int, Handler] = {
            Command.DC_AUTHENTICATE: _do_nothing,
            Command.DC_SEC_QUERY: _confirm_authorization,
        }
        self._listeners: list[socket.socket] = []
        self._connections: set[asyncio.Task[None]] = set()
        self._strangers: dict[asyncio.Task[None], None] = {}  # those still in the handshake, oldest first
        self._expected_calls: dict[str, asyncio.Future[Stream]] = {}
        instance = secrets.token_hex(8).encode()
        self.register(Command.DC_QUERY_INSTANCE, Level.ALLOW, lambda stream: stream.send(instance))
        for command, level in _NO_OPS.items():
            self.register(command, level, _do_nothing)

    def register(self, command: int, levels: Level | Iterable[Level], handler: Handler) -> None:
        """Serve `command` to peers that hold any of `levels`. The stream is closed when `handler` returns."""
        self.levels[command] = (levels,) if isinstance(levels, Level) else tuple(levels)
        self._handlers[command] = handler

    def admin_capability(self) -> str | None:
        """The value of `_condor_PrivRemoteAdminCapability` for our next ad, unless the pool turns that off."""
        open_to_admins = Level.ADMINISTRATOR.implied
        return self.security.admin_capability(
            command for command, levels in self.levels.items() if open_to_admins.intersection(levels)
        )

    def listen(self, listener: socket.socket, endpoint: str | None = None) -> None:
        """Take over a listening socket: a TCP one, or the Unix one of the shared-port `endpoint`."""
        listener.setblocking(False)
        listener.set_inheritable(False)
        if listener.family != socket.AF_UNIX and not self.address:
            host, port, *_ = listener.getsockname()
            self.address = Address(host, port).updated({"noUDP": ""})
        self._listeners.append(listener)
        self._watch(listener, endpoint)

    def close(self) -> None:
        for listener in self._listeners:
            asyncio.get_running_loop().remove_reader(listener)
            listener.close()
        self._listeners.clear()
        for connection in self._connections:
            connection.cancel()

    @contextmanager
    def expect_call(self) -> Iterator[tuple[str, asyncio.Future[Stream]]]:
        """A secret for a CCB request, and the connection on which a daemon will present it."""
        claim = secrets.token_hex(20)
        call = self._expected_calls[claim] = asyncio.get_running_loop().create_future()
        try:
            yield claim, call
        except BaseException:
            if call.done():
                call.result().close()
            raise
        finally:
            self._expected_calls.pop(claim, None)

    def _watch(self, listener: socket.socket, endpoint: str | None) -> None:
        if listener in self._listeners:
            asyncio.get_running_loop().add_reader(listener, self._accept, listener, endpoint)

    def _accept(self, listener: socket.socket, endpoint: str | None) -> None:
        loop = asyncio.get_running_loop()
        try:
            connection, _ = listener.accept()
        except (BlockingIOError, ConnectionError):
            return
        except OSError as error:
            structlog.get_logger().warning(f"Cannot accept connections for a second: {error.strerror}")
            loop.remove_reader(listener)
            loop.call_later(1, self._watch, listener, endpoint)
            return
        if len(self._connections) >= limits.CONNECTIONS and not self._drop_oldest_stranger():
            connection.close()
            return
        task = loop.create_task(self._serve(connection, endpoint))
        self._connections.add(task)
        self._strangers[task] = None
        task.add_done_callback(lambda _: self._release(task, connection))

    def _drop_oldest_stranger(self) -> bool:
        """Make room, so that silent connections cannot lock everyone else out."""
        oldest = next(iter(self._strangers), None)
        if oldest:
            del self._strangers[oldest]
            oldest.cancel()
        return oldest is not None

    def _release(self, task: asyncio.Task[None], connection: socket.socket) -> None:
        self._connections.discard(task)
        self._strangers.pop(task, None)
        connection.close()

    async def _serve(self, accepted: socket.socket, endpoint: str | None) -> None:
        log, what = structlog.get_logger(), "Connection"
        with ExitStack() as cleanup:
            try:
                async with deadline(self.security.settings.policies[Level.ALLOW].timeout, "the handshake"):
                    stream = cleanup.enter_context(await self._open(accepted, endpoint))
                    what = f"Connection from {stream.peer.address}"
                    command = await self._admit(stream)
                if command == Command.CCB_REVERSE_CONNECT:
                    cleanup.pop_all()
                    return
                what = f"{command_name(command)} from {stream.peer}"
                if stream.peer.authenticated and (task := asyncio.current_task()):
                    self._strangers.pop(task, None)
                await self._handlers[command](stream)
            except Disconnected as error:
                log.debug(f"{what} ended: {error}")
            except ProtocolError as error:
                log.warning(f"{what} refused: {error}")
            except Exception:
                log.exception(f"{what} failed")

    async def _open(self, accepted: socket.socket, endpoint: str | None) -> Stream:
        with accepted:
            if accepted.family == socket.AF_UNIX:
                stream = Stream(await receive_passed_socket(accepted), self.timeout)
                stream.local = stream.local.updated({"sock": endpoint or ""})
                return stream
            return Stream(socket.socket(fileno=accepted.detach()), self.timeout)

    async def _admit(self, stream: Stream) -> int:
        admission = Admission(stream, self.security, self.levels)
        opening = await stream.receive()
        command = opening.integer()
        if command == Command.DC_AUTHENTICATE:
            return await admission.with_handshake(opening.ad())
        if command == Command.CCB_REVERSE_CONNECT:
            call = self._expected_calls.pop(opening.ad().string("ClaimId") or "", None)
            if call is None:
                raise Refused("it answers no CCB request of ours")
            stream.framer.restart_transcripts()
            call.set_result(stream)
        else:
            await admission.without_handshake(command)
            stream.put_back(opening)
        return command
