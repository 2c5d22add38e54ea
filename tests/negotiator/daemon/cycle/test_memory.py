"""What a cycle builds goes when its report does, without waiting for the garbage collector."""

import gc

import pytest

from negotiator.planning.values.plan import Grant
from negotiator.planning.values.slots import Slot
from negotiator.planning.values.snapshot import Request
from protocol.ad import Ad


@pytest.fixture
def unreachable():
    """Gives the objects that only the garbage collector could have freed."""

    def look():
        gc.collect()
        return gc.garbage

    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    yield look
    gc.set_debug(0)
    gc.garbage.clear()


def test_a_cycle_leaves_no_ad_and_no_grant_in_a_reference_loop(pool, unreachable):
    pool.add_slots(2, cpus=4, partitionable=True, Start="TARGET.RequestMemory < Memory")
    pool.add_slots(2, startd="other", Start="TARGET.RequestCpus < 2 && Cpus > 0")
    pool.submit("a", 9)
    pool.submit("b", 9, schedd=2)

    assert pool.cycle().delivered

    assert not [each for each in unreachable() if isinstance(each, Ad | Slot | Request | Grant)]
