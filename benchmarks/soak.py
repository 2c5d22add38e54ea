"""Runs a modelled pool for many cycles and a real one for many minutes, and fails if anything grows or is left over."""

import argparse
import random
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from negotiator.accounting.accountant import Accountant
from negotiator.accounting.journal import Journal
from negotiator.accounting.ledger import Ledger
from negotiator.accounting.table import RESOURCE
from negotiator.config.config import Config
from negotiator.lab.errors import LabError
from negotiator.lab.layout import pslot, static
from negotiator.lab.model.pool import ModelPool
from negotiator.lab.pool import Pool
from negotiator.lab.releases import find_release
from negotiator.matchmaker.matchmaker import Matchmaker
from negotiator.planning import check
from protocol.ad import literal

_JOURNAL_BYTES = 100_000
"""Small, so that the journal is compacted many times."""
_KNOBS = {
    "GROUP_NAMES": "capped, open, open.x",
    "GROUP_QUOTA_DYNAMIC_capped": "0.25",
    "GROUP_QUOTA_DYNAMIC_open": "0.5",
    "GROUP_QUOTA_DYNAMIC_open.x": "0.5",
    "GROUP_ACCEPT_SURPLUS_open": "true",
    "GROUP_ACCEPT_SURPLUS_open.x": "true",
    "LIC_LIMIT": "2",
    "CLAIM_WORKLIFE": "10",
    "MAX_ACCOUNTANT_DATABASE_SIZE": str(_JOURNAL_BYTES),
}
_USERS = [f"{group}user{number}" for group in ("", "capped.", "open.", "open.x.") for number in range(10)]
_ALARMS = ("did not start", "Bug:", "Aborting negotiation cycle", "Error: Ignoring", "Traceback")
_QUARTERS = 4


class Sample(NamedTuple):
    memory_mib: float
    descriptors: int
    journal_kb: float

    @classmethod
    def take(cls, pid: int | str, journal: Path) -> "Sample":
        # Not the resident size: the kernel drops pages of libraries as it likes, which could hide a leak.
        status = Path(f"/proc/{pid}/status").read_text()
        own_kib = sum(int(status.partition(name)[2].split()[0]) for name in ("RssAnon:", "VmSwap:"))
        return cls(own_kib / 1024, len(list(Path(f"/proc/{pid}/fd").iterdir())), journal.stat().st_size / 1000)


_LEEWAY = Sample(memory_mib=2, descriptors=2, journal_kb=_JOURNAL_BYTES / 4000)
"""By how much a peak of the last quarter may pass that of the second. The first fills the caches."""


@dataclass(slots=True)
class Soak:
    samples: list[Sample] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    work: str = ""

    def peaks(self) -> list[Sample]:
        """Each figure's highest value in each quarter of the run."""
        size = len(self.samples) / _QUARTERS
        quarters = (self.samples[int(n * size) : int((n + 1) * size)] for n in range(_QUARTERS))
        return [Sample(*map(max, zip(*quarter, strict=True))) for quarter in quarters]

    def report(self) -> bool:
        """Prints the figures, and tells whether all is well."""
        print(self.work)
        faults = list(self.faults)
        for name, leeway, *peaks in zip(Sample._fields, _LEEWAY, *self.peaks(), strict=True):
            print(f"  {name:12} peak by quarter:", *(f"{peak:7.1f}" for peak in peaks))
            if peaks[-1] > peaks[1] + leeway:
                faults.append(f"{name} grows")
        print(*(f"  FAILED: {fault}" for fault in faults) if faults else ["  passed"], sep="\n", flush=True)
        return not faults


def modelled(cycles: int, folder: Path) -> Soak:
    """Machines come and go under new names, jobs are preempted, and the collector lags in one cycle of five."""
    soak, chance = Soak(), random.Random(0)
    preemption = {"PREEMPTION_REQUIREMENTS": "RemoteUserPrio > 2 * SubmitterUserPrio", "PRIORITY_HALFLIFE": "300"}
    pool = ModelPool(Config(_KNOBS | preemption))
    accountant = Accountant(Journal(folder / "Accountantnew.log", _JOURNAL_BYTES), pool.matchmaker.ledger.rules)
    pool.matchmaker = Matchmaker(accountant.ledger)
    for cycle in range(cycles):
        lags = chance.random() < 0.2
        if not lags:
            _churn(pool, chance, cycle)
        plan = pool.cycle(collector_lags=lags)
        assert pool.snapshot
        soak.faults += [f"cycle {cycle}: {fault.problem}" for fault in check.faults(pool.snapshot, pool.policy, plan)]
        accountant.save()
        pool.wait(60)
        soak.samples += [Sample.take("self", accountant.journal.path)] if cycle % 10 == 0 else []
    for cluster in {job.id.cluster for job in pool.idle}:
        pool.remove(cluster)
    pool.wait(3600)
    pool.cycle()
    accountant.journal.close()
    soak.faults += _leftovers(accountant.ledger)
    soak.work = f"Modelled pool: {cycles} cycles, {pool.finished.total()} jobs, {pool.evictions} evictions"
    return soak


