"""When to look for unreachable loops of objects. A look visits every ad, and a cycle leaves few loops."""

import gc
import sys

_ALLOCATIONS_PER_LOOK = 10_000_000
"""A last resort, for when no cycle ends. A cycle of even a large pool should stay below it."""
_CYCLES_PER_LOOK = 10
_GROWTH = 1.25


class Garbage:
    """Takes over from the interpreter, which would look many times in each cycle."""

    def __init__(self) -> None:
        gc.freeze()
        gc.set_threshold(_ALLOCATIONS_PER_LOOK)
        gc.enable()
        self._cycles = 0
        self._fewest_blocks = sys.maxsize

    def plan_ended(self, is_cycle: bool = True) -> None:
        """Collects now and then, and as soon as memory has grown."""
        self._cycles += is_cycle
        blocks = sys.getallocatedblocks()
        if (is_cycle and self._cycles % _CYCLES_PER_LOOK == 0) or blocks > _GROWTH * self._fewest_blocks:
            gc.collect()
            self._fewest_blocks = sys.getallocatedblocks()
        self._fewest_blocks = min(self._fewest_blocks, blocks)
