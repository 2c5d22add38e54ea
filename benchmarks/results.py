"""The latest figures of each row and side, kept in a folder so that one side can be measured again alone."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import median

from benchmarks.measure import Figures
from benchmarks.rows import ROWS

_SIDE_BY_SIDE = {
    "cpu_s": "CPU s",
    "schedd_cpu_s": "Schedd CPU s",
    "collector_cpu_s": "Collector CPU s",
    "wall_s": "Wall s",
    "queued_s": "Queued s",
    "peak_mib": "Peak MiB",
    "matches": "Matches",
}
_LEAST_MATCHES = 0.9


class Results:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def get(self, row: str, side: str) -> Figures:
        file = self._file(row, side)
        return dict(json.loads(file.read_text())) if file.exists() else {}

    def put(self, row: str, side: str, figures: Figures) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        self._file(row, side).write_text(json.dumps(figures, indent=2) + "\n")

    def table(self, rows: Iterable[str]) -> str:
        """In Markdown. A pair of figures is stock's, then ours."""
        head = ["Row", *_SIDE_BY_SIDE.values(), "Ratio", "Also"]
        return markdown(head, map(self._cells, rows))

    def _cells(self, row: str) -> list[str]:
        stock, ours = self.get(row, "stock"), self.get(row, "ours")
        pairs = [f"{_number(stock.get(name))} / {_number(ours.get(name))}" for name in _SIDE_BY_SIDE]
        further = (name for name in stock | ours if name not in _SIDE_BY_SIDE)
        others = [f"{name} {_number(stock.get(name))} / {_number(ours.get(name))}" for name in further]
        return [row, *pairs, verdict(stock, ours, ROWS[row].target), ", ".join(others)]

    def _file(self, row: str, side: str) -> Path:
        return self._folder / f"{row}.{side}.json"


def markdown(head: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [head, ["---"] * len(head), *rows])


def summary(runs: Sequence[Figures]) -> Figures:
    """Each figure's median, except that the slowest answer is that of all runs; and how far CPU time varied."""
    figures = {name: (max if name == "slowest_answer_s" else median)([run[name] for run in runs]) for name in runs[0]}
    cpu = [run["cpu_s"] for run in runs if "cpu_s" in run]
    return figures | ({"runs": len(cpu), "least_cpu_s": min(cpu), "most_cpu_s": max(cpu)} if len(cpu) > 1 else {})


def verdict(stock: Figures, ours: Figures, target: float | None) -> str:
    """Stock's CPU time over ours. Speed bought with fewer matches or a longer wait misses the target."""
    if "cpu_s" not in stock or "cpu_s" not in ours:
        return ""
    ratio = stock["cpu_s"] / ours["cpu_s"]
    if target is None:
        return f"{ratio:.1f}x"
    shortfalls = {
        "CPU": ratio < target,
        "matches": ours["matches"] < _LEAST_MATCHES * stock["matches"],
        "wall": ours["wall_s"] > stock["wall_s"],
    }
    missed = ", ".join(name for name, short in shortfalls.items() if short)
    return f"{ratio:.1f}x, target {target:g}x " + (f"missed ({missed})" if missed else "met")


def _number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if value >= 100 or value == int(value) else f"{value:.3g}"
