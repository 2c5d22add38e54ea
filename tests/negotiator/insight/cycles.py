"""A modelled pool whose cycles can be asked about and recorded."""

from collections import Counter

from negotiator.insight.cycle import FinishedCycle
from negotiator.insight.history import History
from negotiator.insight.jobs import Job
from negotiator.insight.recording import writer
from negotiator.insight.recording.knobs import policy_knobs
from negotiator.insight.status import summarize
from negotiator.insight.why import Explainer
from negotiator.planning.values.snapshot import JobId
from protocol.ad import Ad


def finish(pool, **changes):
    """Run one cycle."""
    plan, idle = pool.cycle(), Counter()
    for request in pool.snapshot.requests:
        idle[request.queue] += request.count
    facts = {"snapshot": pool.snapshot, "plan": plan, "delivered": plan.grants, "idle_jobs": dict(idle)} | changes
    return FinishedCycle(started=pool.now, seconds=0.5, policy=pool.policy, **facts)


def status_of(cycle):
    return summarize("test", cycle, [cycle.summary])


def explain(question, *cycles, rename=lambda name: name):
    history = History()
    for cycle in cycles:
        history.add(cycle)
    return Explainer(cycles[-1], status_of(cycles[-1]), history, rename).explain(question)


def job(cluster, proc, user, **attributes):
    return Job(JobId(cluster, proc), "schedd1", Ad.of({"JobStatus": 1} | attributes, AccountingGroup=user))


def recorded(pool, collector_lags=False):
    """Run one cycle, and give its recording."""
    plan = pool.cycle(collector_lags)
    return "".join(writer.write(pool.snapshot, policy_knobs(pool.config), plan)).encode()
