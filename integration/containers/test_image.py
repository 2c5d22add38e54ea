"""The image by itself, and its settings."""

import pytest

from integration.containers.hosts import docker, run


def test_no_key_token_or_build_tool_is_baked_in(image):
    places = ["/etc/condor", "/etc/ssl/private", "/var/lib/condor", "/var/spool/condor", "/root", "/home", "/opt"]
    search = ["grep", "-rlIE", "-e", "^-----BEGIN .*PRIVATE KEY|^eyJ", "--exclude=*.py", *places]
    assert docker("run", "--rm", "--network=none", image, *search, check=False) == ""

    leftovers = "ls -d /var/lib/pool-key /etc/condor/passwords.d/* /source /tools; command -v pip gcc; true"
    assert docker("run", "--rm", "--network=none", image, "sh", "-c", leftovers) == ""


@pytest.mark.parametrize(
    ("options", "role", "message"),
    [
        (["--env=POOL_NEGOTIATOR=our"], "central-manager", "POOL_NEGOTIATOR is 'our', and should be ours, stock or"),
        ([], "negotiator-alone", "there is no token: mount a file that holds one at /run/secrets/condor-token"),
    ],
)
def test_a_wrong_setting_is_named(image, options, role, message):
    done = run("docker", "run", "--rm", "--network=none", "--hostname=localhost", *options, image, role, check=False)

    assert done.returncode == 1
    assert message in done.stderr


def test_one_setting_chooses_stocks_negotiator(compose_pool):
    with compose_pool(POOL_NEGOTIATOR="stock", POOL_NODES="0") as pool:
        processes = docker("top", pool.manager)

    assert "condor_negotiator" in processes
    assert "negotiatord" not in processes
    assert "status page" not in pool.advice
