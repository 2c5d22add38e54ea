"""Measures stock's negotiator and ours on the same pools, and prints the figures side by side."""

import argparse
import compileall
import signal
import sys
from itertools import product
from multiprocessing.pool import ThreadPool
from pathlib import Path

import negotiator
import protocol
from benchmarks import over_time
from benchmarks.measure import Figures
from benchmarks.results import Results, summary
from benchmarks.rows import ROWS
from negotiator.lab.debian import SUITES
from negotiator.lab.errors import LabError
from negotiator.lab.pool import PROGRAMS, Negotiator
from negotiator.lab.releases import Release, find_release


def main() -> None:
    options = _options()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that the negotiator ends with its pool
    # As an installation has it. The pool's user may be unable to write bytecode, and would compile at every start.
    for package in (negotiator, protocol):
        compileall.compile_dir(package.__path__[0], quiet=1)
    try:
        if rows := [name for name in options.rows if name in ROWS]:
            print(_staged_rows(rows, options), end="\n\n", flush=True)
        if rows := [name for name in options.rows if name in over_time.FILES]:
            print(_rows_over_time(rows, options))
    except LabError as error:
        sys.exit("\n".join([f"benchmark: {error}", *getattr(error, "__notes__", [])]))


def _staged_rows(rows: list[str], options: argparse.Namespace) -> str:
    release, results = find_release(options.htcondor), Results(options.results)
    for name in rows:
        _measure(release, name, results, options)
    return results.table(rows)


def _rows_over_time(rows: list[str], options: argparse.Namespace) -> str:
    releases = [find_release(choice) for choice in ([options.htcondor] if options.htcondor else reversed(SUITES))]
    sides: list[Negotiator] = [side for side in ("stock", "ours") if options.only in (None, side)]
    outcomes = over_time.Outcomes(options.results)

    def run(name: str, release: Release, side: Negotiator) -> None:
        print(f"{name} on {release.version}: {side}", file=sys.stderr)
        logs = options.results / f"{release.version}.logs" if options.keep_logs else None
        outcomes.put(name, release.version, side, over_time.measure(name, release, side, options.ours, logs))

    with ThreadPool(options.parallel) as threads:
        threads.starmap(run, product(rows, releases, sides), chunksize=1)
    return outcomes.table(rows, [release.version for release in releases])


def _measure(release: Release, name: str, results: Results, options: argparse.Namespace) -> None:
    """The sides take turns, so that a drift in the machine's speed falls on both."""
    row = ROWS[name]
    runs: dict[str, list[Figures]] = {side: [] for side in row.sides if options.only in (None, side)}
    for _, side in product(range(options.runs), runs):
        if runs[side] and sum(run.get("cpu_s", 0) for run in runs[side]) >= row.enough_cpu_seconds:
            continue
        print(f"{name}: {side}", file=sys.stderr)
        program = release.prefix / "sbin/condor_negotiator" if side == "stock" else options.ours
        logs = options.results / f"{name}.{side}.logs" if options.keep_logs else None
        runs[side].append(row.run(release, program, logs))
        results.put(name, side, summary(runs[side]))


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    known = [*ROWS, *over_time.FILES]
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"by default all: {', '.join(known)}")
    parser.add_argument("--only", choices=("stock", "ours", "none"), help="show the rest as it was last measured")
    parser.add_argument("--runs", type=int, choices=range(1, 10), default=5, help="at most, of a short measurement")
    parser.add_argument("--htcondor", metavar="RELEASE", help="an installation's folder, `sid` or `trixie`")
    parser.add_argument(
        "--parallel",
        type=int,
        choices=range(1, 17),
        default=1,
        metavar="N",
        help="pools at once, of the rows over time",
    )
    parser.add_argument("--ours", type=_program, default=PROGRAMS / "negotiatord", metavar="PROGRAM")
    parser.add_argument("--results", type=Path, default=Path("build/benchmarks"), metavar="FOLDER")
    parser.add_argument("--keep-logs", action="store_true", help="copy each pool's logs into the results folder")
    options = parser.parse_args()
    if unknown := [name for name in options.rows if name not in known]:
        parser.error(f"no row is named {unknown[0]}; the rows are {', '.join(known)}")
    options.rows = options.rows or known
    return options


def _program(path: str) -> Path:
    return Path(path).absolute()


if __name__ == "__main__":
    main()
