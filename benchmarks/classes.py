"""What classes of slots cost a plan: 10,000 slots as one class, and as 50."""

import gc
import statistics
import time

from negotiator.config.config import Config
from negotiator.lab.model.pool import ModelPool
from negotiator.planning import planner

_SLOTS, _SUBMITTERS, _REQUESTS_EACH = 10_000, 100, 10
_BY_PRIORITY = "RemoteUserPrio > 1.2 * SubmitterUserPrio"
_ROWS = [(_SLOTS, "false"), (_SLOTS // 20, "false"), (0, "false"), (_SLOTS // 20, _BY_PRIORITY)]


def planned_pool(classes: int, free_slots: int, preemption: str) -> ModelPool:
    """Every job fits every class, and no two submitters have the same priority."""
    pool = ModelPool(Config({"NEGOTIATOR_SLOT_CLASS": "Site", "PREEMPTION_REQUIREMENTS": preemption}))
    for site in range(50):
        pool.add_slots(_SLOTS // 50, startd=f"site{site}", Site=str(site % classes), Speed=str(site % 7))
    for number in range(_SUBMITTERS):
        pool.submit(f"user{number}", (_SLOTS - free_slots) // _SUBMITTERS)
    pool.cycle()
    for number in range(_SUBMITTERS * _REQUESTS_EACH):
        pool.submit(
            f"user{number % _SUBMITTERS}", 20, RequestMemory=str(100 + number), Rank=f"TARGET.Speed * {number % 2}"
        )
    for number, name in enumerate(sorted({request.submitter for request in pool.idle.requests()})):
        pool.matchmaker.ledger.assign(name, PriorityFactor=1000 + 7 * number)
    pool.wait(60)
    pool.cycle()
    return pool


def seconds_to_plan(pool: ModelPool) -> float:
    assert pool.snapshot
    gc.collect()
    gc.disable()  # As in the daemon, which collects only between plans.
    began = time.process_time()
    planner.plan(pool.snapshot, pool.policy)
    seconds = time.process_time() - began
    gc.enable()
    return seconds


def main() -> None:
    print("| Free slots | Preemption | One class, s | 50 classes, s | Ratio |\n|--:|---|--:|--:|--:|")
    for free_slots, preemption in _ROWS:
        pools = [planned_pool(classes, free_slots, preemption) for classes in (1, 50)]
        # The two take turns, so that the machine's drift touches both alike.
        one, fifty = map(statistics.median, zip(*([*map(seconds_to_plan, pools)] for _ in range(7)), strict=True))
        print(f"| {free_slots} | {preemption} | {one:.2f} | {fifty:.2f} | {fifty / one:.1f} |", flush=True)


if __name__ == "__main__":
    main()
