"""The modelled pool behind a fake collector and fake schedds, negotiated by the daemon's real cycle."""

import asyncio
from collections import Counter

from negotiator.accounting.accountant import Accountant
from negotiator.accounting.journal import Journal
from negotiator.config.config import Config
from negotiator.daemon.cycle.runner import CycleRunner
from negotiator.lab.model.pool import ModelPool
from negotiator.planning.values.slots import SlotKey, parent_name
from protocol.ad import Ad
from protocol.collector import Collectors
from tests.negotiator.daemon.cycle.collector import FakeCollector
from tests.negotiator.daemon.cycle.schedd import FakeSchedd
from tests.protocol.peers import client

TIMEOUT = 5


class WiredPool(ModelPool):
    """Slots and jobs are added as in `ModelPool`. A machine's ads reach the collector `lag` seconds after a claim."""

    def __init__(self, clock, loop, folder, events):
        super().__init__(Config({"NEGOTIATOR_TIMEOUT": str(TIMEOUT)}))
        self.clock, self.lag, self.now = clock, 1.3, int(clock.time())
        self.accountant = Accountant(Journal(folder / "Accountantnew.log", 10**6), self.matchmaker.ledger.rules)
        self._loop, self._events, self._advertised = loop, events, set()
        self.refills, self._epoch = [], self.now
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
        self._runner = CycleRunner(self._client, self.accountant, "test", self.refills.append, lambda: None)

    async def close(self):
        await self._runner.close()
        for peer in (self.collector, *self.schedds.values(), self.accountant.journal):
            peer.close()

    def configure(self, **knobs):
        self.reconfigure(self.config.overridden({name: str(value) for name, value in knobs.items()}))
        self.accountant.ledger.reconfigure(self.matchmaker.ledger.rules)
        collectors = Collectors(self._client, [self.collector.address], TIMEOUT)
        self._runner.reconfigure(self.settings, self.policy, collectors)

    def cycle(self, follow_up=True):
        """Runs one cycle with its follow-ups, and gives its report. `log` and `warnings` then hold their lines."""
        for key in self.machines.keys() - self._advertised:
            self.advertise(key)
        self._events.clear()
        try:
            report = self._loop.run(self._runner.run(Ad()))
            self._loop.run(self._runner.refills.follow_up() if follow_up else asyncio.sleep(0))
            return report
        finally:
            self._loop.run(asyncio.sleep(0.01))  # The schedds read what is left.
            self._check_log()

    def _check_log(self):
        errors = [event.get("exception", event["event"]) for event in self._events if event["log_level"] == "error"]
        assert not errors, errors[0]
        assert "secret" not in "".join(self.log)

    def live(self, seconds, each_second=lambda: None):
        """Lets time pass with refills running, and no cycle."""

        async def run():
            refilling = asyncio.create_task(self._runner.refills.run())
            for _ in range(seconds):
                await asyncio.sleep(1)
                self._catch_up()
                for key in [key for key, machine in self.machines.items() if machine in self.schedds_model.changed]:
                    self._renew(key)
                each_second()
            refilling.cancel()

        self._loop.run(run())
        self._check_log()

    def _catch_up(self):
        self.now = self._epoch + int(self.clock.elapsed)
        self.schedds_model.run_until(self.now)

    def _renew(self, key):
        self.schedds_model.changed.discard(self.machines[key])
        self.advertise(key)

    def with_whole_ads(self, slots):
        return self._loop.run(self._runner.with_whole_ads(slots))

    def wait(self, seconds):
        """Lets time pass. The ads of machines whose jobs end follow at once."""
        before = {key: list(machine.tenants) for key, machine in self.machines.items()}
        self.clock.elapsed += seconds
        self._loop.run(asyncio.sleep(0.01))
        self._catch_up()
        for key, machine in self.machines.items():
            if machine.tenants != before[key]:
                machine.claims_asked += 1
                self._renew(key)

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
        self._catch_up()
        slot, schedds = SlotKey.of(match.ad), self.schedds_model
        key = slot._replace(name=parent_name(slot.name)) if match.ad.boolean("DynamicSlot") else slot
        machine, limits = self.machines.get(key), match.ad.string("MatchedConcurrencyLimits") or ""
        job = schedds.first_idle(queue, lambda job: job.id == match.job)
        job = job or schedds.job_for(queue, match.ad, limits, self.now)
        if not (machine and job and match.claim_id == _claim_id(match.ad, machine)):
            return
        was_changed = machine in schedds.changed
        if schedds.claim(machine, job, match.ad, self.now):
            schedds.take_leftovers(machine, queue, match.ad, self.now)
        if not was_changed:
            schedds.changed.discard(machine)
        asyncio.get_running_loop().call_later(self.lag, self.advertise, key)

    def start_unseen(self, key):
        """Another negotiator's match starts the first idle job."""
        self.schedds_model.claim(self.machines[key], next(iter(self.idle)), self.machines[key].ad, self.now)


def _claim_id(ad, machine):
    name = (ad.string("Name") or "").encode(errors="replace").hex()
    return f"<model>#{name}#{machine.claims_asked}#secret"
