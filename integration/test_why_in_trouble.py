"""`negotiator why` where a pool has to be set up to go wrong, and who may ask."""

from integration.asking import wait_for_an_answer, why
from negotiator.lab.layout import static


def test_a_job_that_backs_off_and_then_one_that_time_does_not_reach(make_pool, newest):
    # This START holds only inside a negotiator, so the startd refuses the claim.
    pool = make_pool(newest, slots=[static(1)], config="START = TARGET.SubmitterUserPrio =!= undefined")
    job = pool.submit("ann")

    answer = why(pool, job, kind="backing_off")
    (refusal,) = answer["back_offs"]
    assert refusal["slot"] == "slot1@node1@localhost"
    assert 0 < refusal["seconds_left"] == answer["cause"]["figures"]["seconds"] <= 120

    pool.reconfig("NEGOTIATOR_MAX_TIME_PER_CYCLE = 0")
    assert "first in the next" in why(pool, job, kind="out_of_time")["cause"]["text"]


def test_on_the_oldest_release_a_token_is_enough_to_find_any_job(make_pool, oldest):
    pool = make_pool(oldest, slots=[static(1)], security="token")
    cluster = pool.submit("ann", 4)
    pool.wait_for_running({"ann": 1})

    assert why(pool, f"{cluster}.3", kind="slots_busy")["jobs_ahead"] == 2
    assert why(pool, f"{cluster}.0", kind="matched")["match"]["decided_by"] == "no other slot that matched was free"


def test_only_those_who_may_read_get_an_answer(make_pool, newest):
    config = "NEGOTIATOR.DENY_READ = stranger@test\nALLOW_READ = *@test, $(POOL_USERS)"
    pool = make_pool(newest, slots=[static(1)], security="token", config=config)
    wait_for_an_answer(pool)

    def run_as(user, *command):
        pool.run("mkdir", "-p", user)
        token = pool.run("condor_token_create", "-identity", f"{user}@test", "-authz", "READ").stdout
        pool.write(f"{user}/token", token)
        own = [f"_CONDOR_TOOL.SEC_TOKEN_DIRECTORY={pool.folder / user}"]
        return pool.run("env", *own, "negotiator", *command, check=False)

    assert run_as("guest", "record", "--output", "guest.json").returncode == 0
    for command in (["status"], ["why", "--group", "<none>"], ["record", "--output", "stranger.json"]):
        refused = run_as("stranger", *command)
        assert (refused.returncode, refused.stdout) == (2, "")
        assert "stranger@test" in refused.stderr
    assert not list(pool.folder.glob("*stranger.json*"))
