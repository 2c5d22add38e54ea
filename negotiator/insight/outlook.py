"""A cause in plain words: whether the job can ever run as it is, what would help, and when it may start."""

import difflib
from collections.abc import Sequence
from dataclasses import replace
from typing import assert_never

from negotiator.insight.answers import Cause, ClauseCount, Outlook, Verdict
from negotiator.insight.cycle import FinishedCycle
from negotiator.insight.machines import is_draining, total_of
from negotiator.matching.single.evaluate import evaluate
from negotiator.planning.values import reasons
from negotiator.planning.values.plan import Rejection
from negotiator.planning.values.slots import Slot
from negotiator.planning.values.wording import UNITS, describe, span
from negotiator.shares.amounts import Amount, shown
from negotiator.shares.groups import GroupTree
from protocol.ad import Ad

_RESOURCES = ("Cpus", "Memory", "GPUs", "Disk")
_VERDICTS: dict[str, Verdict] = {
    "matched": "running",
    "running": "running",
    "starting": "starting",
    "not_idle": "not_waiting",
    "not_matchable": "not_waiting",
    "not_waiting": "not_waiting",
}


def of_cause(cause: Cause, job: Ad | None, cycle: FinishedCycle) -> Outlook:
    """For a job that the plan did not leave waiting."""
    if cause.kind == "not_offered" and job and (too_large := _too_large(job, cycle.snapshot.slots)):
        return too_large
    verdict = _VERDICTS.get(cause.kind, "waiting")
    if cause.kind == "matched" and job and job.integer("JobStatus") == 1:
        verdict = "starting"
    is_at_most = cause.figures.get("because") == "max_jobs_running"
    return Outlook(verdict, cause.text, "Raise MAX_JOBS_RUNNING on the schedd's host." if is_at_most else None)


def of_rejection(rejection: Rejection, cycle: FinishedCycle, clauses: Sequence[ClauseCount] = ()) -> Outlook:
    outlook = _of_reason(rejection, cycle, clauses)
    if not (mistake := _misspelt_group(rejection.request.submitter, cycle.policy.groups)):
        return outlook
    if outlook.verdict == "never":
        return replace(outlook, advice=f"{outlook.advice} Also, {mistake}.")
    return Outlook("waiting", f"{mistake}. Meanwhile: {outlook.because}", "Correct accounting_group and submit again.")


def _of_reason(rejection: Rejection, cycle: FinishedCycle, clauses: Sequence[ClauseCount]) -> Outlook:
    reason, text, unit = rejection.reason, describe(rejection.reason), _unit(cycle)
    match reason:
        case reasons.NoMatch():
            job, slots = rejection.request.ad, cycle.snapshot.slots
            return _too_large(job, slots) or _draining(job, cycle) or _by_clause(reason, clauses)
        case reasons.LimitReached(limit, _, wanted, capacity):
            what, knob = f"units of the concurrency limit {limit}", f"{limit.upper()}_LIMIT"
            return _under_cap(text, wanted, capacity, what, f"raise {knob}", "a job that holds this limit ends")
        case reasons.QuotaReached(group, _, wanted, quota):
            change = f"raise the group's quota, or set GROUP_ACCEPT_SURPLUS_{group} = true"
            return _under_cap(
                text, wanted, quota, f"{unit} of the hard quota of {group}", change, "a job of the group ends"
            )
        case reasons.CeilingReached(_, wanted, ceiling):
            change, what = "raise the ceiling with condor_userprio -setceiling", f"{unit} of its submitter's ceiling"
            return _under_cap(text, wanted, ceiling, what, change, "another job of its submitter ends")
        case reasons.LimitHeld(job=first):
            return Outlook("waiting", text, "Give this job a higher priority with condor_prio.", f"After job {first}.")
        case reasons.WaitingForRoom(slot, resource, free, wanted, seconds):
            room = f"{free:g} of the {wanted:g} {UNITS.get(resource, resource)} that it needs are free there"
            start = f"In about {span(seconds)}, by the bounds and ages of the jobs that run there."
            return Outlook("waiting", f"it waits for room in one piece. {slot} is held for it, and {room}", None, start)
        case reasons.NeedsDraining(machines):
            because = (
                f"it waits for room in one piece on one of {machines} machines. {_why_unreserved(rejection, cycle)}"
            )
            return Outlook("waiting", because, "Ask for fewer cores or less memory.")
        case reasons.SlotsReserved(backfill_seconds=seconds):
            advice = f"Declare allowed_job_duration of at most {seconds} s, if that is enough." if seconds else None
            return Outlook("waiting", text, advice, "When another slot comes free.")
        case reasons.SlotsBusy():
            return _for_a_slot(reason, rejection.request.submitter, cycle)
        case reasons.BackingOff(seconds=seconds):
            return Outlook("waiting", text, "See the machine's StartLog.", f"It is tried again in {span(seconds)}.")
        case reasons.OutOfTime():
            return Outlook("waiting", text, "Raise NEGOTIATOR_MAX_TIME_PER_CYCLE or NEGOTIATOR_MAX_TIME_PER_SUBMITTER.")
        case _:
            assert_never(reason)


def _under_cap(text: str, wanted: Amount, cap: Amount, what: str, change: str, event: str) -> Outlook:
    if wanted > cap:
        return Outlook(
            "never", f"it needs {shown(wanted)} {what}, which is only {shown(cap)}", f"Ask for less, or {change}."
        )
    return Outlook("waiting", text, f"An administrator can {change}.", f"When {event}, and its turn has come.")


