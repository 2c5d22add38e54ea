"""Keeps our ads at the collectors, apart from the cycle, so that a silent collector holds up no match."""

import asyncio
import contextlib
import itertools
import time
from collections.abc import Callable

import structlog

from negotiator.daemon.identity import SelfMonitor, description
from negotiator.daemon.state import State
from negotiator.matching.single.evaluate import evaluate
from protocol.ad import Ad, literal
from protocol.collector import Collectors
from protocol.commands import Command
from protocol.errors import ProtocolError
from protocol.private import ADMIN_CAPABILITY
from protocol.server import CommandServer
from protocol.transport.stream import deadline

DO_NOT_RESTART = 99

_RETRY_SECONDS = 20
_WITHDRAWAL_SECONDS = 3

log = structlog.get_logger()


class Publisher:
    def __init__(
        self, state: State, server: CommandServer, collectors: Collectors, stop: Callable[[str, int], None]
    ) -> None:
        self.collectors = collectors
        self._state, self._server, self._stop = state, server, stop
        self._monitor = SelfMonitor()
        self._wake = asyncio.Event()
        self._update_due = 0.0
        self._accounting_due = False
        self._negotiator_updates, self._accounting_updates = itertools.count(1), itertools.count(1)

    def update_soon(self) -> None:
        self._update_due = 0.0
        self._wake.set()

    def cycle_ended(self) -> None:
        settings = self._state.settings.daemon
        self._accounting_due = settings.advertise_accounting
        if settings.update_after_cycle:
            self._update_due = 0.0
        self._wake.set()

    def negotiator_ad(self) -> Ad:
        state, security = self._state, self._server.security
        own = Ad.of(
            description(state.settings.config, self._server.address)
            | self._monitor.attributes()
            | state.figures.attributes(state.settings.daemon.cycles_published),
            MyType="Negotiator",
            Name=state.name,
            MonitorSelfSecuritySessions=len(security.accepted) + len(security.initiated),
        )
        return Ad(state.settings.daemon.attributes).updated(own).updated(self._times())

    async def run(self) -> None:
        while True:
            self._wake.clear()
            try:
                await self._send_what_is_due()
            except ProtocolError as error:
                log.warning(f"Failed to update the collector: {error}")
                self._update_due = min(self._update_due, time.monotonic() + _RETRY_SECONDS)
            except Exception:
                log.exception("Failed to update the collector after an internal error")
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(self._update_due - time.monotonic()):
                    await self._wake.wait()

    async def withdraw(self) -> None:
        name = literal(self._state.name)
        negotiator = Ad.of(MyType="Query", TargetType="Negotiator", Name=self._state.name)
        accounting = Ad.of(MyType="Query", TargetType="Accounting")
        try:
            async with deadline(_WITHDRAWAL_SECONDS, "the collectors"):
                ours = {"Requirements": f"Name == {name}"}
                await self.collectors.update(Command.INVALIDATE_NEGOTIATOR_ADS, negotiator.updated(ours))
                ours = {"Requirements": f"NegotiatorName == {name}"}
                await self.collectors.update(Command.INVALIDATE_ACCOUNTING_ADS, accounting.updated(ours))
        except ProtocolError as error:
            log.warning(f"Failed to withdraw our ads: {error}")
        self.collectors.close()

    async def _send_what_is_due(self) -> None:
        if time.monotonic() >= self._update_due:
            self._update_due = time.monotonic() + self._state.settings.daemon.update_interval
            if self._server.address:
                await self._send_negotiator_ad()
        if self._accounting_due:
            self._accounting_due = False
            stamp = self._times().updated(Ad.of(UpdateSequenceNumber=next(self._accounting_updates)))
            ads = [ad.updated(stamp) for ad in self._state.accounting_ads.for_collector(self._state.name)]
            await self.collectors.update_each(Command.UPDATE_ACCOUNTING_AD, ads)

    async def _send_negotiator_ad(self) -> None:
        ad = self.negotiator_ad().updated(Ad.of(UpdateSequenceNumber=next(self._negotiator_updates)))
        for condition in self._state.settings.daemon.shutdown_conditions:
            if evaluate(condition, ad, now=int(time.time())) is True:
                self._stop(f'The DaemonShutdown expression "{condition}" evaluated to TRUE', DO_NOT_RESTART)
        if capability := self._server.admin_capability():
            ad = ad.updated({ADMIN_CAPABILITY: literal(capability)})
        await self.collectors.update(Command.UPDATE_NEGOTIATOR_AD, ad)

    def _times(self) -> Ad:
        return Ad.of(DaemonStartTime=int(self._state.started), DaemonLastReconfigTime=int(self._state.reconfigured))
