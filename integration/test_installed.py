"""Installed outside the checkout, the package runs its demo."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[1]
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, umask=0o022, **options)


def succeed(*command, **options):
    done = run(*command, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def venv():
    """A fresh environment with the locked dependencies. pytest's own folders are closed to the pool's user."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        succeed(sys.executable, "-m", "venv", folder)
        succeed(
            f"{folder}/bin/pip", "install", "--no-compile", "--require-hashes", "-r", CHECKOUT / "requirements.lock"
        )
        yield Path(folder)


def wheel(folder):
    succeed(*PIP, "wheel", "--no-deps", "--wheel-dir", folder, CHECKOUT)
    return next(folder.glob("*.whl"))


def git_url(folder):
    """A repository of the files as they are now, committed or not."""
    for name in ("negotiator", "protocol"):
        shutil.copytree(CHECKOUT / name, folder / name)
    for name in (".gitignore", "LICENSE", "README.md", "pyproject.toml"):
        shutil.copy(CHECKOUT / name, folder)
    for command in (["init"], ["add", "."], ["commit", "--message=Snapshot"]):
        succeed("git", "-c", "user.name=Test", "-c", "user.email=test@localhost", *command, cwd=folder)
    return f"git+{folder.as_uri()}"


@pytest.mark.xdist_group("installed")
@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_demo_runs_from(source, venv, newest, tmp_path):
    succeed(venv / "bin/pip", "install", "--no-deps", "--force-reinstall", source(tmp_path))
    succeed(venv / "bin/pip", "check")

    result = json.loads(succeed(venv / "bin/negotiator", "demo", "--json", "--htcondor", newest.prefix, cwd="/"))

    running = {name: share["running_jobs"] for name, share in result["ours"]["submitters"].items()}
    assert running == {"physics.alice": 4, "physics.bob": 4, "physics.carol": 2, "biology.dave": 2}


@pytest.mark.xdist_group("installed")
@pytest.mark.skipif(os.geteuid() != 0, reason="only root's pools run as another user")
def test_an_installation_that_the_pools_user_cannot_read_is_explained(venv, newest, tmp_path):
    succeed(venv / "bin/pip", "install", "--no-deps", "--force-reinstall", wheel(tmp_path))
    venv.chmod(0o700)
    done = run(venv / "bin/negotiator", "demo", "--htcondor", newest.prefix, cwd="/")
    venv.chmod(0o755)

    assert done.returncode == 2
    assert f"user nobody, who cannot run {venv}/bin/negotiatord" in done.stderr
