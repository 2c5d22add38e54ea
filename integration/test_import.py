"""A real pool's history, imported and simulated; and scenarios that describe a site."""

import json
import random
import re

import pytest

from integration.asking import ask
from integration.test_ab import ab, negotiator
from negotiator.lab.layout import pslot, static

CONFIG = """
GROUP_NAMES = physics, physics.cms
GROUP_QUOTA_physics = 6
GROUP_QUOTA_physics.cms = 6
MATLAB_LIMIT = 2
PREEMPTION_RANK = KFlops / Undefined_Here
"""
SITE = """
config = "NEGOTIATOR_RESERVATIONS = false"
slots = [
    { count = 2, cpus = 2, memory = 512, attributes = { Site = '"north"' } },
    { cpus = 8, memory = 4096, gpus = 2, partitionable = true, startd = 2, attributes.Site = '"south"' },
]
step = [
    { submit = "trainer", count = 4, gpus = 1 },
    { submit = "big", count = 4, memory = 1500, requirements = 'Site == "south"' },
    { submit = "local", count = 4, requirements = 'Site == "north"' },
    { submit = "greedy", memory = 5000 },
    { submit = "trickle", count = 3, per_hour = 3600, seconds = [1, 2], requirements = 'Site == "south"' },
]
expect = { running = { trainer = 2, big = 2, local = 2 }, started.trickle = 3 }
"""


@pytest.fixture(scope="module")
def pool(make_shared_pool, newest):
    """Its jobs have all ended. It ran at default timing."""
    pool, draw = (
        make_shared_pool(
            newest, slots=[pslot(8), static(2, startd=2)], config=CONFIG, timing="default", hold_negotiator=True
        ),
        random.Random(0),
    )
    pool.submit("physics.cms.ann", 24, seconds=[draw.randint(10, 16) for _ in range(24)], allowed_job_duration=600)
    pool.submit("bob", 8, seconds=[draw.randint(10, 16) for _ in range(8)], concurrency_limits="matlab", priority=3)
    pool.submit("cy", 4, seconds=12, request_cpus=2, request_memory=300)
    pool.run("condor_rm", str(pool.submit("cy", hold=True)))
    pool.start_negotiator()
    pool.wait_for(lambda: not pool.jobs("ProcId"), "all jobs to end", timeout=300)
    for form in ("long", "json"):
        pool.write(f"history.{form}", pool.run("condor_history", f"-{form}").stdout)
        pool.write(f"slots.{form}", pool.run("condor_status", f"-{form}").stdout)
    return pool


def imported(pool, name, history="history.long", slots="slots.long", *options):
    return ask(pool, "import", "--history", history, "--slots", slots, "--output", f"{name}.toml", *options)


def with_config(pool):
    return "--config", pool.config_file, "--htcondor", pool.release.prefix


def simulated(pool, name, *options):
    return ask(pool, "simulate", f"{name}.toml", "--htcondor", pool.release.prefix, *options)


def test_a_simulation_agrees_with_the_pool_that_it_was_imported_from(pool, browse):
    left_out = imported(pool, "site", "history.long", "slots.long", *with_config(pool))["left_out"]

    report = simulated(pool, "site", "--html", "site.html")

    recorded, ours = report["recorded"], report["ours"]
    assert "1 jobs: they never started" in left_out and any("PREEMPTION_RANK" in line for line in left_out)
    assert (recorded["met"], ours["met"], ours["waits"]["started_jobs"]) == (None, None, 36)
    for name, share in recorded["submitters"].items():
        assert ours["submitters"][name]["core_hours"] == pytest.approx(share["core_hours"], rel=0.02)
    # `python -m benchmarks.fidelity` measures this over minutes.
    assert ours["mean_busy_cores"] == pytest.approx(recorded["mean_busy_cores"], rel=0.5)
    assert list(ours["waits_by_width"]) == list(recorded["waits_by_width"]) == ["1", "2"]
    page = browse((pool.folder / "site.html").as_uri())
    assert page.count("<svg") == 2 and "recorded" in page and not re.search(r'class="good"', page)


def test_set_tries_another_policy_on_the_same_load(pool):
    imported(pool, "tried", "history.long", "slots.long", *with_config(pool))

    caps = simulated(pool, "tried", "--set", "MATLAB_LIMIT=1")["ours"]["caps"]

    assert {cap["name"]: cap["peak"] for cap in caps}["limit matlab"] == 1


@pytest.mark.parametrize(("history", "slots"), [("history.json", "slots.json"), ("spool/history", "slots.long")])
def test_every_form_gives_the_same_scenario(pool, history, slots):
    imported(pool, "one")
    imported(pool, "two", history, slots)

    one, two = (
        [
            sorted((pool.folder / f"{name}.{end}").read_text().replace(name, "").splitlines())
            for end in ("toml", "jobs.csv")
        ]
        for name in ("one", "two")
    )
    assert one == two


@pytest.mark.parametrize("history", ["history.long", "history.json", "spool/history"])
def test_a_history_that_is_cut_off_loses_only_its_last_ad(pool, history):
    text = (pool.folder / history).read_text()
    pool.write("cut", text[: [found.end() for found in re.finditer(r"\bClusterId\W+\d+,?\n", text)][9]])

    result = imported(pool, "cut", "cut")

    assert result["jobs"] + ("1 jobs: they never started" in result["left_out"]) == 9
    assert any(re.match(r"cut:\d+: the file ends in the middle of an ad", line) for line in result["left_out"])


def test_an_anonymous_scenario_holds_no_name_and_plays_the_same(pool):
    imported(pool, "named", "history.long", "slots.long", *with_config(pool))
    imported(pool, "shared", "history.long", "slots.long", *with_config(pool), "--anonymize")

    text = "".join((pool.folder / f"shared.{end}").read_text() for end in ("toml", "jobs.csv"))
    named, shared = (simulated(pool, name)["ours"] for name in ("named", "shared"))

    assert not re.search(r"physics|cms|\bann\b|bob|\bcy\b|matlab|localhost|nobody", text, re.IGNORECASE)
    assert sorted(cap["cap"] for cap in shared["caps"]) == sorted(cap["cap"] for cap in named["caps"]) == [2, 6, 6]


@pytest.mark.parametrize("command", ["simulate", "ab"])
def test_a_scenario_can_describe_a_site(newest, tmp_path, command):
    if command == "ab":
        done = ab(SITE, "--json", release=newest, folder=tmp_path)
    else:
        (tmp_path / "site.toml").write_text(SITE)
        done = negotiator("simulate", "site.toml", "--json", "--htcondor", newest.prefix, folder=tmp_path)

    ours = json.loads(done.stdout or pytest.fail(done.stderr))["ours"]
    assert [check for check in ours["checks"] if not check["met"]] == []
    assert [(each["submitter"], each["reason"]) for each in ours["never_runs"]] == [
        ("greedy", "no slot has 1 cores and 5000 MB of memory")
    ]
