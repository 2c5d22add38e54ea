"""A throwaway HTCondor pool: real daemons under a real master, on loopback, in a temporary folder."""

import contextlib
import json
import os
import pwd
import re
import secrets
import shutil
import socket
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

from negotiator.config.config import ConfigError
from negotiator.lab import keeper, layout
from negotiator.lab.errors import LabError, ToolError
from negotiator.lab.layout import Security, Slots, Timing
from negotiator.lab.releases import Release

Negotiator = Literal["stock", "ours"]
T = TypeVar("T")

PATIENCE = 120.0
"""Seconds to wait for what takes a moment on an idle machine."""
PROGRAMS = Path(sysconfig.get_path("scripts"))
"""Where `negotiatord` and `negotiator` are installed."""
_LOG_NAMES = {"SCHEDD": "SchedLog", "STARTD": "StartLog", "SHARED_PORT": "SharedPortLog"}


class Pool:
    """Use as a context manager. An exception that leaves the block gets the ends of the logs as a note.

    With `hold_negotiator`, nothing is matched until `start_negotiator()`. Started by root, the pool runs as `nobody`;
    with `privileged`, its master keeps root as in production, and `nobody` stands for the condor user.
    """

    def __init__(
        self,
        release: Release,
        *,
        negotiator: Negotiator | None = "ours",
        slots: Sequence[Slots] = (),
        schedds: int = 1,
        config: str = "",
        hold_negotiator: bool = False,
        security: Security = "fs",
        privileged: bool = False,
        timing: Timing = "short",
    ) -> None:
        self.release = release
        self.negotiator = negotiator
        self.slots = slots
        self.schedds = schedds
        self.user = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
        self._config = config
        self._hold_negotiator = hold_negotiator
        self._security = security
        self._timing = timing
        self._master_user = pwd.getpwuid(os.geteuid()) if privileged else self.user
        self._cleanup = contextlib.ExitStack()

    def __enter__(self) -> Self:
        try:
            self._prepare_folder()
            self._start_master()
        except BaseException as error:
            self.__exit__(None, error, None)
            raise
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        with self._cleanup:
            if isinstance(error, Exception):
                error.add_note(self.log_tails())

    @property
    def collector(self) -> str:
        """The collector's address, as `host:port`."""
        return f"{layout.HOST}:{self.port}"

    @property
    def config_file(self) -> Path:
        return self.folder / "condor_config"

    @property
    def environment(self) -> dict[str, str]:
        """All that a tool or daemon of this pool needs."""
        path = os.pathsep.join([self.release.search_path, str(PROGRAMS), os.defpath])
        places = {"CONDOR_CONFIG": str(self.config_file), "PATH": path, "HOME": str(self.folder)}
        return places | {"LANG": "C.UTF-8", "TZ": "UTC"}

    def run(self, *command: str | Path, stdin: str = "", check: bool = True) -> subprocess.CompletedProcess[str]:
        """Run a tool, such as `condor_q` or `negotiator`, as the pool's user."""
        with self._popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            try:
                output, errors = process.communicate(stdin, PATIENCE)
            except subprocess.TimeoutExpired:
                raise LabError(f"{command[0]} did not end within {PATIENCE:.0f} s") from None
            finally:
                process.kill()
        if check and process.returncode:
            raise ToolError.of(command[0], process.returncode, errors or output)
        return subprocess.CompletedProcess(command, process.returncode, output, errors)

    def spawn(self, *command: str | Path) -> "subprocess.Popen[str]":
        """Start a program by hand, as the pool's user. It ends with the pool; `log("spawned")` has its output."""
        with self.log_file("spawned").open("a") as output:
            process = self._popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        self._cleanup.enter_context(process)
        self._cleanup.callback(process.kill)
        return process

    def write(self, name: str, text: str) -> Path:
        """Put a file into the pool's folder, for the pool's user alone."""
        file = self.folder / name
        file.touch(0o600)
        file.write_text(text, "utf-8")
        os.chown(file, self.user.pw_uid, self.user.pw_gid)
        return file

    def submit(
        self, user: str, count: int = 1, *, seconds: float | Sequence[float] = 3600, schedd: int = 1, **commands: object
    ) -> int:
        """Queue jobs that sleep, for submitter `[group.]user`, with any further submit commands. Gives the cluster."""
        text = layout.submit_description(user, count, seconds, commands)
        answer = self.run("condor_submit", "-terse", "-name", layout.schedd_name(schedd), stdin=text)
        return int(answer.stdout.partition(".")[0])

    def submit_dag(self, name: str, description: str) -> None:
        """Start DAGMan on the first schedd. It queues the nodes a few seconds later."""
        self.run("condor_submit_dag", self.write(f"{name}.dag", description))

    def jobs(self, *attributes: str, constraint: str = "true") -> list[dict[str, Any]]:
        """The queued jobs of every schedd, with their ids and the named attributes, or with all."""
        attributes = attributes and ("ClusterId", "ProcId", *attributes)  # condor_q merges jobs that lack an id.
        queues = (["condor_q", "-allusers", "-name", layout.schedd_name(n + 1)] for n in range(self.schedds))
        return [job for queue in queues for job in self._query(queue, attributes, constraint)]

    def ads(self, my_type: str, *attributes: str, constraint: str = "true") -> list[dict[str, Any]]:
        """The collector's ads of a type such as `Machine`, `Submitter` or `Negotiator`."""
        return self._query(["condor_status", "-any"], attributes, f'MyType == "{my_type}" && ({constraint})')

    def running(self) -> Counter[str]:
        """Running jobs per submitter, named as in `submit`."""
        return Counter(job["AccountingGroup"] for job in self.jobs("AccountingGroup", constraint="JobStatus == 2"))

    def log_file(self, daemon: str = "negotiator") -> Path:
        """Also takes `match`, `shadow`, `schedd2` and the like."""
        return self.folder / "log" / log_name(daemon)

    def log(self, daemon: str = "negotiator") -> str:
        file = self.log_file(daemon)
        return file.read_text("utf-8", "replace") if file.exists() else ""

    def log_tails(self, lines: int = 25) -> str:
        logs = {daemon: self.log(daemon) for daemon in ("console", "master", "schedd", "spawned", "negotiator")}
        tails = {daemon: "\n".join(log.splitlines()[-lines:]) for daemon, log in logs.items() if log}
        return "\n".join(f"--- end of {self.log_file(daemon).name} ---\n{tail}" for daemon, tail in tails.items())

    def keep_logs(self, destination: Path) -> None:
        """Copy the logs and the configuration to a folder that outlives the pool."""
        destination.mkdir(parents=True, exist_ok=True)
        for file in [self.config_file, *self.folder.glob("log/*Log*")]:
            shutil.copyfile(file, destination / file.name)

    def cycles(self) -> int:
        """Negotiation cycles finished so far."""
        return self.log().count("Finished Negotiation Cycle")

    def pid(self, daemon: str = "negotiator") -> int:
        """The live process for a name in DAEMON_LIST, waited for if need be."""
        if daemon.upper() == "MASTER":
            return self._master_pid
        return self.wait_for(lambda: self.find_pid(daemon), f"the master to start {daemon}")

    def find_pid(self, daemon: str) -> int | None:
        return next((pid for pid in keeper.descendants(self._master_pid) if _role(pid) == daemon.lower()), None)

    def reconfig(self, config: str = "") -> None:
        """Add configuration lines, and tell every daemon. They act on it a moment later."""
        with self.config_file.open("a", encoding="utf-8") as file:
            file.write(f"\n{config}\n")
        self.run("condor_reconfig")

    def start_negotiator(self) -> None:
        """Let a held negotiator start, once the collector knows every idle job's submitter."""
        self.wait_for_submitters()
        self.reconfig(layout.WITH_NEGOTIATOR)

    def wait_for(self, condition: Callable[[], T | None], what: str = "a condition", timeout: float = PATIENCE) -> T:
        """Poll until `condition` gives something true, and return that."""
        deadline, pause = time.monotonic() + timeout, 0.05
        while not (value := condition()):
            if not Path(f"/proc/{self._master_pid}").exists():
                raise LabError(f"condor_master exited while we waited for {what}")
            if time.monotonic() > deadline:
                raise LabError(f"waited {timeout:g} s in vain for {what}")
            time.sleep(pause)
            pause = min(1.5 * pause, 0.5)
        return value

    def wait_for_cycles(self, count: int = 1) -> None:
        """Wait for `count` whole cycles that begin after this call."""

        def finished() -> int:
            return self.log()[known:].partition("Started Negotiation Cycle")[2].count("Finished Negotiation Cycle")

        known = len(self.log())
        self.wait_for(lambda: finished() >= count, f"{count} negotiation cycles", PATIENCE + 5 * count)

    def wait_for_running(self, expected: dict[str, int]) -> None:
        """Wait until exactly these numbers of jobs run."""
        try:
            self.wait_for(lambda: self.running() == Counter(expected), f"{expected} to run")
        except LabError as error:
            raise LabError(f"{error}; now {dict(self.running())} run") from None

    def wait_for_submitters(self) -> None:
        """Wait until the collector's Submitter ads count all queued jobs."""

        def advertised() -> int:
            return sum(ad["IdleJobs"] + ad["RunningJobs"] for ad in self.ads("Submitter", "IdleJobs", "RunningJobs"))

        if self._timing == "default":  # A schedd that had idle jobs already would take up to five minutes.
            for number in range(1, self.schedds + 1):
                self.run("condor_reschedule", "-name", layout.schedd_name(number))
        queued = "JobStatus <= 2 && !member(JobUniverse, {7, 12})"
        self.wait_for(lambda: advertised() >= len(self.jobs("ProcId", constraint=queued)), "the submitters' ads")

    def _query(self, tool: list[str], attributes: Sequence[str], constraint: str) -> list[dict[str, Any]]:
        projection = ["-attributes", ",".join(attributes)] if attributes else []
        answer = self.run(*tool, "-json", "-constraint", constraint, *projection)
        return list(json.loads(answer.stdout.strip() or "[]"))

    def _popen(self, command: Sequence[str | Path], **streams: Any) -> "subprocess.Popen[str]":
        as_user = {"user": self.user.pw_uid, "group": self.user.pw_gid, "extra_groups": []} if os.geteuid() == 0 else {}
        try:
            options: dict[str, Any] = as_user | streams
            return subprocess.Popen(
                command, env=self.environment, cwd=self.folder, encoding="utf-8", errors="replace", **options
            )
        except OSError as error:
            raise LabError(f"user {self.user.pw_name} cannot run {command[0]}: {error.strerror}") from None

    def _prepare_folder(self) -> None:
        # Bound but not listening: nobody else is given this port, yet the daemons can take it.
        reservation = self._cleanup.enter_context(socket.socket())
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reservation.bind((layout.HOST, 0))
        self.port: int = reservation.getsockname()[1]
        self.folder = Path(tempfile.mkdtemp(prefix="negotiator-pool-"))
        self._cleanup.callback(shutil.rmtree, self.folder, ignore_errors=True)
        for name in [".", *layout.folders(self.slots, self.schedds)]:
            (self.folder / name).mkdir(exist_ok=True)
            (self.folder / name).chmod(0o755)
            os.chown(self.folder / name, self.user.pw_uid, self.user.pw_gid)
        self.config_file.write_text(self._whole_config(), "utf-8")
        self.config_file.chmod(0o644)
        if (reading := self.run("condor_config_val", "DAEMON_LIST", check=False)).returncode:
            raise ConfigError(" ".join(reading.stderr.split()))
        if self.negotiator == "ours":
            self._require_readable_installation()
        if self._security == "token":
            self._issue_token()

    def _whole_config(self) -> str:
        parts = [
            layout.base_config(self.release, self.folder, self.port, self.user.pw_name, self._security, self._timing),
            f"CONDOR_IDS = {self.user.pw_uid}.{self.user.pw_gid}",
            layout.daemons_config(self.slots, self.schedds),
        ]
        if self.negotiator == "ours":
            parts.append(f"NEGOTIATOR = {PROGRAMS / 'negotiatord'}")
        if self.negotiator and not self._hold_negotiator:
            parts.append(layout.WITH_NEGOTIATOR)
        return "\n".join([*parts, self._config, ""])

    def _require_readable_installation(self) -> None:
        try:
            self.run("test", "-x", PROGRAMS / "negotiatord")
            self.run(sys.executable, "-c", "import negotiator.lab")
        except LabError:
            raise LabError(
                f"the pool runs as user {self.user.pw_name}, who cannot run {PROGRAMS / 'negotiatord'} or read its "
                "Python or its code. Install exact-negotiator where that user can, with the system's Python: "
                "/usr/bin/python3 -m venv /opt/exact-negotiator"
            ) from None

    def _issue_token(self) -> None:
        """One signing key, and one token that the daemons and the tools share."""
        self.write("passwords/POOL", secrets.token_hex(32))
        token = self.run("condor_token_create", "-identity", f"{self.user.pw_name}@{layout.DOMAIN}")
        self.write("tokens/pool", token.stdout)

    def _start_master(self) -> None:
        owner, master = self._master_user, self.release.prefix / "sbin/condor_master"
        command = [sys.executable, "-IS", keeper.__file__, self.folder, owner.pw_uid, owner.pw_gid, master, "-f"]
        with self.log_file("console").open("w") as console:
            process = subprocess.Popen(
                list(map(str, command)),
                env=self.environment,
                cwd=self.folder,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=console,
                start_new_session=True,
            )
        self._cleanup.enter_context(process)
        assert process.stdout
        self._master_pid = int(process.stdout.readline())
        self.wait_for(self._advertised, "the daemons to reach the collector")

    def _advertised(self) -> bool:
        answer = self.run("condor_status", "-any", "-af", "MyType", check=False)
        ads = Counter(answer.stdout.split())
        slots = sum(kind.count for kind in self.slots)
        return answer.returncode == 0 and ads["Machine"] >= slots and ads["Scheduler"] >= self.schedds


def log_name(daemon: str) -> str:
    return _LOG_NAMES.get(daemon.upper(), f"{daemon.capitalize()}Log")


def _role(pid: int) -> str | None:
    """A daemon's local name if it has one, or else its kind."""
    try:
        command = Path(f"/proc/{pid}/cmdline").read_text().replace("\0", " ").lower()
    except OSError:
        return None
    found = re.search(r"-local-name (\S+)", command) or re.search(r"condor_(\w+)|/(negotiator)d ", command)
    return found[found.lastindex or 0] if found else None
