"""One scenario's outcomes side by side, as JSON and as the tables that the terminal and the HTML page both show."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from negotiator.lab.scenarios.fairness import CapUse
from negotiator.lab.scenarios.format import Scenario
from negotiator.lab.scenarios.means import Waits
from negotiator.lab.scenarios.outcome import Outcome, Share
from negotiator.planning.values.wording import span

_VERDICTS = {True: "met", False: "NOT MET", None: "none was set"}
_MOST_NOTES = 10


class Cell(NamedTuple):
    text: str
    good: bool | None = None


@dataclass(frozen=True, slots=True)
class Table:
    headings: list[str]
    rows: list[list[Cell]]


@dataclass(frozen=True, slots=True)
class Report:
    scenario: Scenario
    testbed: str
    """Such as `HTCondor 25.14.1`."""
    sides: Mapping[str, Outcome]
    """By negotiator. The last is the one on trial."""
    step_seconds: int | None = None
    """Set if a simulation planned no more often than this."""

    @property
    def has_failed(self) -> bool:
        return list(self.sides.values())[-1].met is False

    @property
    def notes(self) -> list[str]:
        never = list(self.sides.values())[-1].never_runs
        notes = [
            f"{e.jobs} jobs of {e.submitter}, the first at {span(e.first_arrival)}, can never run: {e.reason}."
            for e in never[:_MOST_NOTES]
        ]
        if len(never) > _MOST_NOTES:
            notes.append(
                f"{sum(each.jobs for each in never[_MOST_NOTES:])} more jobs can never run; --json lists them."
            )
        if self.step_seconds:
            step = span(self.step_seconds)
            notes.append(
                f"To save time, this run made at most one plan in {step}. That adds up to {step} to each wait."
            )
        return notes

    def as_json(self) -> dict[str, Any]:
        about: dict[str, Any] = {
            "scenario": self.scenario.name,
            "description": self.scenario.description,
            "testbed": self.testbed,
        }
        about["step_seconds"] = self.step_seconds
        return about | {side: asdict(outcome) for side, outcome in self.sides.items()}

    def tables(self) -> list[Table]:
        tables = [self._shares(), self._means(), self._hours(), self._classes(), self._waits(), self._widths()]
        tables += [self._caps(), self._figures(), self._checks()]
        return [table for table in tables if table.rows]

    def _shares(self) -> Table:
        columns = [_labelled_shares(outcome) for outcome in self.sides.values()]
        has_arrivals = bool(self.scenario.arrivals())
        rows = [
            [Cell(label), Cell(f"{round(share.entitled_cores, 3):g}"), *(_running(side[label]) for side in columns)]
            for label, share in columns[-1].items()
            if not has_arrivals or share.entitled_cores
        ]
        return Table(["Cores at the end", "entitled", *self.sides], rows)

    def _means(self) -> Table:
        """Jobs end at other times on each side, so each side has its own entitlement."""
        sides = self.sides.values()
        columns = [_labelled_shares(outcome) for outcome in sides]
        rows = [
            [Cell(label), *(_of(side[label].mean_cores, side[label].mean_entitled_cores) for side in columns)]
            for label in columns[-1]
        ]
        busy = [Cell("all"), *(_of(outcome.mean_busy_cores, outcome.mean_entitled_cores) for outcome in sides)]
        return Table(["Mean cores, of entitled", *self.sides], [*rows, busy])

    def _waits(self) -> Table:
        columns = [
            {name: share.waits for name, share in outcome.submitters.items()} | {"all": outcome.waits}
            for outcome in self.sides.values()
        ]
        rows = [[Cell(label), *(_waited(side[label]) for side in columns)] for label in columns[-1]]
        return Table(["Waits: first, mean, longest", *self.sides], rows)

    def _hours(self) -> Table:
        columns = [
            {name: share.core_hours for name, share in _labelled_shares(outcome).items()}
            | {"all": sum(share.core_hours for share in outcome.submitters.values())}
            for outcome in self.sides.values()
        ]
        rows = [[Cell(label), *(Cell(f"{side[label]:.2f}") for side in columns)] for label in columns[-1]]
        return Table(["Core-hours", *self.sides], rows if self.scenario.table else [])

    def _classes(self) -> Table:
        *_, (side, outcome) = self.sides.items()
        shares = _labelled_shares(outcome).items()
        means = sorted(
            (name, label, cores) for label, each in shares for name, cores in each.mean_cores_by_class.items()
        )
        return Table(
            ["Mean cores, by class", side], [[Cell(f"{n}: {label}"), Cell(f"{c:.1f}")] for n, label, c in means]
        )

    def _widths(self) -> Table:
        columns = [outcome.waits_by_width for outcome in self.sides.values()]
        widths = [width for width in columns[-1] if all(width in side for side in columns)]
        rows = [
            [Cell(f"{width} cores"), *(_waited(side[width], by_width=True) for side in columns)] for width in widths
        ]
        return Table(["Waits by width: median, mean, longest", *self.sides], rows if len(rows) > 1 else [])

    def _caps(self) -> Table:
        columns = [{cap.name: cap for cap in outcome.caps} for outcome in self.sides.values()]
        sizes = {name: cap.cap for side in columns for name, cap in side.items()}
        rows = [
            [Cell(name), Cell(f"{size:g}"), *(_used(side.get(name)) for side in columns)]
            for name, size in sizes.items()
        ]
        return Table(["Caps: mean, peak", "cap", *self.sides], rows)

    def _figures(self) -> Table:
        figures: dict[str, Callable[[Outcome], Cell]] = {
            "means taken over": lambda outcome: Cell(" to ".join(map(span, outcome.measured_seconds))),
            "idle cores at the end": lambda outcome: Cell(str(outcome.idle_cores)),
            "preemptions": lambda outcome: Cell(str(outcome.preemptions)),
            "time to settle": lambda outcome: _seconds(outcome.settle_seconds, "jobs still turn over"),
            "median cycle time": lambda outcome: _seconds(outcome.cycle_seconds, "none finished"),
            "longest cycle time": lambda outcome: _seconds(outcome.longest_cycle_seconds, "none finished"),
            "matches in the first cycle": lambda outcome: Cell(str(outcome.first_cycle_matches)),
            "cycles watched": lambda outcome: Cell(str(outcome.cycles)),
        }
        rows = [[Cell(label), *map(figure, self.sides.values())] for label, figure in figures.items()]
        if "recorded" in self.sides:  # A history says nothing of cycles or evictions.
            del rows[1:]
        return Table(["Figure", *self.sides], rows)

    def _checks(self) -> Table:
        """A step's wait is listed only if some side waited in vain."""
        if all(outcome.met is None for outcome in self.sides.values()):
            return Table([], [])
        columns = [{check.what: check for check in outcome.checks} for outcome in self.sides.values()]
        expected = {what: check.expected for side in columns for what, check in side.items()}
        rows = [
            [Cell(what), Cell(wanted)]
            + [
                Cell(side[what].observed, side[what].met) if what in side else Cell(wanted, True) if side else Cell("")
                for side in columns
            ]
            for what, wanted in expected.items()
        ]
        return Table(["Check", "expected", *self.sides], [*rows, [Cell("expectation"), Cell(""), *self.verdicts()]])

    def verdicts(self) -> list[Cell]:
        return [Cell(_VERDICTS[outcome.met], outcome.met) for outcome in self.sides.values()]


