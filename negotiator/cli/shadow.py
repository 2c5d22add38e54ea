"""`negotiator shadow`: watches a pool, and hands out nothing."""

import asyncio
import contextlib
import math
import signal
import time
from collections.abc import Coroutine
from dataclasses import asdict
from typing import Annotated

import typer

from negotiator.cli.answers import print_tables
from negotiator.cli.reports import HtmlOption, write_report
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
from negotiator.insight.answers import Status
from negotiator.insight.errors import Unavailable
from negotiator.lab.progress import Progress
from negotiator.matching.table import Tables
from negotiator.planning import planner
from negotiator.survey import report as reporting
from negotiator.survey.client import PoolClient
from negotiator.survey.shadow import Shadow
from negotiator.survey.surveyor import Surveyor
from protocol.commands import Command
from protocol.errors import ProtocolError


def shadow(
    interval: Annotated[float, typer.Option(min=0.5, max=86400, metavar="SECONDS", help="Between two snapshots.")] = 60,
    seconds: Annotated[
        float | None, typer.Option(min=0, metavar="SECONDS", help="By default until interrupted.")
    ] = None,
    pool: PoolOption = None,
    negotiator: NegotiatorOption = None,
    timeout: TimeoutOption = USUAL_TIMEOUT,
    as_json: JsonOption = False,
    html: HtmlOption = None,
) -> None:
    """Watch a pool under any negotiator, and report shares, broken caps, idle cores and jobs that overtook others.

    It needs READ only, and changes nothing. Ctrl-C ends it with a report.

    Exits with 0 if nothing was found, 1 if something was, and 2 if the pool could not be watched.
    """
    client, watched = PoolClient(pool, timeout, warn), Shadow(interval)
    surveyor = Surveyor(client, negotiator, lambda _: None)
    with progress() as tell:
        asyncio.run(
            _until_interrupted(
                _watch(client, surveyor, watched, interval, math.inf if seconds is None else seconds, tell)
            )
        )
    if not (watched.snapshots and surveyor.negotiator):
        raise Unavailable("interrupted before the first snapshot")
    report = watched.report(surveyor.negotiator.name)
    if as_json:
        print_json(asdict(report))
    else:
        for line in reporting.summary(report):
            out.print(line, soft_wrap=True)
        print_tables(reporting.tables(report))
    if html:
        write_report(html, reporting.page(report))
    if report.found:
        raise typer.Exit(NOT_MET)


async def _until_interrupted(work: Coroutine[None, None, None]) -> None:
    task = asyncio.create_task(work)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN or number != signal.SIGHUP:  # Under nohup, a hang-up is no end.
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    with contextlib.suppress(asyncio.CancelledError):
        await task


async def _watch(
    client: PoolClient, surveyor: Surveyor, watched: Shadow, interval: float, seconds: float, tell: Progress
) -> None:
    tables, began, last_trouble = Tables(), time.monotonic(), ""
    while True:
        tell(f"Watching the pool: {watched.snapshots} snapshots")
        due = time.monotonic() + interval
        try:
            survey = await surveyor.survey()
            plan = planner.plan(survey.snapshot, survey.policy.without_preemption(), tables)
            surveyor.matchmaker.finish(plan)
            watched.add(time.time(), survey, plan, await _reserved(client, surveyor) if plan.grants else ())
            trouble = f"a schedd's jobs are missing: {survey.failures[0]}" if survey.failures else ""
        except (ProtocolError, Unavailable) as error:
            if not watched.snapshots:
                raise
            watched.failed_snapshots += 1
            trouble = f"no snapshots until the collector answers: {error}"
        if trouble and not last_trouble:
            warn(trouble)
        last_trouble = trouble
        if max(due, time.monotonic()) > began + seconds:
            return
        await asyncio.sleep(due - time.monotonic())


async def _reserved(client: PoolClient, surveyor: Surveyor) -> list[str]:
    """The slots that our own negotiator keeps idle on purpose."""
    with contextlib.suppress(ProtocolError, Unavailable):
        if surveyor.negotiator and surveyor.negotiator.is_ours:
            status = await client.ask(surveyor.negotiator, Status, Command.GET_CYCLE_STATUS)
            return [each.slot for each in status.reservations]
    return []
