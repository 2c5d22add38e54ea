"""The handshake, as the side that starts a command."""

import base64
import math
import os
import time

from protocol.ad import Ad
from protocol.address import Address
from protocol.commands import Command, Level
from protocol.errors import Disconnected, Refused
from protocol.security import methods
from protocol.security.context import Security
from protocol.security.keys import KeyExchange
from protocol.security.policy import Policy, Wish, method_names
from protocol.security.sessions import Credential, Session, command_set
from protocol.transport.peer import OUR_VERSION, Peer, parse_version
from protocol.transport.stream import Stream


def nonce() -> str:
    return base64.b64encode(os.urandom(33)).decode()


async def resume(stream: Stream, command: int, session: Session) -> bool:
    """Start `command` on a known session. False if the peer no longer has it, which also ends the connection."""
    request = Ad.of(
        Command=int(command),
        UseSession="YES",
        Sid=session.id,
        CryptoMethods="AES",
        ResumeResponse=True,
        Nonce=nonce(),
        RemoteVersion=OUR_VERSION,
    )
    await stream.send(Command.DC_AUTHENTICATE, request)
    reply = (await stream.receive()).ad()
    if reply.string("ReturnCode") != "AUTHORIZED":
        return False
    if session.key:
        stream.framer.encrypt(session.key)
    session.last_used = time.time()
    version = parse_version(reply.string("RemoteVersion"))
    stream.peer = Peer(stream.peer.address, session.credential.identity, version, session.credential.method)
    return True


async def negotiate(stream: Stream, command: int, address: Address, security: Security) -> Session:
    """Start `command` on a new session."""
    settings = security.settings
    policy = settings.policies[Level.CLIENT]
    exchange = KeyExchange()
    await stream.send(Command.DC_AUTHENTICATE, _request(command, policy, settings.subsystem, exchange))
    try:
        decision = (await stream.receive()).ad()
    except Disconnected:
        raise Refused("it hung up on our security offer; its log says why, with D_SECURITY") from None
    their_key = decision.string("ECDHPublicKey")
    if their_key and (decision.string("CryptoMethods") or "AES") != "AES":
        raise Refused("it does not offer AES, the only cipher this negotiator has")
    if not their_key and policy.needs_key:
        raise Refused("it offers no encryption, which we require")

    credential = Credential()
    required = policy.authentication == Wish.REQUIRED
    if decision.string("Authentication") == "YES":
        common = method_names(decision.string("AuthMethodsList") or decision.string("AuthMethods"))
        offer = [name for name in policy.methods if name in common]
        attempt = methods.Attempt(stream, settings, decision, address)
        credential = await methods.prove(attempt, offer, required or decision.boolean("AuthRequired") is not False)
    elif required:
        raise Refused("it offers no authentication, which we require")

    key = exchange.key(their_key) if their_key else None
    if key:
        stream.framer.encrypt(key)
    outcome = (await stream.receive()).ad()
    if outcome.string("ReturnCode") not in (None, "AUTHORIZED"):
        raise Refused(f"it denies this command to {outcome.string('User') or 'an unauthenticated user'!r}")
    if Level.CLIENT not in await security.levels(stream, credential):
        raise Refused(f"ALLOW_CLIENT or DENY_CLIENT keeps us from talking to {credential.identity}")
    version = parse_version(decision.string("RemoteVersion"))
    stream.peer = Peer(stream.peer.address, credential.identity, version, credential.method)
    duration, lease = agreed_lifetime(policy, decision)
    commands = command_set(outcome.string("ValidCommands"))
    return Session(outcome.string("Sid") or "", key, credential, version, commands, time.time() + duration, lease)


def agreed_lifetime(policy: Policy, theirs: Ad) -> tuple[int, float]:
    """A session's duration and its lease, the longest that it may lie idle: of each, the shorter wish."""
    asked = theirs.string("SessionDuration") or ""
    duration = int(asked) if asked.isdecimal() and len(asked) < 10 else policy.session_duration
    leases = (policy.session_lease, theirs.integer("SessionLease") or 0)
    return min(duration, policy.session_duration), min((lease for lease in leases if lease > 0), default=math.inf)


def _request(command: int, policy: Policy, subsystem: str, exchange: KeyExchange) -> Ad:
    return Ad.of(
        Command=int(command),
        Authentication=policy.raised_authentication.name,
        AuthenticationNew=policy.authentication.name,
        Encryption=policy.encryption.name,
        Integrity=policy.integrity.name,
        OutgoingNegotiation=policy.negotiation.name,
        AuthMethods=",".join(policy.methods),
        CryptoMethods="AES",
        ECDHPublicKey=exchange.public,
        Enact="NO",
        NewSession="YES",
        NegotiatedSession=True,
        SessionDuration=str(policy.session_duration),
        SessionLease=policy.session_lease,
        RemoteVersion=OUR_VERSION,
        Subsystem=subsystem,
    )