def _for_a_slot(reason: reasons.SlotsBusy, submitter: str, cycle: FinishedCycle) -> Outlook:
    def is_own(slot: Slot) -> bool:
        in_class = not cycle.plan.classes or slot.slot_class == reason.slot_class
        return in_class and slot.running is not None and slot.running.submitter == submitter

    running = [slot.running.weight for slot in cycle.snapshot.slots if slot.running and is_own(slot)]
    unit, where = _unit(cycle), f" in class {reason.slot_class}" if reason.slot_class else ""
    starting = f", and {shown(reason.held - sum(running))} more are starting" if reason.held > sum(running) else ""
    slots = "the one slot that it fits is" if reason.matching == 1 else f"all {reason.matching} slots that it fits are"
    because = (
        f"{slots} in use. Its submitter's fair share{where} is "
        f"{shown(reason.entitlement)} {unit}. It has {shown(sum(running))} in {len(running)} running jobs{starting}"
    )
    if reason.held < reason.entitlement:
        return Outlook(
            "waiting", because, None, "Its submitter is owed more, and is among the first when a claim ends."
        )
    return Outlook(
        "waiting",
        because,
        "Put this job first among its submitter's with condor_prio.",
        "When one of its submitter's jobs ends, or others need less.",
    )


def _too_large(job: Ad, slots: Sequence[Slot]) -> Outlook | None:
    machines = [slot for slot in slots if not slot.parent]
    for name in _RESOURCES if machines else ():
        asked, most = evaluate(f"MY.Request{name}", job), max(total_of(slot, name) for slot in machines)
        if isinstance(asked, int | float) and asked > most and (most or name == "GPUs"):
            because = f"it asks for {asked:.15g} {UNITS[name.lower()]}, and the most that a machine has is {most:.15g}"
            return Outlook("never", because, f"Lower request_{name.lower()}, or add a larger machine.")
    return None


def _draining(job: Ad, cycle: FinishedCycle) -> Outlook | None:
    def suits(slot: Slot) -> bool:
        empty = slot.ad.updated(Ad.of({name: total_of(slot, name) for name in _RESOURCES if name in slot.ad}))
        return evaluate("MY.Requirements", job, empty, cycle.snapshot.now) is True

    names = [slot.key.name for slot in cycle.snapshot.slots if not slot.parent and is_draining(slot) and suits(slot)]
    if not names:
        return None
    which = f"{names[0]} and {len(names) - 1} more, are" if len(names) > 1 else f"{names[0]}, is"
    because = f"all that it fits, {which} draining"
    return Outlook("waiting", because, "condor_drain -cancel ends the draining.", "When the draining ends.")


def _by_clause(reason: reasons.NoMatch, clauses: Sequence[ClauseCount]) -> Outlook:
    fatal = next((each for each in clauses if not each.remaining), None)
    if not fatal or not reason.examined:
        return Outlook(
            "waiting" if reason.unexamined or not reason.examined else "never",
            describe(reason),
            "Change the job's requirements.",
        )
    if fatal.side == "job":
        because = f"no slot passes this clause of its Requirements: {fatal.text}"
        advice = "Change the job's requirements, or add a machine that meets them."
    else:
        because = f"every slot that it fits refuses it, by this clause: {fatal.text}"
        advice = "Change the job, or the machines' START."
    if reason.unexamined:
        return Outlook("waiting", f"{because}. {reason.unexamined} claimed slots were not looked at", advice)
    return Outlook("never", because, advice)


def _why_unreserved(rejection: Rejection, cycle: FinishedCycle) -> str:
    policy, submitter = cycle.policy, rejection.request.submitter
    if not (policy.reserving.enabled and policy.restrict_matches):
        return "No room is held for it, because reservations are turned off"
    if submitter in cycle.snapshot.unreservable:
        return "No room is held for its submitter for now, because earlier reservations went unused"
    if own := next((each for each in cycle.plan.reservations if each.queue == rejection.request.queue), None):
        return f"Room is held for its submitter's job {own.job} first"
    return (
        "Room is held for it once it is first among its submitter's jobs, its submitter is owed that much, "
        "and NEGOTIATOR_MAX_RESERVED_FRACTION allows"
    )


def _misspelt_group(submitter: str, groups: GroupTree) -> str | None:
    """A user's name may have dots too, so it counts only if a listed group comes close, or none is listed above it."""
    named, charged = submitter.rpartition("@")[0].rpartition(".")[0], groups.group_of(submitter)
    if len(groups) == 1 or not named or groups.find(named):
        return None
    listed = {group.name.lower(): group.name for group in groups if group not in (groups.root, charged)}
    close = difflib.get_close_matches(named.lower()[:200], listed, n=1, cutoff=0.6 if charged is groups.root else 0.85)
    if not close and charged is not groups.root:
        return None
    nearest = f" (the nearest that is: {listed[close[0]]})" if close else ""
    instead = "gets only what the groups' quotas leave" if charged is groups.root else f"counts as {charged.name}"
    return f"its group {named} is not in GROUP_NAMES{nearest}, so it {instead}"


def _unit(cycle: FinishedCycle) -> str:
    weighing = cycle.policy.weighing
    if not weighing.use_weights:
        return "slots"
    return "cores" if weighing.expression.lower() == "cpus" and not weighing.by_class else "units of slot weight"
