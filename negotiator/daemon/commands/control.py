"""Commands that start a cycle, or that stand for a signal."""

import signal
from collections.abc import Callable

import structlog

from negotiator.daemon.timer import CycleTimer
from protocol.commands import Command, Level
from protocol.server import CommandServer, Handler
from protocol.transport.stream import Stream

_AS_SIGNALS = {
    Command.DC_RECONFIG: signal.SIGHUP,
    Command.DC_RECONFIG_FULL: signal.SIGHUP,
    Command.DC_OFF_GRACEFUL: signal.SIGTERM,
    Command.DC_OFF_PEACEFUL: signal.SIGTERM,
    Command.DC_OFF_FORCE: signal.SIGTERM,
    Command.DC_OFF_FAST: signal.SIGQUIT,
}

log = structlog.get_logger()


def register(server: CommandServer, timer: CycleTimer, on_signal: Callable[[int], None]) -> None:
    async def reschedule(stream: Stream) -> None:
        log.debug(f"{stream.peer} asks for a cycle")
        timer.request()

    async def raise_signal(stream: Stream) -> None:
        on_signal((await stream.receive()).integer())

    async def choose_manner(stream: Stream) -> None:
        log.debug("A negotiator runs no jobs, so a peaceful shutdown is the same as any other")

    def as_signal(command: Command) -> Handler:
        async def handle(stream: Stream) -> None:
            log.info(f"Got {command.name} from {stream.peer}")
            on_signal(_AS_SIGNALS[command])

        return handle

    server.register(Command.RESCHEDULE, (Level.DAEMON, Level.ADVERTISE_SCHEDD, Level.ADMINISTRATOR), reschedule)
    server.register(Command.DC_RAISESIGNAL, Level.DAEMON, raise_signal)
    for command in (Command.DC_SET_PEACEFUL_SHUTDOWN, Command.DC_SET_FORCE_SHUTDOWN):
        server.register(command, Level.ADMINISTRATOR, choose_manner)
    for command in _AS_SIGNALS:
        server.register(command, Level.ADMINISTRATOR, as_signal(command))
