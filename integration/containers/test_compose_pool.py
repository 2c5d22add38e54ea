"""One pool of compose.yaml under our negotiator, through its whole life. The last test takes it down."""

import re
import urllib.request

import pytest

from integration.containers.hosts import docker, eventually, inspect, run

# Limits of nothing keep jobs waiting until a test lifts them.
CONFIG = "".join(f"{gate}_LIMIT = $({gate}_SIZE:0)\n" for gate in ("together", "outage"))


def queue_behind(pool, gate, **jobs):
    for user, count in jobs.items():
        pool.submit(user, count, f"concurrency_limits = {gate}")
    query = ["condor_status", "-submitters", "-constraint", "IdleJobs > 0", "-af", "Name", "IdleJobs"]
    eventually(lambda: set(pool.on_manager(*query).splitlines()), {f"{user}@pool {n}" for user, n in jobs.items()})
    assert not pool.running()


def lift(pool, gate):
    pool.on_manager("sh", "-c", f"echo '{gate}_SIZE = 100' >/etc/condor/config.d/{gate} && condor_reconfig")


@pytest.fixture(scope="module")
def shared_pool(compose_pool):
    with compose_pool(CONFIG) as pool:
        yield pool


@pytest.fixture
def pool(shared_pool):
    shared_pool.drain()
    known = len(shared_pool.negotiator_log())
    yield shared_pool
    print(shared_pool.negotiator_log()[known:][:20_000])  # shown if the test has failed


def test_the_printed_advice_runs_a_job(pool):
    submit, watch = re.findall(r"docker exec .*", pool.advice)
    run(*submit.split())

    eventually(pool.running, {"alice": 1})
    assert "1 running" in run(*watch.split()).stdout


def test_two_users_share_two_execute_containers(pool):
    queue_behind(pool, "together", alice=10, bob=10)
    lift(pool, "together")

    eventually(pool.running, {"alice": 4, "bob": 4})
    nodes = pool.containers("execute")
    assert pool.running("splitSlotName(RemoteHost)[1]") == {inspect(node, ".Config.Hostname"): 4 for node in nodes}
    for node in nodes:
        eventually(lambda node=node: docker("top", node).count(" 3600"), 4)


def test_hosts_have_their_own_addresses_and_prove_themselves_with_tokens(pool):
    addresses = pool.on_manager("condor_status", "-master", "-af", "MyAddress")
    assert len(set(re.findall(r"<([\d.]+):", addresses))) == 4

    ping = ["condor_ping", "-type", "collector", "-verbose", "DAEMON"]
    assert re.search(r"Authenticated using:\s+IDTOKENS", docker("exec", pool.access_point, *ping))
    assert "failed" in docker("exec", "-u", "alice", pool.access_point, *ping, check=False)


def test_the_status_page_is_on_the_hosts_loopback_only(pool):
    (published,) = re.findall(r"-> (\S+)", docker("port", pool.manager))

    assert published.startswith("127.0.0.1:")
    assert f"http://{published}/" in pool.advice
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://{published}/healthz") as answer:
        assert answer.status == 200


def test_matching_resumes_by_itself_once_the_access_point_is_back(pool):
    def cycles():
        return pool.negotiator_log().count("Finished Negotiation Cycle")

    queue_behind(pool, "outage", bob=3)
    docker("network", "disconnect", pool.network, pool.access_point)
    try:
        lift(pool, "outage")
        before = cycles()
        eventually(lambda: cycles() >= before + 2)
        assert pool.on_manager("condor_status", "-af", "State").split() == ["Unclaimed"] * 2
    finally:
        docker("network", "connect", "--alias", "access-point", pool.network, pool.access_point)

    eventually(pool.running, {"bob": 3})


def test_a_new_central_manager_keeps_the_priorities(pool):
    def account():
        listing = pool.on_manager("condor_userprio", "-allusers", "-long", "-negotiator", check=False)
        number = re.search(r'Name(\d+) = "alice@pool"', listing)
        return dict(re.findall(rf"^(\D+){number[1]} = (.*)$", listing, re.MULTILINE)) if number else {}

    pool.submit("alice", 1)
    eventually(lambda: float(account().get("WeightedAccumulatedUsage", 0)) > 0)
    pool.on_manager("condor_userprio", "-setfactor", "alice@pool", "2500")
    pool.on_manager("condor_userprio", "-setprio", "alice@pool", "40")
    before, old_manager = account(), pool.manager

    pool.script("rm", "--stop", "--force", "central-manager")
    pool.up()

    after = account()
    assert pool.manager != old_manager
    assert float(after["PriorityFactor"]) == 2500
    assert float(after["Priority"]) == pytest.approx(2500 * 40, rel=0.02)
    assert float(after["WeightedAccumulatedUsage"]) >= float(before["WeightedAccumulatedUsage"])
    pool.submit("bob", 2)
    eventually(pool.running, {"alice": 1, "bob": 2})


def test_busy_hosts_stop_cleanly_and_down_leaves_nothing(pool):
    pool.submit("alice", 8)
    eventually(pool.running, {"alice": 8})
    hosts = pool.owned("container")

    docker("stop", "--time=18", pool.manager)
    docker("stop", "--time=18", *hosts)  # Less than one attempt to reach the collector that is gone.
    assert [inspect(host, ".State.ExitCode") for host in hosts] == ["0"] * 4

    pool.script("down")
    assert pool.owned("container", "--all") + pool.owned("network") + pool.owned("volume") == []
