"""IDTOKENS: a token's signature is the shared secret. The client holds it; the server computes it again."""

import hmac
import math
import secrets
import time
from typing import Any

import jwt

from protocol.commands import Level
from protocol.errors import Refused
from protocol.security.keys import derive
from protocol.security.knobs import split_list
from protocol.security.methods import Attempt, challenge
from protocol.security.methods.challenge import Secret
from protocol.security.sessions import Credential
from protocol.security.settings import Settings


def can_verify(settings: Settings) -> bool:
    return bool(settings.keyring.signing_keys())


def _jwt_key(signing_key: bytes) -> bytes:
    return derive(signing_key, info=b"master jwt")


def sign(claims: dict[str, Any], key_name: str, signing_key: bytes) -> str:
    return jwt.encode(claims, _jwt_key(signing_key), "HS256", headers={"kid": key_name, "typ": None})


def challenge_key(unsigned: str, signature: bytes) -> bytes:
    return derive(signature, challenge.SEED + unsigned.encode(), b"master ka")


def _parse(token: str) -> tuple[str, dict[str, Any], bytes]:
    """The name of the key, the claims and the signature."""
    try:
        parts = jwt.api_jwt.decode_complete(token, options={"verify_signature": False})
    except (jwt.PyJWTError, ValueError, RecursionError):
        raise Refused("the token does not parse") from None
    if not isinstance(parts["payload"].get("sub"), str) or parts["payload"].get("cap"):
        raise Refused("the token names no user")
    return parts["header"].get("kid", "POOL"), parts["payload"], parts["signature"]


def _choose(attempt: Attempt) -> str | None:
    """A stored token that the server can check, else a new one if we hold one of its keys."""
    keyring = attempt.settings.keyring
    domain = attempt.their_ad.string("TrustDomain") or ""
    key_names = split_list(attempt.their_ad.string("IssuerKeys")) or ["POOL"]
    for token in keyring.stored_tokens():
        try:
            key_name, claims, _ = _parse(token)
        except Refused:
            continue
        expires = claims.get("exp")
        expired = isinstance(expires, int) and expires <= time.time()
        if key_name in key_names and domain in ("", claims.get("iss")) and not expired:
            return token
    keys = keyring.signing_keys() if domain == keyring.trust_domain else {}
    for key_name in filter(keys.__contains__, key_names):
        now, user = int(time.time()), challenge.pool_user(attempt)
        claims = {"sub": user, "iss": domain, "iat": now, "exp": now + 60, "jti": secrets.token_hex(16)}
        return sign(claims, key_name, keys[key_name])
    return None


async def prove(attempt: Attempt) -> Credential:
    token = _choose(attempt)
    if not token:
        return await challenge.prove(attempt, None, "")
    _, claims, signature = _parse(token)
    unsigned = token.rpartition(".")[0]
    secret = Secret(challenge_key(unsigned, signature), Credential(claims["sub"]))
    return await challenge.prove(attempt, secret, unsigned)


def _scope(claims: dict[str, Any]) -> frozenset[Level]:
    named = [word.removeprefix("condor:/") for word in str(claims.get("scope", "")).split() if word[:8] == "condor:/"]
    if not named:
        return frozenset(Level)
    return frozenset({Level.ALLOW}).union(*(level.implied for level in Level if level.name in named))


async def verify(attempt: Attempt) -> Credential:
    keyring = attempt.settings.keyring

    def secret_for(_: str, unsigned: str) -> Secret:
        key_name, claims, _signature = _parse(unsigned + ".")
        signing_key = keyring.signing_keys().get(key_name)
        if not signing_key:
            raise Refused(f"the token is signed with {key_name[:100]!r}, a key that we do not have")
        if objection := keyring.objection_to(claims):
            raise Refused(f"the token of {claims['sub'][:100]!r} is refused: {objection}")
        signature = hmac.digest(_jwt_key(signing_key), unsigned.encode(), "sha256")
        expires = claims.get("exp", math.inf)
        credential = Credential(claims["sub"], scope=_scope(claims), token_claims=claims, expires=expires)
        return Secret(challenge_key(unsigned, signature), credential)

    return await challenge.verify(attempt, secret_for, with_token=True)
