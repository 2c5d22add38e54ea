"""One cycle's or refill's conversations with schedds: their headers, their time budgets, and who has failed."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager

import structlog

from negotiator.daemon.cycle.collector.submitters import Submitter
from negotiator.daemon.cycle.report import Troubles
from negotiator.daemon.cycle.schedds.significant import Significant
from negotiator.daemon.cycle.settings import CycleSettings
from negotiator.planning.values.snapshot import Queue
from protocol.ad import Ad
from protocol.errors import Disconnected, ProtocolError
from protocol.negotiate import Conversation, Schedds


class Negotiations:
    def __init__(
        self, schedds: Schedds, settings: CycleSettings, negotiator_name: str, significant: Significant
    ) -> None:
        self.settings, self.troubles = settings, Troubles()
        self._significant = significant
        self.began = time.monotonic()
        self._schedds, self._name = schedds, negotiator_name
        self._spent: dict[Queue | str, float] = defaultdict(float)
        self._open_since: dict[Queue, float] = {}
        self._given_up: set[str] = set()

    @asynccontextmanager
    async def open(self, submitter: Submitter, only: str | None = None) -> AsyncIterator[Conversation]:
        """`only` is a further condition on the jobs that the schedd offers."""
        header = Ad.of(
            Owner=submitter.owner,
            AutoClusterAttrs=self._significant.at(submitter.queue.address),
            SubmitterTag=submitter.tag,
            MatchClaimedPslots=True,
            MatchCaps="MatchDiag3",
            NegotiatorName=self._name,
        )
        if conditions := [f"({each})" for each in (self.settings.job_constraint, only) if each]:
            header = header.updated({"NegotiatorJobConstraint": " && ".join(conditions)})
        queue = submitter.queue
        self._open_since[queue] = time.monotonic()
        try:
            async with self._schedds.conversation(queue.address, header, submitter.capability) as conversation:
                yield conversation
        finally:
            seconds = time.monotonic() - self._open_since.pop(queue)
            for account in (queue, queue.address):
                self._spent[account] += seconds

    def has_time(self, queue: Queue, share: float = 1.0) -> bool:
        """Whether less than `share` of the submitter's and the schedd's budgets is used. If not, it is reported."""
        budgets, now = self.settings.budgets, time.monotonic()
        ongoing = now - self._open_since.get(queue, now)
        if self._spent[queue.address] + ongoing > share * budgets.schedd:
            self.troubles.schedds_out_of_time.add(queue.address)
            self.cut_short(queue, "NEGOTIATOR_MAX_TIME_PER_SCHEDD")
        elif self._spent[queue] + ongoing > share * budgets.submitter:
            self.cut_short(queue, "NEGOTIATOR_MAX_TIME_PER_SUBMITTER")
        else:
            return True
        return False

    def cut_short(self, queue: Queue, knob: str) -> None:
        if queue not in self.troubles.out_of_time:
            self.troubles.out_of_time.add(queue)
            structlog.get_logger().warning(
                f"  Out of time for {queue.submitter} at {queue.schedd} ({knob}); the next cycle goes on from here"
            )

    async def with_each(self, submitters: Iterable[Submitter], visit: Callable[[Submitter], Awaitable[None]]) -> None:
        """All schedds at once, each one's submitters in turn. A failure is logged and harms no other schedd."""
        by_schedd = defaultdict(list)
        for submitter in submitters:
            by_schedd[submitter.queue.address].append(submitter)
        async with asyncio.TaskGroup() as tasks:
            for each in by_schedd.values():
                tasks.create_task(self._in_turn(each, visit))

    async def _in_turn(self, submitters: list[Submitter], visit: Callable[[Submitter], Awaitable[None]]) -> None:
        """A schedd hangs up on a submitter that it has forgotten, so that alone is no reason to give it up."""
        failures: list[tuple[Queue, ProtocolError]] = []
        lost = 0.0
        for submitter in submitters:
            queue, started = submitter.queue, time.monotonic()
            if queue.address in self._given_up or queue in self.troubles.failed:
                self.troubles.failed.add(queue)
                continue
            try:
                await visit(submitter)
            except ProtocolError as error:
                self.troubles.failed.add(queue)
                failures.append((queue, error))
                lost += time.monotonic() - started
                if not isinstance(error, Disconnected) or lost > self._schedds.timeout / 2:
                    self._given_up.add(queue.address)
        if failures:
            self._log_failure(*failures[-1], others=len(failures) - 1)

    def _log_failure(self, queue: Queue, error: ProtocolError, others: int) -> None:
        whom = f"{queue.submitter} at {queue.schedd}"
        if queue.address in self._given_up:
            whom += ", and that schedd's other submitters"
        elif others:
            whom += f", and {others} more there"
        structlog.get_logger().warning(f"  Error: Ignoring submitter for this cycle: {whom}: {error}")
