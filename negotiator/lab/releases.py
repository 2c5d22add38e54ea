"""Finds stock HTCondor: installed, named by the user, or unpacked from Debian."""

import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from negotiator.lab.debian import SUITES, unpacked
from negotiator.lab.errors import LabError
from negotiator.lab.progress import Progress

CHOICE_VARIABLE = "NEGOTIATOR_HTCONDOR"
DEFAULT_SUITE = "sid"


@dataclass(frozen=True, slots=True)
class Release:
    """One HTCondor installation, with `bin/`, `sbin/` and `libexec/` under `prefix`."""

    prefix: Path

    @property
    def libexec(self) -> Path:
        packaged = self.prefix / "libexec/condor"
        return packaged if packaged.is_dir() else self.prefix / "libexec"

    @property
    def search_path(self) -> str:
        return os.pathsep.join(str(self.prefix / folder) for folder in ("bin", "sbin"))

    @property
    def version(self) -> str:
        """Such as `25.14.1`."""
        return subprocess.check_output([self.prefix / "bin/condor_version"], text=True).split()[1]

    @property
    def major(self) -> int:
        return int(self.version.partition(".")[0])


def find_release(choice: str | None = None, progress: Progress = lambda step: None) -> Release:
    """`choice` is a Debian suite or an installation's prefix. By default use what is installed, or else Debian's."""
    choice = choice or os.environ.get(CHOICE_VARIABLE) or _installed() or DEFAULT_SUITE
    if choice.lower() in SUITES:
        return Release(unpacked(choice.lower(), progress))
    prefix = Path(choice).expanduser().resolve()
    if not (prefix / "sbin/condor_master").is_file():
        raise LabError(
            f"no HTCondor at {choice}: give a folder that holds sbin/condor_master, or one of {', '.join(SUITES)}"
        )
    return Release(prefix)


def _installed() -> str | None:
    master = shutil.which("condor_master") or shutil.which("condor_master", path="/usr/sbin")
    return str(Path(master).resolve().parents[1]) if master else None
