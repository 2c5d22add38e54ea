"""10,000 cores on which 50 jobs end each second: a real collector and our daemon, with modelled startds and schedd."""

import argparse
import asyncio
import random
import statistics
import time
from collections import defaultdict, deque
from itertools import islice

from benchmarks.measure import cpu_seconds, peak_mib
from benchmarks.slots import COMMON
from benchmarks.stage import OPEN_COLLECTOR, UPDATE_STARTD_AD, message
from negotiator.config.config import Config
from negotiator.lab.layout import HOST
from negotiator.lab.model.jobs import Job
from negotiator.lab.model.machines import Machine, Tenant
from negotiator.lab.model.pool import ModelPool
from negotiator.lab.pool import PROGRAMS, Pool
from negotiator.lab.releases import find_release
from negotiator.matching.single.evaluate import evaluate
from negotiator.planning.values.slots import SlotKey
from negotiator.planning.values.snapshot import Queue
from protocol.ad import Ad, literal
from protocol.commands import Command, Level
from protocol.security import Security
from protocol.server import CommandServer
from protocol.transport.listeners import bind_tcp
from protocol.transport.stream import Stream

_MACHINES, _CORES, _SUBMITTERS, _MEAN_SECONDS = 313, 32, 50, 200
_THROTTLE, _UPDATE_SECONDS, _WARM_UP_SECONDS = 20, 0.5, 30
_UPDATE_SUBMITTOR_AD, _INVALIDATE_STARTD_ADS = 11, 13
_KNOBS = f"""
USE_SHARED_PORT = false
SEC_USE_FAMILY_SESSION = false
COLLECTOR_QUERY_WORKERS = 4
ALLOW_ADVERTISE_STARTD = {HOST}
ALLOW_ADVERTISE_SCHEDD = {HOST}
"""


