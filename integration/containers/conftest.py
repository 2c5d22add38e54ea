"""The image, built as `make image` builds it, and pools started as `make pool-up` starts them."""

import os
import secrets
import subprocess
from contextlib import contextmanager

import pytest

from integration.containers.hosts import IMAGE, SCRIPT, ComposePool


@pytest.fixture(scope="session", autouse=True)
def image():
    subprocess.run([SCRIPT, "build"], env={"POOL_BASE": "debootstrap", **os.environ, "POOL_IMAGE": IMAGE}, check=True)
    return IMAGE


@pytest.fixture(scope="session")
def compose_pool(tmp_path_factory):
    @contextmanager
    def started(config="", **settings):
        folder = tmp_path_factory.mktemp("config")
        folder.chmod(0o755)
        (folder / "extra.conf").write_text(config)
        (folder / "extra.conf").chmod(0o644)
        pool = ComposePool(f"negotiator-test-{secrets.token_hex(4)}", POOL_CONFIG=str(folder), **settings)
        try:
            pool.up()
            yield pool
        finally:
            pool.script("down")

    return started
