"""`negotiator status`: the last cycle by group and submitter."""

import asyncio
from dataclasses import asdict

from negotiator.cli.answers import print_tables
from negotiator.cli.terminal import (
    USUAL_TIMEOUT,
    JsonOption,
    NegotiatorOption,
    PoolOption,
    TimeoutOption,
    err,
    out,
    print_json,
    warn,
)
from negotiator.insight.answers import Status
from negotiator.insight.tables import cycle_line, status_tables
from negotiator.survey.client import PoolClient
from protocol.commands import Command


def status(
    pool: PoolOption = None,
    negotiator: NegotiatorOption = None,
    timeout: TimeoutOption = USUAL_TIMEOUT,
    as_json: JsonOption = False,
) -> None:
    """Show the last cycle for each group and submitter: demand, entitlement, held, granted, and what binds it.

    Amounts are in slot weight, and waiting is in jobs. Exits with 2 if the negotiator could not be asked.
    """
    with err.status("Asking the negotiator"):
        answer = asyncio.run(_ask(PoolClient(pool, timeout, warn), negotiator))
    if as_json:
        print_json(asdict(answer))
    else:
        out.print(cycle_line(answer.cycles[0]), soft_wrap=True)
        print_tables(status_tables(answer))


async def _ask(pool_client: PoolClient, name: str | None) -> Status:
    return await pool_client.ask(await pool_client.our_negotiator(name), Status, Command.GET_CYCLE_STATUS)
