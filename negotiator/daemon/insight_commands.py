"""The commands behind `negotiator why`, `status` and `record`. Whoever may read the pool's ads may send them."""

from collections.abc import AsyncIterator, Awaitable, Callable

from negotiator.daemon.insight import Insight
from negotiator.daemon.insight_wire import decode_question, send_answer
from negotiator.insight.answers import as_json
from protocol.commands import Command, Level
from protocol.server import CommandServer
from protocol.stream import Reader, Stream


def register(server: CommandServer, insight: Insight) -> None:
    async def why(question: Reader) -> AsyncIterator[bytes]:
        yield as_json(await insight.explain(decode_question(question))).encode()

    async def status(_: Reader) -> AsyncIterator[bytes]:
        yield as_json(await insight.status()).encode()

    server.register(Command.EXPLAIN, Level.READ, _answering(why))
    server.register(Command.GET_CYCLE_STATUS, Level.READ, _answering(status))
    server.register(Command.GET_RECORDING, Level.READ, _answering(lambda _: insight.recording()))


def _answering(answer: Callable[[Reader], AsyncIterator[bytes]]) -> Callable[[Stream], Awaitable[None]]:
    async def handle(stream: Stream) -> None:
        await send_answer(stream, answer(await stream.receive()))

    return handle
