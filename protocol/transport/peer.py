"""Who is at the other end."""

import re
from dataclasses import dataclass

from protocol.address import Address
from protocol.commands import Level

# Peers switch features on this, so it names the release whose protocol we speak.
OUR_VERSION = "$CondorVersion: 25.14.1 2026-10-16 BuildID: exact-negotiator $"
UNAUTHENTICATED = "unauthenticated@unmapped"


def parse_version(text: str | None) -> tuple[int, ...]:
    """The release in a `$CondorVersion: ... $` string. Unknown is (), which sorts before every release."""
    found = re.search(r"([0-9]{1,4})\.([0-9]{1,4})\.([0-9]{1,4})", text or "")
    return tuple(map(int, found.groups())) if found else ()


@dataclass(frozen=True, slots=True)
class Peer:
    address: Address
    identity: str = UNAUTHENTICATED
    version: tuple[int, ...] = ()
    method: str | None = None
    levels: frozenset[Level] = frozenset()

    @property
    def authenticated(self) -> bool:
        return self.identity != UNAUTHENTICATED

    def holds(self, level: Level) -> bool:
        """Whether this connection may use commands of that level."""
        return level in self.levels

    def __str__(self) -> str:
        return f"{self.identity} at {self.address}"
