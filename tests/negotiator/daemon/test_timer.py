import asyncio
import time

import pytest

from negotiator.config.daemon import Timing
from negotiator.daemon.timer import CycleTimer

STOCK = Timing(interval=60, min_interval=5, cycle_delay=20)


def after_cycle(timing, seconds, start=1000):
    timer = CycleTimer(timing)
    timer.started(start)
    timer.ended(start + seconds)
    return timer


def test_the_first_cycle_starts_at_once():
    assert CycleTimer(STOCK).next_start() < 0


@pytest.mark.parametrize(("seconds", "start"), [(1, 1060), (50, 1070)])
def test_cycles_start_an_interval_apart_with_at_least_the_delay_between_them(seconds, start):
    assert after_cycle(STOCK, seconds).next_start() == start


@pytest.mark.parametrize(("timing", "start"), [(STOCK, 1021), (Timing(60, 5, 0), 1005)])
def test_a_request_waits_only_for_the_delay_and_the_least_interval(timing, start):
    timer = after_cycle(timing, 1)
    timer.request()
    assert timer.next_start() == start


def test_a_request_during_a_cycle_asks_for_one_more():
    timer = CycleTimer(STOCK)
    timer.started(1000)
    timer.request()
    timer.ended(1001)
    assert timer.next_start() == 1021
    timer.started(1021)
    timer.ended(1022)
    assert timer.next_start() == 1081


async def test_a_shorter_interval_ends_a_wait_even_after_the_wall_clock_jumped_back(monkeypatch):
    timer = after_cycle(Timing(86400, 0, 0), 0, start=time.monotonic())
    waiting = asyncio.create_task(timer.wait())
    await asyncio.sleep(0)
    assert not waiting.done()

    monkeypatch.setattr(time, "time", lambda: 0.0)
    timer.reconfigure(Timing(0, 0, 0))
    await asyncio.wait_for(waiting, 60)
