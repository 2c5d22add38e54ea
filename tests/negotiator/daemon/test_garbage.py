import gc
import sys
import weakref

import pytest

from negotiator.daemon.garbage import Garbage


class Loop:
    def __init__(self):
        self.itself = self


@pytest.fixture
def garbage():
    thresholds = gc.get_threshold()
    garbage = Garbage()
    garbage.plan_ended()
    yield garbage
    gc.unfreeze()
    gc.set_threshold(*thresholds)


def test_a_small_loop_is_freed_within_ten_cycles(garbage):
    loop = weakref.ref(Loop())
    for _ in range(9):
        assert loop()
        garbage.plan_ended()
    assert not loop()


def test_a_loop_that_holds_much_is_freed_at_once(garbage):
    loop = Loop()
    loop.held = [str(number) for number in range(sys.getallocatedblocks() // 2)]
    loop = weakref.ref(loop)
    garbage.plan_ended()
    assert not loop()
