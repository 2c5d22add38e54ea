"""Reports as one self-contained HTML page, with charts over time."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from negotiator.lab.scenarios.outcome import Outcome
from negotiator.lab.scenarios.report import Report, overview

WIDTH, HEIGHT = 460, 200
MOST_LINES = 8
_TIME_UNITS = {"days": 86400, "hours": 3600, "minutes": 60}


class Line(NamedTuple):
    """SVG paths."""

    running: str
    entitled: str


@dataclass(frozen=True, slots=True)
class Chart:
    """The scales that all sides of one report share."""

    series: dict[str, list[str]]
    """The submitters that each line adds up."""
    seconds: float
    cores: float

    @classmethod
    def of(cls, report: Report) -> "Chart":
        submitters = report.scenario.submitters
        series = {name: [name] for name in submitters} if len(submitters) <= MOST_LINES else {"everyone": submitters}
        samples = [sample for outcome in report.sides.values() for sample in outcome.history]
        readings = [amounts for sample in samples for amounts in (sample.running_cores, sample.entitled_cores)]
        highest = max(_total(amounts, names) for amounts in readings for names in series.values())
        return cls(series, max(1, *(sample.seconds for sample in samples)), max(1, math.ceil(highest)))

    @property
    def time_unit(self) -> str:
        return next((unit for unit, length in _TIME_UNITS.items() if self.seconds >= 4 * length), "seconds")

    def time_ticks(self) -> dict[int, float]:
        return _ticks(self.seconds / _TIME_UNITS.get(self.time_unit, 1), WIDTH)

    def core_ticks(self) -> dict[int, float]:
        return {cores: HEIGHT - offset for cores, offset in _ticks(self.cores, HEIGHT).items()}

    def lines(self, outcome: Outcome) -> list[Line]:
        return [
            Line(
                self._path((sample.seconds, _total(sample.running_cores, names)) for sample in outcome.history),
                self._path((sample.seconds, _total(sample.entitled_cores, names)) for sample in outcome.history),
            )
            for names in self.series.values()
        ]

    def _path(self, readings: Iterable[tuple[float, float]]) -> str:
        """Steps: a value lasts until the next reading."""
        points = [(WIDTH * seconds / self.seconds, HEIGHT * (1 - cores / self.cores)) for seconds, cores in readings]
        return f"M0 {points[0][1]:.1f}" + "".join(f"H{x:.1f}V{y:.1f}" for x, y in points[1:])


def render(reports: list[Report]) -> str:
    templates = Environment(
        loader=PackageLoader(__name__, "."), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    return templates.get_template("page.html").render(
        sections=[(report, Chart.of(report)) for report in reports],
        overview=overview(reports),
        width=WIDTH,
        height=HEIGHT,
    )


def _total(amounts: Mapping[str, float], names: list[str]) -> float:
    return sum(amounts[name] for name in names)


def _ticks(highest: float, length: int) -> dict[int, float]:
    """Round values from 0, each with its distance along an axis."""
    steps = (digit * 10**power for power in range(20) for digit in (1, 2, 5))
    step = next(step for step in steps if highest / step <= 6)
    return {value: round(length * value / highest, 1) for value in range(0, int(highest) + 1, step)}
