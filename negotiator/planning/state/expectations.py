"""What a match on a partitionable slot is expected to become: the size of each piece, and whether leftovers come."""

from collections import defaultdict

from negotiator.matching.single.evaluate import evaluate
from negotiator.planning.values.observations import Observations, machine_names
from negotiator.planning.values.policy import Cutting
from negotiator.planning.values.slots import Resources, Slot
from protocol.ad import Ad


class Expectations:
    """This host's configuration is the first guess. What earlier matches have shown overrides it."""

    def __init__(self, cutting: Cutting, observations: Observations, now: int) -> None:
        self._cutting, self._now = cutting, now
        self._without_leftovers = set(observations.without_leftovers)
        self._pieces: dict[str, dict[tuple[str, float], float]] = defaultdict(dict)
        for machines, resource, asked, got in observations.pieces:
            self._pieces[machines][resource, asked] = got
        self.usual_sizes = not (cutting.rounding or self._pieces)
        self.usual_leftovers = cutting.leftovers and not self._without_leftovers

    def takes_leftovers(self, schedd: str, slot: Slot) -> bool:
        if not self._cutting.leftovers or slot.can_be_held:
            return False
        return self.usual_leftovers or self._without_leftovers.isdisjoint(
            (name, schedd) for name in machine_names(slot)
        )

    def corrected(self, size: Resources, needed: Resources, left: Resources, job: Ad, slot: Slot) -> Resources:
        """`size` is what a startd with the default configuration cuts for these needs."""
        size = dict(size)
        for name, expression in self._cutting.rounding.items():
            rounded = evaluate(expression, job, slot.ad, self._now)
            if name in size and isinstance(rounded, int | float) and rounded > 0:
                size[name] = rounded
        own, alike = (self._pieces.get(name, {}) for name in machine_names(slot))
        seen = alike | own
        for (name, asked), got in seen.items():
            # A startd that rounds 1 up to 4 does not give 2 or 3 either.
            if name in size and asked <= needed.get(name, 0) <= got:
                size[name] = max(size[name], got)
        return {name: min(seen.get((name, needed.get(name, 0)), amount), left[name]) for name, amount in size.items()}
