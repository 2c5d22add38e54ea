"""`negotiatord`: from the command line to a running daemon, and its exit status."""

# ruff: noqa: E402

import asyncio
import contextlib
import gc
import os
import signal
import sys
import time
from pathlib import Path

# Before numpy loads: we use no linear algebra, and its idle threads would cost time and memory.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
# structlog would load this for coloured tracebacks, which a log file has no use for.
sys.modules["rich"] = None  # type: ignore[assignment]
# Until `Garbage` takes over. Loading modules leaves none.
gc.disable()

import structlog

from negotiator.accounting.journal import JournalError
from negotiator.config.config import Config, ConfigError
from negotiator.config.fallbacks import read_with_fallbacks
from negotiator.config.loader import ConfigSource
from negotiator.config.logs import STANDARD_ERROR, LogFileSettings, LogSettings, log_settings_from
from negotiator.daemon.account import become_condor_user, limit_descriptors
from negotiator.daemon.flags import Flags, parse_flags
from negotiator.daemon.logs import Logs
from negotiator.daemon.service import SIGNALS, Daemon
from negotiator.daemon.settings import Settings
from protocol.errors import ProtocolError, SettingError
from protocol.inherit import take_inheritance
from protocol.transport.peer import OUR_VERSION

FAILED = 4
"""Stock's status for a fatal error. The master starts us again after a pause."""

_SWITCH_SECONDS = 0.0005

log = structlog.get_logger()


def main() -> None:
    flags = parse_flags(sys.argv[1:])
    if flags.version:
        print(OUR_VERSION)
    elif flags.kill_file:
        _kill(flags.kill_file)
    else:
        # Until the daemon can act on them, signals wait, as they do under the master.
        signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
        status = _run(flags)
        log.info(f"**** negotiatord (condor_NEGOTIATOR) pid {os.getpid()} EXITING WITH STATUS {status}")
        # A plan may still be running in its thread, and nobody is waiting for it.
        os._exit(status)


def _run(flags: Flags) -> int:
    logs, logs_to_file = Logs(), False
    try:
        inheritance = take_inheritance(os.environ)
        source, config = _configure(flags)
        logs.reconfigure(_first_log_settings(config), starting=True)
        logs_to_file = (config.text("NEGOTIATOR_LOG") or STANDARD_ERROR) != STANDARD_ERROR
        _announce(flags)
        settings = Settings.read(config)
        limit_descriptors(settings.daemon.most_descriptors)
        daemon = Daemon(flags, source, settings, logs, inheritance)
        if flags.background and not inheritance:
            _detach()
        # While a plan is made, a command waits this long for the interpreter after each of its system calls.
        sys.setswitchinterval(_SWITCH_SECONDS)
        return asyncio.new_event_loop().run_until_complete(daemon.run())
    except (ConfigError, SettingError, JournalError, ProtocolError, OSError) as error:
        log.error(f"ERROR: {error}")
        if logs_to_file and not flags.quiet:
            print(f"negotiatord: {error}", file=sys.stderr)
    except Exception:
        log.exception("ERROR: The daemon failed")
    return FAILED


def _configure(flags: Flags) -> tuple[ConfigSource, Config]:
    """Read the configuration, take on the condor user's ids, and make the folders that flags ask for."""
    if flags.config_file:
        os.environ["CONDOR_CONFIG"] = flags.config_file
    source = ConfigSource.find(flags.local_name)
    config = source.load()
    become_condor_user(config)
    folders = {"LOG": flags.log_directory} if flags.log_directory else {}
    if flags.dynamic:
        suffix = f"{config.text('IP_ADDRESS')}-{os.getpid()}"
        folders = {knob: f"{folders.get(knob) or config.text(knob)}.{suffix}" for knob in ("LOG", "SPOOL")}
    for knob, folder in folders.items():
        Path(folder).mkdir(exist_ok=True)
        os.environ[f"_CONDOR_{knob}"] = folder
    return source, flags.applied_to(source.load() if folders else config)


def _first_log_settings(config: Config) -> LogSettings:
    """A mistake in the log's own knobs must be logged too: under the master, standard error leads nowhere."""
    try:
        return read_with_fallbacks(config, log_settings_from)[0]
    except ConfigError:
        return LogSettings(LogFileSettings(config.text("NEGOTIATOR_LOG") or STANDARD_ERROR))


def _announce(flags: Flags) -> None:
    log.info("*" * 54)
    log.info("** negotiatord (CONDOR_NEGOTIATOR) STARTING UP")
    log.info(f"** {sys.argv[0]}")
    log.info(f"** Configuration: subsystem:NEGOTIATOR local:{flags.local_name or '<NONE>'} class:DAEMON")
    log.info(f"** {OUR_VERSION}")
    log.info(f"** PID = {os.getpid()} RealUID = {os.getuid()}")
    log.info("*" * 54)


def _detach() -> None:
    if os.fork():
        os._exit(0)
    os.setsid()
    with open(os.devnull, "r+b") as nothing:
        for descriptor in range(3):
            os.dup2(nothing.fileno(), descriptor)


def _kill(pid_file: Path) -> None:
    """Ask the daemon named in a `-pidfile` to stop, and wait until it has."""
    try:
        pid = int(pid_file.read_text())
        if pid <= 0:
            raise ValueError(f"{pid} is no process id")
        os.kill(pid, signal.SIGTERM)
    except (OSError, ValueError) as error:
        sys.exit(f"negotiatord: cannot stop the daemon in {pid_file}: {error}")
    with contextlib.suppress(ProcessLookupError):
        while pid_file.exists():
            os.kill(pid, 0)
            time.sleep(0.1)
