"""Time that passes only while the event loop has nothing to do, so timeouts cost little and load changes nothing."""

import asyncio
import selectors
from concurrent.futures import Future, ThreadPoolExecutor

_LONGEST_STEP = 0.25
_REAL_PAUSE = 0.001
"""Before each step, for bytes that are still on their way through the kernel."""


class Clock:
    def __init__(self):
        self.elapsed = 0.0
        self._epoch = 1_800_000_000

    def monotonic(self):
        return 1000 + self.elapsed

    def time(self):
        return self._epoch + self.elapsed

    def jump(self, seconds):
        """Set the wall clock, as an administrator or NTP would."""
        self._epoch += seconds

    def event_loop(self):
        loop = asyncio.SelectorEventLoop(_SkippingSelector(self))
        loop.set_default_executor(_NoThreads())
        return loop


class _SkippingSelector(selectors.DefaultSelector):
    def __init__(self, clock):
        super().__init__()
        self._clock = clock

    def select(self, timeout=None):
        events = super().select(0 if timeout == 0 else _REAL_PAUSE)
        if timeout and not events:
            self._clock.elapsed += min(timeout + 1e-6, _LONGEST_STEP)
        return events


class _NoThreads(ThreadPoolExecutor):
    def submit(self, function, /, *arguments):
        future = Future()
        future.set_result(function(*arguments))
        return future
