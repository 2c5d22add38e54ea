"""Reads the files of the user maps that `userMap()` consults, so that a policy or a recording needs none of them."""

import re
from collections.abc import Callable
from pathlib import Path

from negotiator.config.config import Config
from negotiator.config.dialect import MAP_DATA
from negotiator.config.knobs import MAP_NAMES
from protocol.errors import SettingWarning
from protocol.security.knobs import Knobs

_MAP_FILE = "CLASSAD_USER_MAPFILE_"
_INCLUDE = re.compile(r'\s*@include\s+(?:"([^"]+)"|(\S+))')


def with_map_files(config: Config, warn: Callable[[SettingWarning], None] = lambda _: None) -> Config:
    """The configuration in which each map's CLASSAD_USER_MAPDATA_ knob holds all its lines, from whichever source."""
    return config.overridden({MAP_DATA + name: _whole_map(config, name, warn) for name in config.names(MAP_NAMES)})


def source_knob(config: Config, name: str) -> str:
    return _MAP_FILE + name if config.text(_MAP_FILE + name) else MAP_DATA + name


def _whole_map(config: Config, name: str, warn: Callable[[SettingWarning], None]) -> str:
    def read(file: Path) -> str:
        try:
            return file.read_text("utf-8-sig", "surrogateescape")
        except OSError as error:  # As in stock, the file then maps nobody.
            warn(SettingWarning(source_knob(config, name), f"the user map {name} lacks {file}: {error.strerror}"))
            return ""

    def expanded(line: str) -> str:
        found = _INCLUDE.match(line)
        return "\n".join(map(read, _files(folder / (found[1] or found[2]), config))) if found else line

    path, data = config.text(_MAP_FILE + name), config.text(MAP_DATA + name)
    if not path and not data:
        problem = f"neither {_MAP_FILE}{name} nor {MAP_DATA}{name} is set"
        warn(SettingWarning(MAP_NAMES, f"the user map {name} is empty: {problem}"))
    folder = Path(path or ".").parent
    return "\n".join(map(expanded, (read(Path(path)) if path else data or "").split("\n")))


def _files(target: Path, config: Config) -> list[Path]:
    try:
        return sorted(file for file in target.iterdir() if not Knobs(config.text).is_leftover(file.name))
    except OSError:
        return [target]
