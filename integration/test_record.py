"""`negotiator record` and `replay` on real pools, with our negotiator and with stock's."""

import os
import signal
from collections import Counter

from integration.asking import ask
from negotiator.lab.layout import pslot, static

POLICY = """
GROUP_NAMES = a, b
GROUP_QUOTA_a = 3
NEGOTIATOR.GROUP_QUOTA_b = 4
LIC_LIMIT = 1
"""
ONE_CYCLE = "NEGOTIATOR_INTERVAL = 3600\nNEGOTIATOR_CYCLE_DELAY = 3600\nNEGOTIATOR_MIN_INTERVAL = 3600\n"


def matches(replayed):
    return Counter(match["submitter"].removesuffix("@test") for match in replayed["matches"])


def test_a_replay_is_what_the_pool_really_did_and_a_changed_knob_changes_it(make_pool, release):
    pool = make_pool(release, slots=[static(6), pslot(4, startd=2)], config=POLICY + ONE_CYCLE, hold_negotiator=True)
    pool.submit("a.ann", 8)
    pool.submit("b.bob", 8, concurrency_limits="lic")
    pool.start_negotiator()
    pool.wait_for_running({"a.ann": 3, "b.bob": 1})
    pool.wait_for(lambda: pool.run("negotiator", "record", "-o", "cycle.json", check=False).returncode == 0)

    same = ask(pool, "replay", "cycle.json")
    assert (same["reproduces_live_plan"], same["gained"], same["lost"]) == (True, [], [])
    claimed = pool.jobs("AccountingGroup", "RemoteHost", constraint="JobStatus == 2")
    machines = Counter((job["AccountingGroup"] + "@test", job["RemoteHost"].partition("@")[2]) for job in claimed)
    assert Counter((match["submitter"], match["slot"].partition("@")[2]) for match in same["matches"]) == machines

    changed = ask(pool, "replay", "cycle.json", "--set", "group_quota_a=5", "--set", "LIC_LIMIT = 9")
    assert matches(changed) == {"a.ann": 5, "b.bob": 4}


def test_a_pool_that_runs_stock_is_recorded_without_being_touched(make_pool, release):
    config = POLICY + ONE_CYCLE + "SCHEDD_DEBUG = D_COMMAND\n"
    pool = make_pool(release, negotiator="stock", slots=[static(10)], schedds=2, config=config)
    pool.wait_for(lambda: pool.cycles() and pool.ads("Negotiator", "Name"), "stock's only cycle")
    pool.run("condor_userprio", "-setceiling", "cat@test", "2")
    pool.submit("a.ann", 4, requirements="SlotID > Least", **{"MY.Least": "Seven", "MY.Seven": "7"})
    pool.submit("b.bob", 6, schedd=2, requirements="SlotID <= 7")
    pool.submit("cat", 2, requirements="false")
    urgent = pool.submit("cat", 5, priority=5, requirements="SlotID <= 7")
    pool.wait_for_submitters()
    # Only the running negotiator knows these now.
    pool.config_file.write_text(pool.config_file.read_text().replace(POLICY, ""))

    refused = pool.run("negotiator", "status", check=False)
    ask(pool, "record", "--from-pool", "--output", "stock.json")
    replayed = ask(pool, "replay", "stock.json")

    assert refused.returncode == 2
    assert "HTCondor's own negotiator" in refused.stderr
    assert matches(replayed) == {"a.ann": 3, "b.bob": 4, "cat": 2}
    assert {match["job"] for match in replayed["matches"] if match["submitter"] == "cat@test"} == {f"{urgent}.0"}
    assert replayed["reproduces_live_plan"] is None
    assert "QUERY_JOB_ADS" in pool.log("schedd")
    assert "NEGOTIATE" not in pool.log("schedd")
    assert (pool.cycles(), pool.running()) == (1, {})

    os.kill(pool.pid("schedd2"), signal.SIGSTOP)
    partial = pool.run("negotiator", "record", "--from-pool", "-o", "stock.json", "--timeout", "8", check=False)
    os.kill(pool.pid("schedd2"), signal.SIGCONT)
    assert partial.returncode == 1
    assert "a schedd's jobs are missing" in partial.stderr
    assert matches(ask(pool, "replay", "stock.json")) == {"a.ann": 3, "cat": 2}
