"""A real collector and real schedds with idle jobs, and slots that exist only as ads."""

import socket
import struct
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice

from benchmarks.jobs import accountant_log, submit_descriptions
from benchmarks.slots import SlotMaker
from benchmarks.workloads import Workload
from negotiator.lab.layout import HOST, schedd_name
from negotiator.lab.pool import Pool
from negotiator.lab.releases import Release
from protocol.ad import Ad
from protocol.commands import Command
from protocol.values import encode

PATIENCE = 4 * 3600.0

UPDATE_STARTD_AD = 0
_PACKET_HEADER = struct.Struct(">BI")  # whether it is a message's last, and its length

_KNOBS = f"""
USE_SHARED_PORT = false
SEC_USE_FAMILY_SESSION = false
CLASSAD_LIFETIME = 86400
# As by default. A collector that cannot fork answers nobody else while it sends the slot ads.
COLLECTOR_QUERY_WORKERS = 4
ALLOW_ADVERTISE_STARTD = {HOST}

# The schedd offers every job. Its matches queue up behind one claim request that is never answered,
# so nothing runs and nothing is offered twice.
SCHEDD_INTERVAL = 5
SCHEDD_SEND_RESCHEDULE = false
MAX_JOBS_RUNNING = 10000000
MAX_JOBS_PER_OWNER = 10000000
SCHEDD_ENABLE_PER_USER_MATCH_LIMITS = false
MAX_PENDING_STARTD_CONTACTS = 1

# One cycle, never cut short: stopping early would look like speed.
NEGOTIATOR_INTERVAL = 86400
NEGOTIATOR_CYCLE_DELAY = 86400
NEGOTIATOR_REFILL_INTERVAL = 0
NEGOTIATOR_MAX_TIME_PER_CYCLE = 86400
NEGOTIATOR_MAX_TIME_PER_SCHEDD = 86400
NEGOTIATOR_MAX_TIME_PER_SUBMITTER = 86400
NEGOTIATOR_MAX_TIME_PER_PIESPIN = 86400
NEGOTIATOR_DEBUG = D_MATCH D_SUB_SECOND
"""
# The daemons authenticate and encrypt; the benchmark's own updates and queries need not.
OPEN_COLLECTOR = [
    f"COLLECTOR.SEC_{level}_{feature} = OPTIONAL"
    for level in ("READ", "ADVERTISE_STARTD", "ADVERTISE_SCHEDD")
    for feature in ("NEGOTIATION", "AUTHENTICATION", "ENCRYPTION", "INTEGRITY")
]


class Stage:
    """A pool that lacks only its negotiator."""

    def __init__(self, pool: Pool, workload: Workload, slots: int, startd_port: int) -> None:
        self.pool, self._workload, self._slots = pool, workload, slots
        version = pool.run("condor_version").stdout.splitlines()[0]
        self._maker = SlotMaker(workload, startd_port, version, int(time.time()))

    def populate(self) -> None:
        pool, workload = self.pool, self._workload
        pool.write("spool/Accountantnew.log", accountant_log(workload, self._slots, int(time.time())))
        for submitter in range(workload.submitters):
            schedd = schedd_name(1 + submitter % workload.schedds)
            for description in submit_descriptions(workload, self._slots, submitter):
                pool.run("condor_submit", "-name", schedd, stdin=description)
        self._advertise(self._maker.ads(self._slots), "true")
        jobs = workload.request_count * workload.jobs_per_request(self._slots)
        pool.wait_for(lambda: sum(map(int, self._status("-submitters", "-af", "IdleJobs"))) == jobs, "the submitters")

    def change_one_percent(self) -> None:
        """Every hundredth slot sends a new ad."""
        change = {"UpdateSequenceNumber": "10000", "LoadAvg": "0.123"}
        ads = islice(self._maker.ads(self._slots), 0, None, 100)
        self._advertise(((public.updated(change), private) for public, private in ads), "LoadAvg == 0.123")

    def drain_slot_ads(self) -> int:
        """Fetches every slot's public ad in the clear and parses nothing. Gives the number of bytes."""
        query = Ad.of(MyType="Query", TargetType="Machine", Requirements=True)
        with self._connect() as connection, connection.makefile("rb", 1 << 20) as reply:
            connection.sendall(message(Command.QUERY_STARTD_ADS, query))
            total = last = 0
            while not last:
                last, size = _PACKET_HEADER.unpack(reply.read(_PACKET_HEADER.size))
                total += len(reply.read(size))
        return total

    def _advertise(self, ads: Iterable[tuple[Ad, Ad]], mark: str) -> None:
        """Waits until the collector has as many slots that satisfy `mark` as were sent."""
        with self._connect() as connection:
            sent = 0
            for public, private in ads:
                connection.sendall(message(UPDATE_STARTD_AD, public, private))
                sent += 1
            self.pool.wait_for(lambda: len(self._status("-constraint", mark, "-af", "Name")) >= sent, "the slot ads")

    def _status(self, *arguments: str) -> list[str]:
        return self.pool.run("condor_status", *arguments, check=False).stdout.split()

    def _connect(self) -> socket.socket:
        return socket.create_connection((HOST, self.pool.port), PATIENCE)


@contextmanager
def staged(release: Release, workload: Workload, slots: int, knobs: Iterable[str] = ()) -> Iterator[Stage]:
    config = "\n".join([_KNOBS, *OPEN_COLLECTOR, *workload.knobs(slots), *knobs])
    with (
        socket.create_server((HOST, 0)) as silent_startd,
        Pool(release, negotiator=None, schedds=workload.schedds, config=config) as pool,
    ):
        stage = Stage(pool, workload, slots, silent_startd.getsockname()[1])
        stage.populate()
        yield stage


def message(command: int, *ads: Ad) -> bytes:
    body = encode([command, *ads], counted=False)
    return _PACKET_HEADER.pack(True, len(body)) + body
