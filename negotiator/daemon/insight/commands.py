"""The commands behind `negotiator why`, `status` and `record`. Whoever may read the pool's ads may send them."""

from collections.abc import AsyncGenerator

from negotiator.daemon.insight.service import Insight
from negotiator.daemon.insight.wire import decode_question, send_answer
from negotiator.insight.answers import as_json
from protocol.commands import Command, Level
from protocol.server import CommandServer
from protocol.transport.stream import Stream


def register(server: CommandServer, insight: Insight) -> None:
    async def why(stream: Stream) -> AsyncGenerator[bytes, None]:
        yield as_json(await insight.explain(decode_question(await stream.receive()))).encode()

    async def status() -> AsyncGenerator[bytes, None]:
        yield as_json(await insight.status()).encode()

    server.register(Command.EXPLAIN, Level.READ, lambda stream: send_answer(stream, why(stream)))
    server.register(Command.GET_CYCLE_STATUS, Level.READ, lambda stream: send_answer(stream, status()))
    server.register(Command.GET_RECORDING, Level.READ, lambda stream: send_answer(stream, insight.recording()))
