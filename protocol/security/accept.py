"""The handshake, as the side that serves a command."""

import math
import secrets
import time
from collections.abc import Mapping
from dataclasses import replace

from protocol.ad import Ad
from protocol.commands import BARE_ORDERS, Command, Level, command_name
from protocol.errors import Refused
from protocol.security import methods
from protocol.security.context import Security
from protocol.security.initiate import agreed_lifetime, nonce
from protocol.security.keys import KeyExchange
from protocol.security.policy import Terms, Wish, reconcile
from protocol.security.sessions import Credential, Session, command_list
from protocol.transport.peer import OUR_VERSION, Peer, parse_version
from protocol.transport.stream import Stream


class Admission:
    """Takes one incoming connection to the point where its command may run, or raises.

    `served` gives each command's levels. Any of them admits; the first one's policy shapes the handshake.
    """

    def __init__(self, stream: Stream, security: Security, served: Mapping[int, tuple[Level, ...]]) -> None:
        self._stream = stream
        self._security = security
        self._settings = security.settings
        self._served = served

    async def without_handshake(self, command: int) -> None:
        policy = self._settings.policies[self._levels_of(command)[0]]
        if policy.negotiation == Wish.REQUIRED:
            raise Refused(f"{command_name(command)} came without the security handshake, which we require")
        await self._identify(Credential(), ())
        self._authorize(command)

    async def with_handshake(self, request: Ad) -> int:
        """The command to run."""
        command = subject = request.integer("Command")
        if command in (Command.DC_AUTHENTICATE, Command.DC_SEC_QUERY):
            subject = request.integer("AuthCommand")
        if command is None or subject is None:
            raise Refused("the security request names no command")
        if request.string("UseSession") == "YES":
            await self._resume(subject, request)
        else:
            await self._negotiate(subject, request)
        self._authorize(subject)
        return command

    def _levels_of(self, command: int) -> tuple[Level, ...]:
        if command not in self._served:
            raise Refused(f"{command_name(command)} is not served here")
        return self._served[command]

    def _admits(self, command: int) -> bool:
        return any(map(self._stream.peer.holds, self._levels_of(command)))

    def _authorize(self, command: int) -> None:
        if not self._admits(command):
            peer = self._stream.peer
            raise Refused(
                f"PERMISSION DENIED to {peer.identity} from host {peer.address.host} for command {command} "
                f"({command_name(command)}), access level {self._levels_of(command)[0].name}"
            )

    async def _identify(
        self, credential: Credential, version: tuple[int, ...], granted: frozenset[Level] | None = None
    ) -> None:
        levels = granted or await self._security.levels(self._stream, credential)
        self._stream.peer = Peer(self._stream.peer.address, credential.identity, version, credential.method, levels)

    async def _resume(self, command: int, request: Ad) -> None:
        stream = self._stream
        session = self._security.resumable(request.string("Sid") or "")
        if session and not (
            session.covers(command)
            and session.host in (None, stream.peer.address.host)
            and (stream.same_host or not session.local_only)
        ):
            session = None
        wants_reply = request.boolean("ResumeResponse")
        if wants_reply:
            code = "AUTHORIZED" if session else "SID_NOT_FOUND"
            await stream.send(Ad.of(ReturnCode=code, RemoteVersion=OUR_VERSION, Nonce=nonce()))
        if not session:
            raise Refused(f"{command_name(command)} came on a security session that is unknown or has ended")
        if session.key:
            stream.framer.encrypt(session.key, None if wants_reply else session.check_fresh)
        session.last_used = time.time()
        version = parse_version(request.string("RemoteVersion")) or session.version
        await self._identify(session.credential, version, session.granted)

    async def _negotiate(self, command: int, request: Ad) -> None:
        stream, settings = self._stream, self._settings
        level = self._levels_of(command)[0]
        policy = settings.policies[level]
        terms = reconcile(policy, methods.servable(settings, policy.methods), request)
        exchange = KeyExchange()
        key = exchange.key(request.string("ECDHPublicKey") or "") if terms.encrypt else None
        duration, lease = agreed_lifetime(policy, request)
        await stream.send(self._decision(terms, exchange, duration, lease))

        credential = Credential()
        if terms.methods:
            attempt = methods.Attempt(stream, settings, request, stream.local)
            credential = await methods.verify(attempt, terms.methods, terms.must_authenticate)
        if credential.method == "CLAIMTOBE":
            credential = replace(credential, scope=frozenset().union(*(x.implied for x in self._levels_of(command))))
        if key:
            stream.framer.encrypt(key)
        await self._identify(credential, parse_version(request.string("RemoteVersion")))
        session = Session(
            secrets.token_hex(16),
            key,
            credential,
            stream.peer.version,
            commands=self._resumable_commands(level),
            expires=time.time() + duration + settings.session_slop,
            lease=lease + settings.session_slop,
            host=stream.peer.address.host,
        )
        await self._conclude(session, command, request, terms)

    async def _conclude(self, session: Session, command: int, request: Ad, terms: Terms) -> None:
        if self._admits(command):
            self._security.accepted.add(session.id, session)
        advertised = set(session.commands or [Command.DC_NOP])  # Stock clients take an empty list for an error.
        if request.integer("Command") == Command.DC_SEC_QUERY:
            advertised.add(command)  # condor_ping finds its session by the command that it asked about.
        await self._stream.send(
            Ad.of(
                ReturnCode="AUTHORIZED" if self._admits(command) else "DENIED",
                Sid=session.id,
                User=session.credential.identity,
                TriedAuthentication=bool(terms.methods),
                ValidCommands=command_list(advertised),
            )
        )

    def _resumable_commands(self, level: Level) -> frozenset[int]:
        covered = (command for command, levels in self._served.items() if levels[0] in level.implied)
        return frozenset(filter(self._admits, covered)) - BARE_ORDERS

    def _decision(self, terms: Terms, exchange: KeyExchange, duration: int, lease: float) -> Ad:
        keyring = self._settings.keyring
        secrecy = "YES" if terms.encrypt else "NO"
        decision = Ad.of(
            Authentication="YES" if terms.methods else "NO",
            AuthRequired=terms.must_authenticate,
            Encryption=secrecy,
            Integrity=secrecy,
            Enact="YES",
            NegotiatedSession=True,
            SessionDuration=str(duration),
            SessionLease=int(lease) if math.isfinite(lease) else 0,
            RemoteVersion=OUR_VERSION,
            TrustDomain=keyring.trust_domain,
        )
        if terms.methods:
            decision = decision.updated(Ad.of(AuthMethods=terms.methods[0], AuthMethodsList=",".join(terms.methods)))
        if "TOKEN" in terms.methods:
            decision = decision.updated(Ad.of(IssuerKeys=",".join(keyring.signing_keys())))
        if terms.encrypt:
            cipher = Ad.of(CryptoMethods="AES", CryptoMethodsList="AES", ECDHPublicKey=exchange.public)
            decision = decision.updated(cipher)
        return decision
