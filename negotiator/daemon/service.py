"""The running daemon: it starts the parts, runs cycles, takes new configurations and stops."""

import asyncio
import os
import signal
import time
from collections.abc import Coroutine

import structlog

from negotiator.accounting.accountant import Accountant
from negotiator.accounting.journal import Journal
from negotiator.config.config import ConfigError
from negotiator.config.daemon import DaemonSettings
from negotiator.config.loader import ConfigSource
from negotiator.daemon import commands, master
from negotiator.daemon.account import as_root, daemon_name
from negotiator.daemon.ads.publisher import Publisher
from negotiator.daemon.cycle.runner import CycleRunner
from negotiator.daemon.flags import Flags
from negotiator.daemon.garbage import Garbage
from negotiator.daemon.insight.commands import register as register_insight
from negotiator.daemon.insight.service import Insight
from negotiator.daemon.insight.web import follow_http_address
from negotiator.daemon.listening import Listening
from negotiator.daemon.logs import Logs
from negotiator.daemon.settings import Settings
from negotiator.daemon.state import State
from negotiator.daemon.timer import CycleTimer
from negotiator.insight.cycle import FinishedCycle
from negotiator.matching.language import dialect
from protocol.client import Client
from protocol.collector import Collectors
from protocol.errors import ProtocolError, SettingError, TooOld
from protocol.inherit import Inheritance
from protocol.security import Security
from protocol.server import CommandServer

SIGNALS = (signal.SIGHUP, signal.SIGTERM, signal.SIGINT, signal.SIGQUIT)

_SECONDS_TO_UNWIND = 2
_SECONDS_TO_LOOK_AGAIN = 3600

log = structlog.get_logger()


