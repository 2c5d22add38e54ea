"""Real HTCondor for the integration tests.

`release` runs a test once on each release; `newest` and `oldest` give just one. `make_pool(release, **options)` takes
the options of `Pool` and gives a started pool that ends with the test; `make_shared_pool` ends it with the module.
"""

import socket
import subprocess
from contextlib import ExitStack

import pytest

from negotiator.lab.debian import SUITES
from negotiator.lab.layout import HOST
from negotiator.lab.pool import Pool
from negotiator.lab.releases import find_release

LIVE_POOLS = []


@pytest.fixture(scope="session", params=SUITES)
def release(request):
    return find_release(request.param)


@pytest.fixture(scope="session")
def oldest():
    return find_release(SUITES[0])


@pytest.fixture(scope="session")
def newest():
    return find_release(SUITES[-1])


def pool_factory():
    with ExitStack() as stack:

        def make(release, **options):
            pool = stack.enter_context(Pool(release, **options))
            LIVE_POOLS.append(pool)
            stack.callback(LIVE_POOLS.remove, pool)
            return pool

        yield make


make_pool = pytest.fixture(pool_factory, name="make_pool")
make_shared_pool = pytest.fixture(pool_factory, name="make_shared_pool", scope="module")


@pytest.fixture
def silent_port():
    """For a daemon that exists only as an ad. It takes connections and says nothing."""
    with socket.create_server((HOST, 0)) as server:
        yield server.getsockname()[1]


@pytest.fixture
def browse(tmp_path):
    """Loads a URL in headless Chromium, which can reach nothing but loopback, and gives the page's DOM."""
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    chromium = ["chromium", "--headless", "--no-sandbox", *offline, f"--user-data-dir={tmp_path / 'profile'}"]
    return lambda url: subprocess.check_output([*chromium, "--dump-dom", url], text=True)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a pool stay on one xdist worker."""
    for item in items:
        if "make_shared_pool" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group(item.path.stem))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """A failure shows the ends of the logs, and keeps them whole."""
    report = yield
    if report.failed:
        for pool in LIVE_POOLS:
            kept = item.config._tmp_path_factory.mktemp("logs")
            pool.keep_logs(kept)
            report.sections.append((f"pool logs, kept in {kept}", pool.log_tails()))
    return report
