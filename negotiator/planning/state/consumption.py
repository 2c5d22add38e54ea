"""What a job takes from a partitionable slot."""

import math
from collections.abc import Callable
from functools import lru_cache
from operator import le

from negotiator.planning.values.slots import Resources
from protocol.ad import Ad

ESSENTIAL = ("cpus", "memory", "disk")
"""A partitionable slot that has run out of one of these is full."""
_QUANTA = {"cpus": 1, "memory": 128, "disk": 1024}
"""What a startd rounds requests up to, unless its MODIFY_REQUEST_EXPR_* knobs say otherwise."""


def resources_of(slot: Ad, prefix: str = "") -> dict[str, float]:
    """What a slot has left; with the prefix `TotalSlot`, what it has in all."""
    amounts = {name: slot.number(prefix + name) for name in _resource_names(slot.string("MachineResources"))}
    return {name: amount for name, amount in amounts.items() if amount is not None and math.isfinite(amount)}


@lru_cache(maxsize=256)
def _resource_names(listed: str | None) -> tuple[str, ...]:
    names = (listed or "").lower().replace(",", " ").split()
    return tuple(name for name in dict.fromkeys([*ESSENTIAL, *names]) if name != "swap")


def has_consumption_policy(slot: Ad) -> bool:
    return all(f"Consumption{name}" in slot for name in _resource_names(slot.string("MachineResources")))


def needs(names: Resources, evaluate: Callable[[str], object]) -> dict[str, float] | None:
    """The amount of each resource that `evaluate` asks for; None if one is negative or not finite."""
    result = {}
    for name in names:
        value = evaluate(name)
        amount = value if isinstance(value, int | float) else int(name == "cpus")
        if not 0 <= amount < math.inf:
            return None
        result[name] = amount
    return result


def slot_size(needed: Resources, left: Resources) -> dict[str, float] | None:
    """What a startd cuts for these needs, if they fit: whole quanta, at least one, as far as there is room."""
    size = {}
    for name, room in left.items():
        amount = needed.get(name, 0)
        if amount > room:
            return None
        if quantum := _QUANTA.get(name):
            amount = (math.ceil(amount / quantum) or 1) * quantum
        size[name] = amount if amount < room else room
    return size


def fits(needed: Resources, left: Resources) -> bool:
    return all(map(le, map(needed.__getitem__, left), left.values()))


def as_advertised(resources: Resources) -> dict[str, float]:
    """A startd gives whole amounts as integers."""
    return {name: int(amount) if amount % 1 == 0 else amount for name, amount in resources.items()}
