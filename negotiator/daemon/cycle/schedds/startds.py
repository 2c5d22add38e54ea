"""Telling machines of their matches: awake ones directly, if the pool wants that, and sleeping ones by their ads."""

import asyncio
import time
from collections.abc import Sequence

import structlog

from negotiator.daemon.cycle.schedds.match_ads import wake_up_ads
from negotiator.daemon.cycle.settings import CycleSettings
from negotiator.planning.values.plan import Match
from protocol.client import Client
from protocol.collector import Collectors
from protocol.commands import Command
from protocol.errors import ProtocolError
from protocol.negotiate import inform_startd

_MOST_AT_ONCE = 64
_HEAD_START_SECONDS = 1
"""How long matches wait for the notices, which go on in the background."""


class Announcer:
    def __init__(self, client: Client, collectors: Collectors, settings: CycleSettings) -> None:
        self._client, self._collectors, self._settings = client, collectors, settings
        self._connections = asyncio.Semaphore(_MOST_AT_ONCE)
        self._notices: set[asyncio.Task[None]] = set()

    async def announce(self, claims: Sequence[tuple[Match, str]]) -> None:
        """Takes each match with its claim string."""
        await self._wake([match for match, _ in claims if match.slot.ad.boolean("Offline")])
        if not self._settings.inform_startd:
            return
        notices = [asyncio.create_task(self._inform(match, claim)) for match, claim in claims if match.slot.claimable]
        for notice in notices:
            self._notices.add(notice)
            notice.add_done_callback(self._notices.discard)
        if notices:
            await asyncio.wait(notices, timeout=_HEAD_START_SECONDS)

    async def _wake(self, matches: list[Match]) -> None:
        ads = (ad for match in matches for ad in wake_up_ads(match.grants, int(time.time())))
        try:
            await self._collectors.update_each(Command.MERGE_STARTD_AD, ads)
        except ProtocolError as error:
            structlog.get_logger().warning(f"      Could not mark offline slots as wanted: {error}")

    async def _inform(self, match: Match, claim_string: str) -> None:
        name, address = match.slot.key
        try:
            async with self._connections:
                await inform_startd(self._client, address, claim_string.split()[0], self._settings.timeout)
        except ProtocolError as error:
            structlog.get_logger().warning(f"      Could not send MATCH_INFO to {name}: {error}")