class Daemon:
    def __init__(
        self, flags: Flags, source: ConfigSource, settings: Settings, logs: Logs, inheritance: Inheritance | None
    ) -> None:
        _require_collector(settings)
        self._flags, self._source, self._logs, self._inheritance = flags, source, logs, inheritance
        self._security = Security(settings.config.text, as_root)
        if inheritance:
            self._security.inherit(inheritance)
        self._server = CommandServer(self._security)
        self._client = Client(self._security, self._server)
        self.state = State(daemon_name(settings.config), settings, _open_accountant(settings))
        self._timer = CycleTimer(settings.daemon.timing)
        self._runner = CycleRunner(
            self._client, self.state.accountant, self.state.name, self._refill_ended, self._timer.request
        )
        self._collectors = self._collectors_for(settings.daemon)
        self._publisher = Publisher(self.state, self._server, self._collectors, self.stop)
        self._listening = Listening(self._server, self.state, self._publisher.update_soon)
        self._insight = Insight(self.state, self._runner.with_whole_ads, self._client)
        self._reconfig_wanted = asyncio.Event()
        self._stopping = asyncio.Event()
        self._status = 0
        self._garbage = Garbage()
        self._warned: set[str] = set()

    async def run(self) -> int:
        """Serve until told to stop, and return the exit status."""
        self._apply(self.state.settings)
        commands.register(self._server, self.state, self._publisher, self._timer, self.on_signal)
        register_insight(self._server, self._insight)
        self._listening.open(self._flags, self._inheritance)
        for number in SIGNALS:
            asyncio.get_running_loop().add_signal_handler(number, self.on_signal, number)
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        if self._flags.pid_file:
            self._flags.pid_file.write_text(f"{os.getpid()}\n")
        await self._until_stopped(self._duties())
        await self._close()
        return self._status

    async def _until_stopped(self, duties: list[Coroutine[None, None, None]]) -> None:
        """A duty ends only to stop the daemon, or by a fault, which is raised."""
        tasks = [*map(asyncio.create_task, duties), asyncio.create_task(self._stopping.wait())]
        ended, running = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in running:
            task.cancel()
        await asyncio.wait(running, timeout=_SECONDS_TO_UNWIND)
        for task in ended:
            task.result()

    def stop(self, reason: str, status: int = 0) -> None:
        if not self._stopping.is_set():
            log.info(reason)
            self._status = status
            self._stopping.set()

    def on_signal(self, number: int) -> None:
        if number == signal.SIGHUP:
            log.info("Got SIGHUP.  Re-reading config files.")
            self._reconfig_wanted.set()
        elif number in SIGNALS:
            manner = "fast" if number == signal.SIGQUIT else "graceful"
            self.stop(f"Got {signal.Signals(number).name}. Performing {manner} shutdown.")
        else:
            log.warning(f"Ignoring signal {number}")

    def _duties(self) -> list[Coroutine[None, None, None]]:
        duties = [self._listening.follow_address(), self._publisher.run(), self._follow_config(), self._negotiate()]
        duties += [follow_http_address(self.state, self._insight), self._follow_host_names()]
        if not self._flags.one_cycle:
            duties.append(self._runner.refills.run())
        if self._inheritance:
            duties.append(master.keep_alive(self._client, self._inheritance, self.state))
            duties.append(master.watch(self._inheritance, self.stop))
        if self._flags.run_minutes is not None:
            duties.append(self._stop_after(self._flags.run_minutes))
        return duties

    async def _follow_host_names(self) -> None:
        """A host that ALLOW_* or DENY_* names may move to another address."""
        while True:
            await asyncio.sleep(self.state.settings.daemon.dns_refresh or _SECONDS_TO_LOOK_AGAIN)
            if self.state.settings.daemon.dns_refresh:
                await asyncio.to_thread(self._security.settings.look_up_hosts_again)

    async def _stop_after(self, minutes: float) -> None:
        await asyncio.sleep(60 * minutes)
        self.stop("The time given with -r is over. Performing graceful shutdown.")

    async def _negotiate(self) -> None:
        while True:
            await self._timer.wait()
            if self.state.settings.daemon.read_config_before_cycle:
                log.info("Re-reading config.")
                await self._reconfigure()
            self._timer.started(time.monotonic())
            await self._one_cycle()
            await asyncio.sleep(self.state.settings.daemon.pause_after_cycle)
            self._timer.ended(time.monotonic())
            if self._flags.one_cycle:
                await self._runner.refills.follow_up()
                return self.stop("Ran the one cycle that -z asks for.", 1)
            self._garbage.plan_ended()

    async def _one_cycle(self) -> None:
        settings = self.state.settings
        try:
            self.state.record(await self._runner.run(self._publisher.negotiator_ad()))
            self._publisher.cycle_ended()
        except TooOld:
            raise  # No later cycle would fare better, so the daemon exits with this message.
        except ProtocolError as error:
            log.error(f"Aborting negotiation cycle: {error}")
        except Exception:
            log.exception("Aborting negotiation cycle after an internal error")
        self._insight.cycle_ended(settings)

    def _refill_ended(self, refill: FinishedCycle) -> None:
        self._insight.refill_ended(refill)
        self._garbage.plan_ended(is_cycle=False)

    async def _follow_config(self) -> None:
        while await self._reconfig_wanted.wait():
            self._reconfig_wanted.clear()
            if await self._reconfigure():
                self.state.reconfigured = time.time()
                self._publisher.update_soon()
                log.info("The new configuration is in effect")

    async def _reconfigure(self) -> bool:
        try:
            config = await asyncio.to_thread(self._source.load, dict(self.state.runtime_config))
            settings = Settings.read(self._flags.applied_to(config))
            _require_collector(settings)
            self._switch_logs_and_security(settings)
            self._apply(settings)
        except (ConfigError, SettingError) as error:
            log.error(f"ERROR: Keeping the old configuration, because the new one is wrong: {error}")
        except Exception:
            log.exception("ERROR: Keeping the old configuration after an internal error")
        else:
            return True
        return False

    def _switch_logs_and_security(self, settings: Settings) -> None:
        """Both or neither: each can find a mistake only by trying."""
        self._logs.reconfigure(settings.logs)
        try:
            self._security.reconfigure(settings.config.text)
        except SettingError:
            self._logs.reconfigure(self.state.settings.logs)
            raise

    def _collectors_for(self, settings: DaemonSettings) -> Collectors:
        return Collectors(self._client, settings.collectors, settings.timeout, settings.query_timeout)

    def _apply(self, settings: Settings) -> None:
        old, new, accountant = self.state.settings.daemon, settings.daemon, self.state.accountant
        if (old.collectors, old.timeout, old.query_timeout) != (new.collectors, new.timeout, new.query_timeout):
            self._collectors.close()
            self._collectors = self._publisher.collectors = self._collectors_for(new)
        dialect.use(settings.policy.dialect)
        self._runner.reconfigure(settings.cycle, settings.policy, self._collectors)
        self.state.settings = settings
        self._timer.reconfigure(new.timing)
        accountant.journal.max_size = new.journal_size
        accountant.ledger.reconfigure(settings.rules)
        warnings = settings.warnings(self._security.settings.knobs.warnings)
        if new.journal != accountant.journal.path:
            warnings.append(f"the accountant's file changes to {new.journal} at the next restart")
        if (name := daemon_name(settings.config)) != self.state.name:
            warnings.append(f"the negotiator's name changes to {name} at the next restart")
        for warning in warnings:
            if warning not in self._warned:
                log.warning(f"WARNING: {warning}")
        self._warned = set(warnings)

    async def _close(self) -> None:
        self._listening.close()
        self.state.accountant.save()
        self.state.accountant.journal.close()
        await self._publisher.withdraw()
        await self._runner.close()
        if self._flags.pid_file:
            self._flags.pid_file.unlink(missing_ok=True)


def _require_collector(settings: Settings) -> None:
    if not settings.daemon.collectors:
        raise ConfigError("COLLECTOR_HOST is not set")


def _open_accountant(settings: Settings) -> Accountant:
    """As in stock, the time since the last run is charged to those who held slots then."""
    journal = Journal(settings.daemon.journal, settings.daemon.journal_size)
    if journal.dropped_lines:
        log.warning(f"WARNING: Dropped an unfinished write of {journal.dropped_lines} lines from {journal.path}")
    accountant = Accountant(journal, settings.rules)
    accountant.ledger.decay(time.time())
    accountant.save()
    return accountant
