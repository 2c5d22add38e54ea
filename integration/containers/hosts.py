"""Handles on the containers of a Compose pool."""

import os
import subprocess
import time
from collections import Counter
from pathlib import Path

SCRIPT = Path(__file__).with_name("pool")
IMAGE = "exact-negotiator:test"
PATIENCE = 180


def run(*command, check=True, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert not (check and done.returncode), f"{command} failed: {done.stdout}{done.stderr}"
    return done


def docker(*arguments, **options):
    return run("docker", *arguments, **options).stdout.strip()


def inspect(container, field):
    return docker("inspect", "--format", f"{{{{{field}}}}}", container)


def eventually(observe, expected=True):
    deadline = time.monotonic() + PATIENCE
    while (observed := observe()) != expected and time.monotonic() < deadline:
        time.sleep(1)
    assert observed == expected, f"{observed!r} is not {expected!r}"


class ComposePool:
    def __init__(self, name, **settings):
        self.name, self.network = name, f"{name}_default"
        inherited = {key: value for key, value in os.environ.items() if not key.startswith("POOL_")}
        self._environment = inherited | {"POOL_NAME": name, "POOL_IMAGE": IMAGE, "POOL_STATUS_PORT": "0", **settings}

    def script(self, *arguments, **options):
        return run(SCRIPT, *arguments, env=self._environment, **options)

    def up(self):
        self.advice = self.script("up").stdout
        (self.manager,), (self.access_point,) = self.containers("central-manager"), self.containers("access-point")

    def containers(self, service):
        return self.owned("container", "--all", f"--filter=label=com.docker.compose.service={service}")

    def owned(self, kind, *options):
        return docker(kind, "ls", "--quiet", f"--filter=label=com.docker.compose.project={self.name}", *options).split()

    def on_manager(self, *command, **options):
        return docker("exec", self.manager, *command, **options)

    def submit(self, user, count, *commands):
        description = "\n".join(["executable = /bin/sleep", "arguments = 3600", *commands, f"queue {count}"])
        docker("exec", "-i", "-u", user, "-w", f"/home/{user}", self.access_point, "condor_submit", input=description)

    def running(self, attribute="Owner"):
        """The number of running jobs for each value of an expression."""
        query = ["condor_q", "-allusers", "-constraint", "JobStatus == 2", "-af", attribute]
        return Counter(docker("exec", self.access_point, *query).split())

    def drain(self):
        docker("exec", self.access_point, "condor_rm", "-all", check=False)
        eventually(lambda: docker("exec", self.access_point, "condor_q", "-allusers", "-af", "ProcId"), "")
        eventually(lambda: set(self.on_manager("condor_status", "-af", "State").split()), {"Unclaimed"})
        eventually(self.charged, 0)

    def charged(self):
        """What the negotiator counts as in use. It includes matches that no slot's ad has shown yet."""
        return sum(
            map(float, self.on_manager("condor_userprio", "-negotiator", "-af", "WeightedResourcesUsed").split())
        )

    def negotiator_log(self):
        return self.on_manager("cat", "/var/log/condor/NegotiatorLog", check=False)
