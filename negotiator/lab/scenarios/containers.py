"""Testbeds of Docker containers: one for the central manager, for each schedd and for each startd."""

import secrets
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from negotiator.config.config import ConfigError
from negotiator.lab import layout
from negotiator.lab.errors import LabError, ToolError
from negotiator.lab.pool import PATIENCE, Negotiator, log_name
from negotiator.lab.scenarios.format import Scenario
from negotiator.lab.scenarios.live import OBSERVABLE, LiveTestbed, accountant_log

DEFAULT_IMAGE = "exact-negotiator"

_MANAGER = "central-manager"
_LOGS = Path("/var/log/condor")
_JOB_LOGS = Path("/home/alice")
_LIKE_LOCAL_POOLS = f"""
UID_DOMAIN = {layout.DOMAIN}
FILESYSTEM_DOMAIN = {layout.DOMAIN}
MAX_DEFAULT_LOG = 1Gb
{layout.LIGHT_DAEMONS}{OBSERVABLE}"""


@dataclass(frozen=True)
class ContainerPools:
    """The backend of pools made from the image that the Dockerfile builds. Both negotiators are the image's."""

    image: str = DEFAULT_IMAGE
    logs: Path | None = None
    """Where to keep each pool's logs."""

    @cached_property
    def version(self) -> str:
        if not _docker("images", "--quiet", self.image).stdout:
            raise LabError(f"Docker has no image {self.image}: build it with `make image` in the source's folder")
        return _docker("run", "--rm", "--network=none", self.image, "condor_version").stdout.split()[1]

    @property
    def major(self) -> int:
        return int(self.version.partition(".")[0])

    @property
    def name(self) -> str:
        return f"HTCondor {self.version} in containers"

    @contextmanager
    def testbed(self, scenario: Scenario, negotiator: Negotiator) -> Iterator[LiveTestbed]:
        with ExitStack() as cleanup:
            pool = _ContainerPool(self.image, scenario, cleanup)
            pool.start(negotiator)
            if self.logs:
                cleanup.callback(pool.keep_logs, self.logs / f"{scenario.name}-{negotiator}")
            yield LiveTestbed(pool)


