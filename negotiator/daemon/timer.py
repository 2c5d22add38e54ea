"""When the next cycle starts. It runs on the monotonic clock, so a wall clock that jumps changes nothing."""

import asyncio
import contextlib
import math
import time

from negotiator.config.daemon import Timing


class CycleTimer:
    def __init__(self, timing: Timing) -> None:
        self._timing = timing
        self._started = self._ended = -math.inf
        self._requested = False
        self._changed = asyncio.Event()

    def reconfigure(self, timing: Timing) -> None:
        self._timing = timing
        self._changed.set()

    def request(self) -> None:
        """Ask for a cycle as soon as one is allowed. During a cycle, this asks for the next."""
        self._requested = True
        self._changed.set()

    def started(self, now: float) -> None:
        self._started, self._requested = now, False

    def ended(self, now: float) -> None:
        self._ended = now

    def next_start(self) -> float:
        allowed = max(self._ended + self._timing.cycle_delay, self._started + self._timing.min_interval)
        return allowed if self._requested else max(allowed, self._started + self._timing.interval)

    async def wait(self) -> None:
        while (remaining := self.next_start() - time.monotonic()) > 0:
            self._changed.clear()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(remaining):
                    await self._changed.wait()
