"""The whole daemon is killed again and again while an administrator makes changes."""

import asyncio
import random
import signal
import time
from contextlib import suppress
from itertools import count
from pathlib import Path

from integration.administration import journal, records, userprio
from integration.test_accountant import CONFIG, load, start, stop
from integration.wire import TIMEOUT, client_of
from negotiator.accounting import journal_format
from protocol.address import Address
from protocol.commands import Command
from protocol.errors import ProtocolError

KILLS = 200
KILLS_BETWEEN_TAKEOVERS = 40
USERS = [f"user{number}@test" for number in range(10)]


class Administrator:
    """Sets one priority factor after another. condor_userprio takes so long to start that no kill would hit a write."""

    def __init__(self, pool):
        self._client = client_of(pool)
        self._address = Address.parse(f"<{pool.collector}?sock=negotiator>")
        self._factors = count(2)
        self.acknowledged = {}
        self.unanswered = {}
        self.answered = asyncio.Event()

    async def keep_changing(self):
        while True:
            try:
                await self._change()
            except ProtocolError:
                await asyncio.sleep(0.02)

    async def _change(self):
        with await self._client.connect(self._address, Command.SET_PRIORITYFACTOR, timeout=TIMEOUT) as stream:
            factor = next(self._factors)
            user = USERS[factor % len(USERS)]
            self.unanswered = {user: factor}
            await stream.send(user, float(factor))
            assert (await stream.receive()).ad().integer("ErrorCode") == 0
            self.acknowledged[user], self.unanswered = factor, {}
            self.answered.set()


class Killer:
    def __init__(self, pool):
        self._pool, self._random = pool, random.Random(1)
        self._start_up_seconds = 0
        self.administrator = Administrator(pool)
        self.compactions_cut_short = 0

    async def start_and_kill(self, moment):
        leftover = self._new_file()
        daemon = self._pool.spawn("negotiatord", "-f", "-sock", "negotiator")
        self.administrator.answered.clear()
        changes = asyncio.create_task(self.administrator.keep_changing())
        await asyncio.wait_for(moment(), TIMEOUT)
        daemon.kill()
        assert daemon.wait() == -signal.SIGKILL
        await asyncio.sleep(0.01)  # An answer may be on its way.
        changes.cancel()
        with suppress(asyncio.CancelledError):
            await changes
        self.compactions_cut_short += self._new_file() not in (None, leftover)

    async def while_starting(self):
        await asyncio.sleep(self._random.uniform(0, self._start_up_seconds))

    async def while_serving(self):
        began = time.monotonic()
        await self.administrator.answered.wait()
        self._start_up_seconds = time.monotonic() - began
        await asyncio.sleep(self._random.uniform(0, 0.1))

    async def in_the_first_compaction(self):
        """Every start has one. It may be over before it is seen, and then the next one serves."""
        leftover = self._new_file()
        await asyncio.sleep(self._start_up_seconds / 2)
        await self._new_file_other_than(leftover)

    async def in_a_later_compaction(self):
        await self.administrator.answered.wait()
        await self._new_file_other_than(None)
        time.sleep(self._random.choice([0, self._random.uniform(0, 0.002)]))

    async def _new_file_other_than(self, leftover):
        while self._new_file() in (None, leftover):
            await asyncio.sleep(0)

    def _new_file(self):
        """When the file that a compaction writes was last changed, if it is there."""
        with suppress(FileNotFoundError):
            return Path(f"{journal(self._pool)}.tmp").stat().st_mtime_ns
        return None


async def test_no_acknowledged_change_is_lost_in_200_kills_and_stock_can_take_over(make_pool, newest):
    pool = make_pool(newest, negotiator=None, schedds=0, config=f"{CONFIG}MAX_ACCOUNTANT_DATABASE_SIZE = 1")
    killer = Killer(pool)
    moments = [killer.while_serving, killer.while_starting, killer.in_a_later_compaction]
    moments += [killer.while_starting, killer.in_the_first_compaction]
    acknowledged = killer.administrator.acknowledged

    for kill in range(KILLS):
        await killer.start_and_kill(moments[kill % len(moments)])

        ledger = load(pool)
        saved = {user: ledger.factor(user) for user in ledger.names() if user in USERS}
        assert saved in (acknowledged, acknowledged | killer.administrator.unanswered), f"after kill {kill + 1}"
        acknowledged |= saved
        if (kill + 1) % KILLS_BETWEEN_TAKEOVERS == 0:
            stock = start(pool, "stock")
            loaded = records(pool, "PriorityFactor")
            assert {user: float(loaded[user][0]) for user in acknowledged} == acknowledged
            userprio(pool, f"-setfactor {USERS[0]} 1")
            acknowledged[USERS[0]] = 1
            stop(pool, stock)

    assert killer.compactions_cut_short >= 10
    assert journal_format.parse(journal(pool).read_bytes()).sequence >= 40
    assert "Traceback" not in pool.log()
