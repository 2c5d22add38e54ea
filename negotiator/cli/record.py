"""`negotiator record`: the inputs of a cycle, as a file."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from negotiator.cli.terminal import (
    NOT_MET,
    USUAL_TIMEOUT,
    JsonOption,
    NegotiatorOption,
    PoolOption,
    TimeoutOption,
    out,
    print_json,
    progress,
    warn,
)
from negotiator.insight.recording import writer
from negotiator.insight.recording.format import MOST_BYTES, VERSION
from negotiator.insight.recording.knobs import policy_knobs
from negotiator.insight.recording.reader import RecordingError
from negotiator.lab.progress import Progress
from negotiator.survey.client import PoolClient
from negotiator.survey.surveyor import Survey, Surveyor
from protocol.commands import Command


def record(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", dir_okay=False, help="Where to save it.")],
    from_pool: Annotated[
        bool,
        typer.Option(
            "--from-pool", help="Build it from read-only queries, for a pool that runs HTCondor's own negotiator."
        ),
    ] = False,
    pool: PoolOption = None,
    negotiator: NegotiatorOption = None,
    timeout: TimeoutOption = USUAL_TIMEOUT,
    as_json: JsonOption = False,
) -> None:
    """Save the last cycle's slots, requests, priorities and policy, without secrets, for `negotiator replay`.

    Exits with 1 if --from-pool had to leave out a schedd's jobs; with 2, leaving FILE as it was, on any other failure.
    """
    if output.exists() and not output.is_file():
        raise typer.BadParameter(f"{output} is not a regular file")
    with progress() as tell:
        pool_client = PoolClient(pool, timeout, warn)
        surveyed = asyncio.run(Surveyor(pool_client, negotiator, tell).survey()) if from_pool else None
        size = asyncio.run(_save(_written(surveyed) if surveyed else _received(pool_client, negotiator), output, tell))
    failures = surveyed.failures if surveyed else []
    for failure in failures:
        warn(f"a schedd's jobs are missing: {failure}")
    if as_json:
        print_json({"file": str(output), "bytes": size, "version": VERSION, "failures": failures})
    else:
        out.print(f"Wrote {output}, {size:,} bytes.", soft_wrap=True)
    if failures:
        raise typer.Exit(NOT_MET)


async def _received(pool_client: PoolClient, name: str | None) -> AsyncIterator[bytes]:
    async for piece in pool_client.pieces(await pool_client.our_negotiator(name), Command.GET_RECORDING):
        yield piece


async def _written(surveyed: Survey) -> AsyncIterator[bytes]:
    for part in writer.write(surveyed.snapshot, policy_knobs(surveyed.config), live=None):
        yield part.encode()


async def _save(pieces: AsyncIterator[bytes], output: Path, tell: Progress) -> int:
    unfinished = output.with_name(f".{output.name}.{os.getpid()}")
    try:
        with unfinished.open("xb") as file:
            async for piece in pieces:
                file.write(piece)
                if (size := file.tell()) > MOST_BYTES:
                    raise RecordingError(f"the recording would be larger than {MOST_BYTES:,} bytes")
                if size >> 20 != (size - len(piece)) >> 20:
                    tell(f"Writing the recording: {size >> 20} MiB")
        return unfinished.replace(output).stat().st_size
    except OSError as error:
        raise RecordingError(f"cannot write {output}: {error.strerror}") from None
    finally:
        with suppress(OSError):
            unfinished.unlink()
