"""`negotiator why` and `status` on one real pool, in which each submitter waits for a different reason."""

import socket

import pytest

from integration.asking import ask, why
from negotiator.lab.layout import pslot, static

CONFIG = """
GROUP_NAMES = physics, physics.cms
GROUP_QUOTA_physics = 2
GROUP_QUOTA_physics.cms = 1
GROUP_ACCEPT_SURPLUS_physics.cms = true
LIC_LIMIT = 3
START = (TARGET.Banned =!= true) && (TARGET.RequestMemory < 100000)
NEGOTIATOR_JOB_CONSTRAINT = Hidden =!= true
"""
STATIC = "PartitionableSlot =!= true && DynamicSlot =!= true"
GENERAL = f"{STATIC} && SlotID > 3"


@pytest.fixture(scope="module")
def pool(make_shared_pool, newest):
    pool = make_shared_pool(newest, slots=[static(10), pslot(4, startd=2)], schedds=2, config=CONFIG)
    pool.wait_for(lambda: pool.ads("Negotiator", "Name"), "the negotiator")
    pool.run("condor_userprio", "-setceiling", "capped@test", "1")
    pool.clusters = {
        "picky": pool.submit("picky", requirements=f"{STATIC} && SlotID <= 2", rank="SlotID"),
        "holder": pool.submit("holder", 2, requirements=GENERAL, concurrency_limits="lic"),
        "small": pool.submit("small", requirements="PartitionableSlot =?= true || DynamicSlot =?= true"),
        "first": pool.submit("first", requirements=f"{STATIC} && SlotID == 3"),
        "capped": pool.submit("capped", 3, requirements=GENERAL),
        "ann": pool.submit("physics.cms.ann", 6, requirements=GENERAL),
    }
    pool.wait_for_running({"picky": 1, "holder": 2, "small": 1, "first": 1, "capped": 1, "physics.cms.ann": 2})
    pool.clusters |= {
        "urgent": pool.submit("needy", requirements=GENERAL, concurrency_limits="lic:2", priority=10),
        "plain": pool.submit("needy", requirements=GENERAL, concurrency_limits="lic"),
        "second": pool.submit("second", requirements=f"{STATIC} && SlotID == 3"),
        "wide": pool.submit("wide", request_cpus=4),
        "exotic": pool.submit("exotic", requirements='SlotID <= 4 && Arch == "VAX"'),
        "banned": pool.submit("banned", requirements=STATIC, **{"MY.Banned": "true"}),
        "hidden": pool.submit("hidden", **{"MY.Hidden": "true"}),
        "held": pool.submit("held", hold="true"),
    }
    pool.submit("[bold]remote", schedd=2, requirements="false")
    pool.wait_for_submitters()
    pool.wait_for_cycles(2)
    return pool


def about(pool, name, kind, proc=0):
    return why(pool, f"{pool.clusters[name]}.{proc}", kind=kind)


def holders(answer):
    return {each["submitter"]: each["amount"] for each in answer["holders"]}


def test_a_limit_comes_with_its_size_use_and_holders(pool):
    answer = about(pool, "urgent", "limit_reached")

    assert answer["cause"]["figures"] == {"limit": "lic", "in_use": 2, "wanted": 2, "capacity": 3}
    assert holders(answer) == {"holder@test": 2}


def test_units_that_are_kept_name_the_job_they_are_kept_for(pool):
    answer = about(pool, "plain", "limit_held")

    assert answer["cause"]["figures"] == {"limit": "lic", "free": 1, "job": f"{pool.clusters['urgent']}.0"}
    assert answer["jobs_ahead"] == 1


def test_a_job_deep_in_its_run_learns_which_ancestors_quota_is_full(pool):
    answer = about(pool, "ann", "quota_reached", proc=5)

    assert answer["cause"]["figures"] == {"group": "physics", "held": 2, "wanted": 1, "quota": 2, "slot_class": ""}
    assert holders(answer) == {"physics.cms.ann@test": 2}
    assert answer["jobs_ahead"] == 3
    assert [group["name"] for group in answer["groups"]] == ["<none>", "physics", "physics.cms"]


def test_a_submitter_at_its_ceiling(pool):
    answer = why(pool, "--submitter", "capped", kind="ceiling_reached")

    assert answer["cause"]["figures"] == {"held": 1, "wanted": 1, "ceiling": 1}
    assert [(run["job"], run["count"]) for run in answer["requests"]] == [(f"{pool.clusters['capped']}.1", 2)]


def test_a_group_is_found_in_any_letter_case(pool):
    answer = why(pool, "--group", "PHYSICS.cms", kind="quota_reached")

    assert [(each["name"], each["held"], each["waiting_jobs"]) for each in answer["submitters"]] == [
        ("physics.cms.ann@test", 2, 4)
    ]


