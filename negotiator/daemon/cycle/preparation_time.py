"""How long the planner may spend on appraising requests, in all and for each submitter."""

import time
from collections import defaultdict

from negotiator.planning.values.snapshot import Request


class PreparationTime:
    def __init__(self, deadline: float, per_submitter: float) -> None:
        self.deadline = deadline
        """By the monotonic clock."""
        self._per_submitter = per_submitter
        self._spent: dict[str | None, float] = defaultdict(float)
        self._current: str | None = None
        self._since = time.monotonic()

    def allows(self, request: Request) -> bool:
        """Asked before each request, so the time since the last call went on the request before."""
        now = time.monotonic()
        self._spent[self._current] += now - self._since
        self._current, self._since = request.submitter, now
        return now < self.deadline and not self._is_used_up(request)

    def knob_that_refused(self, request: Request) -> str:
        return "NEGOTIATOR_MAX_TIME_PER_SUBMITTER" if self._is_used_up(request) else "NEGOTIATOR_MAX_TIME_PER_CYCLE"

    def _is_used_up(self, request: Request) -> bool:
        return self._spent[request.submitter] > self._per_submitter
