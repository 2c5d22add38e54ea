"""Puts the commands together. Only the one that is called is loaded, because each needs other large libraries."""

import io
import keyword
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

import typer

from negotiator.cli.terminal import COULD_NOT_RUN, NOT_MET, complain
from negotiator.config.config import ConfigError
from negotiator.insight.errors import InsightError, Unknown
from negotiator.insight.tables import printable
from negotiator.lab.errors import LabError, ToolError
from protocol.errors import ProtocolError, SettingError

COMMANDS = {
    "demo": "Start a throwaway pool, run several users' jobs, and show who got what.",
    "ab": "Run a scenario on stock's negotiator and on ours, side by side.",
    "simulate": "Run a scenario on a pool in memory, over days if need be.",
    "import": "Make a scenario of a real pool's machines, policy and job history.",
    "shadow": "Watch a pool, change nothing, and hold it against this negotiator's promises.",
    "check-config": "Check a configuration, and show its group tree.",
    "why": "Say why a job is idle, or why it got its slot.",
    "status": "Show the last cycle for each group and submitter.",
    "record": "Save the last cycle's inputs, without secrets.",
    "replay": "Plan a recorded cycle again, under other knobs.",
}
"""Each is the function of that name, in the module of that name."""


def _application(arguments: Sequence[str]) -> typer.Typer:
    app = typer.Typer(
        help="Try, question and compare exact-negotiator. The daemon itself is `negotiatord`.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode="markdown",
    )
    called = next((argument for argument in arguments if not argument.startswith("-")), None)
    for command, summary in COMMANDS.items():
        name = command.replace("-", "_") + "_" * keyword.iskeyword(command)
        function = getattr(import_module(f"negotiator.cli.{name}"), name) if command == called else _only_listed
        app.command(command, short_help=summary)(function)
    return app


def _only_listed() -> None:
    raise AssertionError("a command that was not named cannot run")


def main() -> None:
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # An ASCII locale cannot show an accent.
    try:
        _application(sys.argv[1:])()
    except (LabError, ConfigError) as error:
        logs = [] if isinstance(error, ToolError) else getattr(error, "__notes__", [])
        complain("\n".join([*logs, f"negotiator: {error}"]).lstrip())
        sys.exit(COULD_NOT_RUN)
    except (InsightError, ProtocolError, SettingError) as error:
        complain(printable(f"negotiator: {error}"))
        sys.exit(NOT_MET if isinstance(error, Unknown) else COULD_NOT_RUN)
