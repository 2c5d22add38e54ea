"""Tells schedds why jobs wait. A schedd writes each rejection to its job queue log, so only changes are sent."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from negotiator.daemon.cycle.collector.submitters import Submitter
from negotiator.daemon.cycle.schedds.constraints import among
from negotiator.daemon.cycle.schedds.gathering import Gatherer, read_list
from negotiator.daemon.cycle.schedds.match_ads import rejection_ad
from negotiator.daemon.cycle.schedds.match_log import MatchLog
from negotiator.daemon.cycle.schedds.negotiations import Negotiations
from negotiator.daemon.cycle.schedds.request_list import RequestList
from negotiator.planning.values.plan import Plan, Rejection
from negotiator.planning.values.snapshot import JobId, Queue, Request
from negotiator.planning.values.wording import describe
from protocol.negotiate import Conversation

_MOST_BEHIND_FIRST_PAGE = 20
"""Stock rejects none of the jobs that a throttle hides."""


async def say_that_jobs_wait(conversation: Conversation) -> None:
    """A rejection of no job. It makes the schedd flock further, as a real one would."""
    await conversation.reject("jobs are waiting", autocluster=-1, cluster=-1, proc=-1)


async def send_rejections(plan: Plan, gatherer: Gatherer, negotiations: Negotiations, log: MatchLog) -> None:
    by_queue: dict[Queue, dict[int, Rejection]] = defaultdict(dict)
    for rejection in sorted(plan.rejections, key=lambda each: each.request.position):
        by_queue[rejection.request.queue].setdefault(rejection.request.kind.autocluster, rejection)
    lists = {queue: gatherer.lists[queue] for queue in by_queue if queue in gatherer.lists}

    async def visit(submitter: Submitter) -> None:
        if negotiations.has_time(submitter.queue):
            async with gatherer.holding(lists[submitter.queue]):
                await _send(lists[submitter.queue], by_queue[submitter.queue], negotiations, log)

    try:
        await negotiations.with_each((each.submitter for each in lists.values()), visit)
        log.finished()
    finally:
        log.flush()


async def _send(
    listed: RequestList, by_autocluster: Mapping[int, Rejection], negotiations: Negotiations, log: MatchLog
) -> None:
    offered = len(listed.pages[0].requests) if listed.pages else 0
    rejections = list(by_autocluster.values())
    del rejections[sum(each.request.position < offered for each in rejections) + _MOST_BEHIND_FIRST_PAGE :]
    # The schedd stores a reason on the one job that it names, so that must be a job that still waits.
    served = [each.request.kind.autocluster for each in rejections if each.count < each.request.count]
    heads = await _first_idle(listed.submitter, served, negotiations) if served else {}
    told = {}
    log.negotiating(listed.submitter.queue)
    async with negotiations.open(listed.submitter, only="false") as conversation:
        await say_that_jobs_wait(conversation)
        for rejection in rejections:
            autocluster, text = rejection.request.kind.autocluster, describe(rejection.reason)
            job = heads.get(autocluster, rejection.request.job)
            told[autocluster] = job, text
            if listed.rejected.get(autocluster) != (job, text):
                await conversation.reject(text, autocluster, *job, rejection_ad(rejection, job, text))
            log.rejected(rejection, job, text)
    listed.rejected = dict(told)
    log.flush()


async def _first_idle(
    submitter: Submitter, autoclusters: Sequence[int], negotiations: Negotiations
) -> dict[int, JobId]:
    async with negotiations.open(submitter, among(autoclusters)) as conversation:
        ads = await read_list(conversation, negotiations.settings.list_size, lambda _: False)
    requests = [Request.read(submitter.queue, 0, ad) for ad in reversed(ads)]
    return {request.kind.autocluster: request.job for request in requests}
