"""A job as its schedd knows it, and its place among a cycle's requests, which name only the first of each run."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from negotiator.insight.answers import Cause
from negotiator.insight.cycle import FinishedCycle
from negotiator.planning.values.snapshot import AutoCluster, JobId, Queue, Request
from protocol.ad import Ad

IDLE = 1
_STARTED = (2, 6, 7)
_STATES = {3: "removed", 4: "completed", 5: "held"}
_PARALLEL = 11
_OWN_WAY = {7: "scheduler", 9: "grid", 12: "local"}
"""Universes whose jobs a schedd starts without a match."""

ACCOUNT_ATTRIBUTES = ("AccountingGroup", "Owner", "JobUniverse")
_SIZES = ("RequestCpus", "RequestMemory", "RequestGPUs", "RequestDisk")
JOB_ATTRIBUTES = (*ACCOUNT_ATTRIBUTES, *_SIZES, "JobStatus", "AutoClusterId", "EnteredCurrentStatus", "RemoteHost")
SCHEDD_ATTRIBUTES = ("MaxJobsRunning", "ShadowsRunning")
IS_MATCHED_SINGLY = f"JobStatus == {IDLE} && !member(JobUniverse, {{{', '.join(map(str, [*_OWN_WAY, _PARALLEL]))}}})"


@dataclass(frozen=True)
class Job:
    id: JobId
    schedd: str | None = None
    ad: Ad | None = None
    """Its JOB_ATTRIBUTES, and its schedd's SCHEDD_ATTRIBUTES; None if no schedd was asked, or none has it."""

    @property
    def slot(self) -> str | None:
        """Where it runs."""
        return self.ad.string("RemoteHost") if self.ad and self.ad.integer("JobStatus") in _STARTED else None

    def place_in(self, run: Request) -> int:
        """How many of the run's jobs stand before it. One of a later cluster is taken to be last."""
        if self.id.cluster == run.job.cluster:
            return max(0, self.id.proc - run.job.proc)
        return run.count - 1 if self.id > run.job else 0

    def __str__(self) -> str:
        return f"job {self.id} at {self.schedd}" if self.schedd else f"job {self.id}"


def parse_job_id(text: str) -> JobId | None:
    """`12.3`; or `12`, which stands for `12.0`."""
    found = re.fullmatch(r"([0-9]{1,10})(?:\.([0-9]{1,10}))?", text.strip())
    return JobId(int(found[1]), int(found[2] or 0)) if found else None


def account_of(job: Ad) -> str:
    """The name of the job's submitter, less the domain that its schedd adds."""
    if job.integer("JobUniverse") == _PARALLEL:
        return "DedicatedScheduler"
    return job.string("AccountingGroup") or job.string("Owner") or ""


def queue_of(job: Job, queues: Iterable[Queue], rename_submitter: Callable[[str], str]) -> Queue | None:
    account = account_of(job.ad or Ad())
    for queue in queues:
        if queue.schedd == job.schedd:
            if queue.is_parallel and queue.submitter.startswith(f"{account}@"):
                return queue
            if queue.submitter == rename_submitter(f"{account}@{queue.submitter.rpartition('@')[2]}"):
                return queue
    return None


def runs_like(job: Job, queue: Queue | None, requests: Iterable[Request]) -> list[Request]:
    """The requests for jobs that look like this one: first the run that it stands in, then those behind."""
    at_schedd = [request for request in requests if job.schedd in (None, request.queue.schedd)]
    kind = next((request.kind for request in at_schedd if request.job == job.id), None)
    if not kind and queue and job.ad and (autocluster := job.ad.integer("AutoClusterId")) is not None:
        kind = AutoCluster(queue, autocluster)
    runs = sorted((request for request in at_schedd if request.kind == kind), key=lambda request: request.job)
    return runs[max(0, sum(run.job <= job.id for run in runs) - 1) :]


def not_waiting(job: Ad) -> Cause | None:
    """Why the job needs no match, if it does not."""
    status = job.integer("JobStatus") or IDLE
    if universe := _OWN_WAY.get(job.integer("JobUniverse") or 0):
        text = f"jobs of the {universe} universe are started by their schedd, without a match"
        return Cause("not_matchable", "needs no match", text, {"universe": universe})
    if status in _STARTED:
        slot = job.string("RemoteHost")
        text = f"running on {slot or 'a slot'}, by a match that is not among those of the latest finished cycles"
        return Cause("running", "running", text, {"slot": slot})
    if state := _STATES.get(status):
        return Cause("not_idle", state, f"the job is {state}, so it does not wait for a slot", {"state": state})
    return None


def not_offered(cycle: FinishedCycle, queue: Queue | None, job: Ad | None = None) -> Cause:
    """Why a cycle never saw an idle job. `queue` is None if the collector did not list the job's submitter."""
    job = job or Ad()
    idle_since, most = job.integer("EnteredCurrentStatus") or 0, job.integer("MaxJobsRunning")
    if most is not None and (job.integer("ShadowsRunning") or 0) >= most:
        because, text = "max_jobs_running", f"it runs {most} jobs, which is its MAX_JOBS_RUNNING"
    elif queue in cycle.failed:
        because, text = "schedd_failed", "the conversation with the schedd failed; the negotiator's log says how"
    elif queue in cycle.out_of_time:
        because, text = "out_of_time", "the time for this submitter ran out first; the next cycle goes on from there"
    elif idle_since >= int(cycle.started):
        because, text = "too_new", "it became idle after the last cycle began"
    elif queue is None:
        because = "unlisted"
        text = "the collector has no ad of its submitter yet, or NEGOTIATOR_SUBMITTER_CONSTRAINT leaves that out"
    elif not cycle.snapshot.slots:
        because, text = "no_slots", "the collector lists no slots, so no schedd was asked"
    elif not cycle.idle_jobs.get(queue):
        because, text = "none_idle", "its submitter's ad counted no idle jobs, so the schedd was not asked"
    elif queue in cycle.partly_read:
        because, text = "behind", "more urgent jobs of its submitter fill the schedd's offer, and wait too"
    else:
        because = "withheld"
        at_most = "at MAX_JOBS_RUNNING, " if most is None else ""
        text = (
            f"the schedd was asked. It holds jobs back {at_most}under CURB_MATCHMAKING, "
            "by NEGOTIATOR_JOB_CONSTRAINT, and while they have a match that is starting"
        )
    return Cause("not_offered", "not offered", f"the schedd did not offer it: {text}", {"because": because})
