"""How fast real machines fill and short jobs finish, under stock's negotiator and ours."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from negotiator.lab.layout import Slots, pslot, static
from negotiator.lab.pool import Negotiator, Pool
from negotiator.lab.releases import Release, find_release

_CORES = 32
_ONE_CYCLE_A_MINUTE = "NEGOTIATOR_INTERVAL = 60\nNEGOTIATOR_CYCLE_DELAY = 20\nUPDATE_INTERVAL = 300\n"


@dataclass(frozen=True, slots=True)
class Case:
    title: str
    slots: Slots
    submit: Callable[[Pool], object]
    starts: int
    """The clock stops when this many jobs have started."""
    config: str = ""
    sides: tuple[Negotiator, ...] = ("stock", "ours")
    runs: int = 1


CASES = [
    Case(
        "One user fills a 32-core partitionable slot", pslot(_CORES), lambda pool: pool.submit("a", 64), _CORES, runs=5
    ),
    Case("120 one-second jobs on 4 static slots", static(4), lambda pool: pool.submit("a", 120, seconds=1), 120),
    Case(
        "120 one-second jobs on a 4-core partitionable slot",
        pslot(4),
        lambda pool: pool.submit("a", 120, seconds=1),
        120,
    ),
    Case(
        "A quota of 31 on a 32-core partitionable slot",
        pslot(_CORES),
        lambda pool: pool.submit("g.a", 64),
        _CORES - 1,
        f"GROUP_NAMES = g\nGROUP_QUOTA_g = {_CORES - 1}",
        sides=("ours",),
    ),
]


def seconds_to_start(release: Release, case: Case, side: Negotiator) -> float:
    """From the start of the first cycle, by the logs' own stamps."""
    config = _ONE_CYCLE_A_MINUTE + "ALL_DEBUG = D_SUB_SECOND\n" + case.config
    with Pool(release, negotiator=side, slots=[case.slots], config=config, hold_negotiator=True) as pool:
        case.submit(pool)
        pool.start_negotiator()
        started = "Changing activity: Idle -> Busy"
        pool.wait_for(lambda: pool.log("startd").count(started) >= case.starts, "the jobs to start", timeout=300)
        began = _stamps(pool.log(), "Started Negotiation Cycle")[0]
        return (_stamps(pool.log("startd"), started)[case.starts - 1] - began).total_seconds()


def _stamps(log: str, text: str) -> list[datetime]:
    lines = (line.split() for line in log.splitlines() if text in line)
    return [datetime.strptime(f"{day} {time}", "%m/%d/%y %H:%M:%S.%f") for day, time, *_ in lines]


def main() -> None:
    release = find_release()
    print(f"| Case, on {release.version} | Stock, s | Ours, s |\n|---|--:|--:|")
    for case in CASES:
        runs = [{side: seconds_to_start(release, case, side) for side in case.sides} for _ in range(case.runs)]
        medians = {side: f"{statistics.median(run[side] for run in runs):.1f}" for side in case.sides}
        print(f"| {case.title} | {medians.get('stock', '')} | {medians['ours']} |", flush=True)


if __name__ == "__main__":
    main()
