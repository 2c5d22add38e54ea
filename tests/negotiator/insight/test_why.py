import pytest
from hypothesis import Phase, given, settings

from negotiator.insight import history
from negotiator.insight.errors import Unknown
from negotiator.insight.inspection import MOST_CLAUSES
from negotiator.insight.jobs import Job
from negotiator.insight.questions import AboutGroup, AboutSubmitter
from negotiator.planning import planner
from negotiator.planning.values.snapshot import JobId, Queue
from tests.negotiator.insight.cycles import explain, finish, job, status_of
from tests.negotiator.planning.pools import Pool, busy_pools, groups

ANN = Queue("ann@test", "schedd1", "<schedd1>")


def running(cluster, proc, user, slot):
    return job(cluster, proc, user, JobStatus=2, RemoteHost=f"{slot}@model")


def autocluster(cycle):
    return cycle.snapshot.requests[0].kind.autocluster


@settings(max_examples=25, phases=[Phase.generate])
@given(busy_pools())
def test_every_request_of_a_generated_pool_is_explained_by_the_plans_own_reason(pool):
    cycle = finish(pool)
    served = {grant.request for grant in cycle.delivered}
    rejected = {each.request for each in cycle.plan.rejections}

    for request in cycle.snapshot.requests:
        answer = explain(Job(request.job, request.queue.schedd), cycle)
        assert (answer.cause.kind == "matched") == (request in served)
        if answer.cause.kind == "no_match":
            assert answer.clauses[-1].remaining == 0
        assert request in served | rejected
    status = status_of(cycle)
    assert sum(status.waiting_by_reason.values()) == status.groups[0].waiting_jobs
    assert status.groups[0].waiting_jobs == sum(each.count for each in cycle.plan.rejections)


def test_a_full_partitionable_slot_passes_the_clauses_that_it_would_pass_if_empty():
    cycle = finish(Pool(pslots=[4]).users(["old"], jobs=4).run(1).users(["new"], jobs=1))

    answer = explain(job(2, 0, "new"), cycle)

    assert (answer.cause.kind, answer.candidate_slots, answer.clauses[-1].remaining) == ("slots_busy", 1, 1)
    assert [(each.submitter, each.amount) for each in answer.holders] == [("old@test", 4)]


def test_a_job_is_placed_in_its_run_by_submitter_and_autocluster():
    cycle = finish(Pool(static=3).users(["ann"], jobs=10))

    answers = [explain(job(1, proc, "ann", AutoClusterId=autocluster(cycle)), cycle) for proc in (0, 2, 3, 9)]

    assert [(each.cause.kind, each.jobs_ahead) for each in answers] == [
        ("matched", None),
        ("starting", None),
        ("slots_busy", 0),
        ("slots_busy", 6),
    ]


def test_a_submitter_that_group_prefix_renamed_is_still_found():
    cycle = finish(Pool(static=1).users(["far.ann"], jobs=3))

    answer = explain(job(1, 2, "ann", AutoClusterId=autocluster(cycle)), cycle, rename="far.{}".format)

    assert [each.name for each in answer.submitters] == ["far.ann@test"]


def test_a_job_that_the_planner_had_no_time_for_says_so():
    pool = Pool(static=1).users(["ann"])
    pool.cycle()
    late = planner.plan(pool.snapshot, pool.policy, has_time_for=lambda request: False)
    cycle = finish(pool, snapshot=pool.snapshot, plan=late, delivered=[])

    assert explain(job(1, 0, "ann"), cycle).cause.kind == "out_of_time"


def test_a_match_that_was_planned_but_not_sent_says_so():
    cycle = finish(Pool(static=3).users(["ann"], jobs=2), delivered=[])

    assert explain(job(1, 0, "ann"), cycle).cause.figures == {"planned": 2, "sent": 0}


@pytest.mark.parametrize(
    ("facts", "since", "because"),
    [
        ({"idle_jobs": {ANN: 1}, "failed": {ANN}}, 0, "schedd_failed"),
        ({"idle_jobs": {ANN: 1}, "out_of_time": {ANN}}, 0, "out_of_time"),
        ({"idle_jobs": {ANN: 1}}, 2 * 10**9, "too_new"),
        ({"idle_jobs": {}}, 0, "unlisted"),
        ({"idle_jobs": {ANN: 0}}, 0, "none_idle"),
        ({"idle_jobs": {ANN: 1}}, 0, "withheld"),
    ],
)
def test_a_job_that_no_cycle_saw_is_told_what_came_between(facts, since, because):
    cause = explain(job(1, 0, "ann", EnteredCurrentStatus=since), finish(Pool(static=1), **facts)).cause

    assert (cause.kind, cause.figures) == ("not_offered", {"because": because})


@pytest.mark.parametrize(
    ("attributes", "kind"),
    [({"JobUniverse": 12}, "not_matchable"), ({"JobStatus": 5}, "not_idle"), ({"JobStatus": 2}, "running")],
)
def test_some_jobs_wait_for_no_match(attributes, kind):
    assert explain(job(1, 0, "ann", **attributes), finish(Pool(static=1))).cause.kind == kind


