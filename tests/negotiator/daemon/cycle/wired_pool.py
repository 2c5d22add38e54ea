"""The modelled pool behind a fake collector and fake schedds, negotiated by the daemon's real cycle."""

import asyncio
from collections import Counter

from negotiator.accounting.accountant import Accountant
from negotiator.accounting.journal import Journal
from negotiator.config.config import Config
from negotiator.daemon.cycle.runner import CycleRunner
from negotiator.lab.model.machines import matches
from negotiator.lab.model.pool import ModelPool
from negotiator.planning.values.slots import SlotKey
from protocol.collector import Collectors
from tests.negotiator.daemon.cycle.collector import FakeCollector
from tests.negotiator.daemon.cycle.schedd import FakeSchedd
from tests.protocol.peers import client

TIMEOUT = 5


class WiredPool(ModelPool):
    """Slots and jobs are added as in `ModelPool`. A machine's ads reach the collector `lag` seconds after a claim."""

    def __init__(self, clock, loop, folder, events):
        super().__init__(Config({"NEGOTIATOR_TIMEOUT": str(TIMEOUT)}))
        self.clock, self.lag = clock, 1.3
        self.accountant = Accountant(Journal(folder / "Accountantnew.log", 10**6), self.matchmaker.ledger.rules)
        self._loop, self._events, self._advertised = loop, events, set()
        self.call(self._listen)
        self.configure()

    def call(self, function):
        """For what needs the event loop to be running."""

        async def inside():
            function()

        self._loop.run(inside())

    def _listen(self):
        self.schedds = {number: FakeSchedd(f"schedd{number}", self) for number in (1, 2)}
        self.collector = FakeCollector(
            self.clock, lambda: [ad for schedd in self.schedds.values() for ad in schedd.submitter_ads()]
        )
        self._client = client()
        self._runner = CycleRunner(self._client, self.accountant, "test")

    async def close(self):
        await self._runner.close()
        for peer in (self.collector, *self.schedds.values(), self.accountant.journal):
            peer.close()

    def configure(self, **knobs):
        self.reconfigure(self.config.overridden({name: str(value) for name, value in knobs.items()}))
        self.accountant.ledger.reconfigure(self.matchmaker.ledger.rules)
        collectors = Collectors(self._client, [self.collector.address], TIMEOUT)
        self._runner.reconfigure(self._settings, self.policy, collectors)

    def cycle(self):
        """Runs one cycle, and gives its report. `log` and `warnings` then hold that cycle's lines."""
        for key in self.machines.keys() - self._advertised:
            self.advertise(key)
        self._events.clear()
        try:
            return self._loop.run(self._runner.run())
        finally:
            self._loop.run(asyncio.sleep(0.01))  # The schedds read what is left.
            errors = [event.get("exception", event["event"]) for event in self._events if event["log_level"] == "error"]
            assert not errors, errors[0]
            assert "secret" not in "".join(self.log)

    def with_whole_ads(self, slots):
        return self._loop.run(self._runner.with_whole_ads(slots))

    def wait(self, seconds):
        """Lets time pass. The ads of machines whose jobs end follow at once."""
        before = {key: list(machine.tenants) for key, machine in self.machines.items()}
        self.clock.elapsed += seconds
        self._loop.run(asyncio.sleep(0.01))
        super().wait(seconds)
        for key, machine in self.machines.items():
            if machine.tenants != before[key]:
                machine.claims_asked += 1
                self.advertise(key)

    @property
    def log(self):
        return [text.strip() for event in self._events for text, _ in event.get("lines", [(event["event"], None)])]

    @property
    def warnings(self):
        return [event["event"].strip() for event in self._events if event["log_level"] == "warning"]

    @property
    def matches(self):
        return [match for schedd in self.schedds.values() for match in schedd.matches]

    def charged(self):
        """The weight in use by the ledger, per submitter."""
        ledger = self.accountant.ledger
        names = (name for name in ledger.names() if name.endswith("@test"))
        return +Counter({name.removesuffix("@test"): ledger.number(name, "WeightedResourcesUsed") for name in names})

    def advertise(self, key):
        machine = self.machines[key]
        ads = list(machine.ads(self.now))
        self._advertised.add(key)
        self.collector.update(key, ads, [_claim_id(ad, machine) for ad in ads])

    def requests_of(self, queue):
        return (request for request in self.idle.requests() if request.queue == queue)

    def claim(self, queue, match):
        """What schedd and startd do with a match. A stale claim id gets nothing, and a claimed slot's evicts."""
        key = SlotKey.of(match.ad)
        machine = self.machines.get(key)
        job = self._first_idle(queue, lambda job: job.id == match.job)
        job = job or self._first_idle(queue, lambda job: matches(job, match.ad, self.now))
        if not (machine and job and match.claim_id == _claim_id(match.ad, machine)):
            return
        if machine.tenants and not machine.partitionable:
            self.idle.add(machine.tenants.pop().job)
            self.evictions += 1
        if self._claim(machine, job, not match.is_single) and not match.is_single:
            while (vacant := machine.vacant()) and (extra := self._next_job(job, vacant, limits="")):
                if not self._claim(machine, extra, reusable=True):
                    break
        asyncio.get_running_loop().call_later(self.lag, self.advertise, key)


def _claim_id(ad, machine):
    name = (ad.string("Name") or "").encode(errors="replace").hex()
    return f"<model>#{name}#{machine.claims_asked}#secret"
