"""One scenario's outcomes side by side, as JSON and as the tables that the terminal and the HTML page both show."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from negotiator.lab.scenarios.fairness import CapUse
from negotiator.lab.scenarios.format import Scenario
from negotiator.lab.scenarios.means import Waits
from negotiator.lab.scenarios.outcome import Outcome, Share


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

    @property
    def met(self) -> bool:
        return list(self.sides.values())[-1].met

    def as_json(self) -> dict[str, Any]:
        about = {"scenario": self.scenario.name, "description": self.scenario.description, "testbed": self.testbed}
        return about | {side: asdict(outcome) for side, outcome in self.sides.items()}

    def tables(self) -> list[Table]:
        tables = [self._shares(), self._means(), self._waits(), self._caps(), self._figures(), self._checks()]
        return [table for table in tables if table.rows]

    def _shares(self) -> Table:
        columns = [_labelled_shares(outcome) for outcome in self.sides.values()]
        rows = [
            [Cell(label), Cell(f"{round(share.entitled_cores, 3):g}"), *(_running(side[label]) for side in columns)]
            for label, share in columns[-1].items()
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
            "means taken over": lambda outcome: Cell(" to ".join(map(duration, outcome.measured_seconds))),
            "idle cores at the end": lambda outcome: Cell(str(outcome.idle_cores)),
            "preemptions": lambda outcome: Cell(str(outcome.preemptions)),
            "time to settle": lambda outcome: _seconds(outcome.settle_seconds, "jobs still turn over"),
            "median cycle time": lambda outcome: _seconds(outcome.cycle_seconds, "none finished"),
            "longest cycle time": lambda outcome: _seconds(outcome.longest_cycle_seconds, "none finished"),
            "matches in the first cycle": lambda outcome: Cell(str(outcome.first_cycle_matches)),
            "cycles watched": lambda outcome: Cell(str(outcome.cycles)),
        }
        rows = [[Cell(label), *map(figure, self.sides.values())] for label, figure in figures.items()]
        return Table(["Figure", *self.sides], rows)

    def _checks(self) -> Table:
        """A step's wait is listed only if some side waited in vain."""
        columns = [{check.what: check for check in outcome.checks} for outcome in self.sides.values()]
        expected = {what: check.expected for side in columns for what, check in side.items()}
        rows = [
            [Cell(what), Cell(wanted)]
            + [Cell(side[what].observed, side[what].met) if what in side else Cell(wanted, True) for side in columns]
            for what, wanted in expected.items()
        ]
        return Table(["Check", "expected", *self.sides], [*rows, [Cell("expectation"), Cell(""), *self.verdicts()]])

    def verdicts(self) -> list[Cell]:
        return [Cell("met" if outcome.met else "NOT MET", outcome.met) for outcome in self.sides.values()]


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


def _waited(waits: Waits) -> Cell:
    figures = (waits.first_seconds, waits.mean_seconds, waits.longest_seconds)
    return Cell(", ".join("-" if seconds is None else duration(seconds) for seconds in figures))


def _used(cap: CapUse | None) -> Cell:
    return Cell(f"{cap.mean:.1f}, {cap.peak:g}", False if cap.is_broken else None) if cap else Cell("0.0, 0")


def duration(seconds: float) -> str:
    for unit, length in {"d": 86400, "h": 3600, "min": 60}.items():
        if seconds >= 4 * length:
            return f"{seconds / length:.1f} {unit}"
    return f"{seconds:.0f} s"


def _seconds(seconds: float | None, otherwise: str) -> Cell:
    return Cell(otherwise if seconds is None else f"{seconds:g} s")
