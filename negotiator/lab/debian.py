"""Unpacks Debian's HTCondor into a cache, without root and without installing anything.

The packages of a newer suite come with their own libc, and the programs are pointed at it.
"""

import fcntl
import os
import platform
import pwd
import shutil
import subprocess
from pathlib import Path

from negotiator.lab.errors import LabError
from negotiator.lab.progress import Progress

SUITES = ("trixie", "sid")
CACHE_VARIABLE = "NEGOTIATOR_CACHE"
MIRROR_VARIABLE = "DEBIAN_MIRROR"
_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
_ADVICE = "install HTCondor (the package `condor`), or name an installation with --htcondor"


def cache_folder() -> Path:
    """Root's pools run unprivileged and cannot read root's home, so root's cache is the system's."""
    if chosen := os.environ.get(CACHE_VARIABLE):
        return Path(chosen).resolve()
    base = "/var/cache" if os.geteuid() == 0 else os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(base) / "exact-negotiator"


def unpacked(suite: str, progress: Progress) -> Path:
    """The prefix that holds the suite's HTCondor. Of several callers at once, one unpacks and the rest wait."""
    prefix = cache_folder() / suite
    complete = prefix / ".complete"
    if complete.exists():
        return prefix
    _require_tools()
    _run("mkdir", "-p", prefix.parent)
    with prefix.with_suffix(".lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            progress(f"Waiting for another run to unpack Debian {suite}'s HTCondor")
            fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            shutil.rmtree(prefix, ignore_errors=True)
            _unpack(suite, prefix, progress)
            complete.touch()
    return prefix


def _require_tools() -> None:
    if not (shutil.which("apt-get") and shutil.which("dpkg")):
        raise LabError(f"HTCondor is not installed, and unpacking Debian's needs apt: {_ADVICE}")
    needs = {"patchelf": shutil.which("patchelf"), "debian-archive-keyring": _KEYRING.exists()}
    if missing := [package for package, present in needs.items() if not present]:
        raise LabError(f"to unpack Debian's HTCondor, first run `apt-get install {' '.join(missing)}`; or {_ADVICE}")


def _unpack(suite: str, prefix: Path, progress: Progress) -> None:
    packages = _download(suite, prefix / "apt", progress)
    for number, package in enumerate(packages, 1):
        progress(f"Unpacking Debian {suite}'s HTCondor: package {number} of {len(packages)}")
        _run("dpkg", "-x", package, prefix / "root")
    progress("Pointing HTCondor's programs at their own libraries")
    _relocate(prefix)
    shutil.rmtree(prefix / "apt")
    _run("chmod", "-R", "a+rX", prefix)
    _run(prefix / "bin/condor_version")


def _download(suite: str, state: Path, progress: Progress) -> list[Path]:
    """Fetch `condor` and all it needs with a private apt state, which believes that nothing is installed."""
    for folder in ("lists/partial", "cache/archives/partial", "empty"):
        (state / folder).mkdir(parents=True)
    (state / "status").touch()
    (state / "sources.list").write_text(f"deb [signed-by={_KEYRING}] {_mirror()} {suite} main\n")
    options = {
        "Dir::Etc::sourcelist": state / "sources.list",
        "Dir::Etc::sourceparts": state / "empty",
        "Dir::State::lists": state / "lists",
        "Dir::State::status": state / "status",
        "Dir::Cache": state / "cache",
        "Debug::NoLocking": 1,
        "APT::Sandbox::User": pwd.getpwuid(os.geteuid()).pw_name,
    }
    apt = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in options.items())]
    progress(f"Reading Debian {suite}'s list of packages")
    _run(*apt, "update")
    progress(f"Downloading Debian {suite}'s HTCondor")
    _run(*apt, "install", "--yes", "--download-only", "--no-install-recommends", "condor")
    return sorted(state.glob("cache/archives/*.deb"))


def _mirror() -> str:
    if chosen := os.environ.get(MIRROR_VARIABLE):
        return chosen
    for address in _run("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)").split():
        if address.endswith("/debian/"):
            return address
    raise LabError(f"apt knows no Debian mirror: set {MIRROR_VARIABLE} to one, or {_ADVICE}")


def _relocate(prefix: Path) -> None:
    usr = prefix / "root/usr"
    libraries = usr / f"lib/{platform.machine()}-linux-gnu"
    rpath = f"{libraries}:{libraries}/condor:{usr}/lib/condor:{usr}/lib"
    programs = {
        "bin": [*usr.glob("bin/condor*"), *usr.glob("bin/classad*")],
        "sbin": [*usr.glob("sbin/condor*")],
        "libexec": [*usr.glob("libexec/condor/*")],
    }
    for folder, originals in programs.items():
        (prefix / folder).mkdir()
        for original in filter(Path.is_file, originals):
            program = shutil.copy(original, prefix / folder)
            probe = subprocess.run(["patchelf", "--print-interpreter", program], capture_output=True, text=True)
            if probe.returncode == 0:  # Scripts and libraries have no loader.
                loader = libraries / Path(probe.stdout.strip()).name
                _run("patchelf", "--set-interpreter", loader, "--force-rpath", "--set-rpath", rpath, program)


def _run(*command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL, umask=0o022)
    if done.returncode:
        raise LabError(f"could not unpack Debian's HTCondor. {command[0]} said: {done.stderr.strip()}\nOr {_ADVICE}")
    return done.stdout
