"""Runs the ClassAd library in a child process, because it can crash, never return, or take all memory.

This module owns the child: it starts one when first needed, and another when that one has ended.
"""

import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress

from negotiator.matching.language import dialect
from negotiator.matching.language.library import Sources
from negotiator.matching.language.scalars import Scalar
from negotiator.matching.single import sandbox_child

MAX_ANSWER_BYTES = 1 << 20
# The library uses some lists after it has freed them. Poisoned, they end the child or give an error, not a value.
_POISON_FREED_MEMORY = {"GLIBC_TUNABLES": "glibc.malloc.perturb=165:glibc.malloc.tcache_count=0"}


class Abandoned(Exception):
    """The expression has no value. The message says why."""


class NotTried(Abandoned):
    """The cause does not lie in this expression, so another time it may have a value."""


class _Child:
    def __init__(self) -> None:
        # CONDOR_PRIVATE_INHERIT holds keys.
        environment = {name: value for name, value in os.environ.items() if "CONDOR" not in name}
        keeps_root = os.getuid() != os.geteuid()
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", sandbox_child.__name__],
                env=environment | _POISON_FREED_MEMORY,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                user=os.geteuid() if keeps_root else None,
                group=os.getegid() if keeps_root else None,
            )
        except OSError as error:
            raise NotTried(f"the process that evaluates it cannot be started: {error.strerror}") from None
        self.dialect_serial = dialect.serial
        if not self.answer(json.dumps(dialect.current).encode() + b"\n"):
            raise NotTried(f"the process that evaluates it ended at its start, with status {self.end()}")

    def answer(self, question: bytes) -> bytes | None:
        assert self._process.stdin and self._process.stdout
        with suppress(BrokenPipeError):
            self._process.stdin.write(question)
            self._process.stdin.flush()
        line = self._process.stdout.readline(MAX_ANSWER_BYTES)
        return line if line.endswith(b"\n") else None

    def end(self) -> int:
        with suppress(BrokenPipeError), self._process:
            self._process.kill()
        return self._process.wait()


_lock = threading.Lock()
_idle: list[_Child] = []
"""The child, once there is one, except while it owes an answer."""


def run_each(sources: Sequence[str], my: Sources, target: Sources) -> list[Scalar]:
    """As `library.run_each`, or raises Abandoned."""
    question = json.dumps([sources, my, target]).encode() + b"\n"
    with _lock:
        if _idle and _idle[0].dialect_serial != dialect.serial:
            _idle.pop().end()
        while True:
            is_fresh = not _idle
            child = _Child() if is_fresh else _idle.pop()
            if answer := child.answer(question):
                _idle.append(child)
                return list(map(sandbox_child.from_json, json.loads(answer)))
            if child.end() == -signal.SIGPROF:
                raise Abandoned(f"takes over {sandbox_child.MAX_SECONDS} s to evaluate")
            if is_fresh:  # Otherwise an earlier expression may be to blame.
                raise Abandoned("crashes the ClassAd library, or is too large for it")
