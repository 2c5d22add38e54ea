"""FS: the client makes a directory that the server names, and its owner is the client."""

import os
import pwd
import secrets
import stat
from contextlib import suppress

from protocol.errors import Refused
from protocol.security.methods import Attempt
from protocol.security.sessions import Credential
from protocol.security.settings import Settings


def user_name(uid: int) -> str | None:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return None


def can_verify(settings: Settings) -> bool:
    return True


def _binding(host_and_port: str, endpoint: str | None) -> str:
    """The server as the client sees it. In the directory's name, it stops a server from relaying the proof."""
    return f"{host_and_port}?sock={endpoint}" if endpoint else host_and_port


async def prove(attempt: Attempt) -> Credential:
    stream = attempt.stream
    path = (await stream.receive()).string()
    suffix = _binding(stream.peer.address.host_and_port, attempt.server.parameter("sock")) if path[-1:] == "_" else ""
    made = False
    if stream.same_host and os.path.basename(path).startswith("FS_") and "/" not in suffix:
        with suppress(OSError, ValueError):
            os.mkdir(path + suffix, 0o700)
            made = True
    try:
        await stream.send(0 if made else -1, *([suffix] if made and suffix else []))
        verdict = (await stream.receive()).integer()
    finally:
        if made:
            with suppress(OSError):
                os.rmdir(path + suffix)
    if verdict != 0 or not made:
        raise Refused("we share no directory with the server")
    return Credential()


async def verify(attempt: Attempt) -> Credential:
    stream, local = attempt.stream, attempt.server
    directory = attempt.settings.knobs.text("FS_LOCAL_DIR") or "/tmp"
    path = f"{directory}/FS_{local.host}_{local.port}_{secrets.token_hex(8)}_"
    await stream.send(path)
    reply = await stream.receive()
    made = reply.integer() == 0
    suffix = reply.string() if reply.remaining else ""
    names_us = suffix in ("", local.host_and_port, _binding(local.host_and_port, local.parameter("sock")))
    uid = _owner(path + suffix) if made and names_us else None
    if uid == 0 and attempt.settings.root_is_condor:
        uid = os.geteuid()
    user = None if uid is None else user_name(uid)
    await stream.send(0 if user else -1)
    if not user:
        raise Refused(f"the client made no private directory in {directory}, as a user that this host knows")
    return Credential(attempt.settings.qualified(user), name=user)


def _owner(path: str) -> int | None:
    """Who made the directory, provided that nobody else can have moved it there."""
    try:
        status = os.lstat(path)
    except OSError:
        return None
    private = stat.S_ISDIR(status.st_mode) and status.st_mode & 0o777 == 0o700 and status.st_nlink <= 2
    return status.st_uid if private else None
