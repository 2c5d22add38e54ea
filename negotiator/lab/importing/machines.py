"""A pool's machines as a scenario's kinds of slot."""

import re
from collections import Counter
from collections.abc import Collection, Iterable

from negotiator.lab.errors import LabError
from negotiator.lab.importing.omissions import Omissions
from negotiator.lab.scenarios.format import SlotKind
from negotiator.matching.single.evaluate import evaluate
from protocol.ad import Ad, literal

_MACHINES = re.compile(r"\s*([0-9]{1,5})\s*x\s*([0-9]{1,5})\s*(?:x\s*([0-9]{1,9})\s*)?", re.IGNORECASE)
_MOST_OF_A_KIND = 100_000


def from_flag(text: str) -> SlotKind:
    found = _MACHINES.fullmatch(text)
    if not found or not all(int(each) for each in found.groups() if each):
        raise LabError(f"--machines {text}: write COUNTxCORES or COUNTxCORESxMEGABYTES, such as 20x64")
    return SlotKind(count=int(found[1]), cpus=int(found[2]), memory=int(found[3] or 0) or None, partitionable=True)


def from_slot_ads(ads: Iterable[Ad], attributes: Collection[str], omissions: Omissions) -> list[SlotKind]:
    """Each keeps the values of these `attributes`."""
    kinds, unsized = Counter[tuple[bool, int, int, int, tuple[tuple[str, str], ...]]](), 0
    for ad in {
        (ad.string("Name") or str(number)): ad for number, ad in enumerate(ads) if not ad.boolean("DynamicSlot")
    }.values():
        partitionable = bool(ad.boolean("PartitionableSlot"))
        cpus, memory, gpus = (
            int((ad.number(f"TotalSlot{name}") if partitionable else None) or ad.number(name) or 0)
            for name in ("Cpus", "Memory", "GPUs")
        )
        values = ((name, evaluate(f"MY.{name}", ad)) for name in attributes)
        kept = tuple((name, literal(value)) for name, value in values if isinstance(value, str | int | float))
        if 0 < cpus <= _MOST_OF_A_KIND and 0 < memory <= 10**9 and 0 <= gpus <= 1000:
            kinds[partitionable, cpus, memory, gpus, kept] += 1
        else:
            unsized += 1
    if unsized:
        omissions.notes.append(f"{unsized} slots whose ads give no cores or no memory")
    omissions.notes.append("the machines' START and RANK, and all that was true of them only at other times")
    return [
        SlotKind(
            count=min(count, _MOST_OF_A_KIND),
            partitionable=partitionable,
            cpus=cpus,
            memory=memory,
            gpus=gpus,
            attributes=dict(kept),
        )
        for (partitionable, cpus, memory, gpus, kept), count in sorted(kinds.items())
    ]
