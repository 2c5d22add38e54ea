"""The commands that tools and other daemons send us, each at stock's permission level."""

from collections.abc import Callable

from negotiator.daemon.ads.publisher import Publisher
from negotiator.daemon.commands import control
from negotiator.daemon.commands.changes import Changes
from negotiator.daemon.commands.config_changes import ConfigChanges
from negotiator.daemon.commands.config_values import ConfigValues
from negotiator.daemon.commands.fetch_log import fetch_log
from negotiator.daemon.commands.queries import Queries
from negotiator.daemon.state import State
from negotiator.daemon.timer import CycleTimer
from protocol.commands import Command, Level
from protocol.server import CommandServer


def register(
    server: CommandServer, state: State, publisher: Publisher, timer: CycleTimer, on_signal: Callable[[int], None]
) -> None:
    Changes(state).register(server)
    Queries(state, publisher.negotiator_ad).register(server)
    ConfigValues(state).register(server)
    ConfigChanges(state).register(server)
    control.register(server, timer, on_signal)
    server.register(Command.DC_FETCH_LOG, Level.ADMINISTRATOR, lambda stream: fetch_log(stream, state.settings.config))
