"""How far a simulation is from a real pool: runs a pool under our negotiator, imports its history, and simulates it."""

import json
import random
import sys

from benchmarks.results import markdown
from negotiator.lab.layout import pslot
from negotiator.lab.pool import Pool
from negotiator.lab.releases import find_release

_CONFIG = "LIC_LIMIT = 4"


def main() -> None:
    release, draw = find_release(sys.argv[1] if len(sys.argv) > 1 else None), random.Random(0)
    slots = [pslot(8, count=2)]
    with Pool(release, slots=slots, config=_CONFIG, timing="default", hold_negotiator=True) as pool:
        for user, count, cpus in [("ann", 80, 1), ("bob", 30, 1), ("cy", 20, 2), ("dee", 8, 4)]:
            lengths = [draw.randint(10, 30) for _ in range(count)]
            limits = "lic" if user == "bob" else ""
            pool.submit(user, count, seconds=lengths, request_cpus=cpus, concurrency_limits=limits)
        pool.start_negotiator()
        pool.wait_for(lambda: not pool.jobs("ProcId"), "all jobs to end", timeout=1200)
        pool.write("history", pool.run("condor_history", "-long").stdout)
        pool.write("slots", pool.run("condor_status", "-long").stdout)
        files = ("--history", "history", "--slots", "slots", "--config", str(pool.config_file), "--output", "site.toml")
        pool.run("negotiator", "import", *files, "--htcondor", str(release.prefix))
        done = pool.run("negotiator", "simulate", "site.toml", "--json", "--htcondor", str(release.prefix))
    sides = [json.loads(done.stdout)[name] for name in ("recorded", "ours")]
    figures = {
        "Core-hours": [sum(each["core_hours"] for each in side["submitters"].values()) for side in sides],
        "Mean busy cores": [side["mean_busy_cores"] for side in sides],
        "Mean wait, s": [side["waits"]["mean_seconds"] for side in sides],
    }
    rows = [
        [name, f"{real:.4g}", f"{model:.4g}", f"{model / real - 1:+.1%}"] for name, (real, model) in figures.items()
    ]
    print(markdown(["Figure", "Real", "Simulated", "Error"], rows))


if __name__ == "__main__":
    main()
