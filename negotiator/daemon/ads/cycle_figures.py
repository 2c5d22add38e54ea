"""The `LastNegotiationCycle...` attributes of the Negotiator ad."""

from collections import deque
from collections.abc import Iterable

from negotiator.daemon.cycle.report import CycleReport, Phase
from negotiator.planning.values.reasons import CeilingReached, QuotaReached, SlotsBusy
from protocol.ad import Value

_MOST_KEPT = 100
_PHASES: dict[str, Phase] = {
    "": "whole",
    "Phase1": "slots",
    "Phase2": "accounting",
    "Phase3": "requests",
    "Phase4": "matching",
    "Prefetch": "requests",
}


class CycleFigures:
    """Keeps numbers only, because a report holds all of its cycle's ads."""

    def __init__(self) -> None:
        self._newest_first: deque[dict[str, Value]] = deque(maxlen=_MOST_KEPT)
        self._last_end: float | None = None

    def add(self, report: CycleReport) -> None:
        period = 0.0 if self._last_end is None else max(0.0, report.ended - self._last_end)
        self._newest_first.appendleft(_times(report, period) | _counts(report))
        self._last_end = report.ended

    def attributes(self, cycles: int) -> dict[str, Value]:
        return {
            f"LastNegotiationCycle{name}{age}": value
            for age, figures in zip(range(cycles), self._newest_first, strict=False)
            for name, value in figures.items()
        }


def _times(report: CycleReport, period: float) -> dict[str, Value]:
    matches, duration = len(report.delivered), report.spent["whole"].seconds
    figures: dict[str, Value] = {
        "Time": int(report.started),
        "End": int(report.ended),
        "Period": round(period),
        "MatchRate": matches / duration if duration else 0.0,
        "MatchRateSustained": matches / period if period else 0.0,
    }
    for name, phase in _PHASES.items():
        figures[f"{name}Duration"] = round(report.spent[phase].seconds)
        figures[f"{name}CpuTime"] = report.spent[phase].cpu_seconds
    return figures


def _counts(report: CycleReport) -> dict[str, Value]:
    plan = report.plan
    waiting = [queue for queue, idle in report.idle_jobs.items() if idle > 0]
    at_limit = [each for each in plan.rejections if isinstance(each.reason, SlotsBusy | QuotaReached | CeilingReached)]
    return {
        "TotalSlots": len(report.snapshot.slots),
        "TrimmedSlots": plan.candidates,
        "CandidateSlots": plan.candidates,
        "SlotShareIter": 0,
        "NumSchedulers": len({queue.address for queue in waiting}),
        "ActiveSubmitterCount": len({queue.submitter for queue in waiting}),
        "NumIdleJobs": sum(report.idle_jobs.values()),
        "NumJobsConsidered": len(report.delivered) + len(plan.rejections),
        "Matches": len(report.delivered),
        "Rejections": len(plan.rejections),
        "Pies": 1,
        "PieSpins": 1,
        "SubmittersFailed": _listed(queue.submitter for queue in report.failed),
        "SubmittersOutOfTime": _listed(queue.submitter for queue in report.out_of_time),
        "SubmittersShareLimit": _listed(each.request.submitter for each in at_limit),
        "ScheddsOutOfTime": _listed(report.schedds_out_of_time),
    }


def _listed(names: Iterable[str]) -> str:
    return ", ".join(sorted(set(names)))
