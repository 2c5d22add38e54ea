"""A schedd that flocks to two more pools, each with our negotiator."""

import re

from integration.steering import BRISK, hosts
from negotiator.lab.layout import pslot, static

HOME = """
STARTD_NAME = home@localhost
# A schedd also flocks further by itself, after two of these intervals without a verdict from a negotiator.
SCHEDD_INTERVAL = 300
# The throttle of 25.14, set so low that a few jobs need several conversations.
MAX_CONCURRENT_UPLOADS_PER_USER = 2
"""


def flock_levels(pool):
    """Each level that the schedd has moved its submitter to."""
    return [int(level) for level in re.findall(r"flock level for \S+ to (\d+)", pool.log("schedd"))]


def test_only_jobs_that_wait_flock_and_their_level_never_falls(make_pool, release):
    def away(name, slots):
        return make_pool(release, slots=[slots], schedds=0, config=f"{BRISK}STARTD_NAME = {name}@localhost")

    def wait_for_hosts(**expected):
        home.wait_for(lambda: hosts(home) == {("ann", name): jobs for name, jobs in expected.items()}, str(expected))
        home.wait_for_cycles()

    second, third = away("second", pslot(2)), away("third", static(1))
    config = f"{BRISK}{HOME}FLOCK_TO = {second.collector}, {third.collector}"
    home = make_pool(release, slots=[static(2), pslot(2)], config=config)

    home.submit("ann", 4, request_memory="16 + $(ProcId)", concurrency_limits="ample")
    wait_for_hosts(home=4)
    assert flock_levels(home) == []

    home.submit("ann", 10)
    home.reconfig()  # The schedd advertises at once.
    wait_for_hosts(home=4, second=2, third=1)
    assert flock_levels(home) == [1, 2]

    home.run("condor_rm", "1")
    home.wait_for(lambda: not home.jobs("ProcId", constraint="ClusterId == 1"), "the first jobs to leave")
    wait_for_hosts(home=4, second=2, third=1)
    assert flock_levels(home) == [1, 2]
