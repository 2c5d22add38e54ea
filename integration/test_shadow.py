"""`negotiator shadow` on real pools, run as the pool's ordinary user."""

import json
import os
import re
import signal

import pytest

from negotiator.lab.layout import pslot, static

QUOTA = "GROUP_NAMES = g\nGROUP_QUOTA_g = 13\n"


def shadow(pool, *options, seconds=4):
    command = ("negotiator", "shadow", "--interval", "1", "--seconds", str(seconds), "--json", *options)
    done = pool.run(*command, check=False)
    assert done.returncode in (0, 1), done.stderr
    report = json.loads(done.stdout)
    assert done.returncode == report["found"]
    return report


def test_under_stock_it_reports_the_broken_quota_and_disturbs_nothing(make_pool, release, browse):
    pool = make_pool(release, negotiator="stock", slots=[pslot(20)], config=QUOTA)
    pool.submit("g.<b>ann", 30)
    pool.wait_for_running({"g.<b>ann": 20})
    pool.wait_for(lambda: len(pool.ads("Machine", "Name", constraint='Activity == "Busy"')) == 20, "the slots' ads")
    starts = pool.jobs("JobStatus", "NumJobStarts", "RemoteHost")

    report = shadow(pool, "--html", "shadow.html")

    (cap,) = report["caps_broken"]
    assert (cap["name"], cap["cap"], cap["peak"]) == ("quota of g", 13, 20)
    assert report["groups"]["g"] == {"mean_cores": 20, "mean_entitled_cores": 13}
    assert pool.jobs("JobStatus", "NumJobStarts", "RemoteHost") == starts and len(pool.ads("Negotiator", "Name")) == 1
    page = browse((pool.folder / "shadow.html").as_uri())
    assert "Promises were broken" in page and "quota of g" in page and page.count("<svg") == 4
    assert not re.search(r"<b>|<script|\b(src|href)=|url\(", page)


def test_under_ours_it_finds_nothing(make_pool, release):
    pool = make_pool(release, slots=[pslot(20)], config=QUOTA + "NEGOTIATOR_CLAIM_LEASE = 4")
    pool.submit("g.ann", 200, seconds=5)
    pool.wait_for(lambda: pool.running()["g.ann"] == 13, "the quota to fill")

    report = shadow(pool, seconds=20)

    assert (report["found"], report["caps_broken"], report["overtaking_jobs"]) == (False, [], 0)
    assert 6 < report["groups"]["g"]["mean_cores"] <= 13


def test_it_reports_slots_that_stock_leaves_idle(make_pool, newest):
    groups = "GROUP_NAMES = a\nGROUP_QUOTA_a = 0.5\nGROUP_ACCEPT_SURPLUS = true\nNEGOTIATOR_MAX_TIME_PER_CYCLE = 0"
    pool = make_pool(newest, negotiator="stock", slots=[static(2)], config=groups)
    pool.submit("a.ann", 2)
    pool.wait_for_submitters()
    pool.wait_for(lambda: pool.ads("Negotiator", "Name"), "the negotiator")

    report = shadow(pool, seconds=18)

    assert len(report["long_idle_slots"]) == 2
    assert report["idle_core_hours"] > report["long_idle_core_hours"] > 0


def test_it_reports_jobs_that_overtake_a_more_urgent_one(make_pool, newest):
    config = "LIC_LIMIT = 1\nNEGOTIATOR_CLAIM_LEASE = 0"
    pool = make_pool(newest, negotiator="stock", slots=[static(2)], config=config)
    pool.submit("ann", 100, seconds=4, concurrency_limits="lic")
    pool.wait_for_running({"ann": 1})
    urgent = pool.submit("ann", concurrency_limits="lic,other", priority=9)

    report = shadow(pool, seconds=30)

    assert report["overtaking_jobs"] > 0
    assert {each["more_urgent_job"] for each in report["overtakings"]} == {f"{urgent}.0"}


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_it_outlasts_the_collector_and_reports_when_interrupted(make_pool, newest, ending):
    pool = make_pool(newest, negotiator="stock", slots=[static(1)])
    pool.wait_for(lambda: pool.ads("Negotiator", "Name"), "the negotiator")
    watcher = pool.spawn("negotiator", "shadow", "--interval", "0.5", "--timeout", "2")
    pool.wait_for(lambda: "Watching" in pool.log("spawned"), "the shadow to begin")
    pool.wait_for_cycles(3)

    os.kill(pool.pid("collector"), signal.SIGKILL)
    pool.wait_for(lambda: "no snapshots until the collector answers" in pool.log("spawned"), "the warning")
    watcher.send_signal(ending)

    assert watcher.wait(60) == 0
    assert re.search(r"Nothing was found.*more could not be taken", pool.log("spawned"), re.DOTALL)


def test_without_a_negotiator_it_cannot_run(make_pool, newest):
    done = make_pool(newest, negotiator=None).run("negotiator", "shadow", check=False)

    assert (done.returncode, done.stdout) == (2, "") and "lists no negotiator" in done.stderr
