"""The lines about matches and rejections that administrators search for, in stock's words."""

from collections.abc import Iterable, Mapping

import structlog

from negotiator.accounting.ledger import Standing
from negotiator.daemon.logs import Line
from negotiator.matchmaker.matchmaker import Findings
from negotiator.planning.check import Fault
from negotiator.planning.values.plan import Grant, Match, Plan, Rejection
from negotiator.planning.values.slots import Claim
from negotiator.planning.values.snapshot import JobId, Queue, Request
from negotiator.shares.amounts import shown
from negotiator.shares.entitlements import Party

_MOST_PROBLEMS = 20
_MOST_WAITING_LINES = 300


class MatchLog:
    """Lines wait for `flush`, because a write for each would cost as much as the match."""

    def __init__(self, standings: Mapping[str, Standing]) -> None:
        self._standings = standings
        self._lines: list[Line] = []
        self._served: dict[Request, int] = {}
        self._queue: Queue | None = None

    def negotiating(self, queue: Queue) -> None:
        if queue != self._queue:
            self.finished()
            self._queue = queue
            self._add(f"  Negotiating with {queue.submitter} at {queue.address}")
            self.flush()

    def matched(self, match: Match, job: JobId) -> None:
        grant, leftover_jobs = match.grants[0], len(match.grants) - 1
        request, (name, address) = grant.request, grant.slot.key
        self._request(request, 1 + leftover_jobs)
        for victim in grant.victims:
            self._preempting(grant, victim.key.name, victim.ad.number("CurrentRank") or 0, victim.occupant)
        victims = " ".join(dict.fromkeys(claim.submitter for claim in grant.evicted)) or "none"
        offline = " (offline)" if grant.slot.ad.boolean("Offline") else ""
        line = f"      Matched {job} {request.submitter} {request.queue.address} preempting {victims} {address} {name}"
        self._add(line + offline, "match")
        note = " (single job)" if match.is_single else ""
        note += f" (and {leftover_jobs} more from its leftovers)" if leftover_jobs else ""
        self._add(f"      Successfully matched with {name}{offline}{note}")

    def rejected(self, rejection: Rejection, job: JobId, text: str) -> None:
        request = rejection.request
        self._request(request, 1)
        line = f"      Rejected {job} {request.submitter} {request.queue.address}: {text}"
        self._add(line, "match")

    def finished(self) -> None:
        if self._queue:
            self._queue = None
            self._add("    Got NO_MORE_JOBS;  schedd has no more requests")

    def flush(self) -> None:
        lines, self._lines = self._lines, []
        if lines:
            structlog.get_logger().info("", lines=lines)

    def _add(self, text: str, category: str | None = None) -> None:
        self._lines.append((text, category))
        if len(self._lines) >= _MOST_WAITING_LINES:
            self.flush()

    def _request(self, request: Request, jobs: int) -> None:
        before = self._served.get(request, 0)
        self._served[request] = before + jobs
        cluster, proc = request.job
        count = f"request count {min(before + 1, request.count)} of {request.count}"
        self._add(f"    Request {cluster:05}.{proc:05}: autocluster {request.kind.autocluster} ({count})")

    def _preempting(self, grant: Grant, slot: str, rank: float, victim: Claim | None) -> None:
        if victim:
            old, new = (
                f"{each} (user prio={self._standings[each].priority:.2f}"
                for each in (victim.submitter, grant.claim.submitter)
            )
            self._add(f"      Preempting {old}, startd rank={rank:.2f}) on {slot} for {new})")


def log_findings(findings: Findings) -> None:
    log = structlog.get_logger()
    for flight, cause, seconds in findings.refusals:
        job = f"job {flight.job}" if flight.job else "a job"
        log.warning(
            f"Match of {job} of {flight.kind.queue.submitter} to {flight.key.name} did not start: {cause}. "
            f"Such jobs back off from this slot for {seconds} s"
        )
    for surprise in findings.surprises[:_MOST_PROBLEMS]:
        log.warning(surprise)


def log_faults(faults: Iterable[Fault]) -> None:
    for grant, problem in faults:
        structlog.get_logger().error(
            f"Bug: holding back the match of {grant.claim.submitter} to {grant.slot.key.name}, as {problem}"
        )


def log_plan(plan: Plan) -> None:
    log = structlog.get_logger()
    for problem in plan.problems[:_MOST_PROBLEMS]:
        log.warning(problem)
    if len(plan.problems) > _MOST_PROBLEMS:
        log.warning(f"{len(plan.problems) - _MOST_PROBLEMS} more ads have problems")
    _log_groups(plan)
    _log_shares(plan)


def _log_groups(plan: Plan) -> None:
    if len(plan.quotas) == 1:
        return
    log = structlog.get_logger()
    log.info(f"group quotas: assigning group quotas from {shown(plan.pool_size)} available slots")
    for name, quota in plan.quotas.items():
        share = plan.shares.get(Party("members", name))
        if share is None or not share.demand:
            log.info(f"Group {name} - skipping, no demand that a slot matches")
        else:
            log.info(f"Group {name} - BEGIN NEGOTIATION with a quota limit of {shown(share.entitlement)}")
            log.info(
                f"group quotas: group= {name}  quota= {shown(quota.subtree)}  requested= {shown(share.demand)}"
                f"  usage= {shown(share.held)}  granted= {shown(share.granted)}"
            )


def _log_shares(plan: Plan) -> None:
    log = structlog.get_logger()
    for party, share in plan.shares.items():
        if party.kind == "submitter" and share.demand:
            log.debug(f"  {party.name} holds {shown(share.held)} of an entitlement of {shown(share.entitlement)}")
            log.debug(f"    submitterLimit    = {float(max(0, share.entitlement - share.held)):f}")
