"""What earlier matches have shown about startds and schedds, whose configuration the negotiator cannot read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from negotiator.planning.values.slots import Slot

_TYPE = ("TotalSlotCpus", "TotalSlotMemory", "TotalSlotGPUs", "CondorVersion", "OpSysAndVer")


class Piece(NamedTuple):
    """A job asked a partitionable slot for one amount of a resource, and its dynamic slot got this much."""

    machines: str
    """One of `machine_names`."""
    resource: str
    asked: float
    got: float


class Leftovers(NamedTuple):
    """This schedd made one claim on these machines, where its match allowed more."""

    machines: str
    schedd: str


@dataclass(frozen=True, slots=True)
class Observations:
    pieces: Sequence[Piece] = ()
    without_leftovers: Sequence[Leftovers] = ()
    unbounded: Sequence[str] = ()
    """The schedds that took more of a slot than a match allowed."""


def machine_names(slot: Slot) -> tuple[str, str]:
    """The slot's own name, and a name for all machines like it. What is known under the first overrides the second."""
    return slot.key.name, " ".join(text or "-" for text in slot.ad.pick(_TYPE))
