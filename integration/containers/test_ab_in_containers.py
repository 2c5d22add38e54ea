"""`negotiator ab --containers`, as a person runs it."""

import json

import pytest

from integration.containers.hosts import docker, run
from negotiator.lab.pool import PROGRAMS
from negotiator.lab.scenarios.containers import ContainerPools
from negotiator.lab.scenarios.files import read_scenario
from negotiator.lab.scenarios.runner import play

STEPS = """
security = "token"
config = "LIC_LIMIT = 0"
slots = [{ count = 1 }, { count = 2, startd = 2 }]
accounts.a.ceiling = 1
step = [
    { submit = "a", name = "leaving" },
    { wait.running.leaving = 1 },
    { submit = "a", name = "early", limits = "lic" },
    { submit = "a", name = "late", limits = "lic" },
    { submit = "b", schedd = 2 },
    { reprioritize = "late", priority = 5 },
    { remove = "leaving" },
    { config = "LIC_LIMIT = 5" },
]
expect.running = { leaving = 0, early = 0, late = 1, b = 1 }
"""


def leftovers():
    kinds = (["container", "ls", "--all"], ["network", "ls"], ["volume", "ls"])
    return {name for kind in kinds for name in docker(*kind, "--quiet", "--filter=name=negotiator-ab-").split()}


@pytest.fixture
def ab(image, tmp_path):
    before = leftovers()
    command = [PROGRAMS / "negotiator", "ab", "--containers", "--image", image]
    yield lambda *arguments: run(*command, *arguments, cwd=tmp_path, check=False)
    assert leftovers() <= before


def test_stock_breaks_the_group_quota_and_ours_holds_it(ab, tmp_path):
    done = ab("group-quota", "--json", "--logs", "logs")

    assert done.returncode == 0, done.stderr
    stock, ours = map(json.loads(done.stdout).get, ("stock", "ours"))
    assert not stock["met"]
    assert stock["groups"]["vcs"]["running_jobs"] > 13
    assert [ours["groups"][name]["running_jobs"] for name in ("vcs", "vcs.verify_single", "vcs.verify_list")] == [
        13,
        8,
        5,
    ]
    assert "negotiatord" in (tmp_path / "logs/group-quota-ours/central-manager/NegotiatorLog").read_text()


def test_every_kind_of_step_acts_on_a_container_pool(image, tmp_path):
    (tmp_path / "steps.toml").write_text(STEPS)
    scenario = read_scenario(tmp_path / "steps.toml")

    with ContainerPools(image).testbed(scenario, "ours") as testbed:
        outcome = play(scenario, testbed, patience=3)

    assert [check for check in outcome.checks if not check.met] == []


def test_a_configuration_that_htcondor_cannot_read_is_explained(ab, tmp_path):
    (tmp_path / "bad.toml").write_text('config = "two words"\nslots = [{}]\nstep = [{ submit = "a" }]')
    done = ab("bad.toml")

    assert done.returncode == 2
    assert "bad.toml: config: " in done.stderr
