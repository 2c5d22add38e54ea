from collections import Counter

import pytest

from negotiator.planning.values import reasons
from negotiator.planning.values.snapshot import JobId
from tests.negotiator.planning.pools import Pool, reason

LIC = {"ConcurrencyLimits": '"lic"'}
SHAPES = [{"static": 4}, {"pslots": [4]}]


def priorities(pool):
    return sorted((tenant.job.ad.integer("JobPrio") for tenant in pool.tenants()), reverse=True)


@pytest.mark.parametrize("shape", [{"static": 20}, {"pslots": [20]}])
@pytest.mark.parametrize(
    ("knobs", "limits", "expected"),
    [
        ({"LIC_LIMIT": 3}, '"LIC"', 3),
        ({"LIC_LIMIT": 0.3}, '"lic:0.1"', 3),
        ({"LIC_LIMIT": 0.6}, '"lic:0.2"', 3),
        ({"lic_limit": 1.5}, '"lic:0.5"', 3),
        ({"LIC_LIMIT": 3}, '"lic,lic"', 1),
        ({"LIC_LIMIT": 3}, '" lic:0 , db "', 3),
        ({}, '"peg.foo"', 15),
        ({"PEG.FOO_LIMIT": 10, "CONCURRENCY_LIMIT_DEFAULT_peg": 2}, '"peg.foo"', 10),
        ({"CONCURRENCY_LIMIT_DEFAULT_peg": 2, "CONCURRENCY_LIMIT_DEFAULT": 4}, '"peg.foo"', 2),
        ({"CONCURRENCY_LIMIT_DEFAULT_peg": 2, "CONCURRENCY_LIMIT_DEFAULT": 4}, '"peg"', 4),
        ({"B_LIMIT": 5}, 'strcat("a,", "b", ",c")', 5),
    ],
)
def test_a_limit_admits_exactly_what_fits(shape, knobs, limits, expected):
    assert Pool(**shape, **knobs).users("a", 15, ConcurrencyLimits=limits).run(1).running() == {"a": expected}


def test_a_limit_may_depend_on_the_slot():
    pool = Pool(CONCURRENCY_LIMIT_DEFAULT_net=2)
    pool.add_slots(5, Site='"x"')
    pool.add_slots(5, Site='"y"')

    pool.users("a", ConcurrencyLimits='strcat("net.", TARGET.Site)').run(2)

    assert Counter(tenant.slot.string("Site") for tenant in pool.tenants()) == {"x": 2, "y": 2}


def test_a_malformed_limit_name_is_reported_and_restricts_nothing():
    plan = Pool(static=2, LIC2_LIMIT=1).users("a", ConcurrencyLimits='"a-b,lic2"').cycle()

    assert len(plan.grants) == 1
    assert plan.problems == ["a@test: 'a-b' is not the name of a concurrency limit, and is ignored"]


def test_a_limit_whose_size_is_no_number_admits_nothing_and_names_its_knob():
    plan = Pool(static=2, LIC_LIMIT="three").users("a", **LIC).cycle()

    assert (plan.grants, plan.problems) == ([], ["LIC_LIMIT = three: not a number; the limit admits no job"])


def test_scarce_units_are_shared_between_submitters():
    assert Pool(static=20, LIC_LIMIT=6).users("abc", **LIC).run(1).counts() == [2, 2, 2]


def test_ranked_jobs_under_a_limit_take_the_best_slots():
    pool = Pool(static=10, LIC_LIMIT=3).users("a", Rank="SlotID", **LIC)

    assert reason(pool.cycle()) == reasons.LimitReached("lic", in_use=3, wanted=1, capacity=3)
    assert {tenant.slot.integer("SlotID") for tenant in pool.tenants()} == {8, 9, 10}


def test_limited_jobs_move_to_better_slots_as_those_come_free():
    pool = Pool(static=4, LIC_LIMIT=2).users("b", 2, seconds=70, Rank="SlotID").run(1)

    pool.users("a", 40, seconds=50, Rank="SlotID", **LIC).run(2).cycle()

    assert {tenant.slot.integer("SlotID") for tenant in pool.tenants()} == {3, 4}


@pytest.mark.parametrize(("limit", "urgent", "expected"), [(6, 8, [100] * 6 + [0] * 4), (100, 10, [100] * 10)])
def test_urgent_limited_jobs_are_not_crowded_out_by_leftovers(limit, urgent, expected):
    pool = Pool(pslots=[10], LIC_LIMIT=limit).users("a", 20).users("a", urgent, JobPrio="100", **LIC)

    assert priorities(pool.run(1)) == expected


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("limits", ['"lic"', '"lic,db"', '"lic:2"'])
def test_short_jobs_do_not_pass_a_full_limit_on_for_ever(shape, limits):
    pool = Pool(**shape, LIC_LIMIT=2).users("a", 600, seconds=3, **LIC).run(3, seconds=2)

    pool.users("a", 1, JobPrio="100", ConcurrencyLimits=limits)

    # One claim of a full limit ends with its job. A job that needs more units waits for a lease.
    assert any(100 in priorities(pool.run(1, seconds=2)) for _ in range(32 if limits == '"lic:2"' else 3))


def test_units_are_held_for_the_blocked_urgent_job():
    pool = Pool(static=4, LIC_LIMIT=2).users("a", 1, **LIC).run(1)
    pool.users("a", 1, JobPrio="9", ConcurrencyLimits='"lic:2"').users("a", 1, **LIC)

    assert [each.reason for each in pool.cycle().rejections] == [
        reasons.LimitReached("lic", in_use=1, wanted=2, capacity=2),
        reasons.LimitHeld("lic", free=1, job=JobId(2, 0)),
    ]


@pytest.mark.parametrize("urgent", [{"ConcurrencyLimits": '"lic:3"'}, {**LIC, "Requirements": "false"}])
def test_nothing_is_held_for_a_job_that_can_never_run(urgent):
    assert priorities(Pool(static=4, LIC_LIMIT=2).users("a", 1, JobPrio="9", **urgent).users("a", **LIC).run(1)) == [
        0,
        0,
    ]


@pytest.mark.parametrize("shape", SHAPES)
def test_global_job_priorities_order_a_submitters_schedds(shape):
    pool = Pool(**shape, USE_GLOBAL_JOB_PRIOS=True)
    for schedd, priority, count in [(1, 100, 2), (1, 0, 6), (2, 90, 2), (2, 10, 6)]:
        pool.users("a", count, schedd=schedd, JobPrio=str(priority), seconds=50)

    pool.cycle()
    assert priorities(pool) == [100, 100, 90, 90]
    pool.wait(60)
    pool.cycle()
    assert priorities(pool) == [10] * 4
