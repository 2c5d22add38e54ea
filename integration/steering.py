"""Steering a pool that several tests share: its knobs, its pauses, and what its cycles did."""

import os
import re
import signal
from collections import Counter
from contextlib import contextmanager

from integration.administration import wait_for_line
from negotiator.lab.layout import schedd_name

BRISK = "NEGOTIATOR_INTERVAL = 1\nNEGOTIATOR_CYCLE_DELAY = 0\nNEGOTIATOR_MIN_INTERVAL = 0\n"
_RECONFIGURED = "new configuration is in effect"


def set_knobs(pool, config):
    """Add lines to the configuration, and wait until the negotiator has them. No other daemon is told."""
    pool.wait_for(pool.cycles, "the negotiator's first cycle")
    done = pool.log().count(_RECONFIGURED)
    with pool.config_file.open("a") as file:
        file.write(f"\n{config}\n")
    os.kill(pool.pid(), signal.SIGHUP)
    wait_for_line(pool, _RECONFIGURED, done + 1)


@contextmanager
def together(pool, config=""):
    """The jobs submitted in the block all meet in one cycle, under `config`."""
    set_knobs(pool, "NEGOTIATOR_SUBMITTER_CONSTRAINT = false")
    yield
    pool.wait_for_submitters()
    set_knobs(pool, f"NEGOTIATOR_SUBMITTER_CONSTRAINT =\n{config}")


@contextmanager
def borrowed(pool):
    """Gives the pool back with its first configuration, no jobs and no claims."""
    config = pool.config_file.read_text()
    yield pool
    for number in range(1, pool.schedds + 1):
        pool.run("condor_rm", "-all", "-name", schedd_name(number), check=False)
    if pool.config_file.read_text() != config:
        pool.config_file.write_text(config)
        set_knobs(pool, "")
    taken = 'State != "Unclaimed" || DynamicSlot =?= true || Cpus < TotalSlotCpus'
    pool.wait_for(lambda: not pool.ads("Machine", "Name", constraint=taken), "the slots to be free")


def matches_by_cycle(pool, since=0):
    """For each finished cycle that matched anything after offset `since` of the log, its matches per submitter."""
    cycles = pool.log()[since:].split("Finished Negotiation Cycle")[:-1]
    counts = (Counter(re.findall(r" Matched \d+\.\d+ (\S+)@", cycle)) for cycle in cycles)
    return [count for count in counts if count]


def assert_settles_at(pool, expected):
    """Exactly these jobs come to run, and a further cycle matches no more."""
    pool.wait_for_running(expected)
    since = len(pool.log())
    pool.wait_for_cycles()
    assert matches_by_cycle(pool, since) == []
    assert pool.running() == Counter(expected)


def rejection(pool, cluster):
    """Why the jobs of this cluster wait, once the schedd has been told."""
    told = f"ClusterId == {cluster} && JobStatus == 1 && LastRejMatchReason =!= undefined"
    return pool.wait_for(lambda: pool.jobs("LastRejMatchReason", constraint=told), "a reason")[0]["LastRejMatchReason"]


def busy_slots(pool, count, *attributes):
    """The ads of the slots that run jobs, once there are `count`."""

    def ads():
        found = pool.ads("Machine", "Name", *attributes, constraint='Activity == "Busy"')
        return len(found) == count and found

    return pool.wait_for(ads, f"{count} busy slots")


def hosts(pool):
    """Running jobs per submitter and startd, as in `("ann", "node1")`."""
    jobs = pool.jobs("AccountingGroup", "RemoteHost", constraint="JobStatus == 2 && RemoteHost =!= undefined")
    return Counter((job["AccountingGroup"], job["RemoteHost"].split("@")[1]) for job in jobs)
