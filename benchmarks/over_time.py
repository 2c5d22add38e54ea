"""Rows that run real jobs for minutes at HTCondor's default timing. Each is a scenario in `scenarios/`."""

import json
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeAlias

from benchmarks.measure import cpu_seconds
from benchmarks.results import markdown
from negotiator.lab.keeper import descendants
from negotiator.lab.layout import daemon_name
from negotiator.lab.pool import Negotiator, Pool
from negotiator.lab.releases import Release
from negotiator.lab.scenarios.files import read_scenario
from negotiator.lab.scenarios.live import LocalPools
from negotiator.lab.scenarios.runner import play

Side: TypeAlias = dict[str, Any]
"""One side of `negotiator ab --json`, and the daemons' CPU seconds under `cpu_s`."""

FILES = {file.stem: file for file in sorted(Path(__file__).with_name("scenarios").glob("*.toml"))}

_READING_SECONDS = 2
_LEAST_BUSY = 0.95
_SHARE_CORES, _SHARE_PART = 1, 0.15
"""A mean share may be off by the larger of these."""


def measure(name: str, release: Release, side: Negotiator, ours: Path, logs: Path | None) -> Side:
    scenario = read_scenario(FILES[name])
    if side == "ours":
        scenario = scenario.model_copy(update={"config": f"{scenario.config}\nNEGOTIATOR = {ours}"})
    with LocalPools(release, logs).testbed(scenario, side) as testbed:
        pool = testbed.daemons
        assert isinstance(pool, Pool)
        meter = _Meter(pool)
        outcome = play(scenario, testbed, progress=lambda _: meter.read())
        return asdict(outcome) | {"cpu_s": meter.totals()}


class _Meter:
    """CPU time from the start of the first negotiator. It is read often, because a negotiator may be stopped."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        schedds = [pool.pid(daemon_name("SCHEDD", number + 1)) for number in range(pool.schedds)]
        self._peers = {"schedd": schedds, "collector": [pool.pid("collector")]}
        self._before: dict[str, float] = {}
        self._negotiators: dict[int, float] = {}
        self._next_reading = 0.0

    def read(self) -> None:
        if time.monotonic() < self._next_reading:
            return
        self._next_reading = time.monotonic() + _READING_SECONDS
        self._before = self._before or self._peer_seconds()
        if pid := self._pool.find_pid("negotiator"):
            with suppress(OSError):
                self._negotiators[pid] = sum(map(cpu_seconds, [pid, *descendants(pid)]))

    def totals(self) -> dict[str, float]:
        peers = {name: seconds - self._before[name] for name, seconds in self._peer_seconds().items()}
        return {"negotiator": sum(self._negotiators.values())} | peers

    def _peer_seconds(self) -> dict[str, float]:
        """Without children: a schedd's are its shadows."""
        return {name: sum(cpu_seconds(pid, children=False) for pid in pids) for name, pids in self._peers.items()}


class Outcomes:
    """The latest outcome of each row, release and side, kept in a folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def put(self, row: str, version: str, side: str, outcome: Side) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        self._file(row, version, side).write_text(json.dumps(outcome) + "\n")

    def table(self, rows: Iterable[str], versions: list[str]) -> str:
        """In Markdown. A pair of figures is stock's, then ours."""
        head = ["Row", "Release", *_COLUMNS, "Entitled", "Verdict"]
        return markdown(head, [self._cells(row, version) for row in rows for version in versions])

    def _cells(self, row: str, version: str) -> list[str]:
        stock, ours = self._get(row, version, "stock"), self._get(row, version, "ours")
        pairs = [" / ".join(show(side) if side else "-" for side in (stock, ours)) for show in _COLUMNS.values()]
        entitled = _listed(share["mean_entitled_cores"] for share in (ours or stock).get("submitters", {}).values())
        return [row, version, *pairs, entitled, verdict(stock, ours)]

    def _get(self, row: str, version: str, side: str) -> Side:
        file = self._file(row, version, side)
        return dict(json.loads(file.read_text())) if file.exists() else {}

    def _file(self, row: str, version: str, side: str) -> Path:
        return self._folder / f"{row}.{version}.{side}.json"


def verdict(stock: Side, ours: Side) -> str:
    """Without stock's result, busy cores are held against the entitlement alone, which is at least as strict."""
    if not ours:
        return ""
    possible = min(ours["mean_entitled_cores"], stock.get("mean_busy_cores", float("inf")))
    # A range that the row states takes the place of the general rule, as where held room costs cores.
    stated = {check["what"].removeprefix("mean cores of ") for check in ours["checks"]}
    missed = ["busy cores"] if "all" not in stated and ours["mean_busy_cores"] < _LEAST_BUSY * possible else []
    for name, share in ours["submitters"].items():
        due = share["mean_entitled_cores"]
        if name not in stated and abs(share["mean_cores"] - due) > max(_SHARE_CORES, _SHARE_PART * due):
            missed.append(f"share of {name}")
    missed += [check["what"] for check in ours["checks"] if not check["met"]]
    return f"missed ({'; '.join(missed)})" if missed else "met"


def _listed(values: Iterable[float | None]) -> str:
    return ", ".join("never" if value is None else f"{round(value, 1):g}" for value in values)


_COLUMNS: dict[str, Callable[[Side], str]] = {
    "Busy cores": lambda side: _listed([side["mean_busy_cores"]]),
    "Peak of cap": lambda side: ", ".join(f"{cap['peak']:g} of {cap['cap']:g}" for cap in side["caps"]) or "-",
    "First start, s": lambda side: _listed(share["waits"]["first_seconds"] for share in side["submitters"].values()),
    "Evicted": lambda side: str(side["preemptions"]),
    "CPU s": lambda side: _listed([side["cpu_s"]["negotiator"]]),
    "Schedd CPU s": lambda side: _listed([side["cpu_s"]["schedd"]]),
    "Collector CPU s": lambda side: _listed([side["cpu_s"]["collector"]]),
    "Each submitter's cores": lambda side: _listed(share["mean_cores"] for share in side["submitters"].values()),
}