class _ContainerPool:
    """Its network leads nowhere else. `cleanup` removes all that it makes."""

    def __init__(self, image: str, scenario: Scenario, cleanup: ExitStack) -> None:
        self._image, self._scenario, self._cleanup = image, scenario, cleanup
        self._name = f"negotiator-ab-{secrets.token_hex(4)}"
        self._folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix=self._name)))
        self._hosts: list[str] = []
        self._jobs = 0

    def start(self, negotiator: Negotiator) -> None:
        scenario = self._scenario
        for kind, options in (("network", ["--internal"]), ("volume", [])):
            self._cleanup.callback(_docker, kind, "rm", self._name, check=False)
            _docker(kind, "create", *options, self._name)
        self._add_host(_MANAGER, _MANAGER, ["DAEMON_LIST = MASTER, COLLECTOR"], f"--env=POOL_NEGOTIATOR={negotiator}")
        for number in range(1, scenario.schedds + 1):
            self._add_host(f"schedd{number}", "access-point", [f"SCHEDD_NAME = {layout.schedd_name(number)}"])
        for number in sorted({kind.startd for kind in scenario.slots}):
            knobs = layout.slot_knobs([layout.Slots(**dict(kind)) for kind in scenario.slots if kind.startd == number])
            self._add_host(f"node{number}", "execute", [f"STARTD_NAME = node{number}@localhost", *knobs])
        self._wait_for(self._advertised, "the daemons to reach the collector")
        journal = "/var/spool/condor/Accountantnew.log"
        self._exec(_MANAGER, "tee", journal, user="condor", stdin=accountant_log(scenario.accounts))

    def run(self, *command: str | Path) -> "subprocess.CompletedProcess[str]":
        return self._exec(_MANAGER, *command)

    def submit(
        self, user: str, count: int, *, seconds: float | Sequence[float], schedd: int, **commands: object
    ) -> int:
        text = layout.submit_description(user, count, seconds, commands)
        answer = self._exec(f"schedd{schedd}", "condor_submit", "-terse", user="alice", stdin=text)
        self._jobs += count
        return int(answer.stdout.partition(".")[0])

    def submit_dag(self, name: str, description: str) -> None:
        self._exec("schedd1", "tee", f"{name}.dag", user="alice", stdin=description)
        self._exec("schedd1", "condor_submit_dag", f"{name}.dag", user="alice")
        self._jobs += description.count("\nVARS ")

    def log_file(self, daemon: str) -> Path:
        return (_JOB_LOGS if daemon.startswith("jobs") else _LOGS) / log_name(daemon)

    def log(self, daemon: str) -> str:
        """`jobs2` is on the second schedd's host; any other is the central manager's."""
        host = daemon.replace("jobs", "schedd") if daemon.startswith("jobs") else _MANAGER
        return self._exec(host, "cat", self.log_file(daemon), check=False).stdout

    def reconfig(self, config: str) -> None:
        for host in self._hosts:
            self._reconfig(host, config)

    def start_negotiator(self) -> None:
        def queued() -> int:
            counts = self.run("condor_status", "-submitters", "-af", "IdleJobs + RunningJobs + HeldJobs").stdout
            return sum(map(int, counts.split()))

        self._wait_for(lambda: queued() >= self._jobs, "the submitters' ads")
        self._reconfig(_MANAGER, layout.WITH_NEGOTIATOR)

    def keep_logs(self, destination: Path) -> None:
        destination.mkdir(parents=True, exist_ok=True)
        for host in self._hosts:
            _docker("cp", f"{self._name}-{host}:{_LOGS}/.", destination / host, check=False)

    def _add_host(self, host: str, role: str, knobs: list[str], *options: str) -> None:
        folder, container = self._folder / host, f"{self._name}-{host}"
        family = f"SEC_USE_FAMILY_SESSION = {self._scenario.security != 'token'}"
        folder.mkdir()
        lines = [layout.INTERVALS[self._scenario.timing], _LIKE_LOCAL_POOLS, family, *knobs, self._scenario.config, ""]
        (folder / "scenario").write_text("\n".join(lines), "utf-8")
        folder.chmod(0o755)
        (folder / "scenario").chmod(0o644)
        self._hosts.append(host)
        self._cleanup.callback(_docker, "rm", "--force", container, check=False)
        _docker(
            *("run", "--detach", "--no-healthcheck", f"--name={container}", f"--hostname={host}", "--env=TZ=UTC"),
            *(f"--network={self._name}", f"--network-alias={host}", f"--volume={self._name}:/var/lib/pool-key"),
            *(f"--volume={folder}:/etc/condor/pool.d:ro", *options, self._image, role),
        )

    def _advertised(self) -> bool:
        self._require_running()
        ads = Counter(self._exec(_MANAGER, "condor_status", "-any", "-af", "MyType", check=False).stdout.split())
        slots = sum(kind.count for kind in self._scenario.slots)
        return ads["Machine"] >= slots and ads["Scheduler"] >= self._scenario.schedds

    def _require_running(self) -> None:
        """A host stops at its start only if it cannot use its configuration."""
        stopped = _docker("ps", "--quiet", f"--filter=name={self._name}", "--filter=status=exited").stdout.split()
        if stopped:
            raise ConfigError(" ".join(_docker("logs", stopped[0]).stderr.split()))

    def _reconfig(self, host: str, config: str) -> None:
        with (self._folder / host / "scenario").open("a", encoding="utf-8") as file:
            file.write(f"{config}\n")
        self._exec(host, "condor_reconfig")

    def _exec(
        self, host: str, *command: str | Path, user: str = "root", stdin: str = "", check: bool = True
    ) -> "subprocess.CompletedProcess[str]":
        options = ["--interactive", f"--user={user}", "--workdir=/tmp"]
        done = _docker("exec", *options, f"{self._name}-{host}", *command, stdin=stdin, check=False)
        if check and done.returncode:
            raise ToolError.of(command[0], done.returncode, done.stderr or done.stdout)
        return done

    def _wait_for(self, condition: Callable[[], bool], what: str) -> None:
        deadline = time.monotonic() + PATIENCE
        while not condition():
            if time.monotonic() > deadline:
                raise LabError(f"waited {PATIENCE:g} s in vain for {what}")
            time.sleep(0.5)


def _docker(*arguments: str | Path, stdin: str = "", check: bool = True) -> "subprocess.CompletedProcess[str]":
    try:
        done = subprocess.run(
            ["docker", *arguments],
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=PATIENCE,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise LabError(f"container pools need a working Docker: {error}") from None
    if check and done.returncode:
        raise LabError(f"docker {arguments[0]} failed: {done.stderr.strip()}")
    return done
