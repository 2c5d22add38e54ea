"""What classes of slots cost a plan: 10,000 slots as one class, and as 50."""

import gc
import statistics
import time

from negotiator.config.config import Config
from negotiator.lab.model.pool import ModelPool
from negotiator.planning import planner

_SLOTS, _SUBMITTERS, _REQUESTS_EACH = 10_000, 100, 10


def seconds_to_plan(classes: int, free_slots: int) -> float:
    """Every job fits every class. The median of three plans."""
    pool = ModelPool(Config({"NEGOTIATOR_SLOT_CLASS": "Site"}))
    for site in range(50):
        pool.add_slots(_SLOTS // 50, startd=f"site{site}", Site=str(site % classes), Speed=str(site % 7))
    for number in range(_SUBMITTERS):
        pool.submit(f"user{number}", (_SLOTS - free_slots) // _SUBMITTERS)
    pool.cycle()
    for number in range(_SUBMITTERS * _REQUESTS_EACH):
        pool.submit(
            f"user{number % _SUBMITTERS}", 20, RequestMemory=str(100 + number), Rank=f"TARGET.Speed * {number % 2}"
        )
    pool.wait(60)
    pool.cycle()
    assert pool.snapshot
    gc.collect()
    gc.disable()  # As in the daemon, which collects only between plans.
    runs = []
    for _ in range(3):
        began = time.process_time()
        planner.plan(pool.snapshot, pool.policy)
        runs.append(time.process_time() - began)
    gc.enable()
    return statistics.median(runs)


def main() -> None:
    print("| Free slots | One class, s | 50 classes, s | Ratio |\n|--:|--:|--:|--:|")
    for free_slots in (_SLOTS, _SLOTS // 20):
        one, fifty = (seconds_to_plan(classes, free_slots) for classes in (1, 50))
        print(f"| {free_slots} | {one:.2f} | {fifty:.2f} | {fifty / one:.1f} |", flush=True)


if __name__ == "__main__":
    main()
