"""What a child owes condor_master: signs of life, and not to outlive it."""

import asyncio
import os
import time
from collections.abc import Callable

import structlog

from negotiator.daemon.state import State
from protocol.client import Client
from protocol.commands import Command
from protocol.errors import ProtocolError
from protocol.inherit import Inheritance

_CHECK_SECONDS = 1
_SEND_TIMEOUT = 20

log = structlog.get_logger()


async def keep_alive(client: Client, master: Inheritance, state: State) -> None:
    """Report three times within the timeout that the master was last told, and at once when that changes."""
    told, due = 0, 0.0
    while True:
        timeout = state.settings.daemon.not_responding_timeout
        if timeout != told or time.monotonic() >= due:
            told, due = timeout, time.monotonic() + timeout / 3
            try:
                alive = (os.getpid(), timeout, 0.0)
                await client.tell(master.parent_address, Command.DC_CHILDALIVE, *alive, timeout=_SEND_TIMEOUT)
                log.debug(f"Told the master that we are alive, for {timeout} s")
            except ProtocolError as error:
                log.warning(f"Failed to tell the master that we are alive: {error}")
                due = min(due, time.monotonic() + _SEND_TIMEOUT)
        await asyncio.sleep(_CHECK_SECONDS)


async def watch(master: Inheritance, stop: Callable[[str], None]) -> None:
    """A wrapper script may stand between us, so this asks after the master and not after our parent."""
    while os.path.exists(f"/proc/{master.parent_pid}") or os.getppid() == master.parent_pid:
        await asyncio.sleep(_CHECK_SECONDS)
    stop(f"Our parent process (pid {master.parent_pid}) went away; shutting down fast")
