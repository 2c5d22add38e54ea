"""Typed access to the configuration, and to the secret files that it names."""

import errno
import os
import re
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from protocol.commands import Level
from protocol.errors import SettingError, SettingWarning

Lookup = Callable[[str], str | None]
AsRoot = Callable[[], AbstractContextManager[None]]
"""Gives root's rights for a block, where the process has them: to read keys, and to bind ports below 1024."""

_TRUE = ("true", "t", "yes", "1")
_FALSE = ("false", "f", "no", "0")


def split_list(text: str | None) -> list[str]:
    return (text or "").replace(",", " ").split()


@dataclass(frozen=True, slots=True)
class Knobs:
    lookup: Lookup
    as_root: AsRoot = nullcontext
    warnings: list[SettingWarning] = field(default_factory=list)
    """Mistakes that the readers of these knobs have passed over, as stock does."""

    def warn(self, knob: str, text: str) -> None:
        self.warnings.append(SettingWarning(knob, text))

    def text(self, name: str) -> str:
        return (self.lookup(name) or "").strip()

    def flag(self, name: str, default: bool) -> bool:
        value = self.text(name)
        if not value:
            return default
        if value.lower() in (*_TRUE, *_FALSE):
            return value.lower() in _TRUE
        result = _evaluate(value)
        if type(result) not in (bool, int, float):
            raise SettingError(f"{name} must be true or false, not {value!r}")
        return bool(result)

    def is_off(self, name: str) -> bool:
        """For a knob that may also be `auto`."""
        return self.text(name).lower() in _FALSE

    def integer(self, name: str, default: int) -> int:
        value = self.text(name)
        if not value:
            return default
        number = int(value) if re.fullmatch("-?[0-9]{1,18}", value) else _evaluate(value)
        if not isinstance(number, int | float) or type(number) not in (int, float) or not abs(number) < 2**63:
            raise SettingError(f"{name} must be a number, not {value!r}")
        return int(number)

    def name_for(self, level: Level, *patterns: str) -> str:
        """The knob that speaks for `level`: the first one set, from its own through those it falls back to."""
        chain = [level.name]
        if level.name.startswith("ADVERTISE_"):
            chain.append("DAEMON")
        if chain[-1] == "DAEMON" and self.flag("LEGACY_ALLOW_SEMANTICS", False):
            chain.append("WRITE")
        names = [pattern.format(link) for link in [*chain, "DEFAULT"] for pattern in patterns]
        return next(filter(self.text, names), names[-1])

    def read_secret(self, path: Path) -> bytes:
        """A key or token file. One that others can read is no secret, and stock daemons refuse it too."""
        with self.as_root(), open(path, "rb") as file:
            if os.fstat(file.fileno()).st_mode & 0o077:
                raise PermissionError(errno.EACCES, "it is open to group or others; chmod it to 0600", str(path))
            return file.read()

    def secrets_in(self, directory: str) -> list[Path]:
        """The files of a directory of keys or tokens, in order, less editors' and packagers' leftovers."""
        try:
            with self.as_root():
                names = sorted(os.listdir(directory)) if directory else []
        except OSError:
            return []
        return [Path(directory, name) for name in names if not self.is_leftover(name)]

    def is_leftover(self, file_name: str) -> bool:
        pattern = self.text("LOCAL_CONFIG_DIR_EXCLUDE_REGEXP")
        return bool(pattern and re.search(pattern, file_name))


def _evaluate(expression: str) -> object:
    import classad2  # Slow to load, and nearly every value is a plain word or number.

    try:
        return classad2.ExprTree(expression).eval()
    except (classad2.ClassAdException, UnicodeError):
        return None
