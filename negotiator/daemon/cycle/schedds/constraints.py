"""Conditions on the jobs that a schedd offers. It tests them on the first job of each run."""

from collections.abc import Collection, Iterable, Sequence
from itertools import groupby

from negotiator.matchmaker.restriction import has_own_sizes
from negotiator.planning.values.slots import Slot
from protocol.ad import literal

_MOST_RANGES = 100
_SIZES = ("Cpus", "Memory", "GPUs")


def among(autoclusters: Collection[int]) -> str:
    """A schedd numbers new autoclusters in turn, so thousands are usually a few ranges."""
    runs = [[each for _, each in run] for _, run in groupby(enumerate(sorted(autoclusters)), lambda at: at[1] - at[0])]
    runs.sort(key=len, reverse=True)
    ranges = [run for run in runs[:_MOST_RANGES] if len(run) > 2]
    others = sorted(each for run in runs[len(ranges) :] for each in run)
    tests = [f"(AutoClusterId >= {run[0]} && AutoClusterId <= {run[-1]})" for run in ranges]
    return " || ".join([*tests, f"member(AutoClusterId, {literal(others)})" if others else "false"])


def other_than(autoclusters: Collection[int]) -> str:
    return f"({among(autoclusters)}) =!= true"


def not_too_large(slots: Sequence[Slot]) -> str:
    """Leaves out the jobs that ask for more of a resource than the largest slot has when it is empty."""
    machines = [slot for slot in slots if slot.parent is None]
    if any(slot.partitionable and has_own_sizes(slot) for slot in machines):
        return "true"
    tests = [f"(Request{name} > {most}) =!= true" for name in _SIZES if (most := _largest(machines, name)) is not None]
    if disk := _largest(machines, "Disk"):
        # Free disk changes all the time, and a new condition would make us read every queue again.
        tests.append(f"(RequestDisk > {2 ** int(disk).bit_length()}) =!= true")
    return " && ".join(tests) or "true"


def _largest(slots: Iterable[Slot], resource: str) -> float | None:
    """None if some slot does not say. Only GPUs are absent from the ad of a slot that has none."""
    absent = 0 if resource == "GPUs" else None
    sizes = [slot.ad.number(f"TotalSlot{resource}") or slot.ad.number(resource) or absent for slot in slots]
    return None if None in sizes else max((size or 0 for size in sizes), default=None)
