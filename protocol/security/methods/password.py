"""PASSWORD: both sides hold the pool's password."""

import hmac

from protocol.errors import Refused
from protocol.security.methods import Attempt, challenge
from protocol.security.methods.challenge import Secret
from protocol.security.sessions import Credential
from protocol.security.settings import Settings


def can_verify(settings: Settings) -> bool:
    return bool(settings.keyring.password())


def challenge_key(password: bytes) -> bytes:
    return hmac.digest(challenge.SEED, password, "sha1")


def _secret(attempt: Attempt, name: str) -> Secret | None:
    password = attempt.settings.keyring.password()
    return Secret(challenge_key(password), Credential(name)) if password else None


async def prove(attempt: Attempt) -> Credential:
    return await challenge.prove(attempt, _secret(attempt, challenge.pool_user(attempt)))


async def verify(attempt: Attempt) -> Credential:
    def secret_for(name: str, _: str) -> Secret:
        secret = _secret(attempt, name)
        if not secret or name.partition("@")[0] not in ("condor", "condor_pool"):
            raise Refused("the pool's password vouches only for the pool's own user")
        return secret

    return await challenge.verify(attempt, secret_for, with_token=False)
