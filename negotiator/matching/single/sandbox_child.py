"""The program that runs in the `sandbox`: it reads one line of JSON and answers with one, until it passes a limit.

The first line holds the dialect. The program must start quickly and stay small, so it must not import numpy.
"""

import json
import resource
import signal
import sys
from contextlib import suppress

from negotiator.matching.language import dialect, library
from negotiator.matching.language.scalars import Compound, Scalar, Special, Value

MAX_SECONDS = 0.5
"""Of processor time, so that a busy machine makes no difference."""
MAX_BYTES = 256 << 20
MAX_STACK_BYTES = 8 << 20

_Json = bool | int | float | str | list[Value] | dict[str, str]


def serve() -> None:
    limits = {resource.RLIMIT_DATA: MAX_BYTES, resource.RLIMIT_STACK: MAX_STACK_BYTES, resource.RLIMIT_CORE: 0}
    for kind, most in limits.items():
        with suppress(ValueError):  # The limit is lower already.
            resource.setrlimit(kind, (most, most))
    strict, user_maps = json.loads(sys.stdin.buffer.readline())
    dialect.use(dialect.Dialect(strict, tuple(dialect.UserMap(*each) for each in user_maps)))
    dialect.load_user_maps()
    print("ready", flush=True)
    for question in sys.stdin.buffer:
        signal.setitimer(signal.ITIMER_PROF, MAX_SECONDS)
        print(json.dumps(list(map(to_json, library.run_each(*json.loads(question))))), flush=True)


def to_json(value: Scalar) -> _Json:
    if isinstance(value, Special):
        return {"special": value.value}
    return [value.value] if isinstance(value, Compound) else value


def from_json(value: _Json) -> Scalar:
    if isinstance(value, dict):
        return Special(value["special"])
    return Compound(*value) if isinstance(value, list) else value


if __name__ == "__main__":
    serve()
