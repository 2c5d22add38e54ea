"""Reads the configuration through the pool's own `condor_config_val`, so that its syntax and defaults apply."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from negotiator.config.config import Config, ConfigError

SUBSYSTEM = "NEGOTIATOR"

_TOOL = "condor_config_val"
_TIMEOUT = 120
_SETTING = re.compile(r"^([^\s#]\S*) (?:= ?(.*)|@=(\w+)\n((?s:.*?))^@\3)$", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class ConfigSource:
    """The configuration as one negotiator sees it. Every call reads the files anew."""

    tool: Path
    local_name: str | None = None

    @classmethod
    def find(cls, local_name: str | None = None) -> "ConfigSource":
        for directory in _tool_directories():
            if tool := shutil.which(_TOOL, path=directory):
                return cls(Path(tool).absolute(), local_name)
        raise ConfigError(f"{_TOOL} is neither in $(BIN) nor on PATH: install HTCondor, or set RELEASE_DIR")

    def load(self) -> Config:
        dumped = parse_dump(self._ask("-dump", "-expand"))
        return Config(dumped).overridden(self._prefixed(dumped))

    def version(self) -> tuple[str, str]:
        """The `$CondorVersion: ... $` and `$CondorPlatform: ... $` strings of the pool's release."""
        version, platform = self._ask("-version").splitlines()[:2]
        return version, platform

    def _prefixed(self, dumped: Mapping[str, str]) -> dict[str, str]:
        """Settings made for this daemon alone, without their prefix. The local name's come last, and win."""
        prefixes = [f"{prefix}.".upper() for prefix in (SUBSYSTEM, self.local_name) if prefix]
        return {
            name[len(prefix) :]: value
            for prefix in prefixes
            for name, value in dumped.items()
            if name.upper().startswith(prefix)
        }

    def _ask(self, *arguments: str) -> str:
        local_name = ["-local-name", self.local_name] if self.local_name else []
        result = _run(str(self.tool), "-subsystem", SUBSYSTEM, *local_name, *arguments)
        if result.returncode:
            raise ConfigError(" ".join((result.stderr or result.stdout).split()))
        return result.stdout


def parse_dump(dump: str) -> dict[str, str]:
    """The settings in the output of `condor_config_val -dump`."""
    return {found[1]: found[2] or found[4] or "" for found in _SETTING.finditer(dump)}


def _tool_directories() -> Iterator[str]:
    """Where the pool's tools may be: beside the master that started us, in $(BIN), or on PATH."""
    parent = Path(os.path.realpath(f"/proc/{os.getppid()}/exe"))
    if parent.name == "condor_master":
        yield str(parent.parent.parent / "bin")
    # In a child process, because the bindings exit on a syntax error.
    bindings = _run(sys.executable, "-c", "import htcondor2; print(htcondor2.param.get('BIN', ''))")
    yield bindings.stdout.strip()
    yield os.environ.get("PATH", "")
    if bindings.returncode:
        raise ConfigError(" ".join(bindings.stderr.split()))


def _run(*command: str) -> "subprocess.CompletedProcess[str]":
    try:
        return subprocess.run(
            command, capture_output=True, encoding="utf-8", errors="surrogateescape", timeout=_TIMEOUT, check=False
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ConfigError(f"cannot read the configuration: {error}") from error
