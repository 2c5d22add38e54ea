"""The job attributes that a schedd must tell jobs apart by, and send with each request."""

from collections.abc import Iterable, Sequence

from negotiator.daemon.cycle.settings import CycleSettings
from negotiator.matching.language.external import Formulas, job_references
from negotiator.matching.language.references import summarize
from negotiator.matching.language.syntax import CURRENT_TIME
from negotiator.planning.values.policy import Policy
from negotiator.planning.values.slots import Slot, is_candidate
from negotiator.planning.values.snapshot import PRIORITY_ATTRIBUTES, Request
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
    priorities = PRIORITY_ATTRIBUTES if policy.global_job_priorities else ()
    return _joined([*sorted(kept), *_SIZES, *priorities])


class Significant:
    """The attributes for each schedd.

    A schedd offers a queue's jobs in order of priority, and the numbers would give each job an autocluster of its own.
    They matter only between jobs that name different concurrency limits, so only a schedd that has such is asked.
    """

    def __init__(self) -> None:
        self.for_all = ""
        self.of_run_time: Sequence[str] = ()
        """Set only while held room is open to backfill: each declared bound makes an autocluster of its own."""
        self._with_priorities: set[str] = set()

    def at(self, address: str) -> str:
        further = [*self.of_run_time, *(PRIORITY_ATTRIBUTES if address in self._with_priorities else ())]
        return _joined([*self.for_all.split(","), *further]) if further else self.for_all

    def note(self, address: str, requests: Sequence[Request]) -> bool:
        """Takes in some requests of one queue. Gives whether the schedd's attributes have changed."""
        if address in self._with_priorities or len({each.ad.text("ConcurrencyLimits") for each in requests}) < 2:
            return False
        before = self.at(address)
        self._with_priorities.add(address)
        return self.at(address) != before

    def retain(self, addresses: Iterable[str]) -> None:
        self._with_priorities.intersection_update(addresses)


def attributes_of(expression: str) -> list[str]:
    """Those that an expression over a job reads."""
    return sorted({each.spelling for each in summarize(expression).references if each.name != CURRENT_TIME})


def _joined(names: Iterable[str]) -> str:
    return ",".join(sorted({name.lower(): name for name in names if name}.values()))
