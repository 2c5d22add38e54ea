"""Delivers one plan's matches: to all schedds at once, so that a slow schedd delays no other."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Sequence

import structlog

from negotiator.daemon.cycle.collector.submitters import Submitter
from negotiator.daemon.cycle.context import Memory, Setup
from negotiator.daemon.cycle.schedds.match_ads import match_ad
from negotiator.daemon.cycle.schedds.match_log import MatchLog
from negotiator.daemon.cycle.schedds.negotiations import Negotiations
from negotiator.daemon.cycle.schedds.rejections import say_that_jobs_wait
from negotiator.daemon.cycle.schedds.sender import Outbox, Outgoing
from negotiator.planning.values.plan import Grant, Handover, Match, Plan
from negotiator.planning.values.snapshot import Queue

BATCH_SECONDS = 0.25
"""The pause between batches to a throttled queue, in which the schedd sees the last batch's transfers begin."""


class Delivery:
    def __init__(self, setup: Setup, memory: Memory, negotiations: Negotiations, log: MatchLog) -> None:
        self.delivered: list[Grant] = []
        self._setup, self._memory, self._negotiations, self._log = setup, memory, negotiations, log
        self._outboxes: dict[Queue, Outbox] = {}

    def reserve(self, plan: Plan, matches: Sequence[Match]) -> None:
        """Must follow the plan at once: a claim id that is fetched later could evict a claim that it did not see."""
        memory, now = self._memory, self._memory.clock.now()
        taken: dict[Queue, list[int]] = defaultdict(list)
        for match in matches:
            queue = match.request.queue
            if (listed := memory.gatherer.lists.get(queue)) is None:
                memory.has_news = True
            elif claim_string := memory.claim_ids.spend(match.slot, match.grants[0].victims):
                outbox = self._outboxes.get(queue) or self._outboxes.setdefault(queue, Outbox(listed))
                outbox.matches.append(Outgoing(memory.matchmaker.reserve(match, now), claim_string))
                taken[queue] += [grant.request.kind.autocluster for grant in match.grants if match.slot.claimable]
            else:
                structlog.get_logger().warning(f"      {match.slot.key.name} has no claim id")
        last_served: dict[Queue, int] = {}
        for grant in plan.grants:
            queue = grant.request.queue
            last_served[queue] = max(last_served.get(queue, 0), grant.request.position)
            if grant.handover is Handover.LATER and queue in self._outboxes:
                self._outboxes[queue].later[grant.request.kind.autocluster] += 1
        for request in (rejection.request for rejection in plan.rejections):
            if waiting := self._outboxes.get(request.queue):
                waiting.has_waiting_jobs = True
                if request.position < last_served[request.queue]:
                    waiting.blocked.add(request.kind.autocluster)
        for queue, autoclusters in taken.items():
            self._outboxes[queue].listed.take(autoclusters)

    async def run(self, lists_are_new: bool) -> None:
        """Whatever cannot be sent is withdrawn, and a refill plans its slot again."""
        by_schedd = defaultdict(list)
        for queue, outbox in self._outboxes.items():
            by_schedd[queue.address].append(outbox)
        try:
            async with asyncio.TaskGroup() as tasks:
                for outboxes in by_schedd.values():
                    tasks.create_task(self._to_schedd(outboxes, lists_are_new))
            self._log.finished()
        finally:
            self._log.flush()

    async def _to_schedd(self, outboxes: list[Outbox], lists_are_new: bool) -> None:
        negotiations = self._negotiations
        deadline = time.monotonic() + negotiations.settings.budgets.follow_up

        async def visit(submitter: Submitter) -> None:
            await self._send_batch(self._outboxes[submitter.queue], lists_are_new)

        try:
            while outboxes:
                await negotiations.with_each((each.listed.submitter for each in outboxes), visit)
                self._memory.gatherer.drop(negotiations.troubles.failed)
                for outbox in outboxes:
                    if outbox.listed.submitter.queue in negotiations.troubles.failed or time.monotonic() >= deadline:
                        self._withdraw(outbox)
                if outboxes := [each for each in outboxes if each.matches]:
                    await asyncio.sleep(BATCH_SECONDS)
        finally:
            for outbox in outboxes:
                self._withdraw(outbox)

    async def _send_batch(self, outbox: Outbox, lists_are_new: bool) -> None:
        queue, gatherer = outbox.listed.submitter.queue, self._memory.gatherer
        if not self._negotiations.has_time(queue):
            gatherer.drop([queue])
            self._withdraw(outbox)
            return
        async with gatherer.holding(outbox.listed):
            offer = outbox.listed.unused_offer(any_age=lists_are_new)
            if self._setup.settings.inform_startd and not lists_are_new:
                offer = None  # An informed startd waits out MATCH_TIMEOUT if the job has just left, so ask again.
            batch = outbox.with_jobs(offer or []) or outbox.with_jobs(await outbox.ask(self._negotiations))
            if batch:
                await self._send(outbox, batch)
            else:
                self._withdraw(outbox)

    async def _send(self, outbox: Outbox, batch: Sequence[Outgoing]) -> None:
        submitter, memory, acknowledged = outbox.listed.submitter, self._memory, False
        extra, ahead = self._setup.policy.match_expressions, submitter.clock_ahead + self._setup.feed.clock_ahead
        self._log.negotiating(submitter.queue)
        try:
            await self._setup.announcer.announce([(each.flight.match, each.claim_string) for each in batch])
            # After any match the schedd decides whether to flock further, by the requests it has left and the
            # rejections it got. Only the plan knows, so leave it no request, and reject no job if some must wait.
            async with self._negotiations.open(submitter, only="false") as conversation:
                if outbox.has_waiting_jobs and not memory.newcomers.prompt(submitter):
                    await say_that_jobs_wait(conversation)
                now = memory.clock.now()
                for each in batch:
                    assert each.job
                    terms = memory.matchmaker.terms(each.flight, now, ahead)
                    await conversation.match(each.claim_string, match_ad(each.flight.match, terms, each.job, extra))
                # Nothing acknowledges a match, but a question behind them is answered only once all are read.
                await conversation.requests(1)
            acknowledged = True
        finally:
            now = memory.clock.now()
            for each in batch:
                memory.matchmaker.sent(each.flight, each.job if each.names_job_first else None, now, acknowledged)
                if acknowledged and each.job:
                    self.delivered += each.flight.match.grants
                    self._log.matched(each.flight.match, each.job)
                    memory.gatherer.note_match(submitter.queue)
            memory.has_news |= not acknowledged
            self._log.flush()

    def _withdraw(self, outbox: Outbox) -> None:
        for each in outbox.matches:
            self._memory.matchmaker.withdraw(each.flight)
        if outbox.matches:
            outbox.matches, self._memory.has_news = [], True
            outbox.listed.is_stale = True
            outbox.listed.read_again()
