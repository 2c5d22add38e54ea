import pytest

from negotiator.daemon.cycle.schedds.idle_jobs import by_autocluster
from negotiator.planning.values.snapshot import Queue, Request
from protocol.ad import Ad


def run(autocluster, job, count, priority=0):
    cluster, proc = map(int, job.split("."))
    ids = {"AutoClusterId": autocluster, "ClusterId": cluster, "ProcId": proc}
    return Request.read(Queue("a", "s", "<s>"), 0, Ad.of(ids, _condor_RESOURCE_COUNT=count, JobPrio=priority))


@pytest.mark.parametrize(
    ("following", "known"),
    [
        ([run(2, "7.5", 1)], ["7.2", "7.3", "7.4"]),
        ([run(2, "7.6", 1)], ["7.2"]),
        ([run(2, "8.5", 1)], ["7.2"]),
        ([run(2, "7.5", 1, priority=-1)], ["7.2"]),
        ([run(1, "7.5", 2)], ["7.2", "7.5", "7.3", "7.4"]),
        ([], ["7.2"]),
    ],
)
def test_a_runs_further_ids_are_named_only_where_the_next_run_shows_that_it_has_no_gap(following, known):
    idle = by_autocluster([run(1, "7.2", 3), *following])[1]

    assert [str(job) for job, _ in iter(lambda: idle.take(needs_own_id=True), None)] == known


def test_matches_for_which_the_schedd_may_pick_repeat_an_id_until_the_run_is_used_up():
    idle = by_autocluster([run(1, "7.2", 3), run(2, "8.0", 1)])[1]

    taken = [(str(job), is_fresh) for job, is_fresh in iter(lambda: idle.take(needs_own_id=False), None)]

    assert taken == [("7.2", True), ("7.2", False), ("7.2", False)]
