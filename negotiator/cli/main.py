"""Puts the commands together."""

import signal
import sys

import typer

from negotiator.cli.ab import ab
from negotiator.cli.check_config import check_config
from negotiator.cli.demo import demo
from negotiator.cli.terminal import COULD_NOT_RUN, complain
from negotiator.config.config import ConfigError
from negotiator.lab.errors import LabError, ToolError

app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode="markdown"
)


@app.callback()
def overview() -> None:
    """Try, question and compare exact-negotiator. The daemon itself is `negotiatord`."""


app.command()(demo)
app.command()(ab)
app.command()(check_config)


def main() -> None:
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app()
    except (LabError, ConfigError) as error:
        logs = [] if isinstance(error, ToolError) else getattr(error, "__notes__", [])
        complain("\n".join([*logs, f"negotiator: {error}"]).lstrip())
        sys.exit(COULD_NOT_RUN)
