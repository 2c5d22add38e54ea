"""Our negotiator in a container of its own, with nothing of the pool but a token."""

import pytest

from integration.containers.hosts import docker, eventually, inspect, run


@pytest.fixture(scope="module")
def pool(compose_pool):
    with compose_pool(POOL_NEGOTIATOR="none", POOL_NODES="1") as pool:
        yield pool


@pytest.fixture
def join(pool, image, tmp_path):
    name = f"{pool.name}-negotiator"

    def start(token):
        (tmp_path / "token").write_text(token)
        mount = f"--volume={tmp_path / 'token'}:/run/secrets/condor-token:ro"
        options = [f"--name={name}", f"--network={pool.network}", "--env=CONDOR_HOST=central-manager"]
        return docker("run", "--detach", *options, "--env=_CONDOR_NEGOTIATOR_INTERVAL=5", mount, image)

    yield start
    docker("rm", "--force", name)


def token_for(pool, identity):
    return pool.on_manager("condor_token_create", "-identity", identity)


def test_a_good_token_gets_jobs_matched(pool, join):
    pool.submit("alice", 3)
    assert pool.on_manager("condor_status", "-negotiator", "-af", "Name") == ""

    negotiator = join(f"\ufeff{token_for(pool, 'condor@pool')} \r\n")

    eventually(pool.running, {"alice": 3})
    eventually(lambda: inspect(negotiator, ".State.Health.Status"), "healthy")
    eventually(lambda: "alice@pool" in pool.on_manager("condor_userprio", "-negotiator"))
    docker("stop", "--time=60", negotiator)
    assert inspect(negotiator, ".State.ExitCode") == "0"


def forged(pool):
    signed, _, signature = token_for(pool, "condor@pool").rpartition(".")
    return f"{signed}.{'A' * len(signature)}"


@pytest.mark.parametrize(
    "bad_token",
    [forged, lambda pool: token_for(pool, "alice@pool"), lambda pool: "no token at all"],
    ids=["forged", "a user's", "malformed"],
)
def test_a_bad_token_stops_it_with_a_clear_message(pool, join, bad_token):
    token = bad_token(pool)
    negotiator = join(token)

    assert docker("wait", negotiator) == "1"
    said = run("docker", "logs", negotiator).stderr
    assert "the collector at central-manager refused the token in /run/secrets/condor-token" in said
    assert token not in said
