"""ANONYMOUS: everyone is the same user."""

from protocol.errors import Refused
from protocol.security.methods import Attempt
from protocol.security.sessions import Credential
from protocol.security.settings import Settings

_USER = "CONDOR_ANONYMOUS_USER"


def can_verify(settings: Settings) -> bool:
    return True


async def prove(attempt: Attempt) -> Credential:
    if (await attempt.stream.receive()).integer() != 1:
        raise Refused("the server declined")
    return Credential()


async def verify(attempt: Attempt) -> Credential:
    await attempt.stream.send(1)
    return Credential(_USER, name=_USER)
