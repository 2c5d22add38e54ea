"""The wall clock, which ads and the accounts go by, and which may be set at any moment."""

import time
from collections.abc import Callable

import structlog

_LEAST_JUMP_SECONDS = 5


class Clock:
    def __init__(self, on_jump: Callable[[int], None]) -> None:
        self._on_jump = on_jump
        self._offset = time.time() - time.monotonic()

    def now(self) -> int:
        """If the clock was set since the last reading, `on_jump` is first told by how many seconds."""
        wall = time.time()
        jump = round(wall - time.monotonic() - self._offset)
        if abs(jump) >= _LEAST_JUMP_SECONDS:
            structlog.get_logger().warning(f"The clock jumped by {jump:+} s; no time is taken to have passed")
            self._offset += jump
            self._on_jump(jump)
        return int(wall)
