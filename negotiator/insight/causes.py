"""The planner's reasons as causes, and which of several is the one that binds."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import fields
from enum import Enum
from fractions import Fraction
from typing import assert_never, get_args

from negotiator.insight.answers import Cause
from negotiator.planning.values import reasons
from negotiator.planning.values.plan import Rejection
from negotiator.planning.values.reasons import Reason
from negotiator.planning.values.snapshot import JobId
from negotiator.planning.values.wording import describe
from negotiator.shares.amounts import shown

_MOST_NAMES = 20


def kind_of(reason_type: type) -> str:
    return re.sub(r"(?<=.)(?=[A-Z])", "_", reason_type.__name__).lower()


REASON_KINDS = [kind_of(each) for each in get_args(Reason)]


def cause_of(reason: Reason) -> Cause:
    figures = {field.name: _plain(getattr(reason, field.name)) for field in fields(reason)}
    return Cause(kind_of(type(reason)), _brief(reason), describe(reason), figures)


def binding(rejections: Sequence[Rejection], group: str | None = None) -> Rejection | None:
    """The group's own quota if that stops anyone; otherwise the kind of reason that stops the most jobs.

    Jobs that match nothing count only when no others wait, because no share or cap would help them.
    """
    contenders = (
        [each for each in rejections if isinstance(each.reason, reasons.QuotaReached) and each.reason.group == group]
        or [each for each in rejections if not isinstance(each.reason, reasons.NoMatch)]
        or rejections
    )
    jobs = Counter[type]()
    for each in contenders:
        jobs[type(each.reason)] += each.count
    return max(contenders, key=lambda each: (jobs[type(each.reason)], each.count), default=None)


def _brief(reason: Reason) -> str:
    match reason:
        case reasons.NoMatch():
            return "no slot matches"
        case reasons.NeedsDraining():
            return "needs draining"
        case reasons.WaitingForRoom():
            return f"room on {reason.slot} {reason.free:g}/{reason.wanted:g}"
        case reasons.SlotsReserved():
            return f"reserved for {reason.job}"
        case reasons.SlotsBusy():
            return "slots in use"
        case reasons.CeilingReached():
            return f"ceiling {shown(reason.held)}/{shown(reason.ceiling)}"
        case reasons.QuotaReached():
            return f"quota {reason.group} {shown(reason.held)}/{shown(reason.quota)}"
        case reasons.LimitReached():
            return f"limit {reason.limit} {shown(reason.in_use)}/{shown(reason.capacity)}"
        case reasons.LimitHeld():
            return f"limit {reason.limit} kept for {reason.job}"
        case reasons.BackingOff():
            return f"backing off {reason.seconds} s"
        case reasons.OutOfTime():
            return "out of time"
        case _:
            assert_never(reason)


def _plain(figure: object) -> object:
    match figure:
        case Fraction():
            return float(figure)
        case JobId():
            return str(figure)
        case Enum():
            return figure.value
        case tuple():
            return list(figure[:_MOST_NAMES])
    return figure
