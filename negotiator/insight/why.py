"""Why a job, a submitter or a group got what it got in the last cycle."""

import difflib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

from negotiator.insight import holders, outlook
from negotiator.insight.answers import (
    Account,
    Cause,
    Explanation,
    GroupAccount,
    Holder,
    MatchStory,
    Refusal,
    Status,
    WaitingRun,
)
from negotiator.insight.causes import binding, cause_of
from negotiator.insight.cycle import FinishedCycle
from negotiator.insight.errors import Unknown
from negotiator.insight.history import History, PastMatch
from negotiator.insight.inspection import Inspection, ranked_slot
from negotiator.insight.jobs import Job, not_offered, not_waiting, queue_of, runs_like
from negotiator.insight.questions import AboutGroup, AboutSubmitter, Question
from negotiator.planning.values import reasons
from negotiator.planning.values.plan import Handover, Rejection
from negotiator.planning.values.snapshot import Queue, Request

MOST_ROWS = 50
_Account = TypeVar("_Account", bound=Account)


class Explainer:
    """Answers questions about one cycle, in one thread."""

    def __init__(
        self, cycle: FinishedCycle, status: Status, history: History, rename_submitter: Callable[[str], str]
    ) -> None:
        self._cycle, self._status, self._history, self._rename_submitter = cycle, status, history, rename_submitter

    def explain(self, question: Question) -> Explanation:
        match question:
            case AboutSubmitter(name):
                return self._submitter(name)
            case AboutGroup(name):
                return self._group(name)
        explanation = self._job(question)
        explanation.outlook = explanation.outlook or outlook.of_cause(explanation.cause, question.ad, self._cycle)
        return explanation

    def _job(self, job: Job) -> Explanation:
        queue = queue_of(job, self._cycle.idle_jobs, self._rename_submitter)
        if job.slot and (match := self._history.that_started(job, queue)):
            return self._matched(job, match)
        if job.ad and (cause := not_waiting(job.ad)):
            return self._about(job, queue, cause)
        return self._idle_job(job, queue)

    def _idle_job(self, job: Job, queue: Queue | None) -> Explanation:
        cycle = self._cycle
        schedds = {request.queue.schedd for request in cycle.snapshot.requests if request.job == job.id}
        if job.schedd is None and len(schedds) > 1:
            raise Unknown(f"{', '.join(sorted(schedds)[:MOST_ROWS])} each have a {job}")
        runs = runs_like(job, queue, cycle.snapshot.requests)
        alike = set(runs)
        sent = Counter(grant.request for grant in cycle.delivered)
        for rejection in sorted(cycle.plan.rejections, key=lambda each: each.request.position):
            if rejection.request in alike and job.place_in(rejection.request) >= sent[rejection.request]:
                return self._rejected(job, rejection)
        match = self._history.that_named(job)
        if match and (match.time >= cycle.started or not job.ad):
            return self._matched(job, match)
        idle_since = (job.ad.integer("EnteredCurrentStatus") or 0) if job.ad else 0
        if runs and idle_since <= cycle.snapshot.now:
            return self._about(job, runs[0].queue, self._granted(runs[0], sent[runs[0]]))
        if not job.ad:
            raise Unknown(f"there is no {job} in the queue, in the last cycle or among the latest matches")
        return self._about(job, queue, not_offered(cycle, queue, job.ad))

    def _submitter(self, name: str) -> Explanation:
        account = _named(name, self._status.submitters, "submitter with idle or running jobs")
        rejections = [each for each in self._cycle.plan.rejections if each.request.submitter == account.name]
        explanation = self._of_many(f"submitter {account.name}", account, rejections, None)
        explanation.groups, explanation.submitters = self._lineage(account.group), [account]
        return explanation

    def _group(self, name: str) -> Explanation:
        account, tree = _named(name, self._status.groups, "group"), self._cycle.policy.groups
        below = {group.name for group in tree if tree.find(account.name) in tree.lineage(group)}
        members = {each.name: each for each in self._status.submitters if each.group in below}
        rejections = [each for each in self._cycle.plan.rejections if each.request.submitter in members]
        explanation = self._of_many(f"group {account.name}", account, rejections, account.name)
        related = below.union(each.name for each in self._lineage(account.name))
        explanation.groups = [each for each in self._status.groups if each.name in related]
        explanation.submitters = list(members.values())
        return explanation

    def _of_many(self, subject: str, account: Account, rejections: list[Rejection], group: str | None) -> Explanation:
        content = Cause("not_waiting", "nothing waits", "no job was left waiting")
        explanation = Explanation(subject, self._cycle.summary, account.binding or content)
        explanation.outlook = outlook.of_cause(explanation.cause, None, self._cycle)
        if rejection := binding(rejections, group):
            clauses = (
                self._inspection.clauses(rejection.request) if isinstance(rejection.reason, reasons.NoMatch) else []
            )
            explanation.outlook = outlook.of_rejection(rejection, self._cycle, clauses)
            explanation.holders = self._holders(rejection)
        rejections.sort(key=lambda each: (each.request.position, each.request.queue))
        explanation.requests = [self._waiting_run(each) for each in rejections[:MOST_ROWS]]
        explanation.requests_omitted = max(0, len(rejections) - MOST_ROWS)
        return explanation

    def _about(self, job: Job, queue: Queue | None, cause: Cause) -> Explanation:
        """With the shares of the job's submitter and groups."""
        subject = replace(job, schedd=queue.schedd) if queue else job
        explanation = Explanation(str(subject), self._cycle.summary, cause)
        explanation.submitters = [each for each in self._status.submitters if queue and each.name == queue.submitter]
        if explanation.submitters:
            explanation.groups = self._lineage(explanation.submitters[0].group)
        return explanation

    def _rejected(self, job: Job, rejection: Rejection) -> Explanation:
        request, snapshot = rejection.request, self._cycle.snapshot
        explanation = self._about(job, request.queue, cause_of(rejection.reason))
        explanation.jobs_ahead = self._jobs_ahead(job, rejection)
        explanation.holders = self._holders(rejection)
        explanation.candidate_slots = self._cycle.plan.candidates
        explanation.clauses = self._inspection.clauses(request)
        explanation.outlook = outlook.of_rejection(rejection, self._cycle, explanation.clauses)
        explanation.back_offs = [
            Refusal(each.slot.name, each.until - snapshot.now)
            for each in snapshot.back_offs
            if each.kind == request.kind and each.until > snapshot.now
        ][:MOST_ROWS]
        return explanation

    def _matched(self, job: Job, match: PastMatch) -> Explanation:
        slots = [ranked_slot(match.slot, match.ranks, "won")]
        decided_by = "it ranked best among the slots to be had; the others are no longer remembered"
        if cycle := self._history.cycle_of(match):
            grant = cycle.delivered[match.position]
            slots, decided_by = Inspection(cycle.snapshot, cycle.policy, cycle.plan).rivals(grant)
        text = f"matched to {match.slot}: {decided_by}"
        if not match.is_for(job.id):
            text += f". The match was made for job {match.job}, and the schedd gave its claim to this one"
        explanation = self._about(job, match.queue, Cause("matched", "matched", text, {"slot": match.slot}))
        explanation.match = MatchStory(
            match.time, str(match.job), match.handover.value, list(match.evicted), decided_by, slots
        )
        return explanation

    def _granted(self, request: Request, sent: int) -> Cause:
        """For an idle job that the plan had a slot for."""
        planned = sum(grant.request is request for grant in self._cycle.plan.grants)
        figures = {"planned": planned, "sent": sent}
        later = sum(grant.request is request and grant.handover is Handover.LATER for grant in self._cycle.plan.grants)
        if later:
            text = f"{later} jobs like it have room on a partitionable slot, and start as its claim id renews"
            return Cause("starting", "starting", text, figures)
        if sent < planned:
            text = f"{planned - sent} of the {planned} matches for jobs like it could not be sent in that cycle"
            return Cause("not_delivered", "not delivered", text, figures)
        return Cause(
            "starting",
            "starting",
            f"the schedd got {sent} matches for jobs like it, and has yet to start this one",
            figures,
        )

    def _jobs_ahead(self, job: Job, own: Rejection) -> int:
        """The submitter's waiting jobs that are looked at before this one."""
        request, cycle = own.request, self._cycle

        def is_ahead(other: Request) -> bool:
            if other.queue == request.queue:
                return other.position < request.position
            competes = cycle.policy.global_job_priorities and other.submitter == request.submitter
            return competes and other.priority > request.priority

        ahead = sum(each.count for each in cycle.plan.rejections if is_ahead(each.request))
        ahead += max(0, min(job.place_in(request) - (request.count - own.count), own.count - 1))
        return min(ahead, sum(n for queue, n in cycle.waiting.items() if queue.submitter == request.submitter) - 1)

    def _holders(self, rejection: Rejection) -> list[Holder]:
        cycle = self._cycle
        match rejection.reason:
            case reasons.LimitReached(limit=limit) | reasons.LimitHeld(limit=limit):
                return next((each.holders for each in self._status.limits if each.name == limit), [])
            case reasons.QuotaReached(group=group):
                return holders.of_quota(cycle.plan, cycle.policy.groups, group)
            case reasons.SlotsBusy() | reasons.NeedsDraining() | reasons.WaitingForRoom() | reasons.SlotsReserved():
                return holders.of_slots(cycle.snapshot, cycle.plan, self._inspection.suitable_slots(rejection.request))
        return []

    def _waiting_run(self, rejection: Rejection) -> WaitingRun:
        queue = rejection.request.queue
        count = min(rejection.count, self._cycle.waiting[queue])
        return WaitingRun(queue.submitter, queue.schedd, str(rejection.request.job), count, cause_of(rejection.reason))

    def _lineage(self, name: str) -> list[GroupAccount]:
        tree = self._cycle.policy.groups
        names = {group.name for group in tree.lineage(tree.find(name) or tree.root)}
        return [each for each in self._status.groups if each.name in names]

    @cached_property
    def _inspection(self) -> Inspection:
        return Inspection(self._cycle.snapshot, self._cycle.policy, self._cycle.plan)


def _named(name: str, accounts: Sequence[_Account], what: str) -> _Account:
    """By its exact name; failing that in any letter case, with or without the domain."""
    wanted = name.strip().lower()
    found = [each for each in accounts if each.name == name] or [
        each for each in accounts if wanted in (each.name.lower(), each.name.lower().rpartition("@")[0] or None)
    ]
    if len(found) == 1:
        return found[0]
    if found:
        raise Unknown(f"{name} could be any of {', '.join(each.name for each in found[:MOST_ROWS])}")
    close = difflib.get_close_matches(name[:200], [each.name for each in accounts], n=1, cutoff=0.5)
    raise Unknown(f"the last cycle knew no {what} named {name}" + (f"; did you mean {close[0]}?" if close else ""))
