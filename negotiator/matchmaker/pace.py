"""How long to wait between two looks for freed room. The daemon and the simulator share it."""

from typing import NamedTuple

_OWN_DUTY = 1 / 3
"""The most of one core that refills take."""
_COLLECTOR_DUTY, _QUIET_COLLECTOR_DUTY = 0.1, 0.005
"""The most of the time for which the collector answers refills' queries: while slots change, and while none does."""
_QUIET_SECONDS = 60
_SLOWEST = 8
"""In a pool where nothing happens, looks are up to this many intervals apart."""
_LONGEST_QUIET_WAIT = 5


class Cost(NamedTuple):
    """Of one refill, in seconds."""

    cpu: float = 0.0
    collector: float = 0.0


def wait_after(cost: Cost, interval: float, quiet_seconds: float) -> float:
    """`quiet_seconds` have passed since a slot's use last changed."""
    wait = max(interval, min(quiet_seconds / 20, _SLOWEST * interval))
    if quiet_seconds > _QUIET_SECONDS:
        wait = max(wait, min(cost.collector / _QUIET_COLLECTOR_DUTY, _LONGEST_QUIET_WAIT))
    return max(wait, cost.cpu * (1 / _OWN_DUTY - 1), cost.collector * (1 / _COLLECTOR_DUTY - 1))
