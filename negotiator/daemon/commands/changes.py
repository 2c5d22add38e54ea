"""Commands that change the accountant's records. A change is on disk before it is logged or answered."""

import math
import time
from collections.abc import Callable
from functools import partial
from typing import Concatenate, ParamSpec

import structlog

from negotiator.accounting import admin
from negotiator.accounting.journal import JournalError
from negotiator.accounting.ledger import Ledger
from negotiator.config.knobs import FACTOR_AUTHORIZATION, MAP_NAMES
from negotiator.daemon.state import State
from protocol.ad import Ad
from protocol.commands import Command, Level
from protocol.server import CommandServer
from protocol.transport.peer import Peer
from protocol.transport.stream import Reader, Stream

_FIRST_TO_READ_FACTOR_REPLIES = (8, 9, 9)
_NOT_SAVED = 5
_P = ParamSpec("_P")

log = structlog.get_logger()


def _real(request: Reader) -> float:
    """A real travels with 31 bits, so 10 arrives as 9.999999993. This is the shortest decimal that it stands for."""
    value = request.real()
    rounded = (float(f"{value:.{digits}g}") for digits in range(1, 11))
    return next((short for short in rounded if math.isclose(short, value, rel_tol=1e-9)), value)


_SETTERS: dict[Command, tuple[str, str, Callable[[Reader], float]]] = {
    Command.SET_PRIORITY: ("Priority", "priority", _real),
    Command.SET_ACCUMUSAGE: ("WeightedAccumulatedUsage", "accumulated usage", _real),
    Command.SET_BEGINTIME: ("BeginUsageTime", "begin usage time", Reader.integer),
    Command.SET_LASTTIME: ("LastUsageTime", "last usage time", Reader.integer),
    Command.SET_CEILING: ("Ceiling", "ceiling", Reader.integer),
    Command.SET_FLOOR: ("Floor", "floor", Reader.integer),
}
_LEASES = {
    Command.MANAGE_CEILING: "Ceiling",
    Command.MANAGE_FLOOR: "Floor",
    Command.MANAGE_PRIORITY_FACTOR: "PriorityFactor",
}


class Changes:
    def __init__(self, state: State) -> None:
        self._state = state

    def register(self, server: CommandServer) -> None:
        for command, setter in _SETTERS.items():
            server.register(command, Level.ADMINISTRATOR, partial(self._set, *setter))
        for command, attribute in _LEASES.items():
            server.register(command, Level.ADMINISTRATOR, partial(self._manage_lease, attribute))
        server.register(Command.RESET_USAGE, Level.ADMINISTRATOR, self._reset_usage)
        server.register(Command.RESET_ALL_USAGE, Level.ADMINISTRATOR, self._reset_all_usage)
        server.register(Command.DELETE_USER, Level.ADMINISTRATOR, self._delete)
        server.register(Command.SET_PRIORITYFACTOR, Level.WRITE, self._set_factor)

    async def _set(self, attribute: str, words: str, read: Callable[[Reader], float], stream: Stream) -> None:
        request = await stream.receive()
        name, value = request.string(), read(request)
        self._make(f"Setting the {words} of {name} to {value}", admin.set_value, name, attribute, value)

    async def _reset_usage(self, stream: Stream) -> None:
        name = (await stream.receive()).string()
        self._make(f"Resetting the usage of {name}", admin.reset_usage, name, time.time())

    async def _reset_all_usage(self, stream: Stream) -> None:
        self._make("Resetting the usage of all users", admin.reset_all_usage, time.time())

    async def _delete(self, stream: Stream) -> None:
        name = (await stream.receive()).string()
        self._make(f"Deleting accountant record of user {name}", admin.delete, name)

    async def _set_factor(self, stream: Stream) -> None:
        request = await stream.receive()
        name, factor = request.string(), _real(request)
        code, error = self._objection(stream.peer, name)
        if error:
            log.warning(f"Refused to set the priority factor of {name}: {error}")
        else:
            story = f"Setting the priority factor of {name} to {factor}"
            error = self._make(story, admin.set_value, name, "PriorityFactor", factor)
        if stream.peer.version >= _FIRST_TO_READ_FACTOR_REPLIES:
            await stream.send(Ad.of(ErrorCode=code or _NOT_SAVED, ErrorString=error) if error else Ad.of(ErrorCode=0))

    def _objection(self, peer: Peer, name: str) -> tuple[int, str]:
        """Stock's code and a reason, if `peer` may not set the factor of `name`."""
        maps = self._state.settings.user_maps
        if peer.holds(Level.ADMINISTRATOR):
            return 0, ""
        if not maps.names:
            return 1, f"{peer.identity} is not an administrator, and {MAP_NAMES} is not set."
        if FACTOR_AUTHORIZATION not in maps.names:
            return 2, f"{peer.identity} is not an administrator, and {MAP_NAMES} lacks {FACTOR_AUTHORIZATION}."
        if not peer.authenticated:
            return 3, "The client is neither an administrator nor authenticated."
        if not maps.may_set_factor(peer.identity, name):
            return 4, f"{peer.identity} is not authorized to set the priority factor of {name}."
        return 0, ""

    async def _manage_lease(self, attribute: str, stream: Stream) -> None:
        request = (await stream.receive()).ad()
        name, action = request.string("Submitter") or "", (request.string("Action") or "").lower()
        value, seconds = request.number(attribute), request.integer("Duration")
        if action == "cancel":
            error = self._make(f"Cancelling the {attribute} lease of {name}", admin.cancel_lease, name, attribute)
        elif action == "set" and value is not None and seconds is not None:
            story = f"Setting the {attribute} of {name} to {value} for {seconds} seconds"
            error = self._make(story, admin.start_lease, name, attribute, value, seconds, time.time())
        else:
            error = f'Action must be "cancel", or "set" with {attribute} and Duration'
        await stream.send(Ad.of(Success=not error, ErrorString=error))

    def _make(
        self, story: str, change: Callable[Concatenate[Ledger, _P], None], *args: _P.args, **kwargs: _P.kwargs
    ) -> str:
        """Make a change and log it. Returns why it was not made, or nothing."""
        try:
            with self._state.accountant.amending() as ledger:
                change(ledger, *args, **kwargs)
        except (admin.RefusedChange, JournalError) as error:
            log.warning(f"Refused: {story}: {error}")
            return str(error)
        log.info(story)
        return ""
