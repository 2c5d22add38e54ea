"""Finds attributes that a policy expression reads and that will never have a value there.

Slots and jobs may carry any attribute, so an unknown name counts only if it is nearly a well-known one.
"""

from collections.abc import Iterator

from negotiator.config.config import Config
from negotiator.config.review.spelling import nearest, suggestion
from negotiator.matching.language.references import Reference, Scope, summarize
from negotiator.shares.groups import GroupTree
from protocol.errors import SettingWarning

ABOUT_A_MATCH = ("PREEMPTION_REQUIREMENTS", "PREEMPTION_RANK", "NEGOTIATOR_PRE_JOB_RANK", "NEGOTIATOR_POST_JOB_RANK")
"""In these, MY is the slot and TARGET is the job."""
ABOUT_ONE_AD = (
    *("NEGOTIATOR_SLOT_CONSTRAINT", "NEGOTIATOR_SLOT_POOLSIZE_CONSTRAINT", "GROUP_DYNAMIC_MACH_CONSTRAINT"),
    *("NEGOTIATOR_SUBMITTER_CONSTRAINT", "NEGOTIATOR_JOB_CONSTRAINT", "SLOT_WEIGHT"),
)

_OF_A_GROUP = ("AccountingGroup", "GroupQuota", "GroupResourcesInUse", "GroupResourcesAllocated")
_SHARED = ("UserPrio", "UserResourcesInUse", "Group", "GroupQuota", "GroupResourcesInUse", "NegotiatingGroup")
_ADDED_TO_THE_JOB = (*(f"Submitter{name}" for name in _SHARED), "SubmitterAutoregroup", "SubmittorPrio")
_ADDED_TO_THE_SLOT = (*(f"Remote{name}" for name in _SHARED), "RemoteAutoregroup", "RemoteUserFloor")
_ADDED = (*_ADDED_TO_THE_JOB, *_ADDED_TO_THE_SLOT)
_COMMON = (
    *("AccountingGroup", "AcctGroup", "AcctGroupUser", "Activity", "ConcurrencyLimits", "CurrentRank", "CurrentTime"),
    *("DynamicSlot", "EnteredCurrentActivity", "EnteredCurrentState", "EnteredCurrentStatus", "JobUniverse"),
    *("LastHeardFrom", "Machine", "MaxJobRetirementTime", "Memory", "NiceUser", "PartitionableSlot", "RemoteOwner"),
    *("RemoteUser", "RequestCpus", "RequestDisk", "RequestGpus", "RequestMemory", "RequestedCpus", "ScheddName"),
    *("SlotWeight", "TotalClaimRunTime", "TotalJobRunTime", "TotalMemory", "TotalSlotCpus", "TotalSlotGpus"),
    *("TotalSlotMemory", "RemoteHost", "RemoteScheddName"),
)
_KNOWN = frozenset(name.lower() for name in (*_ADDED, *_COMMON))
_ADDED_SIMILARITY = 0.85
_COMMON_SIMILARITY = 0.92


def warnings(config: Config, groups: GroupTree) -> Iterator[SettingWarning]:
    for reference in _references(config, "GROUP_SORT_EXPR"):
        if problem := _unknown_to_groups(reference, groups):
            yield SettingWarning("GROUP_SORT_EXPR", f"GROUP_SORT_EXPR reads {reference.spelling}, {problem}")
    for knob in (*ABOUT_A_MATCH, *ABOUT_ONE_AD):
        for reference in _references(config, knob):
            wrong_side = _on_wrong_side(reference) if knob in ABOUT_A_MATCH else None
            if problem := wrong_side or _misspelt(reference, config):
                yield SettingWarning(knob, f"{knob} reads {problem}")


def _references(config: Config, knob: str) -> tuple[Reference, ...]:
    summary = summarize(config.text(knob) or "true")
    return () if summary.opaque else summary.references


def _unknown_to_groups(reference: Reference, groups: GroupTree) -> str | None:
    if reference.name in {name.lower() for name in (*_OF_A_GROUP, "CurrentTime")}:
        return None
    group = groups.find(reference.name)
    meant = f'"{group.name}", in quotes' if group else nearest(reference.name, _OF_A_GROUP, 0.7)
    return f"which is always undefined: it sees no job or slot, only {', '.join(_OF_A_GROUP)}{suggestion(meant)}"


def _misspelt(reference: Reference, config: Config) -> str | None:
    if reference.name in _KNOWN or config.text(reference.name):  # A site defines its own attributes as knobs.
        return None
    meant = nearest(reference.name, _ADDED, _ADDED_SIMILARITY) or nearest(reference.name, _COMMON, _COMMON_SIMILARITY)
    return meant and f"{reference.spelling}, which HTCondor does not define{suggestion(meant)}"


def _on_wrong_side(reference: Reference) -> str | None:
    for scope, others, owner in ((Scope.MY, _ADDED_TO_THE_JOB, "job"), (Scope.TARGET, _ADDED_TO_THE_SLOT, "slot")):
        if reference.scope is scope and reference.name in map(str.lower, others):
            name = reference.spelling
            return f"{scope.name}.{name}, which is always undefined: the {owner} has it{suggestion(f'plain {name}')}"
    return None
