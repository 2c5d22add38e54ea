"""How much of a schedd's time may go on reading past the first pages of its queues."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

_MOST_SECONDS = 0.7
_DUTY = 0.005
_SECONDS_PER_MATCH = 0.005
"""Reading that leads to matches pays for more. A schedd spends several times this on starting a job."""


class ReadingBudget:
    def __init__(self) -> None:
        self._seconds, self._since = _MOST_SECONDS, time.monotonic()

    def allows(self) -> bool:
        now = time.monotonic()
        self._seconds, self._since = min(_MOST_SECONDS, self._seconds + (now - self._since) * _DUTY), now
        return self._seconds > 0

    def earn(self) -> None:
        self._seconds += _SECONDS_PER_MATCH

    @contextmanager
    def spending(self) -> Iterator[None]:
        """One slow answer puts off the next by at most a few minutes."""
        started = time.monotonic()
        try:
            yield
        finally:
            self._seconds = max(-_MOST_SECONDS, self._seconds - (time.monotonic() - started))
