"""Reads the configuration through the pool's own `condor_config_val`, so that its syntax and defaults apply."""

import contextlib
import os
import re
import secrets
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from negotiator.config.config import Config, ConfigError, Origin

SUBSYSTEM = "NEGOTIATOR"

_TOOL = "condor_config_val"
_TIMEOUT = 120
# A value runs on to the line that gives its place. One that takes several lines from a macro has no other mark.
_SETTING = re.compile(
    r"^(?P<name>[^\s#]\S*) (?:= ?(?P<value>(?s:.*?))|@=end(?P<lines>(?s:.*?))\n@end)"
    r"\n # at: (?P<place>.*)\n # raw: ?(?P<raw>.*(?:\n #  .*)*)(?:\n # default: (?P<default>.*(?:\n #  .*)*))?",
    re.MULTILINE,
)
_SEPARATOR = "EXACT_NEGOTIATOR_END_OF_VALUE"


@dataclass(frozen=True, slots=True)
class ConfigSource:
    """The configuration as one program sees it. Every call reads the files anew."""

    tool: Path
    local_name: str | None = None
    subsystem: str = SUBSYSTEM

    @classmethod
    def find(cls, local_name: str | None = None, subsystem: str = SUBSYSTEM) -> "ConfigSource":
        for directory in _tool_directories():
            if tool := shutil.which(_TOOL, path=directory):
                return cls(Path(tool).absolute(), local_name, subsystem)
        raise ConfigError(f"{_TOOL} is neither in $(BIN) nor on PATH: install HTCondor, or set RELEASE_DIR")

    def load(self, overrides: Mapping[str, str] | None = None) -> Config:
        """`overrides` may use macros, and count as if they stood after the files."""
        config = parse_dump(
            self._ask(["-dump", "-expand", "-verbose"], overrides or {}), self.local_name, self.subsystem
        )
        # A dump indents a value of several lines anew and drops its blank lines, so those are asked for by name.
        names = [name for name, value in config.items() if "\n" in value]
        if not names:
            return config
        mark = secrets.token_hex(16)
        arguments = [argument for name in names for argument in (name, _SEPARATOR)]
        values = self._ask(arguments, {**(overrides or {}), _SEPARATOR: mark}).split(f"{mark}\n")
        return config.overridden(dict(zip(names, values, strict=False)))

    def _ask(self, arguments: list[str], overrides: Mapping[str, str]) -> str:
        local_name = ["-local-name", self.local_name] if self.local_name else []
        command = [str(self.tool), "-subsystem", self.subsystem, *local_name, *arguments]
        result = _run(command, {f"_CONDOR_{name}": value for name, value in overrides.items()})
        if result.returncode:
            raise ConfigError(" ".join((result.stderr or result.stdout).split()))
        return result.stdout


def parse_dump(dump: str, local_name: str | None, subsystem: str = SUBSYSTEM) -> Config:
    """A setting with our prefix also stands without it. The local name's prefix wins over the subsystem's."""
    listed = list(_SETTING.finditer(dump))
    prefixes = ["", *(f"{prefix}.".upper() for prefix in (subsystem, local_name) if prefix)]
    values: dict[str, str] = {}
    origins = {}
    for prefix in prefixes:
        for setting in listed:
            if setting["name"].upper().startswith(prefix):
                name = setting["name"][len(prefix) :]
                values.pop(name, None)
                values[name] = setting["value"] or setting["lines"] or ""
                raw, default = (text and text.replace("\n # ", "\n") for text in setting.group("raw", "default"))
                origins[name] = Origin(setting["place"], raw, default)
    return Config(values, origins)


def _tool_directories() -> Iterator[str]:
    """Where the pool's tools may be: beside the master that started us, in $(BIN), or on PATH."""
    with contextlib.suppress(OSError):
        parent = Path(f"/proc/{os.getppid()}/exe").readlink()
        if parent.name == "condor_master":
            yield str(parent.parent.parent / "bin")
    # The bindings get a child process too, because they exit on a syntax error.
    bindings = [sys.executable, "-P", "-c", "import htcondor2; print(htcondor2.param.get('BIN', ''))"]
    answer = _run([_TOOL, "BIN"] if shutil.which(_TOOL) else bindings, {})
    yield answer.stdout.strip()
    yield os.environ.get("PATH", "")
    if answer.returncode:
        raise ConfigError(" ".join(answer.stderr.split()))


def _run(command: list[str], variables: dict[str, str]) -> "subprocess.CompletedProcess[str]":
    # As the real user: a daemon that root started reads files that the condor user may not.
    user, group = (os.getuid(), os.getgid()) if os.geteuid() != os.getuid() else (None, None)
    try:
        return subprocess.run(
            command,
            env=os.environ | variables,
            capture_output=True,
            encoding="utf-8",
            errors="surrogateescape",
            timeout=_TIMEOUT,
            user=user,
            group=group,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ConfigError(f"cannot read the configuration: {error}") from error
