"""Sending matches and rejections to one queue, never more than its schedd lists to take."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from negotiator.daemon.cycle.schedds.gathering import RequestList, read_list
from negotiator.daemon.cycle.schedds.idle_jobs import IdleJobs, by_autocluster
from negotiator.daemon.cycle.schedds.match_ads import match_ad, rejection_ad
from negotiator.daemon.cycle.schedds.match_log import MatchLog
from negotiator.daemon.cycle.schedds.negotiations import Negotiations
from negotiator.planning.values.plan import Grant, Handover, Rejection
from negotiator.planning.values.slots import Slot
from negotiator.planning.values.snapshot import JobId, Request
from negotiator.planning.values.wording import describe
from protocol.ad import literal

_BATCH_SECONDS = 1.0
"""The pause between batches to a throttled queue, in which the schedd sees the last batch's transfers begin."""


@dataclass(slots=True, eq=False)
class Match:
    """One message: a grant, and those that the schedd will take from its leftovers."""

    grant: Grant
    slot: Slot
    leftover_grants: list[Grant] = field(default_factory=list)
    job: JobId | None = None
    names_job_first: bool = False

    @property
    def autocluster(self) -> int:
        return self.grant.request.kind.autocluster

    @property
    def is_single(self) -> bool:
        return self.grant.handover is Handover.SINGLE_JOB


class SenderCallbacks(Protocol):
    """What a sender needs from the delivery as a whole."""

    async def claim_strings(self, matches: Sequence[Match]) -> dict[Match, str]:
        """Spends the ids, and withdraws each match that has none."""

    def sent(self, match: Match, acknowledged: bool) -> None: ...

    def withdraw(self, match: Match) -> None: ...


class MatchSender:
    def __init__(
        self, negotiations: Negotiations, listed: RequestList, callbacks: SenderCallbacks, log: MatchLog
    ) -> None:
        self.submitter = listed.submitter
        self.ready: list[Match] = []
        self.has_waiting_jobs = False
        """Whether the plan leaves any job of this queue without a slot."""
        self._negotiations, self._callbacks, self._log = negotiations, callbacks, log
        self._idle: dict[int, IdleJobs] = {}
        self._fresh_list: RequestList | None = listed
        self._batch = self._allowance = listed.batch
        self._batch_began = time.monotonic()

    async def send_matches(self) -> None:
        """Send what is ready, as far as the throttle allows now."""
        if time.monotonic() - self._batch_began >= _BATCH_SECONDS:
            self._allowance, self._batch_began = self._batch, time.monotonic()
        if not self._allowance:
            return
        self._log.negotiating(self.submitter.queue)
        if self._fresh_list:
            self._idle, self._fresh_list = by_autocluster(self._fresh_list.offered), None
        else:
            await self._ask_again()
        while self._negotiations.has_time(self.submitter.queue) and (matches := self._assign_jobs()):
            await self._send(matches)
            if self.ready:
                await self._ask_again()

    async def send_rejections(self, rejections: Sequence[Rejection]) -> None:
        """The schedd stores a reason on the one job that it names, so that must be a job that still waits."""
        self._log.negotiating(self.submitter.queue)
        served = {each.request.kind.autocluster for each in rejections if each.count < each.request.count}
        idle = await self._idle_now(served) if served else {}
        async with self._negotiations.open(self.submitter) as conversation:
            for rejection in rejections:
                autocluster, text = rejection.request.kind.autocluster, describe(rejection.reason)
                job = idle[autocluster].heads[-1] if autocluster in idle else rejection.request.job
                await conversation.reject(text, autocluster, *job, rejection_ad(rejection, job, text))
                self._log.rejected(rejection, job, text)
        self._log.flush()

    def _assign_jobs(self) -> list[Match]:
        """Single-job matches go first: for any other the schedd may pick a job, which could be one of theirs."""
        singles = [match for match in self.ready if match.is_single]
        assigned = [match for match in singles if self._assign(match)]
        if len(assigned) == len(singles) or not assigned:
            assigned += [match for match in self.ready if not match.is_single and self._assign(match)]
        self.ready = [match for match in self.ready if match.job is None]
        return assigned

    def _assign(self, match: Match) -> bool:
        idle = self._idle.get(match.autocluster)
        taken = idle.take(needs_own_id=match.is_single) if idle and self._allowance else None
        if not taken:
            return False
        # Every node of a parallel job has the same id, so that id is still offered after a match.
        match.job, match.names_job_first = taken[0], taken[1] and not self.submitter.queue.is_parallel
        self._allowance -= 1
        return True

    async def _send(self, matches: Sequence[Match]) -> None:
        claims = await self._callbacks.claim_strings(matches)
        extra, acknowledged = self._negotiations.settings.match_expressions, False
        try:
            # After any match the schedd decides whether to flock further, by the requests it has left and the
            # rejections it got. Only the plan knows, so leave it no request, and reject no job if some must wait.
            async with self._negotiations.open(self.submitter, only="false") as conversation:
                if self.has_waiting_jobs:
                    await conversation.reject("jobs are waiting", autocluster=-1, cluster=-1, proc=-1)
                for match, claim in claims.items():
                    assert match.job
                    await conversation.match(claim, match_ad(match.grant, match.slot, match.job, extra))
                # Nothing acknowledges a match, but a question behind them is answered only once all are read.
                await conversation.requests(1)
            acknowledged = True
        finally:
            for match in claims:
                self._callbacks.sent(match, acknowledged)
            self._log.flush()

    async def _ask_again(self) -> None:
        """Learn which jobs are idle now, and withdraw the matches for which there is none."""
        wanted = {match.autocluster for match in self.ready}
        self._idle = await self._idle_now(wanted)
        # The throttle may hide a later autocluster behind an earlier one, so only an empty answer is final.
        if wanted.isdisjoint(self._idle):
            gone = [match for match in self.ready if match.autocluster in wanted]
            self.ready = [match for match in self.ready if match.autocluster not in wanted]
            for match in gone:
                self._callbacks.withdraw(match)

    async def _idle_now(self, autoclusters: Collection[int]) -> dict[int, IdleJobs]:
        queue = self.submitter.queue
        async with self._negotiations.open(
            self.submitter, f"member(AutoClusterId, {literal(sorted(autoclusters))})"
        ) as conversation:
            ads = await read_list(
                conversation, self._negotiations.settings.list_size, lambda: self._negotiations.has_time(queue)
            )
        return by_autocluster([Request.read(queue, position, ad) for position, ad in enumerate(ads)])
