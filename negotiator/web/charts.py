"""The scales and paths of a chart over time. `templates/chart.html` draws it, for the page and for reports."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import ClassVar, NamedTuple

_TIME_UNITS = {"days": 86400, "hours": 3600, "minutes": 60}
_CLOCK_STEPS = (10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 14400, 43200, 86400, 172800, 604800)
_MOST_TICKS = 6


class Line(NamedTuple):
    name: str
    values: Sequence[float]
    target: Sequence[float] = ()
    """Drawn dashed, in the same colour."""


@dataclass(frozen=True)
class Chart:
    """Each value lasts from its time until the next."""

    WIDTH: ClassVar[int] = 400
    HEIGHT: ClassVar[int] = 150

    title: str
    times: Sequence[float]
    lines: Sequence[Line]
    end: float
    time_label: str | None = None
    """With it, times are seconds since an event that it names. Without it, they are times of day."""
    least_top: float = 1
    """Charts that stand side by side share one."""

    @property
    def top(self) -> float:
        return max(self.least_top, *(value for line in self.lines for value in (0, *line.values, *line.target)), 0)

    @property
    def time_unit(self) -> str:
        return next((unit for unit, length in _TIME_UNITS.items() if self.end >= 4 * length), "seconds")

    def value_ticks(self) -> list[tuple[str, float]]:
        top = self.top
        return [(f"{value:g}", self._y(value, top)) for value in _round_values(top)]

    def time_ticks(self) -> list[tuple[str, float]]:
        if self.time_label:
            unit = _TIME_UNITS.get(self.time_unit, 1)
            return [(f"{value:g}", self._x(value * unit)) for value in _round_values(self.end / unit)]
        start, span = self.times[0], self.end - self.times[0]
        step = next((each for each in _CLOCK_STEPS if span / each < _MOST_TICKS - 1), span / 4)
        layout = "%H:%M:%S" if step < 60 else "%H:%M" if step < 86400 else "%b %d"
        times = (step * number for number in range(math.ceil(start / step), int(self.end / step) + 1))
        return [(datetime.fromtimestamp(time).strftime(layout), self._x(time)) for time in times]

    def path(self, values: Sequence[float]) -> str:
        top, ends = self.top, [*self.times[1:], self.times[-1] if self.time_label else self.end]
        steps = (f"V{self._y(value, top)}H{self._x(end)}" for value, end in zip(values, ends, strict=True))
        return f"M0 {self._y(values[0], top)}{''.join(steps)}"

    def _x(self, time: float) -> float:
        return round(self.WIDTH * (time - self.times[0]) / ((self.end - self.times[0]) or 1), 1)

    def _y(self, value: float, top: float) -> float:
        return round(self.HEIGHT * (1 - value / top), 1)


def _round_values(highest: float) -> range:
    steps = (digit * 10**power for power in range(400) for digit in (1, 2, 5))
    return range(0, int(highest) + 1, next(step for step in steps if highest / step <= _MOST_TICKS - 1))
