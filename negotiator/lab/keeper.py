"""Runs a pool's master, and removes all of the pool when its owner lets go or dies.

    python keeper.py FOLDER UID GID COMMAND...

Prints the master's pid, then waits for standard input to close. As that also happens when the owner is killed, no
signal handler is needed there. The keeper adopts orphans, so it finds the jobs of a daemon that crashed too.
"""

import contextlib
import ctypes
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

_PR_SET_CHILD_SUBREAPER = 36


def descendants(ancestor: int) -> list[int]:
    """The processes below `ancestor`, parents before their children."""
    children: dict[int, list[int]] = {}
    for stat in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            parent = int((stat / "stat").read_bytes().rpartition(b")")[2].split()[1])
            children.setdefault(parent, []).append(int(stat.name))
    found = [ancestor]
    for pid in found:
        found += children.get(pid, [])
    return found[1:]


def main(folder: str, uid: str, gid: str, *command: str) -> None:
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        master = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=sys.stderr,
            user=int(uid),
            group=int(gid),
            extra_groups=[] if os.geteuid() == 0 else None,
        )
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        print(master.pid, flush=True)
        sys.stdin.read()
    finally:
        while remaining := descendants(os.getpid()):
            for pid in remaining:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            time.sleep(0.02)
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
