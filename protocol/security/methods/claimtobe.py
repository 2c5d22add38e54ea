"""CLAIMTOBE: the client says who it is, and is believed."""

import os

from protocol.errors import Refused
from protocol.security.methods import Attempt
from protocol.security.methods.fs import user_name
from protocol.security.sessions import Credential
from protocol.security.settings import Settings


def can_verify(settings: Settings) -> bool:
    return True


async def prove(attempt: Attempt) -> Credential:
    settings = attempt.settings
    user = settings.knobs.text("SEC_CLAIMTOBE_USER") or user_name(os.geteuid()) or str(os.geteuid())
    await attempt.stream.send(1, settings.qualified(user) if settings.claim_with_domain else user)
    if (await attempt.stream.receive()).integer() != 1:
        raise Refused("the server declined")
    return Credential()


async def verify(attempt: Attempt) -> Credential:
    claim = await attempt.stream.receive()
    if claim.integer() != 1:
        raise Refused("the client gave no name")
    name = claim.string()
    await attempt.stream.send(1)
    return Credential(attempt.settings.qualified(name) if attempt.settings.claim_with_domain else name, name=name)
