"""Kinds of job and of match: several schedds, nice users, the parallel universe, and what a match carries."""

import re

import pytest

from integration.administration import records, wait_for_line
from integration.steering import BRISK, assert_settles_at, borrowed, busy_slots, set_knobs, together
from negotiator.lab.layout import pslot, schedd_name, static

PARALLEL = 11
DEDICATED = f"""
DedicatedScheduler = "DedicatedScheduler@{schedd_name(1)}"
STARTD_ATTRS = DedicatedScheduler
"""


class TestThreeSchedds:
    @pytest.fixture(scope="class")
    @classmethod
    def shared_pool(cls, make_shared_pool, release):
        return make_shared_pool(release, slots=[static(4)], schedds=3, config=BRISK)

    @pytest.fixture
    def pool(self, shared_pool):
        with borrowed(shared_pool):
            yield shared_pool

    def test_a_user_on_two_schedds_has_one_share(self, pool):
        with together(pool):
            pool.submit("ann", 4, schedd=1)
            pool.submit("ann", 4, schedd=2)
            pool.submit("bea", 4, schedd=3)

        assert_settles_at(pool, {"ann": 2, "bea": 2})
        origins = [job["GlobalJobId"].split("@")[0] for job in pool.jobs("GlobalJobId", constraint="JobStatus == 2")]
        assert origins == ["schedd1", "schedd2", "schedd3", "schedd3"]

    def test_a_nice_user_gets_only_what_nobody_else_wants(self, pool):
        with together(pool):
            pool.submit("dee", 4, nice_user=True, accounting_group="")
            pool.submit("cy", 3, schedd=2)

        assert_settles_at(pool, {"cy": 3, "nice-user.dee": 1})
        assert float(*records(pool, "PriorityFactor")["nice-user.dee@test"]) == 1e10

    def test_match_expressions_reach_the_job_and_the_startd_hears_of_the_match(self, pool):
        set_knobs(pool, 'NEGOTIATOR_MATCH_EXPRS = Site\nSite = "north"\nNEGOTIATOR_INFORM_STARTD = true')

        pool.submit("eve", 2)

        busy_slots(pool, 2)
        assert len(pool.jobs("ProcId", constraint='MATCH_EXP_NegotiatorMatchExprSite == "north"')) == 2
        wait_for_line(pool, "Received match", 2, daemon="startd")


@pytest.mark.parametrize("slots", [static(4), pslot(4)], ids=["static", "partitionable"])
def test_a_parallel_job_gets_all_its_nodes_and_no_more(make_pool, release, slots):
    pool = make_pool(release, slots=[slots], config=BRISK + DEDICATED)

    pool.submit("ann", universe="parallel", machine_count=3)

    assert {slot["JobUniverse"] for slot in busy_slots(pool, 3, "JobUniverse")} == {PARALLEL}
    pool.submit("bea", 2)
    assert_settles_at(pool, {"ann": 1, "bea": 1})
    assert "did not start" not in pool.log()


def test_matches_under_a_limit_start_the_very_jobs_that_they_name_within_a_run(make_pool, release):
    pool = make_pool(release, slots=[static(8)], hold_negotiator=True, config="LIC_LIMIT = 5")
    pool.submit("ann", 8, concurrency_limits="lic", request_memory="$INT(size)", size="1 + $(Process) / 4")
    pool.start_negotiator()

    pool.wait_for_running({"ann": 5})

    named = dict(re.findall(r"Matched 1\.(\d) .* (slot\d+@\S+)", pool.log()))
    running = pool.jobs("RemoteHost", constraint="JobStatus == 2")
    assert {str(job["ProcId"]): job["RemoteHost"] for job in running} == named
    assert sorted(named) == list("01234")
    assert pool.log().partition("Finished Negotiation Cycle")[0].count("Successfully matched") == 5
