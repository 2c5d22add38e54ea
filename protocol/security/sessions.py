"""Security sessions: negotiated ones, and those that come ready-made in a claim id."""

import math
import re
import time
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from protocol import limits
from protocol.commands import Level
from protocol.errors import Malformed, Refused
from protocol.security.keys import derive
from protocol.transport.peer import UNAUTHENTICATED, parse_version

Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True, slots=True)
class Credential:
    """What authentication established about a peer."""

    identity: str = UNAUTHENTICATED
    method: str | None = None
    name: str | None = None  # what a map file looks up: a certificate's subject, say
    scope: frozenset[Level] = frozenset(Level)
    token_claims: Mapping[str, object] | None = None
    expires: float = math.inf


@dataclass(slots=True)
class Session:
    id: str = field(repr=False)
    key: bytes | None = field(repr=False)
    credential: Credential
    version: tuple[int, ...] = ()
    commands: frozenset[int] | None = None  # None is any
    expires: float = math.inf
    lease: float = math.inf
    granted: frozenset[Level] | None = None  # what a ready-made session holds, whatever the lists say
    host: str | None = None  # the only host that may resume it
    local_only: bool = False
    last_used: float = field(default_factory=time.time)
    _ivs: dict[bytes, None] = field(default_factory=dict, repr=False)

    @property
    def alive(self) -> bool:
        return time.time() < min(self.expires, self.credential.expires, self.last_used + self.lease)

    def covers(self, command: int) -> bool:
        return self.commands is None or command in self.commands

    def check_fresh(self, iv: bytes) -> None:
        """Refuse a connection that was seen before. Needed where we contributed no nonce to it."""
        if iv in self._ivs:
            raise Refused("the connection is a replay of an earlier one")
        self._ivs[iv] = None
        if len(self._ivs) > limits.SESSIONS:
            del self._ivs[next(iter(self._ivs))]


def command_set(text: str | None) -> frozenset[int]:
    return frozenset(map(int, re.findall("[0-9]{1,9}", text or "")))


def command_list(commands: Iterable[int]) -> str:
    return ",".join(str(int(command)) for command in sorted(commands))


def ready_made(claim_id: str, identity: str, *levels: Level) -> Session:
    """The session in `<id>#[Name=value;...]<secret>`, whose peer is `identity` and holds `levels`."""
    session_id, _, tail = claim_id.rpartition("#")
    details, _, secret = tail.rpartition("]")
    if not session_id or not secret:
        raise Malformed("a capability is not of the form id#[details]secret")
    pairs = (pair.partition("=") for pair in details.removeprefix("[").split(";"))
    info = {name: value.strip('"') for name, _, value in pairs}
    expires = info.get("SessionExpires", "")
    return Session(
        session_id,
        derive(secret.encode(errors="surrogateescape")),
        Credential(identity),
        version=parse_version(info.get("ShortVersion")),
        commands=command_set(info.get("ValidCommands")) or None,
        expires=int(expires) if re.fullmatch("[1-9][0-9]{0,17}", expires) else math.inf,
        granted=frozenset[Level]().union(*(level.implied for level in levels)),
    )


class SessionCache(Generic[Key]):
    """Live sessions. When it is full, the one unused for longest goes."""

    def __init__(self) -> None:
        self._sessions: dict[Key, Session] = {}

    def __len__(self) -> int:
        return len(self._sessions)

    def get(self, key: Key) -> Session | None:
        session = self._sessions.pop(key, None)
        if session is None or not session.alive:
            return None
        self._sessions[key] = session
        return session

    def add(self, key: Key, session: Session) -> None:
        self._sessions[key] = session
        while self._sessions:
            oldest = next(iter(self._sessions))
            if len(self._sessions) <= limits.SESSIONS and self._sessions[oldest].alive:
                break
            del self._sessions[oldest]
