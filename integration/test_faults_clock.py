"""The wall clock jumps under the running daemon. libfaketime sets it, for that daemon alone."""

import re
from pathlib import Path

import pytest

from integration.administration import records, userprio
from negotiator.lab.layout import static

DAY = 86400


def set_clock(pool, days_ahead):
    """By renaming, since the file is read at every look at the clock."""
    pool.write("clock.new", f"{days_ahead:+}d\n").replace(pool.folder / "clock")


def faked_clock(pool):
    libraries = sorted(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))
    assert libraries, "install the Debian package libfaketime"
    settings = [
        f"LD_PRELOAD={libraries[0]}",
        f"FAKETIME_TIMESTAMP_FILE={pool.folder / 'clock'}",
        "FAKETIME_NO_CACHE=1",
        "FAKETIME_DONT_FAKE_MONOTONIC=1",
        "FAKETIME_FORCE_MONOTONIC_FIX=0",
    ]
    return f'NEGOTIATOR_ENVIRONMENT = "{" ".join(settings)}"'


@pytest.fixture
def tidy_shared_memory():
    """libfaketime leaves files named for each process, and would trip over them when the id is used again."""
    pattern, folder = "*faketime_s*_*", Path("/dev/shm")
    before = set(folder.glob(pattern))
    yield
    for file in set(folder.glob(pattern)) - before:
        if not Path("/proc", file.name.rpartition("_")[2]).exists():
            file.unlink(missing_ok=True)


def jumps_in_days(pool):
    return [round(int(seconds) / DAY) for seconds in re.findall(r"The clock jumped by (\S+) s", pool.log())]


def account(pool, attribute):
    return float(records(pool, attribute)["a@test"][0])


def test_jumps_are_not_charged_and_jobs_are_matched_after_them(tidy_shared_memory, make_pool, newest):
    pool = make_pool(newest, slots=[static(3)], hold_negotiator=True)
    set_clock(pool, 0)
    pool.submit("a")
    pool.reconfig(faked_clock(pool))
    pool.start_negotiator()
    pool.wait_for_running({"a": 1})
    negotiator = pool.pid()
    pool.wait_for(lambda: pool.ads("Negotiator", "Name"), "the negotiator's ad")
    userprio(pool, f"-setceiling a@test 1 -duration {DAY}")
    assert account(pool, "Ceiling") == 1

    for days_ahead, jumps, running in [(365, [365], 2), (-365, [365, -730], 3)]:
        before = account(pool, "WeightedAccumulatedUsage")
        set_clock(pool, days_ahead)
        pool.wait_for(lambda jumps=jumps: jumps_in_days(pool) == jumps, "the jump to be noticed")
        pool.submit("a")

        pool.wait_for_running({"a": running})
        assert account(pool, "Ceiling") == -1
        after = account(pool, "WeightedAccumulatedUsage")
        assert before <= after < DAY
        assert account(pool, "Priority") < 600  # A year on one slot would take it from 500 to 1000.
        pool.wait_for(lambda after=after: account(pool, "WeightedAccumulatedUsage") > after, "usage to grow again")

    assert pool.pid() == negotiator
    assert not any(alarm in pool.log() for alarm in ("Traceback", "Aborting", "Error", "did not start"))
