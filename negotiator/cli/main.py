"""Puts the commands together."""

import signal
import sys

import typer

from negotiator.cli.ab import ab
from negotiator.cli.check_config import check_config
from negotiator.cli.demo import demo
from negotiator.cli.record import record
from negotiator.cli.replay import replay
from negotiator.cli.simulate import simulate
from negotiator.cli.status import status
from negotiator.cli.terminal import COULD_NOT_RUN, NOT_MET, complain
from negotiator.cli.why import why
from negotiator.config.config import ConfigError
from negotiator.insight.questions import Unavailable, Unknown
from negotiator.insight.recording.reader import RecordingError
from negotiator.insight.tables import printable
from negotiator.lab.errors import LabError, ToolError
from protocol.errors import ProtocolError, SettingError

app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode="markdown"
)


@app.callback()
def overview() -> None:
    """Try, question and compare exact-negotiator. The daemon itself is `negotiatord`."""


app.command()(demo)
app.command()(ab)
app.command()(simulate)
app.command()(check_config)
app.command()(why)
app.command()(status)
app.command()(record)
app.command()(replay)


def main() -> None:
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app()
    except (LabError, ConfigError) as error:
        logs = [] if isinstance(error, ToolError) else getattr(error, "__notes__", [])
        complain("\n".join([*logs, f"negotiator: {error}"]).lstrip())
        sys.exit(COULD_NOT_RUN)
    except (Unknown, Unavailable, RecordingError, ProtocolError, SettingError) as error:
        complain(printable(f"negotiator: {error}"))
        sys.exit(NOT_MET if isinstance(error, Unknown) else COULD_NOT_RUN)
