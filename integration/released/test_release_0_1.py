"""The interface and the files of release 0.1, commit 8dde4d6. That commit wrote the files here: keep them."""

import json
from pathlib import Path

import pytest

from integration.administration import journal
from integration.released.interface import CONFIG, interface, load
from negotiator.lab.layout import static

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def pool(make_shared_pool, newest):
    pool = make_shared_pool(newest, slots=[static(4)], config=CONFIG)
    load(pool)
    return pool


def test_every_flag_key_route_metric_knob_and_target_is_still_there(pool):
    released, today = json.loads((HERE / "interface.json").read_text()), interface(pool)

    assert {where: lost for where, names in released.items() if (lost := set(names) - today[where])} == {}


def test_its_recording_replays_to_the_plan_that_it_holds(pool):
    pool.write("released.json", (HERE / "recording.json").read_text())

    result = json.loads(pool.run("negotiator", "replay", "released.json", "--json").stdout)

    assert result["reproduces_live_plan"] is True
    assert sorted(each["kind"] for each in result["waiting"]) == ["limit_reached", "quota_reached"]


def test_its_scenario_is_simulated_and_met(pool):
    pool.write("released.toml", (HERE / "scenario.toml").read_text())

    done = pool.run("negotiator", "simulate", "released.toml", "--json", "--htcondor", pool.release.prefix)

    assert json.loads(done.stdout)["ours"]["met"] is True


@pytest.mark.parametrize("writer", ["ours", "stock"])
def test_its_accountants_file_and_stocks_open_whole(make_pool, newest, writer):
    pool = make_pool(newest, schedds=0, hold_negotiator=True)
    pool.write(journal(pool).relative_to(pool.folder), (HERE / f"Accountantnew.{writer}.log").read_text())
    pool.reconfig("DAEMON_LIST = $(DAEMON_LIST), NEGOTIATOR")
    pool.wait_for(lambda: pool.cycles() and pool.ads("Negotiator", "Name"), "the negotiator")

    shown = pool.run("condor_userprio", "-negotiator", "-allusers", "-af", "Name", "PriorityFactor", "Ceiling").stdout
    used = pool.run("condor_userprio", "-negotiator", "-allusers", "-af", "Name", "AccumulatedUsage > 0").stdout

    assert "bob@test 250.0 7" in shown.splitlines()
    assert {"bob@test true", "physics.ann@test true"} <= set(used.splitlines())
