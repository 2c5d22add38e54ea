"""`condor_config_val -rset` and `-set`, which change a knob from the next reconfig on."""

import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

import structlog

from negotiator.config.config import Config, ConfigError
from negotiator.daemon.account import as_root
from negotiator.daemon.state import State
from protocol.commands import Command, Level
from protocol.server import CommandServer
from protocol.transport.peer import Peer
from protocol.transport.stream import Stream

_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.]{0,199}")
_LEVELS = (Level.DAEMON, *(level for level in Level if level not in (Level.ALLOW, Level.CLIENT, Level.DAEMON)))
_DONE, _REFUSED = 0, -1
_INDEX_KNOB = "RUNTIME_CONFIG_ADMIN"

log = structlog.get_logger()


class ConfigChanges:
    def __init__(self, state: State) -> None:
        self._state = state

    def register(self, server: CommandServer) -> None:
        server.register(Command.DC_CONFIG_RUNTIME, _LEVELS, partial(self._serve, "ENABLE_RUNTIME_CONFIG", self._hold))
        server.register(
            Command.DC_CONFIG_PERSIST, _LEVELS, partial(self._serve, "ENABLE_PERSISTENT_CONFIG", self._store)
        )

    async def _serve(self, switch: str, change: Callable[[str, str | None], None], stream: Stream) -> None:
        request, config = await stream.receive(), self._state.settings.config
        name, assignment = request.string(), request.string().strip()
        try:
            if not config.boolean(switch, False):
                raise ConfigError(f"{switch} is false")
            value = _value(name, assignment)
            _authorize(config, stream.peer, name)
            change(name, value)
        except (ConfigError, OSError) as error:
            log.warning(f"WARNING: Refused to let {stream.peer} change {name}: {error}")
            await stream.send(_REFUSED)
        else:
            log.info(f"{stream.peer} changed {name}, from the next reconfig on")
            await stream.send(_DONE)

    def _hold(self, name: str, value: str | None) -> None:
        if value is None:
            self._state.runtime_config.pop(name.upper(), None)
        else:
            self._state.runtime_config[name.upper()] = value

    def _store(self, name: str, value: str | None) -> None:
        """Stock's layout, which `condor_config_val` reads: a file for each knob, and an index of them."""
        config = self._state.settings.config
        if not (folder := config.text("PERSISTENT_CONFIG_DIR")):
            raise ConfigError("PERSISTENT_CONFIG_DIR is not set")
        index = Path(folder, ".config.NEGOTIATOR")
        with as_root():
            listed = index.read_text().partition("=")[2].replace(",", " ").split() if index.exists() else []
            names = [other for other in listed if other.upper() != name.upper()]
            if value is not None:
                _replace(Path(f"{index}.{name}"), f"{name} = {value}\n")
                names.append(name)
            _replace(index, f"{_INDEX_KNOB} = {', '.join(names)}\n")
            if value is None:
                Path(f"{index}.{name}").unlink(missing_ok=True)


def _value(name: str, assignment: str) -> str | None:
    """None for an empty assignment, which withdraws an earlier one."""
    assigned, equals, value = assignment.partition("=")
    is_one_line = assignment.isprintable() and not assignment.endswith("\\")
    if not _NAME.fullmatch(name) or (assignment and not (equals and is_one_line)):
        raise ConfigError("the request is not one line of the form NAME = value")
    if assignment and assigned.strip().upper() != name.upper():
        raise ConfigError("the request names two different knobs")
    return value.strip() if assignment else None


def _authorize(config: Config, peer: Peer, name: str) -> None:
    patterns = (pattern for level in _LEVELS if peer.holds(level) for pattern in _settable(config, level))
    if not any(fnmatchcase(name.upper(), pattern.upper()) for pattern in patterns):
        raise ConfigError("no SETTABLE_ATTRS list of the client's levels names it")


def _settable(config: Config, level: Level) -> list[str]:
    return config.names(f"SETTABLE_ATTRS_{level.name}")


def _replace(path: Path, text: str) -> None:
    draft = Path(f"{path}.tmp")
    draft.unlink(missing_ok=True)
    with draft.open("x", encoding="utf-8") as file:
        file.write(text)
    draft.replace(path)
