"""What a cycle builds goes when its report does, without waiting for the garbage collector."""

import gc

import pytest


@pytest.fixture
def unreachable():
    """Gives the modules of the objects that only the garbage collector could have freed."""

    def look():
        gc.collect()
        return {type(each).__module__ for each in gc.garbage}

    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    yield look
    gc.set_debug(0)
    gc.garbage.clear()


def test_a_cycle_leaves_no_loop_but_its_small_trees_of_claimants(pool, unreachable):
    pool.add_slots(2, cpus=4, partitionable=True, Start="TARGET.RequestMemory < Memory")
    pool.add_slots(2, startd="other", Start="TARGET.RequestCpus < 2 && Cpus > 0")
    pool.submit("a", 9)
    pool.submit("b", 9, schedd=2)

    assert pool.cycle().delivered

    ours = {module for module in unreachable() if module.startswith(("negotiator", "protocol.ad"))}
    assert ours == {"negotiator.shares.entitlements"}