def overview(reports: list[Report]) -> Table:
    """A row for each scenario."""
    return Table(["Scenario", *reports[0].sides], [[Cell(each.scenario.name), *each.verdicts()] for each in reports])


def _labelled_shares(outcome: Outcome) -> dict[str, Share]:
    return {f"group {name}": share for name, share in outcome.groups.items()} | outcome.submitters


def _running(share: Share) -> Cell:
    jobs = "" if share.running_jobs == share.running_cores else f" (jobs: {share.running_jobs})"
    return Cell(f"{share.running_cores}{jobs}")


def _of(cores: float, entitled: float) -> Cell:
    return Cell(f"{cores:.1f} of {entitled:.1f}")


def _waited(waits: Waits, by_width: bool = False) -> Cell:
    figures = (waits.median_seconds if by_width else waits.first_seconds, waits.mean_seconds, waits.longest_seconds)
    return Cell(", ".join("-" if seconds is None else span(seconds) for seconds in figures))


def _used(cap: CapUse | None) -> Cell:
    return Cell(f"{cap.mean:.1f}, {cap.peak:g}", False if cap.is_broken else None) if cap else Cell("0.0, 0")


def _seconds(seconds: float | None, otherwise: str) -> Cell:
    return Cell(otherwise if seconds is None else f"{seconds:g} s")
