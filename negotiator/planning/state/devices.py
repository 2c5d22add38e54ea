"""The GPUs and other named devices that a partitionable slot has left, and which of them a job takes."""

import re

from negotiator.matching.language.nested_ads import ad_list
from negotiator.matching.single.evaluate import evaluate
from negotiator.planning.values.slots import Resources
from protocol.ad import Ad


class Devices:
    """As a startd does, it gives a job the first free devices that meet the job's `Require<resource>`."""

    def __init__(self, slot: Ad) -> None:
        self._slot = slot
        self._free: dict[str, list[Ad]] = {}
        """By resource. A resource is read from the ad when a job first asks for it."""

    def suffice(self, job: Ad, size: Resources) -> bool:
        return all(len(self._suitable(job, name)) >= size[name] for name in self._wanted(size))

    def take(self, job: Ad, size: Resources) -> None:
        for name in self._wanted(size):
            taken = self._suitable(job, name)[: int(size[name])]
            self._free[name] = [each for at, each in enumerate(self._free[name]) if at not in taken]

    def _wanted(self, size: Resources) -> list[str]:
        names = [name for name, amount in size.items() if amount and f"Available{name}" in self._slot]
        for name in names:
            if name not in self._free and (found := listed_devices(self._slot, name)):
                self._free[name] = found
        return [name for name in names if name in self._free]

    def _suitable(self, job: Ad, name: str) -> list[int]:
        condition = job.text(f"Require{name}")
        return [at for at, each in enumerate(self._free[name]) if not condition or evaluate(condition, each, job)]


def listed_devices(slot: Ad, resource: str) -> list[Ad]:
    """Empty unless the slot describes each of its free devices."""
    listed = ad_list(slot.text(f"Available{resource}") or "", slot)
    if listed is None:
        return []
    fields = listed.fields.items()
    return [Ad({name: text for name, texts in fields if (text := texts[at])}) for at in range(len(listed.ads))]


def with_all_devices(slot: Ad) -> Ad:
    """As if no job had one of its cards. A partitionable slot describes the cards that are in use too."""
    assigned = slot.string("AssignedGPUs") if "AvailableGPUs" in slot and slot.boolean("PartitionableSlot") else None
    if not assigned or slot.number("GPUs") == slot.number("TotalSlotGPUs"):
        return slot
    names = [f"GPUs_{re.sub(r'[^A-Za-z0-9]', '_', each.strip())}" for each in assigned.split(",")]
    return slot.updated({"AvailableGPUs": f"{{ {','.join(names)} }}"}) if all(name in slot for name in names) else slot