def test_busy_slots_name_those_who_have_them(pool):
    answer = about(pool, "second", "slots_busy")

    assert answer["cause"]["figures"]["matching"] == 1
    assert holders(answer) == {"first@test": 1}


def test_a_wide_job_is_told_who_fragments_the_machine(pool):
    assert holders(about(pool, "wide", "waiting_for_room")) == {"small@test": 1}


def test_the_jobs_own_clause_that_rules_out_every_slot(pool):
    clauses = about(pool, "exotic", "no_match")["clauses"]

    assert [(each["side"], each["text"], each["remaining"]) for each in clauses[:2]] == [
        ("job", "SlotID <= 4", 5),  # Four static slots, and the partitionable one for its dynamic slot too.
        ("job", 'Arch == "VAX"', 0),
    ]


def test_the_clause_of_start_that_rules_out_every_slot(pool):
    clauses = about(pool, "banned", "no_match")["clauses"]

    fatal = next(position for position, each in enumerate(clauses) if not each["remaining"])
    assert clauses[fatal] == {"side": "slot", "text": "TARGET.Banned =!= true", "remaining": 0}
    assert clauses[fatal - 1]["remaining"] == 10


def test_a_job_that_the_schedd_withholds(pool):
    assert about(pool, "hidden", "not_offered")["cause"]["figures"] == {"because": "withheld"}


def test_a_held_job_waits_for_no_slot(pool):
    assert about(pool, "held", "not_idle")["cause"]["figures"] == {"state": "held"}


def test_cycles_after_a_match_it_is_still_known_why_the_slot_won(pool):
    match = why(pool, pool.clusters["picky"], "-name", "schedd1", kind="matched")["match"]

    assert match["decided_by"] == "the job's Rank put it above slot1@node1@localhost, by 2 to 1"
    assert [(each["slot"].partition("@")[0], each["outcome"]) for each in match["slots"]] == [
        ("slot2", "won"),
        ("slot1", "runner-up"),
    ]


def test_a_job_on_a_dynamic_slot_is_traced_to_the_match_of_its_parent(pool):
    assert about(pool, "small", "matched")["cause"]["figures"] == {"slot": "slot1@node2@localhost"}


def test_the_same_id_at_two_schedds_means_the_local_one_unless_a_name_or_a_pool_is_given(pool):
    assert ask(pool, "why", "1.0")["subject"] == "job 1.0 at schedd1@localhost"

    remote = pool.run("negotiator", "why", "1.0", "-name", "schedd2@localhost", "--verbose").stdout
    assert remote.startswith("job 1.0 at schedd2@localhost can never run as it is.")
    assert "[bold]remote@test" in remote

    either = pool.run("negotiator", "why", "1.0", "-pool", pool.collector, check=False)
    assert either.returncode == 1
    assert "each have a job 1.0; choose with --name" in either.stderr


def test_a_collector_that_is_down_is_passed_over_without_spoiling_the_json(pool):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        collectors = f"127.0.0.1:{deaf.getsockname()[1]},{pool.collector}"

        assert ask(pool, "status", "--pool", collectors)["pool_size"] == 14


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["999.0"], "there is no job 999.0"), (["--group", "physic"], "did you mean physics?")],
)
def test_what_does_not_exist_exits_with_1(pool, arguments, message):
    done = pool.run("negotiator", "why", *arguments, check=False)

    assert (done.returncode, done.stdout) == (1, "")
    assert message in done.stderr


@pytest.mark.parametrize(
    ("name", "short_form"),
    [("urgent", "concurrency limit lic reached: 2 of 3 in use"), ("ann", "group quota of physics reached: 2 of 2")],
)
def test_the_short_form_reaches_condor_q(pool, name, short_form):
    analysis = ["condor_q", "-better-analyze", str(pool.clusters[name])]

    assert pool.wait_for(lambda: short_form in pool.run(*analysis).stdout, "the reason to reach condor_q", timeout=60)


def test_status_gives_each_group_and_submitter_its_figures_and_what_binds_it(pool):
    status = ask(pool, "status")

    physics = next(group for group in status["groups"] if group["name"] == "physics")
    figures = [physics[key] for key in ("quota", "demand", "entitlement", "held", "granted", "waiting_jobs")]
    assert figures == [2, 4, 2, 2, 0, 4]
    bound = {each["name"]: each["binding"] and each["binding"]["brief"] for each in status["submitters"]}
    assert bound["physics.cms.ann@test"] == "quota physics 2/2"
    assert (bound["picky@test"], bound["hidden@test"]) == (None, "not offered")
    assert "ceiling 1/1" in pool.run("negotiator", "status").stdout
