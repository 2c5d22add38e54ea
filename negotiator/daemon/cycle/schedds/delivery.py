"""Delivering a plan, and following up on partitionable slots as their claim ids renew."""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

import structlog

from negotiator.daemon.cycle.collector.claim_ids import ClaimIds
from negotiator.daemon.cycle.collector.slot_feed import SlotFeed
from negotiator.daemon.cycle.collector.submitters import Submitter
from negotiator.daemon.cycle.schedds.gathering import RequestList
from negotiator.daemon.cycle.schedds.match_log import MatchLog
from negotiator.daemon.cycle.schedds.negotiations import Negotiations
from negotiator.daemon.cycle.schedds.sender import Match, MatchSender
from negotiator.matching.single.evaluate import is_match
from negotiator.planning.values.plan import Grant, Handover, Rejection
from negotiator.planning.values.slots import Slot, SlotKey
from negotiator.planning.values.snapshot import JobId
from protocol.errors import ProtocolError

_POLL_SECONDS = 0.2
_PATIENCE_SECONDS = 15
"""How long a slot may take to renew its claim id before the rest of its matches are left to the next cycle."""


@dataclass(frozen=True, slots=True)
class Depot:
    """Where a delivery gets its claim ids, and whom it tells."""

    feed: SlotFeed
    claim_ids: ClaimIds
    announce: Callable[[dict[Match, str]], Awaitable[None]]
    """Called just before these matches are sent."""
    charge: Callable[[Grant, JobId | None, bool], None]
    """Called with each grant that was sent, the job it named, and whether the schedd acknowledged it."""


class Delivery:
    def __init__(self, negotiations: Negotiations, lists: Sequence[RequestList], depot: Depot, log: MatchLog) -> None:
        self.withdrawn = 0
        """Matches that could not be sent. Their slots are worth planning again."""
        self._negotiations, self._depot, self._log = negotiations, depot, log
        self._senders = {listed.submitter.queue: MatchSender(negotiations, listed, self, log) for listed in lists}
        self._waiting: dict[SlotKey, deque[Match]] = defaultdict(deque)
        self._awaited: dict[SlotKey, float] = {}
        """Slots with waiting matches and no unspent id, and since when."""

    async def run(self, grants: Sequence[Grant], rejections: Sequence[Rejection], deadline: float) -> None:
        """Follow-ups end at `deadline`, by the monotonic clock."""
        for grant in grants:
            line = self._waiting[grant.slot.key]
            if grant.handover is Handover.LEFTOVERS and line:
                line[-1].leftover_grants.append(grant)
            else:
                line.append(Match(grant, grant.slot))
        for line in list(self._waiting.values()):
            self._offer_next(line[0].slot)
        for rejection in rejections:
            self._senders[rejection.request.queue].has_waiting_jobs = True
        try:
            await self._round()
            await self._follow_up(deadline)
            await self._reject(rejections)
            self._log.finished()
        finally:
            self._log.flush()
            self._senders.clear()  # They refer back to us, which would keep the cycle's ads for the garbage collector.

    async def claim_strings(self, matches: Sequence[Match]) -> dict[Match, str]:
        claims = {}
        for match in matches:
            if claim := self._depot.claim_ids.spend(match.slot, match.grant.victims):
                claims[match] = claim
            else:
                structlog.get_logger().warning(f"      {match.slot.key.name} has no claim id")
                self._waiting.pop(match.slot.key, None)
        await self._depot.announce(claims)
        return claims

    def sent(self, match: Match, acknowledged: bool) -> None:
        assert match.job
        self._depot.charge(match.grant, match.job if match.names_job_first else None, acknowledged)
        for grant in match.leftover_grants:
            self._depot.charge(grant, None, acknowledged)
        if acknowledged:
            self._log.matched(match.grant, match.job, len(match.leftover_grants))
            self._offer_next(match.slot)
        else:
            self.withdrawn += 1
            self._waiting.pop(match.slot.key, None)

    def withdraw(self, match: Match) -> None:
        self.withdrawn += 1
        self._offer_next(match.slot)

    async def _round(self) -> None:
        async def visit(submitter: Submitter) -> None:
            await self._senders[submitter.queue].send_matches()

        busy = [queue for queue, sender in self._senders.items() if sender.ready]
        in_time = {queue for queue in busy if self._negotiations.has_time(queue)}
        await self._negotiations.with_each(
            (self._senders[queue].submitter for queue in busy if queue in in_time), visit
        )
        for queue in busy:
            while self._senders[queue].ready and (queue in self._negotiations.report.failed or queue not in in_time):
                self.withdraw(self._senders[queue].ready.pop())

    async def _follow_up(self, deadline: float) -> None:
        while self._awaited or any(sender.ready for sender in self._senders.values()):
            if time.monotonic() > deadline:
                left = sum(map(len, self._waiting.values())) + sum(len(each.ready) for each in self._senders.values())
                structlog.get_logger().info(f"  {left} matches are left to the next cycle (NEGOTIATOR_FOLLOW_UP_TIME)")
                return
            await self._await_renewals()
            await self._round()

    async def _reject(self, rejections: Sequence[Rejection]) -> None:
        by_queue = defaultdict(list)
        for rejection in rejections:
            by_queue[rejection.request.queue].append(rejection)

        async def visit(submitter: Submitter) -> None:
            if self._negotiations.has_time(submitter.queue):
                await self._senders[submitter.queue].send_rejections(by_queue[submitter.queue])

        await self._negotiations.with_each((self._senders[queue].submitter for queue in by_queue), visit)

    def _offer_next(self, slot: Slot) -> None:
        """Hand the slot's next match to its sender, or wait for an id to send it with."""
        line = self._waiting.get(slot.key)
        while line and slot.ad is not line[0].slot.ad and not _still_fits(line[0].grant, slot):
            line.popleft()
            self.withdrawn += 1
        if line and self._can_send(line[0], slot):
            match = line.popleft()
            match.slot = slot
            self._senders[match.grant.request.queue].ready.append(match)
        elif line:
            self._awaited[slot.key] = time.monotonic()

    def _can_send(self, match: Match, slot: Slot) -> bool:
        """A whole match could take the room of earlier ones, so it waits until their claims are made."""
        claim_ids = self._depot.claim_ids
        return claim_ids.can_claim(slot) and (match.is_single or claim_ids.shows_every_claim(slot.key))

    async def _await_renewals(self) -> None:
        quiet = time.monotonic() - max(self._awaited.values(), default=time.monotonic())
        await asyncio.sleep(max(_POLL_SECONDS, quiet / 5))
        if not self._awaited:
            return
        try:
            renewed = await self._depot.feed.renewals(self._depot.claim_ids, self._awaited)
        except ProtocolError as error:
            structlog.get_logger().warning(f"  No follow-ups in this cycle: {error}")
            self._awaited.clear()
            return
        for slot in renewed:
            if slot.key in self._awaited and self._can_send(self._waiting[slot.key][0], slot):
                del self._awaited[slot.key]
                self._offer_next(slot)
        silent = [key for key, since in self._awaited.items() if time.monotonic() - since > _PATIENCE_SECONDS]
        if silent:
            others = f" and {len(silent) - 1} more" if len(silent) > 1 else ""
            structlog.get_logger().info(f"  No new claim id from {silent[0].name}{others}; the next cycle goes on")
        for key in silent:
            del self._awaited[key], self._waiting[key]


def _still_fits(grant: Grant, slot: Slot) -> bool:
    if slot.holder not in (None, grant.request.queue.schedd):
        return False
    return is_match(grant.job, slot.for_matching, int(time.time()))
