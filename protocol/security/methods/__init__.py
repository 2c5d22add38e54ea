"""Choosing an authentication method and running it. The client proves who it is; the server verifies."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Protocol, cast

from protocol.ad import Ad
from protocol.address import Address
from protocol.errors import Malformed, Refused
from protocol.security.policy import METHOD_BITS
from protocol.security.sessions import Credential
from protocol.security.settings import Settings
from protocol.transport.stream import Stream


@dataclass(frozen=True, slots=True)
class Attempt:
    stream: Stream
    settings: Settings
    their_ad: Ad  # the peer's half of the handshake
    server: Address


class Method(Protocol):
    """A module of this package. It raises Refused only once its messages are through, so another method can follow."""

    def can_verify(self, settings: Settings) -> bool: ...

    async def prove(self, attempt: Attempt) -> Credential: ...

    async def verify(self, attempt: Attempt) -> Credential: ...


def _method(name: str) -> Method:
    # Loaded on first use: the token and certificate libraries take longer to import than all the rest.
    return cast(Method, import_module(f"{__name__}.{name.lower()}"))


def servable(settings: Settings, names: Sequence[str]) -> list[str]:
    """Those of `names` for which we have the keys that a server needs."""
    return [name for name in names if _method(name).can_verify(settings)]


def _give_up(failures: list[str], required: bool) -> Credential:
    if required:
        raise Refused(f"authentication failed ({'; '.join(failures) or 'no method in common'})")
    return Credential()


async def prove(attempt: Attempt, names: Sequence[str], required: bool) -> Credential:
    """Authenticate to a server. The result describes the server, as far as the method tells."""
    stream, left = attempt.stream, {METHOD_BITS[name]: name for name in names}
    failures: list[str] = []
    while True:
        await stream.send(sum(left))
        chosen = (await stream.receive()).integer()
        if not chosen:
            return _give_up(failures, required)
        if chosen not in left:
            raise Malformed("the server chose an authentication method that we did not offer")
        name = left.pop(chosen)
        try:
            credential = await _method(name).prove(attempt)
        except Refused as error:
            failures.append(f"{name}: {error}")
            continue
        if (await stream.receive()).integer():
            raise Refused("the server uses the key exchange of releases before 9.0")
        return attempt.settings.canonical(name, credential)


async def verify(attempt: Attempt, names: Sequence[str], required: bool) -> Credential:
    """Authenticate a client, which gets one try at each method."""
    stream, left = attempt.stream, list(names)
    failures: list[str] = []
    while True:
        offer = (await stream.receive()).integer()
        name = next((name for name in left if METHOD_BITS[name] & offer), None)
        await stream.send(METHOD_BITS[name] if name else 0)
        if not name:
            return _give_up(failures, required)
        left.remove(name)
        try:
            credential = await _method(name).verify(attempt)
        except Refused as error:
            failures.append(f"{name}: {error}")
            continue
        await stream.send(0)
        return attempt.settings.canonical(name, credential)
