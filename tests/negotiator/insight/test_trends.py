import math

import pytest

from negotiator.insight.machines import idle_cores
from negotiator.insight.trends import MOST_PERIODS, PlanTrends, Series, Trends
from tests.negotiator.planning.pools import Pool

KEY = ("used", "g")


@pytest.mark.parametrize(("span", "covered"), [(86400, 86400), (math.inf, 7 * 86400)])
def test_a_week_of_figures_takes_a_bounded_number_of_periods_and_keeps_its_mean(span, covered):
    trends = Trends(span)
    for minute in range(7 * 1440):
        trends.add(60 * minute, 60, {KEY: 10 * (minute % 2)})

    series = Series.of(trends)
    assert MOST_PERIODS / 2 <= len(series.times) <= MOST_PERIODS
    assert sum(series.seconds) == pytest.approx(covered, rel=0.01)
    assert series.mean(*KEY) == pytest.approx(5, abs=0.05) and trends.totals[KEY] == 5 * 7 * 86400


def test_the_mean_counts_the_cores_that_stood_idle_between_two_full_instants():
    pool, followed = Pool(static=4, CLAIM_WORKLIFE=0), PlanTrends()
    pool.submit("ann", 99, seconds=30)
    for _ in range(5):
        plan = pool.cycle()
        followed.add(pool.now, pool.snapshot, plan, pool.policy.groups)
        pool.wait(60)

    assert Series.of(followed.trends).mean("used", "<none>") == 2


@pytest.mark.parametrize(
    ("job", "knobs", "cause"),
    [
        (None, {}, "no_jobs"),
        ({"RequestCpus": "8"}, {}, "reserved"),
        ({"RequestCpus": "8"}, {"NEGOTIATOR_RESERVATIONS": False}, "no_job_fits"),
        ({"ConcurrencyLimits": '"lic"'}, {"LIC_LIMIT": 0}, "caps"),
    ],
)
def test_idle_cores_have_a_cause(job, knobs, cause):
    pool = Pool(pslots=[8], **knobs).users(["ann"], 3).run(1)
    if job:
        pool.submit("bea", **job)

    plan = pool.cycle()

    assert {name: cores for name, cores in idle_cores(pool.snapshot, plan).items() if cores} == {cause: 5}
