"""The command line, which is that of condor_negotiator."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from negotiator.config.config import Config
from negotiator.config.logs import STANDARD_ERROR


@dataclass(frozen=True, slots=True)
class Flags:
    background: bool = False
    terminal: bool = False
    config_file: str | None = None
    log_directory: str | None = None
    log_suffix: str | None = None
    local_name: str | None = None
    name: str | None = None
    port: int | None = None
    sock: str | None = None
    pid_file: Path | None = None
    kill_file: Path | None = None
    run_minutes: float | None = None
    dynamic: bool = False
    quiet: bool = False
    one_cycle: bool = False
    version: bool = False

    def applied_to(self, config: Config) -> Config:
        """`config` with the knobs that flags decide. A local name has a log of its own, unless it is given one."""
        log = config.text("NEGOTIATOR_LOG") or ""
        if self.local_name and not config.text(f"{self.local_name}.NEGOTIATOR_LOG"):
            log = f"{config.text('LOG')}/{''.join(map(str.capitalize, self.local_name.split('_')))}Log"
        if self.log_suffix:
            log += f".{self.log_suffix}"
        changes = {"NEGOTIATOR_LOG": log}
        if self.terminal:
            changes = {"NEGOTIATOR_LOG": STANDARD_ERROR, "NEGOTIATOR_MATCH_LOG": "", "LOG_TO_SYSLOG": "false"}
        return config.overridden(changes | ({"NEGOTIATOR_NAME": self.name} if self.name else {}))


def parse_flags(arguments: Sequence[str]) -> Flags:
    parser = argparse.ArgumentParser("negotiatord", description="A drop-in replacement for condor_negotiator.")
    add = parser.add_argument
    add("-b", "-background", dest="background", action="store_true", help="detach from the terminal")
    add("-f", "-foreground", dest="background", action="store_false", help="do not detach (the default)")
    add("-t", "-termlog", dest="terminal", action="store_true", help="log to standard error")
    add("-c", "-config", dest="config_file", metavar="FILE", help="read FILE in place of $CONDOR_CONFIG")
    add("-l", "-log", dest="log_directory", metavar="DIR", help="use DIR as $(LOG)")
    add("-a", "-append", dest="log_suffix", metavar="SUFFIX", help="append .SUFFIX to the log's name")
    add("-local-name", metavar="NAME", help="prefer knobs that have the prefix NAME.")
    add("-n", "-name", dest="name", help="the name in the Negotiator ad")
    add("-p", "-port", dest="port", type=_port, help="listen on this port, not on the shared one")
    add("-sock", metavar="ID", help="the name to take behind the shared port")
    add("-pidfile", dest="pid_file", type=_path, metavar="FILE", help="write the process id to FILE")
    add("-k", "-kill", dest="kill_file", type=Path, metavar="FILE", help="stop the daemon whose id is in FILE")
    add("-r", "-runfor", dest="run_minutes", type=float, metavar="MINUTES", help="stop after this time")
    add("-d", "-dynamic", dest="dynamic", action="store_true", help="use LOG and SPOOL folders named for this process")
    add("-q", "-quiet", dest="quiet", action="store_true", help="report a failure to start in the log only")
    add("-z", dest="one_cycle", action="store_true", help="run one cycle, then exit with status 1")
    add("-v", "-version", "--version", dest="version", action="store_true", help="print the version")
    return Flags(**vars(parser.parse_args(arguments)))


def _port(text: str) -> int:
    if not 0 <= int(text) < 2**16:
        raise argparse.ArgumentTypeError(f"{text} is not a port")
    return int(text)


def _path(text: str) -> Path:
    return Path(text).absolute()
