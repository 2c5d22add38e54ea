"""Commands with which `condor_config_val` reads the configuration that is in effect."""

import re
from itertools import groupby

from negotiator.config.config import Config, Origin
from negotiator.daemon.state import State
from protocol.ad import Ad
from protocol.commands import Command, Level
from protocol.server import CommandServer
from protocol.transport.peer import OUR_VERSION
from protocol.transport.stream import Stream
from protocol.values import WireValue

_SUMMARY = ".*|.summary"
_LONGEST_PATTERN = 200
_MOST_REPEATS = _MOST_GROUPS = 2


class ConfigValues:
    def __init__(self, state: State) -> None:
        self._state = state

    def register(self, server: CommandServer) -> None:
        server.register(Command.CONFIG_VAL, Level.READ, self._value)
        server.register(Command.DC_CONFIG_VAL, Level.READ, self._value_or_listing)

    async def _value(self, stream: Stream) -> None:
        name = (await stream.receive()).string()
        await stream.send(self._state.settings.as_written.text(name) or "Not defined")

    async def _value_or_listing(self, stream: Stream) -> None:
        name, config = (await stream.receive()).string(), self._state.settings.as_written
        await stream.send(*(_listing(config, name) if name.startswith("?") else _details(config, name)))


def _details(config: Config, name: str) -> list[WireValue]:
    value, origin = config.text(name), config.origin(name)
    if value is None and origin is None:
        return [None]
    origin = origin or Origin("<Default>", value or "", value)
    return [value or "", f"{name.upper()} = {origin.raw}", origin.place, origin.default, "0"]


def _listing(config: Config, request: str) -> list[WireValue]:
    kind, _, pattern = request.partition(":")
    names = [name for name, _ in config.items()]
    if kind == "?stats":
        return ["0", Ad.of(Macros=len(names))]
    if kind != "?names":
        return [f"!error:unsup:1: '{request}' is not supported"]
    if pattern.startswith(_SUMMARY):
        return _summary(config, names)
    try:
        matcher = _compile(pattern)
    except (re.error, OverflowError) as error:
        return [f"!error:regex:0: {error}"]
    return [name for name in names if matcher.search(name)] or [""]


def _compile(pattern: str) -> re.Pattern[str]:
    """Anyone who may read can send a pattern, so those that could backtrack for long are refused."""
    is_costly = (
        len(pattern) > _LONGEST_PATTERN
        or len(re.findall(r"[*+?{]", pattern)) > _MOST_REPEATS
        or pattern.count("(") > _MOST_GROUPS
        or re.search(r"\)[*+{]|\(\?", pattern)
    )
    if is_costly:
        raise re.error("the pattern is too complex; use at most two repeats and two groups, and repeat no group")
    return re.compile(pattern, re.IGNORECASE)


def _summary(config: Config, names: list[str]) -> list[WireValue]:
    """The names that differ from their defaults, under the file that sets each."""
    origins = ((config.origin(name), name) for name in names)
    changed = sorted(
        (origin.place.partition(", line")[0], name)
        for origin, name in origins
        if origin and origin.raw != origin.default and origin.place != "<Default>"
    )
    lines: list[WireValue] = [f"#{config.text('LOCALNAME') or 'NEGOTIATOR'} {OUR_VERSION}"]
    for file, settings in groupby(changed, key=lambda setting: setting[0]):
        lines += [f"#{file}", *(name for _, name in settings)]
    return lines
