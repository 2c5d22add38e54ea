"""How questions and answers travel between the `negotiator` command and the daemon. Both ends are here."""

from collections.abc import AsyncGenerator, AsyncIterator
from enum import IntEnum

from negotiator.insight.errors import Unavailable, Unknown
from negotiator.insight.jobs import Job
from negotiator.insight.questions import AboutGroup, AboutSubmitter, Question
from negotiator.planning.values.snapshot import JobId
from protocol.ad import Ad
from protocol.errors import Malformed
from protocol.transport.stream import Reader, Stream
from protocol.values import WireValue

_PIECE_BYTES = 1 << 20


class _Reply(IntEnum):
    """Each message of an answer starts with one of these."""

    END = 0
    PIECE = 1
    UNKNOWN = 2
    UNAVAILABLE = 3


def encode_question(question: Question) -> list[WireValue]:
    match question:
        case AboutSubmitter(name):
            return ["submitter", name]
        case AboutGroup(name):
            return ["group", name]
    return ["job", *question.id, question.schedd or "", question.ad or Ad()]


def decode_question(message: Reader) -> Question:
    match message.string():
        case "submitter":
            return AboutSubmitter(message.string())
        case "group":
            return AboutGroup(message.string())
        case "job":
            return Job(JobId(message.integer(), message.integer()), message.string() or None, message.ad() or None)
    raise Malformed("the question is about neither a job, a submitter nor a group")


async def send_answer(stream: Stream, pieces: AsyncGenerator[bytes, None]) -> None:
    try:
        async for piece in pieces:
            for start in range(0, len(piece), _PIECE_BYTES):
                await stream.send(_Reply.PIECE, piece[start : start + _PIECE_BYTES])
    except (Unknown, Unavailable) as error:
        await stream.send(_Reply.UNKNOWN if isinstance(error, Unknown) else _Reply.UNAVAILABLE, str(error))
    else:
        await stream.send(_Reply.END)
    finally:
        await pieces.aclose()


async def receive_answer(stream: Stream) -> AsyncIterator[bytes]:
    while True:
        message = await stream.receive()
        match message.integer():
            case _Reply.END:
                return
            case _Reply.PIECE:
                yield message.raw(message.remaining)
            case _Reply.UNKNOWN:
                raise Unknown(message.string())
            case _Reply.UNAVAILABLE:
                raise Unavailable(message.string())
            case other:
                raise Malformed(f"the negotiator sent {other} in place of an answer")