def test_better_slots_say_who_took_them_and_the_runner_up_what_it_lost_by():
    pool = Pool(static=4, NEGOTIATOR_POST_JOB_RANK="-SlotID").users(["ann"], jobs=2)

    match = explain(running(1, 1, "ann", "slot2"), finish(pool)).match

    assert [(each.slot, each.outcome) for each in match.slots] == [
        ("slot1@model", "just given to ann@test"),
        ("slot2@model", "won"),
        ("slot3@model", "runner-up"),
    ]
    assert match.decided_by == "NEGOTIATOR_POST_JOB_RANK put it above slot3@model, by -2 to -3"


def test_a_partitionable_slot_that_an_earlier_grant_cut_is_still_a_rival():
    pool = Pool(pslots=[4, 4], NEGOTIATOR_PRE_JOB_RANK="Cpus").users(["ann", "bob"], jobs=1)

    match = explain(running(2, 0, "bob", "slot2_1"), finish(pool)).match

    assert match.decided_by == "NEGOTIATOR_PRE_JOB_RANK put it above slot1@model, by 4 to 3"
    assert [(each.slot, each.outcome) for each in match.slots] == [("slot2@model", "won"), ("slot1@model", "runner-up")]


def test_a_tie_goes_by_name():
    pool = Pool(static=2, NEGOTIATOR_POST_JOB_RANK="").users(["ann"], jobs=1)

    assert "ties go by slot name" in explain(running(1, 0, "ann", "slot1"), finish(pool)).match.decided_by


def test_a_preemption_names_its_victim_and_the_next_in_line():
    pool = Pool(static=2, PREEMPTION_REQUIREMENTS=True, NEGOTIATOR_POST_JOB_RANK="", PREEMPTION_RANK="SlotID")
    pool.users(["hog"], jobs=2).run(2).set("ann", PriorityFactor=1.0)

    match = explain(running(2, 0, "ann", "slot2"), finish(pool.users(["ann"], jobs=1))).match

    assert match.evicted == ["hog@test"]
    assert "PREEMPTION_RANK" in match.decided_by


def test_a_job_on_a_reused_claim_is_told_whose_match_it_was():
    cycle = finish(Pool(static=1).users(["ann"], jobs=1))

    assert "made for job 1.0" in explain(running(7, 0, "ann", "slot1"), cycle).cause.text


def test_old_matches_lose_their_rivals_first_and_are_then_forgotten(monkeypatch):
    monkeypatch.setattr(history, "MOST_ADS", 15)
    monkeypatch.setattr(history, "MOST_MATCHES", 3)
    pool = Pool(static=6)
    cycles = [finish(pool.users(["ann"], jobs=1)) for _ in range(4)]

    answers = [explain(running(n, 0, "ann", f"slot{n}"), *cycles) for n in (1, 2, 3)]

    assert [each.match and each.match.slots[-1].outcome for each in answers] == [None, "won", "runner-up"]


def test_clauses_are_counted_through_the_names_that_requirements_refers_to():
    pool = Pool()
    pool.add_slots(4, Start="Healthy && TARGET.Project == 1", Healthy="Healthy2 && SlotID > 1", Healthy2="true")
    pool.submit("ann", Requirements="SlotID < 4 && Wish", Wish="Cpus > 0 && Memory > 0", Project="2")

    clauses = explain(job(1, 0, "ann"), finish(pool)).clauses

    assert [(each.side, each.text, each.remaining) for each in clauses[:6]] == [
        ("job", "SlotID < 4", 3),
        ("job", "Cpus > 0", 3),
        ("job", "Memory > 0", 3),
        ("slot", "Healthy2", 3),
        ("slot", "SlotID > 1", 2),
        ("slot", "TARGET.Project == 1", 0),
    ]


@pytest.mark.parametrize("start", ["Start && true", "((", " && ".join(["Cpus > 0"] * 2 * MOST_CLAUSES + ["false"])])
def test_a_circular_broken_or_endless_start_still_ends_at_no_slots(start):
    pool = Pool()
    pool.add_slots(2, Start=start)

    clauses = explain(job(1, 0, "ann"), finish(pool.users(["ann"]))).clauses

    assert clauses[-1].remaining == 0
    assert len(clauses) <= MOST_CLAUSES


def test_a_group_is_bound_by_its_own_quota_before_what_stops_more_jobs():
    pool = Pool(static=9, LIC_LIMIT=0, **groups({"g": 2})).users(["g.ann"], jobs=3)
    pool.submit("g.bob", 50, ConcurrencyLimits='"lic"')
    cycle = finish(pool)

    assert explain(AboutGroup("g"), cycle).cause.kind == "quota_reached"
    assert explain(AboutGroup("<none>"), cycle).cause.kind == "limit_reached"


def test_jobs_that_match_nothing_do_not_hide_what_binds_a_submitter():
    pool = Pool(static=1).users(["ann"], jobs=2)
    pool.submit("ann", 50, Requirements="false")

    assert explain(AboutSubmitter("ANN"), finish(pool)).cause.kind == "slots_busy"


@pytest.mark.parametrize(
    ("question", "message"),
    [
        (AboutSubmitter("ann"), "could be any of Ann@test, ann@test"),
        (AboutSubmitter("anne@test"), "did you mean ann@test"),
        (Job(JobId(9, 9)), "there is no job 9.9"),
    ],
)
def test_a_name_that_fits_several_or_none_is_not_guessed(question, message):
    with pytest.raises(Unknown, match=message):
        explain(question, finish(Pool(static=1).users(["ann", "Ann"])))
