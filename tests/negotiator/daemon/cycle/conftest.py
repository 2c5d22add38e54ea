import asyncio
import time

import pytest
from structlog.processors import format_exc_info
from structlog.testing import capture_logs

from tests.negotiator.daemon.cycle.clock import Clock
from tests.negotiator.daemon.cycle.wired_pool import WiredPool


@pytest.fixture
def pool(monkeypatch, tmp_path):
    clock = Clock()
    monkeypatch.setattr(time, "monotonic", clock.monotonic)
    monkeypatch.setattr(time, "time", clock.time)
    with asyncio.Runner(loop_factory=clock.event_loop) as loop, capture_logs([format_exc_info]) as events:
        pool = WiredPool(clock, loop, tmp_path, events)
        yield pool
        loop.run(pool.close())
