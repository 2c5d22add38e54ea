"""Throwaway pools leave nothing behind."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from negotiator.lab.errors import LabError
from negotiator.lab.keeper import descendants
from negotiator.lab.layout import pslot, static
from negotiator.lab.pool import PATIENCE, Pool

OWNER = """
import sys
from negotiator.lab.layout import static
from negotiator.lab.pool import Pool
from negotiator.lab.releases import find_release

with Pool(find_release(sys.argv[1]), negotiator="stock", slots=[static(1)]) as pool:
    pool.submit("a")
    pool.wait_for_running({"a": 1})
    print(pool.folder, flush=True)
    sys.stdin.read()
"""


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda ending: ending.name)
def test_no_process_or_file_outlives_the_owner(newest, ending):
    command = ["env", "--default-signal", sys.executable, "-c", OWNER, newest.prefix]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as owner:
        traces = [Path(owner.stdout.readline().strip()), *(Path(f"/proc/{pid}") for pid in descendants(owner.pid)[1:])]
        assert len(traces) > 5
        owner.send_signal(ending)
        owner.wait()

    deadline = time.monotonic() + PATIENCE
    while any(trace.exists() for trace in traces) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert [trace for trace in traces if trace.exists()] == []


def test_a_held_negotiator_sees_every_schedd_and_startd_in_its_first_cycle(make_pool, release):
    slots = [static(1), pslot(2), static(1, startd=2)]
    pool = make_pool(release, negotiator="stock", slots=slots, schedds=2, hold_negotiator=True)
    for user, schedd in [("a", 1), ("b", 1), ("c", 2)]:
        pool.submit(user, schedd=schedd)

    pool.start_negotiator()
    pool.wait_for_running({"a": 1, "b": 1, "c": 1})

    assert "Public ads include 3 submitter, 3 startd" in pool.log().partition("Finished Negotiation")[0]
    assert len({pool.pid(name) for name in ("schedd", "schedd2", "startd", "startd2", "negotiator")}) == 5


def test_a_failure_shows_the_ends_of_the_logs(newest):
    with pytest.raises(LabError, match="end of MasterLog"), Pool(newest, negotiator=None) as pool:
        pool.wait_for(lambda: False, timeout=0)