class ModelledPool:
    """Its machines send their changed ads twice a second, and its schedd offers 20 jobs of a submitter at a time."""

    def __init__(self) -> None:
        self.model = model = ModelPool(Config({}), int(time.time()), observer=self)
        self.delays: list[float] = []
        self._freed: dict[Machine | None, deque[float]] = defaultdict(deque)
        self._machine_of: dict[Job, Machine] = {}
        self._sent: dict[Machine, set[str]] = defaultdict(set)
        self._sequence = 0
        self.server = CommandServer(Security({"ALLOW_NEGOTIATOR": "*", "SEC_DEFAULT_AUTHENTICATION_METHODS": "FS"}.get))
        self.server.register(Command.NEGOTIATE, Level.NEGOTIATOR, self._serve)
        self.server.listen(bind_tcp(HOST))
        draw = random.Random(0).uniform
        for number in range(_MACHINES):
            model.add_slots(cpus=_CORES, partitionable=True, startd=f"node{number}")
        for number, machine in enumerate(model.machines.values()):
            address = literal(f"<{HOST}:9?sock=startd_{number}>")
            extra = {"MyAddress": address, "StartdIpAddr": address, "MyType": '"Machine"', "Disk": "1000000000"}
            machine.ad = Ad(COMMON).without(["WithinResourceLimits"]).updated(machine.ad).updated(extra)
        model.machines = {SlotKey.of(machine.ad): machine for machine in model.machines.values()}
        ended = Ad.of(RestrictToAuthenticatedIdentity=True, Name="")
        for number, machine in enumerate(model.machines.values()):
            model.submit(f"user{number % _SUBMITTERS}", _CORES, seconds=[draw(0, _MEAN_SECONDS) for _ in range(_CORES)])
            for job in list(model.idle):
                model.schedds_model.claim(machine, job, ended, model.now)
        for number in range(_SUBMITTERS):
            model.submit(f"user{number}", 2000, seconds=[draw(0.8, 1.2) * _MEAN_SECONDS for _ in range(2000)])

    def started(self, machine: Machine, tenant: Tenant) -> None:
        self._machine_of[tenant.job] = machine
        if self._freed[machine]:
            self.delays.append(time.time() - self._freed[machine].popleft())

    def stopped(self, job: Job, at: float, evicted: bool) -> None:
        self._freed[self._machine_of.pop(job)].append(at)

    async def advertise(self, port: int) -> None:
        _, collector = await asyncio.open_connection(HOST, port)
        for queue in {request.queue for request in self.model.idle.requests()}:
            address = str(self.server.address)
            ad = Ad.of(MyType="Submitter", Name=queue.submitter, ScheddName=queue.schedd, IdleJobs=2000)
            collector.write(message(_UPDATE_SUBMITTOR_AD, ad.updated(Ad.of(ScheddIpAddr=address, MyAddress=address))))
        while True:
            changed = self.model.schedds_model.changed
            for machine in list(changed):
                changed.discard(machine)
                collector.write(b"".join(self._updates(machine)))
                await collector.drain()
            await asyncio.sleep(_UPDATE_SECONDS)
            self.model.now = int(time.time())
            self.model.schedds_model.run_until(time.time())

    def _updates(self, machine: Machine) -> list[bytes]:
        self._sequence += 1
        ads = {ad.string("Name") or "": ad for ad in machine.ads(self.model.now)}
        gone, address = self._sent[machine] - ads.keys(), machine.ad.string("MyAddress")
        about = (Ad.of(MyType="Query", TargetType="Machine", Name=name, MyAddress=address) for name in gone)
        updates = [message(_INVALIDATE_STARTD_ADS, each) for each in about]
        for name, ad in ads.items():
            if ad.boolean("PartitionableSlot") or name not in self._sent[machine]:
                version = Ad.of(UpdateSequenceNumber=self._sequence)
                private = Ad.of(Name=name, MyAddress=address, Capability=_claim_id(machine)).updated(version)
                updates.append(message(UPDATE_STARTD_AD, ad.without(["LastHeardFrom"]).updated(version), private))
        self._sent[machine] = set(ads)
        return updates

    async def _serve(self, stream: Stream) -> None:
        received = await stream.receive()
        while True:
            header = received.ad()
            await self._converse(stream, Queue(header.string("Owner") or "", "schedd1", "<schedd1>"), header)
            received = await stream.receive()
            received.integer()

    async def _converse(self, stream: Stream, queue: Queue, header: Ad) -> None:
        schedds, condition = self.model.schedds_model, header.text("NegotiatorJobConstraint") or "true"
        own = (each.ad for each in self.model.idle.requests() if each.queue == queue and evaluate(condition, each.ad))
        while (command := (received := await stream.receive()).integer()) != Command.END_NEGOTIATE:
            if command == Command.SEND_RESOURCE_REQUEST_LIST:
                ads = list(islice(own, wanted := received.integer()))
                for ad in ads:
                    await stream.queue(Command.JOB_INFO, ad.updated(Ad.of(_condor_RESOURCE_COUNT=_THROTTLE)))
                if len(ads) < wanted:
                    await stream.queue(Command.NO_MORE_JOBS)
                await stream.flush()
                if not ads:
                    return
            elif command == Command.PERMISSION_AND_AD:
                claim_id, ad = received.string(), received.ad()
                machine = self.model.machines[SlotKey.of(ad)]
                if claim_id == _claim_id(machine) and schedds.claim(
                    machine, next(self.model.idle.heads(queue)), ad, self.model.now
                ):
                    schedds.take_leftovers(machine, queue, ad, self.model.now)


def _claim_id(machine: Machine) -> str:
    return f"{machine.ad.string('MyAddress')}#1#{machine.claims_asked}#modelled"


async def measure(pool: Pool, seconds: float) -> dict[str, float]:
    modelled = ModelledPool()
    advertising = asyncio.create_task(modelled.advertise(pool.port))
    await asyncio.sleep(10)
    pids = pool.spawn(PROGRAMS / "negotiatord", "-f").pid, pool.pid("collector")
    await asyncio.sleep(_WARM_UP_SECONDS)
    before, modelled.delays = list(map(cpu_seconds, pids)), []
    await asyncio.sleep(seconds)
    ours, collector = ((cpu_seconds(pid) - start) / seconds for pid, start in zip(pids, before, strict=True))
    if advertising.done():
        advertising.result()
    return {
        "jobs started each second": len(modelled.delays) / seconds,
        "median seconds until a freed core is matched": statistics.median(modelled.delays),
        "the same, for nine in ten": statistics.quantiles(modelled.delays, n=10)[-1],
        "busy cores at the end": sum(1 for _ in modelled.model.tenants()),
        "our part of a core": ours,
        "the collector's part of a core, updates included": collector,
        "our peak MiB": peak_mib(pids[0]),
    }


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.turnover", description=__doc__)
    parser.add_argument("--seconds", type=float, default=120)
    seconds, config = parser.parse_args().seconds, "\n".join([_KNOBS, *OPEN_COLLECTOR])
    with Pool(find_release("sid"), negotiator=None, schedds=0, config=config, timing="default") as pool:
        for name, figure in asyncio.run(measure(pool, seconds)).items():
            print(f"{name}: {figure:.4g}")


if __name__ == "__main__":
    main()
