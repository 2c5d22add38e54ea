"""Reasons as one line of text, for the schedd and the log. Each starts with stock's phrase, if any."""

from typing import assert_never

from negotiator.planning.values import reasons
from negotiator.planning.values.reasons import NoEviction, Reason
from negotiator.shares.amounts import shown

UNITS = {"cpus": "cores", "memory": "MB of memory", "disk": "KB of disk", "gpus": "GPUs"}
_NO_EVICTION = {
    NoEviction.NONE_CLAIMED: "",
    NoEviction.POLICY: "; PREEMPTION_REQUIREMENTS == False",
    NoEviction.FAIR_SHARE: "; no eviction would bring shares closer",
}


def describe(reason: Reason) -> str:
    match reason:
        case reasons.NoMatch(examined, unexamined=0):
            return f"no match found: requirements rule out all {examined} slots"
        case reasons.NoMatch(examined, unexamined):
            return f"no match found among {examined} slots; {unexamined} more are claimed and cannot be preempted"
        case reasons.NeedsDraining(machines):
            return f"needs draining: {machines} partitionable slots are large enough, but none has enough left"
        case reasons.WaitingForRoom(slot, resource, free, wanted, seconds):
            room = f"{free:g} of the {wanted:g} {UNITS.get(resource, resource)} that it needs are free"
            return f"waiting for room: {slot} is held for the job; {room}, and it should start in about {span(seconds)}"
        case reasons.SlotsReserved(slot, submitter, job, cpus, seconds):
            backfill = f"; a job that declares at most {seconds} s may use them" if seconds else ""
            return f"reserved: {cpus:g} free cores of {slot} are held for job {job} of {submitter}{backfill}"
        case reasons.SlotsBusy(matching, held, entitlement, eviction, slot_class):
            share = f"the submitter holds {shown(held)} of a fair share of {shown(entitlement)}{_in_class(slot_class)}"
            return f"all {matching} matching slots are in use: {share}{_NO_EVICTION[eviction]}"
        case reasons.CeilingReached(held, wanted, ceiling):
            return f"submitter ceiling reached: {shown(held)} of {shown(ceiling)} in use, the job needs {shown(wanted)}"
        case reasons.QuotaReached(group, held, wanted, quota, slot_class):
            use = f"{shown(held)} of {shown(quota)} in use{_in_class(slot_class)}"
            return f"group quota of {group} reached: {use}, the job needs {shown(wanted)}"
        case reasons.LimitReached(limit, in_use, wanted, capacity):
            use = f"{shown(in_use)} of {shown(capacity)} in use"
            return f"concurrency limit {limit} reached: {use}, the job needs {shown(wanted)}"
        case reasons.LimitHeld(limit, free, job):
            return f"concurrency limit {limit} held: the {shown(free)} free are kept for job {job}, of higher priority"
        case reasons.BackingOff(slots, seconds):
            others = f" and {len(slots) - 1} more" if len(slots) > 1 else ""
            return f"backing off for {seconds} s from {slots[0]}{others}, where a match did not start"
        case reasons.OutOfTime():
            return "out of time in this cycle: first in the next"
        case _:
            assert_never(reason)


def span(seconds: float) -> str:
    for unit, length in {"d": 86400, "h": 3600, "min": 60}.items():
        if seconds >= 4 * length:
            return f"{seconds / length:.1f} {unit}"
    return f"{seconds:.0f} s"


def _in_class(name: str) -> str:
    return f" in class {name}" if name else ""
