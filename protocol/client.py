"""Starting a command at another daemon."""

import asyncio
import random
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress

from protocol import limits
from protocol.ad import Ad
from protocol.address import Address
from protocol.commands import Command, Level, command_name
from protocol.errors import Malformed, ProtocolError, Unreachable
from protocol.security import Security, initiate
from protocol.security.sessions import Session, ready_made
from protocol.server import CommandServer
from protocol.transport.dial import dial
from protocol.transport.listeners import bind_tcp
from protocol.transport.stream import Stream, deadline
from protocol.values import WireValue


class Client:
    """Daemons behind CCB call us back at `server`, or lacking one at a port opened for the occasion."""

    def __init__(self, security: Security, server: CommandServer | None = None) -> None:
        self.security = security
        self._server = server
        self._not_family: set[Address] = set()

    async def connect(
        self, address: Address | str, command: int, *, timeout: float, capability: str | None = None
    ) -> Stream:
        """A stream that is ready for the command's payload. `timeout` bounds all of this, and then each wait.

        As in stock, TIMEOUT_MULTIPLIER stretches it.
        """
        target = Address.parse(address) if isinstance(address, str) else address
        timeout *= self.security.settings.network.timeout_multiplier
        return await self._connect(target, command, timeout, capability)

    async def _connect(self, target: Address, command: int, timeout: float, capability: str | None = None) -> Stream:
        try:
            async with deadline(timeout, "the connection and handshake"):
                return await self._start(target, command, timeout, capability)
        except ProtocolError as error:
            raise type(error)(f"cannot send {command_name(command)} to {target}: {error}") from None

    async def tell(
        self, address: Address | str, command: int, *values: WireValue, timeout: float, capability: str | None = None
    ) -> None:
        """Send a command that has no reply."""
        with await self.connect(address, command, timeout=timeout, capability=capability) as stream:
            await stream.send(*values)

    async def _start(self, address: Address, command: int, timeout: float, capability: str | None) -> Stream:
        unknown: set[str] = set()
        while True:
            with ExitStack() as on_failure:
                stream = on_failure.enter_context(await self._reach(address, timeout))
                known = self._sessions(stream, address, command, capability)
                session = next((session for session in known if session.id not in unknown), None)
                if session is None:
                    session = await initiate.negotiate(stream, command, address, self.security)
                    for covered in session.commands or ():
                        self.security.initiated.add((address, covered), session)
                elif not await initiate.resume(stream, command, session):
                    unknown.add(session.id)
                    self._forget(session, address)
                    continue
                on_failure.pop_all()
            stream.bulk = True
            return stream

    def _sessions(self, stream: Stream, address: Address, command: int, capability: str | None) -> Iterator[Session]:
        """The sessions worth trying, best first."""
        security, settings, parent = self.security, self.security.settings, self.security.parent_address
        if capability and settings.use_capabilities:
            with suppress(Malformed):
                session = ready_made(capability, "submit-side@matchsession")
                if session.alive and session.covers(command):
                    yield session
        if security.parent and address == parent:
            yield security.parent
        cached = security.initiated.get((address, command))
        if cached and settings.policies[Level.CLIENT].accepts(cached.credential.method, bool(cached.key)):
            yield cached
        if security.family and parent and settings.use_family and address not in self._not_family:
            behind_another_port = parent.parameter("sock") and parent.port != stream.peer.address.port
            if stream.same_host and not behind_another_port:
                yield security.family

    def _forget(self, session: Session, address: Address) -> None:
        if session is self.security.family:
            if len(self._not_family) >= limits.SESSIONS:
                self._not_family.clear()
            self._not_family.add(address)
        elif session.granted is None:
            session.expires = 0

    async def _reach(self, address: Address, timeout: float) -> Stream:
        network = self.security.settings.network
        address = address.seen_from(network.knobs.text("PRIVATE_NETWORK_NAME"))
        brokers = address.brokers()
        if not brokers:
            return await dial(address, network, timeout)
        problems = []
        for broker, ccb_id in random.sample(brokers, len(brokers)):
            try:
                stream = await self._reverse(broker, ccb_id, timeout / len(brokers))
            except ProtocolError as error:
                problems.append(str(error))
            else:
                stream.timeout = timeout
                return stream
        raise Unreachable("; ".join(problems))

    async def _reverse(self, broker: Address, ccb_id: str, timeout: float) -> Stream:
        """Have a CCB broker ask the daemon to connect to us."""
        if broker.brokers():
            raise Unreachable(f"the CCB broker {broker} is itself behind a broker")
        with ExitStack() as stack:
            request = stack.enter_context(await self._connect(broker, Command.CCB_REQUEST, timeout))
            server = self._server
            if not server or not server.address:
                server = stack.enter_context(closing(CommandServer(self.security)))
                server.listen(bind_tcp(request.local.host))
            claim, call = stack.enter_context(server.expect_call())
            await request.send(Ad.of(CCBID=ccb_id, ClaimId=claim, Name="negotiator", MyAddress=str(server.address)))
            # The broker answers once the daemon has called, or has failed to.
            verdict = (await request.receive()).ad()
            if not verdict.boolean("Result") and not call.done():
                raise Unreachable(f"the CCB broker {broker} says {verdict.string('ErrorString')!r}")
            async with deadline(timeout, "the daemon to call back through CCB"):
                return await asyncio.shield(call)
