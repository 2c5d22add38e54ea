"""Answers as tables of plain text, for a terminal or a page."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from negotiator.insight.answers import (
    Account,
    ClassAccount,
    ClauseCount,
    CycleSummary,
    Explanation,
    GroupAccount,
    HeldRoom,
    Holder,
    Limit,
    MatchStory,
    Outlook,
    Status,
    SubmitterAccount,
)
from negotiator.shares.amounts import exact, shown

Cell = str | float | None
_FIGURES = ("Demand", "Entitled", "Held", "Granted", "Waiting", "Bound by")
_MOST_HOLDERS, _LONGEST = 4, 500
_HEADLINES = {
    "waiting": ("is waiting its turn.", "has jobs that are waiting their turn."),
    "starting": ("is about to start.", "has jobs that are about to start."),
    "never": ("can never run as it is.", "has jobs that can never run as they are."),
    "running": ("has got its slot.", "has jobs that run."),
    "not_waiting": ("is not waiting for a slot.", "has no job that waits."),
}
"""By verdict: for a job, and for a submitter or a group."""
_INDENT = "\N{NO-BREAK SPACE}" * 2


@dataclass(frozen=True)
class Table:
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    numeric: Sequence[bool]
    """For each column."""

    @classmethod
    def of(cls, title: str, headings: Sequence[str], rows: Iterable[Sequence[Cell]]) -> "Table":
        cells = list(rows)
        numeric = [not any(isinstance(row[column], str) for row in cells) for column in range(len(headings))]
        return cls(printable(title), headings, [list(map(printable, row)) for row in cells], numeric)


def printable(value: Cell) -> str:
    """A number for people; or text with escapes for whatever could steer a terminal or cannot be encoded."""
    if isinstance(value, str):
        if value.isprintable():
            return value
        return "".join(each if each.isprintable() or each in _INDENT else ascii(each)[1:-1] for each in value)
    if value is None or not math.isfinite(value):
        return "-"
    return shown(exact(value) or 0) if abs(value) < 1e15 else f"{value:.6g}"


def moment(time: float) -> str:
    return datetime.fromtimestamp(time).astimezone().strftime("%Y-%m-%d %H:%M:%S %Z")


def cycle_line(cycle: CycleSummary) -> str:
    counts = f"slots {cycle.slots}, matches {cycle.matches}, jobs left waiting {cycle.waiting_jobs}"
    failed = f"; failed schedds: {', '.join(cycle.failed_schedds)}" if cycle.failed_schedds else ""
    return printable(
        f"The last cycle began at {moment(cycle.started)} and took {cycle.seconds:.2f} s: {counts}{failed}."
    )


def status_tables(status: Status) -> list[Table]:
    problems = Table.of("Ads that could not be understood", ["Problem"], ([each] for each in status.problems))
    tables = [_groups(status.groups), _submitters(status.submitters), *map(class_table, status.classes)]
    tables += [reservations_table(status.reservations), _limits(status.limits), problems]
    return [table for table in tables if table.rows]


def class_table(account: ClassAccount) -> Table:
    shares = [*account.groups[1:], *account.submitters]
    rows = ((each.name, each.demand, each.entitlement, each.held, each.granted) for each in shares)
    return Table.of(f"Class {account.name}, of size {printable(account.size)}", ["Name", *_FIGURES[:4]], rows)


def reservations_table(reservations: Sequence[HeldRoom]) -> Table:
    rows: Iterable[Sequence[Cell]] = (
        [e.slot, e.job, e.submitter, e.needs["cpus"], e.idle_cores, moment(e.since), moment(e.expected_start)]
        for e in reservations
    )
    return Table.of("Reservations", ["Slot", "Job", "Submitter", "Cores", "Idle", "Since", "Expected start"], rows)


def headline(explanation: Explanation) -> str:
    verdict = explanation.outlook.verdict if explanation.outlook else "waiting"
    of_job, of_many = _HEADLINES[verdict]
    return printable(f"{explanation.subject} {of_job if explanation.subject.startswith('job ') else of_many}")


def summary_lines(explanation: Explanation) -> Iterator[tuple[str, str]]:
    """Under the headline: at most eight, each with its label."""
    lines: list[tuple[str, str | None]] = []
    outlook = explanation.outlook or Outlook("waiting", explanation.cause.text)
    is_waiting = outlook.verdict == "waiting"
    lines.append(("Why", f"{outlook.because[:1].upper()}{outlook.because[1:]}."))
    if is_waiting and explanation.holders:
        more = len(explanation.holders) - _MOST_HOLDERS
        lines.append(
            ("Held by", holders_line(explanation.holders[:_MOST_HOLDERS]) + (", and others" if more > 0 else ""))
        )
    if is_waiting and explanation.jobs_ahead:
        lines.append(("Ahead", f"{explanation.jobs_ahead} of the same submitter's waiting jobs."))
    if explanation.requests:
        kinds = Counter[str]()
        for each in explanation.requests:
            kinds[each.cause.brief] += each.count
        lines.append(("Waiting", "; ".join(f"{jobs} for {brief}" for brief, jobs in kinds.most_common(_MOST_HOLDERS))))
    if match := explanation.match:
        evicted = f" It evicted {', '.join(match.evicted[:_MOST_HOLDERS])}." if match.evicted else ""
        lines.append(("Matched", f"{moment(match.time)}.{evicted}"))
    lines += [("To help", outlook.advice), ("Start", outlook.start)]
    lines.append(("As of", f"the cycle at {moment(explanation.cycle.started)}."))
    return (
        (label, printable(text if len(text) <= _LONGEST else f"{text[:_LONGEST]}...")) for label, text in lines if text
    )


def explanation_tables(explanation: Explanation) -> list[Table]:
    omitted = f" (and {explanation.requests_omitted} more)" if explanation.requests_omitted else ""
    tables = [
        Table.of("Held by", ["Submitter", "Amount"], ([each.submitter, each.amount] for each in explanation.holders)),
        Table.of(
            "Backing off from",
            ["Slot", "Seconds left"],
            ([each.slot, each.seconds_left] for each in explanation.back_offs),
        ),
        _clauses(explanation.clauses, explanation.candidate_slots or 0),
        _ranks(explanation.match),
        Table.of(
            f"Waiting requests{omitted}",
            ["First job", "Submitter", "Schedd", "Jobs", "Reason"],
            ([each.job, each.submitter, each.schedd, each.count, each.cause.text] for each in explanation.requests),
        ),
        _groups(explanation.groups if len(explanation.groups) > 1 else []),
        _submitters(explanation.submitters),
    ]
    return [table for table in tables if table.rows]


def holders_line(holders: Sequence[Holder]) -> str:
    return ", ".join(f"{each.submitter} {printable(each.amount)}" for each in holders)


def _groups(groups: Sequence[GroupAccount]) -> Table:
    rows = ([_INDENT * each.depth + each.name, each.quota, *_figures(each)] for each in groups)
    return Table.of("Groups", ["Group", "Quota", *_FIGURES], rows)


def _submitters(submitters: Sequence[SubmitterAccount]) -> Table:
    rows = ([each.name, each.priority and round(each.priority, 2), *_figures(each)] for each in submitters)
    return Table.of("Submitters", ["Submitter", "Priority", *_FIGURES], rows)


def _figures(account: Account) -> list[Cell]:
    binding = account.binding.brief if account.binding else ""
    return [account.demand, account.entitlement, account.held, account.granted, account.waiting_jobs, binding]


def _limits(limits: Sequence[Limit]) -> Table:
    rows = ((each.name, each.capacity, each.in_use, holders_line(each.holders)) for each in limits)
    return Table.of("Concurrency limits", ["Limit", "Size", "In use", "Held by"], rows)


def _clauses(clauses: Sequence[ClauseCount], slots: int) -> Table:
    before = [slots, *(each.remaining for each in clauses)]
    rows = (
        (earlier - each.remaining or None, each.remaining, each.side, each.text)
        for each, earlier in zip(clauses, before, strict=False)
    )
    title = f"Slots left after each clause of Requirements, of {slots}"
    return Table.of(title, ["Ruled out", "Left", "Side", "Clause"], rows)


def _ranks(match: MatchStory | None) -> Table:
    slots = match.slots if match else []
    rows = ([each.slot, each.pre_job_rank, each.job_rank, each.post_job_rank, each.outcome] for each in slots)
    return Table.of("How the slots ranked", ["Slot", "Pre-job", "Job", "Post-job", "Outcome"], rows)
