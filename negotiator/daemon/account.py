"""The user that the daemon runs as: its rights, its limit on open files, and the name that follows from it."""

import os
import pwd
import re
import resource
from collections.abc import Iterator
from contextlib import contextmanager

from negotiator.config.config import Config, ConfigError


def condor_ids(config: Config) -> tuple[int, int] | None:
    """The user and group ids of CONDOR_IDS, else of the user `condor`, if there is one."""
    if text := os.environ.get("CONDOR_IDS") or config.text("CONDOR_IDS"):
        if not (found := re.fullmatch(r"([0-9]{1,9})\.([0-9]{1,9})", text)):
            raise ConfigError.of("CONDOR_IDS", text, "must be <uid>.<gid>, in numbers")
        return int(found[1]), int(found[2])
    try:
        user = pwd.getpwnam("condor")
    except KeyError:
        return None
    return user.pw_uid, user.pw_gid


def become_condor_user(config: Config) -> None:
    """Started by root, run with the condor user's effective ids, as stock does. Root stays at hand to read keys."""
    if os.geteuid() != 0:
        return
    if not (ids := condor_ids(config)):
        raise ConfigError("CONDOR_IDS is not set and there is no user condor: one of them must own the daemon's files")
    uid, gid = ids
    names = [user.pw_name for user in pwd.getpwall() if user.pw_uid == uid]
    os.setgroups(os.getgrouplist(names[0], gid) if names else [gid])
    os.setegid(gid)
    os.seteuid(uid)


@contextmanager
def as_root() -> Iterator[None]:
    """Root's rights, if root started us. They reach every thread, so keep the block short and free of `await`."""
    ordinary = os.geteuid()
    os.seteuid(os.getuid())
    try:
        yield
    finally:
        os.seteuid(ordinary)


def limit_descriptors(most: int) -> None:
    """MAX_FILE_DESCRIPTORS. Without root's rights the hard limit is as far as it goes, as in stock."""
    if not most:
        return
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    try:
        with as_root():
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, max(most, hard)))
    except (OSError, ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def daemon_name(config: Config) -> str:
    """The host's name, for root and the condor user; `name@host` for a given name or another user."""
    host, given = config.text("FULL_HOSTNAME") or "", config.text("NEGOTIATOR_NAME")
    if given is None:
        ids = condor_ids(config)
        is_pools_own = os.getuid() == 0 or (ids is not None and os.getuid() == ids[0])
        return host if is_pools_own else f"{config.text('USERNAME')}@{host}"
    if given.lower() in (host.lower(), host.lower().partition(".")[0]):
        return host
    return given if "@" in given else f"{given}@{host}"
