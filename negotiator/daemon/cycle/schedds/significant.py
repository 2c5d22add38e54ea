"""The job attributes that a schedd must tell jobs apart by, and send with each request."""

from collections.abc import Sequence

from negotiator.daemon.cycle.settings import CycleSettings
from negotiator.matching.language.external import Formulas, job_references
from negotiator.planning.values.policy import Policy
from negotiator.planning.values.slots import Slot, is_candidate
from negotiator.planning.values.snapshot import PRIORITY_ATTRIBUTES
from negotiator.planning.values.supplied import SUPPLIED

_OF_SLOTS = frozenset(
    name.lower()
    for name in (
        *("CurrentTime", "LastHeardFrom", "TotalJobRunTime", "MachineLastMatchTime", "JobState"),
        *("JobCurrentStartDate", "Mips", "KFlops", "SlotID", "DSlotId", "PartitionableSlot", "DynamicSlot"),
        *("Offline", "PelicanPluginVersion"),
    )
)
"""Absent from some slot ads, where a reference to one looks like a reference to the job."""
_SIZES = ("RequestCpus", "RequestMemory", "RequestDisk")


def significant_attributes(slots: Sequence[Slot], policy: Policy, settings: CycleSettings, known: Formulas) -> str:
    ads = [slot.ad for slot in slots if slot.partitionable or is_candidate(slot, policy)]
    formulas, ignored = known.by_layout(ads), settings.insignificant
    names = job_references(formulas, [*policy.slot_expressions, *filter(None, [settings.job_constraint])])
    if copied := {name for name in names if name.lower() in ignored.copied_to_slots}:
        # A policy that names one of these means the running job's; a slot's own expression may mean the new one's.
        by_slots = {name.lower() for name in job_references(formulas, [])}
        names -= {name for name in copied if name.lower() not in by_slots}
    dropped = SUPPLIED | _OF_SLOTS | ignored.names
    kept = [
        name for name in names if name.lower() not in dropped and not (ignored.pattern and ignored.pattern.search(name))
    ]
    # With the priorities, each request has just one, and a list that the schedd cut short can be continued.
    spellings = {name.lower(): name for name in [*sorted(kept), *_SIZES, *PRIORITY_ATTRIBUTES]}
    return ",".join(sorted(spellings.values()))
