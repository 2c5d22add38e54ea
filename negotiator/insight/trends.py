"""Figures over time: running totals, and means over even periods that grow longer as time passes."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from negotiator.insight.machines import idle_cores
from negotiator.planning.values.plan import Handover, Plan
from negotiator.planning.values.snapshot import Snapshot
from negotiator.shares.groups import GroupTree

Key = tuple[str, str]
"""A figure, and the group, submitter or cause that it is of."""
Figures = Mapping[Key, float]
MOST_PERIODS = 288
_DAY = 86400


@dataclass(slots=True)
class Period:
    start: float
    seconds: float = 0
    """For how much of it figures are known."""
    sums: dict[Key, float] = field(default_factory=lambda: defaultdict(float))

    def mean(self, key: Key) -> float:
        return self.sums.get(key, 0) / self.seconds

    def add(self, seconds: float, figures: Figures, factor: float) -> None:
        self.seconds += seconds
        for key, value in figures.items():
            self.sums[key] += value * factor


class Trends:
    """Keeps at most MOST_PERIODS. It merges them in pairs until they cover `span`, and then drops the oldest."""

    def __init__(self, span: float = _DAY, shortest: float = _DAY / MOST_PERIODS / 32) -> None:
        self.periods: list[Period] = []
        self.totals: dict[Key, float] = defaultdict(float)
        """Each figure times the seconds for which it held, since the start."""
        self._span, self._length = span, shortest

    def add(self, start: float, seconds: float, figures: Figures) -> None:
        """The figures held for these seconds."""
        if seconds <= 0:
            return
        if not self.periods or not 0 <= start - self.periods[-1].start < self._length:
            self.periods.append(Period(start))
        self.periods[-1].add(seconds, figures, seconds)
        for key, value in figures.items():
            self.totals[key] += value * seconds
        if len(self.periods) > MOST_PERIODS and self._length * MOST_PERIODS < self._span:
            self._length *= 2
            for first, second in zip(self.periods[::2], self.periods[1::2], strict=False):
                first.add(second.seconds, second.sums, 1)
            self.periods = self.periods[::2]
        while len(self.periods) > MOST_PERIODS or self.periods[0].start < start - self._span:
            del self.periods[0]


@dataclass(frozen=True)
class Series:
    """Trends as an answer: for each figure and name, the mean of each period."""

    times: list[float]
    seconds: list[float]
    means: dict[str, dict[str, list[float]]]

    @classmethod
    def of(cls, trends: Trends) -> "Series":
        means: dict[str, dict[str, list[float]]] = {}
        for key in sorted({key for period in trends.periods for key in period.sums}):
            means.setdefault(key[0], {})[key[1]] = [round(period.mean(key), 3) for period in trends.periods]
        return cls([each.start for each in trends.periods], [each.seconds for each in trends.periods], means)

    @property
    def end(self) -> float:
        return self.times[-1] + self.seconds[-1]

    def of_one(self, figure: str, name: str) -> list[float]:
        return self.means.get(figure, {}).get(name) or [0.0] * len(self.times)

    def mean(self, figure: str, name: str, last_seconds: float = float("inf")) -> float:
        recent = [at for at, time in enumerate(self.times) if time >= self.times[-1] - last_seconds]
        values = self.of_one(figure, name)
        return sum(values[at] * self.seconds[at] for at in recent) / (sum(self.seconds[at] for at in recent) or 1)


class PlanTrends:
    """Follows cycles and refills. Between two plans, use is taken to change evenly."""

    _LONGEST_GAP = 3600

    def __init__(self) -> None:
        self.trends = Trends()
        self._last: tuple[float, dict[Key, float]] | None = None
        self._waits: dict[Key, float] = {}

    def add(self, time: float, snapshot: Snapshot, plan: Plan, groups: GroupTree) -> None:
        if self._last and time < self._last[0] < time + self._LONGEST_GAP:
            return  # A refill has ended before this slow cycle.
        shares = {party.name: share for party, share in plan.shares.items() if party.kind == "group"}
        if self._last and time - self._last[0] < self._LONGEST_GAP:
            since, figures = self._last
            for name in shares.keys() | {name for figure, name in figures if figure == "used"}:
                figures["used", name] = (
                    figures.get(("used", name), 0) + (float(shares[name].held) if name in shares else 0)
                ) / 2
            self.trends.add(since, time - since, figures | self._waits)
        figures = {("idle", cause): cores for cause, cores in idle_cores(snapshot, plan).items()}
        for name, share in shares.items():
            figures["used", name], figures["entitled", name] = (
                float(share.held + share.granted),
                float(share.entitlement),
            )
        for grant in plan.grants:
            for group in (
                groups.lineage(groups.group_of(grant.claim.submitter)) if grant.handover is Handover.LATER else ()
            ):
                figures["used", group.name] -= float(grant.claim.weight)
        self._last = time, figures

    def note_waits(self, jobs: int, oldest_seconds: float) -> None:
        """Only a cycle looks at every waiting job."""
        self._waits = {("waiting", "jobs"): jobs, ("waiting", "oldest_seconds"): oldest_seconds}
