"""The three messages by which PASSWORD and IDTOKENS prove a shared secret, both ways, without sending it."""

import hmac
import os
from collections.abc import Callable
from dataclasses import dataclass, field

from protocol.errors import Refused
from protocol.security.methods import Attempt
from protocol.security.sessions import Credential
from protocol.transport.peer import parse_version
from protocol.values import Reader, WireValue

SEED = bytes.fromhex(
    "3e4a502047d5f4e5dc7c69bb5210cbb6167add8084f7dd9ef3ad2cca71d283dd114a4fbb7b1ee90adfa862c44304de54"
    "73a3172f735c2cbb6e775b5d40d39face873182523f9252b623be0d4b167a3a8040cacfee9ee3da02c0abbf4d9d8b11f"
    "89004c943923ce5d9508bb3f04bc66a3fa20a13a416c5e6f4e0d3187d45fc78335c5e485db2c5a3717970cc26e7b6b9d"
    "1965b47a67df77a31f22f08a6c0ba57097a21a9ca7c60424f72739ab5cb915a4185bd109828e35e42108ab851c08a3df"
    "fde0e3b06f3d3938cdad6df6ef9a6f6dc2cb74f0228512eb7a3d6823010684b015c12ac3014c4f9f938e384dad1e3bd7"
    "45ff8c141fd70b465ba8af5d1b98b4b1"
)
_NONCE_SIZE = 256


@dataclass(frozen=True, slots=True)
class Secret:
    key: bytes = field(repr=False)
    credential: Credential  # the client, if it proves to know the key


def pool_user(attempt: Attempt) -> str:
    """The name of whoever holds the pool's secret."""
    if parse_version(attempt.their_ad.string("RemoteVersion")) >= (23, 9):
        return "condor@password"
    return f"condor_pool@{attempt.settings.knobs.text('SEC_PASSWORD_DOMAIN') or attempt.settings.uid_domain}"


def server_proof(key: bytes, client: str, server: str, client_nonce: bytes, server_nonce: bytes) -> bytes:
    names = f"{client} {server}\0".encode(errors="surrogateescape")
    return hmac.digest(key, names + client_nonce + server_nonce, "sha1")


def client_proof(key: bytes, client: str, server_nonce: bytes) -> bytes:
    return hmac.digest(key, f"{client}\0".encode(errors="surrogateescape") + server_nonce, "sha1")


def _sized(*fields: str | bytes) -> list[WireValue]:
    values: list[WireValue] = []
    for value in fields:
        values += len(value.encode(errors="surrogateescape") if isinstance(value, str) else value), value
    return values


def _name(reader: Reader) -> str:
    reader.integer()
    return reader.string()


def _block(reader: Reader) -> bytes:
    return reader.raw(reader.integer())


async def prove(attempt: Attempt, secret: Secret | None, token: str | None = None) -> Credential:
    """The client's side. Without a secret the messages are still exchanged, empty."""
    stream = attempt.stream
    name, nonce = (secret.credential.identity, os.urandom(_NONCE_SIZE)) if secret else ("", b"")
    await stream.send(0 if secret else -1, *_sized(name), *([] if token is None else [token]), *_sized(nonce))
    reply = await stream.receive()
    if reply.integer() == 0 and secret:
        _, server, _, their_nonce, proof = _name(reply), _name(reply), _block(reply), _block(reply), _block(reply)
        if hmac.compare_digest(proof, server_proof(secret.key, name, server, nonce, their_nonce)):
            await stream.send(0, *_sized(name, their_nonce, client_proof(secret.key, name, their_nonce)))
            return Credential(server)
    await stream.send(-1, *_sized("", b"", b""))
    raise Refused("the server does not accept our secret" if secret else "we have no secret that the server knows")


async def verify(attempt: Attempt, secret_for: Callable[[str, str], Secret], with_token: bool) -> Credential:
    """The server's side. `secret_for` gets the client's name and token, and may refuse them."""
    stream = attempt.stream
    hello = await stream.receive()
    try:
        if hello.integer() != 0:
            raise Refused("the client has no secret that we know")
        name, token, their_nonce = _name(hello), hello.string() if with_token else "", _block(hello)
        if len(their_nonce) != _NONCE_SIZE:
            raise Refused("the client's nonce has the wrong length")
        secret = secret_for(name, token)
    except Refused:
        await stream.send(-1, *_sized("", "", b"", b"", b""))
        await stream.receive()
        raise
    server, nonce = pool_user(attempt), os.urandom(_NONCE_SIZE)
    proof = server_proof(secret.key, name, server, their_nonce, nonce)
    await stream.send(0, *_sized(name, server, their_nonce, nonce, proof))
    answer = await stream.receive()
    if answer.integer() == 0:
        _, _, proof = _name(answer), _block(answer), _block(answer)
        if hmac.compare_digest(proof, client_proof(secret.key, name, nonce)):
            return secret.credential
    raise Refused("the client's secret is not ours")
