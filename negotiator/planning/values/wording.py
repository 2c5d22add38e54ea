"""Reasons as one line of text, for the schedd and the log. Each starts with stock's phrase, if any."""

from typing import assert_never

from negotiator.planning.values import reasons
from negotiator.planning.values.reasons import NoEviction, Reason
from negotiator.shares.amounts import shown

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
        case reasons.SlotsBusy(matching, held, entitlement, eviction):
            share = f"the submitter holds {shown(held)} of a fair share of {shown(entitlement)}"
            return f"all {matching} matching slots are in use: {share}{_NO_EVICTION[eviction]}"
        case reasons.CeilingReached(held, wanted, ceiling):
            return f"submitter ceiling reached: {shown(held)} of {shown(ceiling)} in use, the job needs {shown(wanted)}"
        case reasons.QuotaReached(group, held, wanted, quota):
            return (
                f"group quota of {group} reached: {shown(held)} of {shown(quota)} in use, the job needs {shown(wanted)}"
            )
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