def _churn(pool: ModelPool, chance: random.Random, cycle: int) -> None:
    if len(pool.machines) > 12 and chance.random() < 0.2:
        del pool.machines[chance.choice(list(pool.machines))]
    if len(pool.machines) <= 12:
        cpus = chance.choice([1, 1, 8])
        pool.add_slots(cpus=cpus, partitionable=cpus > 1, startd=f"node{cycle}")
    while len(list(pool.idle)) < 25:
        pool.submit(
            chance.choice(_USERS),
            chance.randint(1, 8),
            seconds=chance.randint(10, 600),
            schedd=chance.randint(1, 2),
            JobPrio=chance.choice("005"),
            RequestCpus=chance.choice("1112"),
            ConcurrencyLimits=literal(chance.choice(["lic", *[None] * 19])),
        )


def real(minutes: float, htcondor: str | None) -> Soak:
    """Short jobs on static and partitionable slots. No slot refuses any, so every alarm in the log is a fault."""
    soak, chance, jobs = Soak(), random.Random(0), 0
    config = "".join(f"{name} = {value}\n" for name, value in _KNOBS.items())
    with Pool(find_release(htcondor), slots=[static(4), pslot(4, startd=2)], config=config) as pool:
        pool.wait_for_cycles()
        pid, journal, end = pool.pid(), pool.folder / "spool/Accountantnew.log", time.monotonic() + 60 * minutes
        while time.monotonic() < end:
            for _ in range(len(pool.jobs("ProcId")), 16, 3):
                limits = chance.choice(["lic", "", "", ""])
                pool.submit(chance.choice(_USERS), 3, seconds=chance.randint(1, 10), concurrency_limits=limits)
                jobs += 3
            soak.samples.append(Sample.take(pid, journal))
            time.sleep(2)
        pool.wait_for(lambda: not pool.jobs("ProcId"), "the queue to drain")
        pool.wait_for(lambda: not pool.ads("Machine", "Name", constraint='State != "Unclaimed"'), "all claims to end")
        pool.wait_for_cycles(10)
        soak.faults += _leftovers(_saved_ledger(journal))
        soak.faults += [line for line in pool.log().splitlines() if any(alarm in line for alarm in _ALARMS)]
        if soak.faults:
            pool.keep_logs(kept := Path(tempfile.mkdtemp(prefix="negotiator-soak-")))
            soak.faults.append(f"the logs are in {kept}")
        soak.work = f"HTCondor {pool.release.version}: {minutes:g} minutes, {pool.cycles()} cycles, {jobs} jobs"
    return soak


def _saved_ledger(journal: Path) -> Ledger:
    rules = ModelPool(Config(_KNOBS)).matchmaker.ledger.rules
    return Ledger(rules, Journal(journal, _JOURNAL_BYTES, read_only=True).table)


def _leftovers(ledger: Ledger) -> list[str]:
    figures = ("ResourcesUsed", "WeightedResourcesUsed", "HierWeightedResourcesUsed")
    charged = [name for name in ledger.names() if any(ledger.number(name, figure) for figure in figures)]
    return [f"{name} is still in the accounts" for name in [*charged, *ledger.table.names(RESOURCE)]]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--cycles", type=int, default=20_000, help="of the modelled pool; 0 leaves it out")
    parser.add_argument("--minutes", type=float, default=20, help="of the real pool; 0 leaves it out")
    parser.add_argument("--htcondor", help="a folder that holds sbin/condor_master, or trixie or sid")
    options = parser.parse_args()
    if 0 < options.cycles < 100 or 0 < options.minutes < 1:
        parser.error("a trend needs at least 100 cycles and 1 minute")
    passed = True
    if options.cycles > 0:
        with tempfile.TemporaryDirectory() as folder:
            passed &= modelled(options.cycles, Path(folder)).report()
    if options.minutes > 0:
        try:
            passed &= real(options.minutes, options.htcondor).report()
        except LabError as error:
            sys.exit("\n".join([f"soak: {error}", *getattr(error, "__notes__", [])]))
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
