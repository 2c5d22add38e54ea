"""Asks the schedds, only while room is held for a wide job, how long their running jobs have declared they will run."""

import asyncio
import math
import time
from collections.abc import Collection, Sequence

import structlog

from negotiator.daemon.cycle.schedds.significant import attributes_of
from negotiator.matching.single.evaluate import evaluate
from negotiator.matchmaker.reservations import RunTimes
from negotiator.planning.values.slots import SlotKey
from negotiator.planning.values.snapshot import Reservation
from protocol.ad import Ad
from protocol.errors import ProtocolError
from protocol.negotiate import Schedds

_INTERVAL, _LEAST_INTERVAL = 60, 5
_DUTY = 0.01
"""The most of the time for which schedds answer these queries."""
_MOST_JOBS = 200_000


class RunTimeReader:
    def __init__(self, schedds: Schedds) -> None:
        self.addresses: Collection[str] = ()
        """Of the schedds that the last cycle knew."""
        self._schedds = schedds
        self._asked, self._not_before = -math.inf, -math.inf
        self._slots: set[SlotKey] = set()
        self._failed: set[str] = set()

    def is_due(self, reservations: Sequence[Reservation]) -> bool:
        now, has_new = time.monotonic(), not self._slots.issuperset(each.slot for each in reservations)
        return bool(reservations) and now >= self._not_before and (has_new or now >= self._asked + _INTERVAL)

    async def read(self, reservations: Sequence[Reservation], expression: str, now: int) -> RunTimes:
        self._asked, self._not_before = time.monotonic(), math.inf
        self._slots = {each.slot for each in reservations}
        try:
            answers = await asyncio.gather(*(self._running(address, expression) for address in self.addresses))
        finally:
            self._not_before = self._asked + max(_LEAST_INTERVAL, min(600, (time.monotonic() - self._asked) / _DUTY))
        return {
            (job.string("RemoteHost") or "", f"{job.integer('ClusterId')}.{job.integer('ProcId')}"): seconds
            for jobs in answers
            for job in jobs
            if isinstance(seconds := evaluate(expression, job, None, now), int | float) and 0 < seconds < 2**31
        }

    async def _running(self, address: str, expression: str) -> list[Ad]:
        attributes = ["ClusterId", "ProcId", "RemoteHost", *attributes_of(expression)]
        try:
            return await self._schedds.jobs(address, f"JobStatus == 2 && ({expression}) > 0", attributes, _MOST_JOBS)
        except ProtocolError as error:
            if address not in self._failed:
                self._failed.add(address)
                structlog.get_logger().warning(f"No backfill beside the jobs of the schedd at {address}: {error}")
            return []
