"""The command behind `condor_fetchlog`."""

import os
from typing import BinaryIO

from negotiator.config.config import Config
from protocol.transport.stream import Stream

_PLAIN_LOG = 0
_SUCCESS, _UNKNOWN_NAME, _CANNOT_OPEN, _BAD_TYPE = range(4)
_CHUNK = 256 * 1024
_EMPTY_FILE = 666


async def fetch_log(stream: Stream, config: Config) -> None:
    """Send the file `$(NAME_LOG)` for the name `NAME`, or a rotated one for `NAME.old` and the like."""
    request = await stream.receive()
    kind, (name, dot, extension) = request.integer(), request.string().partition(".")
    path = config.text(f"{name}_LOG")
    if kind != _PLAIN_LOG:
        await stream.send(_BAD_TYPE)
    elif path is None or "/" in extension:
        await stream.send(_UNKNOWN_NAME)
    elif not os.path.isfile(path := path + dot + extension) or not os.access(path, os.R_OK, effective_ids=True):
        await stream.send(_CANNOT_OPEN)
    else:
        with open(path, "rb") as file:
            await _send_file(stream, file)


async def _send_file(stream: Stream, file: BinaryIO) -> None:
    """An encrypted stream carries the bytes in messages of a stated size, any other one bare."""
    remaining, encrypted = os.fstat(file.fileno()).st_size, stream.framer.encrypted
    await stream.send(_SUCCESS, remaining, *([_CHUNK] if encrypted else []))
    if not remaining:
        await stream.send(_EMPTY_FILE)
    while chunk := file.read(min(remaining, _CHUNK)):
        await (stream.send(chunk) if encrypted else stream.send_unframed(chunk))
        remaining -= len(chunk)
