"""What `negotiator why` prints by default, for the causes that administrators meet most."""

import json

import pytest

from integration.asking import ANY_PORT, get, site, why
from negotiator.lab.layout import pslot

CONFIG = """
GROUP_NAMES = physics, tiny
GROUP_QUOTA_physics = 7
GROUP_QUOTA_tiny = 1
LIC_LIMIT = 2
MAXJOBRETIREMENTTIME = 3600
SCHEDD2.MAX_JOBS_RUNNING = 1
"""
ON_FIRST, ON_SECOND = (f'TARGET.Name == "slot1@node{number}@localhost"' for number in (1, 2))


@pytest.fixture(scope="module")
def pool(make_shared_pool, newest):
    pool = make_shared_pool(newest, slots=[pslot(4), pslot(4, startd=2)], schedds=2, config=ANY_PORT + CONFIG)
    pool.submit("physics.small", 4, requirements=ON_FIRST)
    pool.submit("physics.remote", 2, schedd=2, requirements=ON_SECOND)
    pool.wait_for_running({"physics.small": 4, "physics.remote": 1})
    pool.run("condor_drain", "slot1@node2@localhost")
    return pool


def told(pool, *arguments, kind):
    why(pool, *arguments, kind=kind)
    text = pool.run("negotiator", "why", *map(str, arguments)).stdout
    assert len(text.splitlines()) <= 10
    return text


@pytest.mark.parametrize(
    ("user", "commands", "kind", "phrases"),
    [
        ("physics.a", {"request_memory": 200000}, "no_match", ["can never run", "200000 MB", "a machine has is 4096"]),
        ("physics.b", {"concurrency_limits": "lic:3"}, "limit_reached", ["can never run", "needs 3 units", "only 2"]),
        (
            "tiny.c",
            {"request_cpus": 4},
            "quota_reached",
            ["can never run", "needs 4 cores", "of tiny, which is only 1"],
        ),
        ("physcis.d", {}, "slots_busy", ["physcis is not in GROUP_NAMES", "nearest that is: physics"]),
        ("physics.e", {"requirements": ON_SECOND}, "no_match", ["is waiting", "slot1@node2@localhost, is draining"]),
        (
            "physics.f",
            {"request_cpus": 2},
            "waiting_for_room",
            ["waits for room", "slot1@node1@localhost is held for it"],
        ),
        ("physics.g", {"requirements": 'Arch == "VAX"'}, "no_match", ["can never run", 'Arch == "VAX"']),
    ],
)
def test_a_job_is_told_its_real_cause(pool, user, commands, kind, phrases):
    cluster = pool.submit(user, **commands)

    text = told(pool, cluster, "-name", "schedd1", kind=kind)

    pool.run("condor_rm", str(cluster))
    assert [phrase for phrase in phrases if phrase not in text] == [], text
    assert "PREEMPTION_REQUIREMENTS" not in text


def test_a_schedd_at_its_most_running_jobs_is_named_as_the_one_cause(pool):
    text = told(pool, "1.1", "-name", "schedd2", kind="not_offered")

    assert "it runs 1 jobs, which is its MAX_JOBS_RUNNING" in text and "CURB" not in text


def test_a_job_too_large_for_any_machine_is_told_so_behind_the_schedds_throttle(pool):
    cluster = pool.submit("physics.h", 30, request_memory="100000 + $(Process)")
    why(pool, cluster, "-name", "schedd1", kind="no_match")

    assert "can never run" in pool.run("negotiator", "why", f"{cluster}.29", "-name", "schedd1").stdout


def test_the_page_explains_any_job_but_visitors_cannot_load_the_schedd(pool):
    cluster = pool.submit("physics.i", 200, requirements=ON_FIRST)
    expected = why(pool, f"{cluster}.5", "-name", "schedd1", kind="slots_busy")

    code, text = get(f"{site(pool)}/why.json?job={cluster}.5")
    codes = [get(f"{site(pool)}/why.json?job={cluster}.{proc}")[0] for proc in range(6, 106)]

    assert (code, json.loads(text)["jobs_ahead"]) == (200, expected["jobs_ahead"])
    assert set(codes) == {200, 503} and codes.count(200) < 30
