"""Keeps the web server where NEGOTIATOR_HTTP_ADDRESS says, or off. A failure to listen never stops a cycle."""

import asyncio

import structlog

from negotiator.daemon.insight.service import Insight
from negotiator.daemon.state import State
from negotiator.web.address import KNOB, HttpAddress

_LOOK_SECONDS = 1

log = structlog.get_logger()


async def follow_http_address(state: State, insight: Insight) -> None:
    failed: HttpAddress | None = None
    while True:
        if address := state.settings.http_address:
            try:
                await _serve(address, state, insight)
                failed = None
                continue
            except OSError as error:
                if address != failed:
                    log.error(f"ERROR: {KNOB} = {address}: cannot listen there, and will keep trying: {error.strerror}")
                failed = address
        await asyncio.sleep(_LOOK_SECONDS)


async def _serve(address: HttpAddress, state: State, insight: Insight) -> None:
    """Until the knob changes."""
    from negotiator.web.server import serving  # Most pools never pay for loading aiohttp.

    async with serving(address, insight) as bound:
        log.info(f"Serving the status page at http://{bound}/, to anyone who can reach it")
        while state.settings.http_address == address:
            await asyncio.sleep(_LOOK_SECONDS)
    log.info(f"No longer serving http://{bound}/")
