"""Draws the README's chart from the last results of the row `four-users`: each user's cores over time."""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7")
_WIDTH, _CORES, _PIXELS_PER_CORE, _BASE = 340, 24, 6, 174


def _panel(title: str, history: list[dict[str, Any]], left: int) -> Iterator[str]:
    end = history[-1]["seconds"]
    xs = [left + _WIDTH * sample["seconds"] / end for sample in history]
    below = [_BASE] * len(history)
    for colour, name in zip(_COLOURS, history[0]["running_cores"], strict=True):
        above = [y - _PIXELS_PER_CORE * each["running_cores"][name] for y, each in zip(below, history, strict=True)]
        outline = [*zip(xs, above, strict=True), *zip(xs[::-1], below[::-1], strict=True)]
        yield f'<polygon fill="{colour}" points="{" ".join(f"{x:.0f},{y}" for x, y in outline)}"/>'
        below = above
    yield f'<text x="{left}" y="18" font-weight="bold">{title}</text>'
    for cores in range(0, _CORES + 1, 6):
        yield f'<text x="{left - 5}" y="{_BASE + 4 - _PIXELS_PER_CORE * cores}" text-anchor="end">{cores}</text>'
    for seconds in range(0, round(end) + 1, 60):
        yield f'<text x="{left + _WIDTH * seconds / end:.0f}" y="{_BASE + 16}" text-anchor="middle">{seconds} s</text>'


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.chart", description=__doc__)
    parser.add_argument("version", help="such as 25.14.1")
    parser.add_argument("--results", type=Path, default=Path("build/benchmarks"), metavar="FOLDER")
    options = parser.parse_args()
    print('<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 780 200" font-family="sans-serif" font-size="12">')
    print('<rect width="780" height="200" fill="white"/>')
    for side, title, left in (("stock", "Stock", 30), ("ours", "exact-negotiator", 415)):
        outcome = json.loads((options.results / f"four-users.{options.version}.{side}.json").read_text())
        print(*_panel(f"{title}: cores in use, by user", outcome["history"], left), sep="\n")
    print("</svg>")


if __name__ == "__main__":
    main()
