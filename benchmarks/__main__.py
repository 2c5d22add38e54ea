"""Times stock's negotiator and ours on the same synthetic pools, and prints the figures side by side."""

import argparse
import compileall
import signal
import sys
from itertools import product
from pathlib import Path

import negotiator
import protocol
from benchmarks.measure import Figures
from benchmarks.results import Results, summary
from benchmarks.rows import ROWS
from benchmarks.stage import staged
from negotiator.lab.errors import LabError
from negotiator.lab.pool import PROGRAMS
from negotiator.lab.releases import Release, find_release

_OLDEST_MAJOR = 25
_ENOUGH_CPU_SECONDS = 30
"""A short run is at the mercy of whatever else the machine does in those seconds, so it is repeated."""
_ENOUGH_FOR_A_TARGET = 150
"""A verdict should not rest on one run of stock."""


def main() -> None:
    options = _options()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that the negotiator ends with its pool
    results = Results(options.results)
    # As an installation has it. The pool's user may be unable to write bytecode, and would compile at every start.
    for package in (negotiator, protocol):
        compileall.compile_dir(package.__path__[0], quiet=1)
    try:
        release = find_release(options.htcondor)
        if release.major < _OLDEST_MAJOR:
            raise LabError(f"HTCondor {release.version} cannot match the benchmark's slot ads; try --htcondor sid")
        for name in options.rows:
            _measure(release, name, results, options)
    except LabError as error:
        sys.exit("\n".join([f"benchmark: {error}", *getattr(error, "__notes__", [])]))
    print(results.table(options.rows))


def _measure(release: Release, name: str, results: Results, options: argparse.Namespace) -> None:
    """The sides take turns, so that a drift in the machine's speed falls on both."""
    row = ROWS[name]
    runs: dict[str, list[Figures]] = {side: [] for side in row.sides if options.only in (None, side)}
    enough = _ENOUGH_FOR_A_TARGET if row.target else _ENOUGH_CPU_SECONDS
    for _, side in product(range(options.runs), runs):
        if sum(run.get("cpu_s", 0) for run in runs[side]) >= enough:
            continue
        print(f"{name}: {side}", file=sys.stderr)
        program = release.prefix / "sbin/condor_negotiator" if side == "stock" else options.ours
        with staged(release, row.workload, row.slots, row.knobs) as stage:
            runs[side].append(row.measure(stage, program))
            if options.keep_logs:
                stage.pool.keep_logs(options.results / f"{name}.{side}.logs")
        results.put(name, side, summary(runs[side]))


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"by default all: {', '.join(ROWS)}")
    parser.add_argument("--only", choices=("stock", "ours", "none"), help="show the rest as it was last measured")
    parser.add_argument("--runs", type=int, choices=range(1, 10), default=5, help="at most, of a short measurement")
    parser.add_argument("--htcondor", metavar="RELEASE", help="an installation's folder, or Debian's `sid`")
    parser.add_argument("--ours", type=_program, default=PROGRAMS / "negotiatord", metavar="PROGRAM")
    parser.add_argument("--results", type=Path, default=Path("build/benchmarks"), metavar="FOLDER")
    parser.add_argument("--keep-logs", action="store_true", help="copy each pool's logs into the results folder")
    options = parser.parse_args()
    if unknown := [name for name in options.rows if name not in ROWS]:
        parser.error(f"no row is named {unknown[0]}; the rows are {', '.join(ROWS)}")
    options.rows = options.rows or list(ROWS)
    return options


def _program(path: str) -> Path:
    return Path(path).absolute()


if __name__ == "__main__":
    main()
