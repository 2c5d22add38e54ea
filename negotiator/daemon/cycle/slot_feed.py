"""The pool's slots, kept between cycles so that only changed ads are fetched."""

import asyncio
import math
import time
from collections.abc import Collection, Sequence

import structlog

from negotiator.daemon.cycle.claim_ids import ClaimIds
from negotiator.matching.external import external_references
from negotiator.planning.policy import Policy
from negotiator.planning.slots import ACCOUNTED, Slot, SlotKey, read_slot
from protocol.ad import Ad, literal
from protocol.collector import Collectors
from protocol.commands import Command

_IDENTITY = ("Name", "StartdIpAddr")
_VERSION = ("LastHeardFrom", "UpdateSequenceNumber")

_Texts = tuple[str | None, ...]


class SlotFeed:
    def __init__(self, collectors: Collectors, policy: Policy, constraint: str | None) -> None:
        self._collectors, self._weighing, self._constraint = collectors, policy.weighing, constraint or "true"
        self._projection = None if policy.preemption.considered else _brief_if_claimed(policy)
        self._known: dict[_Texts, tuple[_Texts, Slot]] = {}
        self._last_look = time.monotonic()
        self._last_heard = 0
        """The latest LastHeardFrom that was fetched."""
        self.private_count = 0

    async def slots(self, claim_ids: ClaimIds) -> list[Slot]:
        """Every slot, with `claim_ids` brought up to date.

        Ids are fetched before ads: an old id is merely refused, but a new one could evict a claim that we do not see.
        """
        started = time.monotonic()
        private = await self._private("true")
        if self._known:
            await self._catch_up()
        else:
            await self._remember(await self._public("true"))
        self.private_count, self._last_look = len(private), started
        claim_ids.replace(private)
        if not all(claim_ids.agree_with(slot) for _, slot in self._known.values()):
            claim_ids.update(await self._private(_heard_since(started)))
            await self._remember(await self._public(_heard_since(started)))
        return [slot for _, slot in self._known.values()]

    async def renewals(self, claim_ids: ClaimIds, awaited: Collection[SlotKey]) -> list[Slot]:
        """Those of the `awaited` partitionable slots that have a fresh claim id, as they are now."""
        since, self._last_look = self._last_look, time.monotonic()
        updated = claim_ids.update(await self._private(_heard_since(since)))
        renewed = {key for key in updated if key in awaited and claim_ids.has_unspent(key)}
        if not renewed:
            return []
        ads = await self._public(f"PartitionableSlot =?= true && {_heard_since(since)}")
        slots = (read_slot(ad, self._weighing) for ad in ads if SlotKey.of(ad) in renewed)
        return [slot for slot in slots if claim_ids.agree_with(slot)]

    async def _catch_up(self) -> None:
        index = await self._query(self._constraint, literal(" ".join(_IDENTITY + _VERSION)))
        before, unchanged, oldest_change = self._known, {}, math.inf
        for ad in index:
            identity = ad.pick(_IDENTITY)
            known = before.get(identity)
            # An ad without a sequence number can change unnoticed within the second in which it was fetched.
            is_settled = "UpdateSequenceNumber" in ad or (ad.integer("LastHeardFrom") or 0) < self._last_heard
            if known and known[0] == ad.pick(_VERSION) and is_settled:
                unchanged[identity] = known
            else:
                oldest_change = min(oldest_change, ad.integer("LastHeardFrom") or 0)
        changed = await self._public(f"(LastHeardFrom ?: 0) >= {oldest_change}") if oldest_change < math.inf else []
        self._known = unchanged
        await self._remember(changed)

    async def _remember(self, ads: Sequence[Ad]) -> None:
        self._known.update(await asyncio.to_thread(self._read, ads))
        self._last_heard = max((ad.integer("LastHeardFrom") or 0 for ad in ads), default=self._last_heard)

    def _read(self, ads: Sequence[Ad]) -> dict[_Texts, tuple[_Texts, Slot]]:
        found: dict[_Texts, tuple[_Texts, Slot]] = {}
        for ad in ads:
            identity, version = ad.pick(_IDENTITY), ad.pick(_VERSION)
            known = self._known.get(identity)
            slot = known[1] if known and known[0] == version else read_slot(ad, self._weighing)
            if not slot.key.name:
                structlog.get_logger().warning("Ignoring a slot ad that has no Name")
                continue
            if identity in found:
                structlog.get_logger().warning(f"Two ads describe {slot.key.name}; counting the newer one only")
                if _recency(found[identity][1].ad) >= _recency(ad):
                    continue
            found[identity] = version, slot
        return found

    async def _public(self, condition: str) -> list[Ad]:
        return await self._query(f"({self._constraint}) && {condition}", self._projection)

    async def _query(self, requirements: str, projection: str | None) -> list[Ad]:
        query = _slot_query(requirements)
        query = query.updated({"Projection": projection}) if projection else query
        return await self._collectors.query(Command.QUERY_STARTD_ADS, query)

    async def _private(self, condition: str) -> list[Ad]:
        return await self._collectors.query(Command.QUERY_STARTD_PVT_ADS, _slot_query(condition))


def _slot_query(requirements: str) -> Ad:
    return Ad.of(MyType="Query", TargetType="Machine").updated({"Requirements": requirements})


def _heard_since(moment: float) -> str:
    """By the collector's own clock, which need not agree with ours."""
    return f"LastHeardFrom >= time() - {math.ceil(time.monotonic() - moment) + 1}"


def _brief_if_claimed(policy: Policy) -> str:
    read = [
        external_references(text, Ad()) for text in (policy.weighing.expression, policy.pool_size_constraint) if text
    ]
    names = " ".join([*_IDENTITY, *_VERSION, *ACCOUNTED, *sorted(set().union(*read))])
    return f'ifThenElse(State =?= "Claimed" && PartitionableSlot =!= true, {literal(names)}, "")'


def _recency(ad: Ad) -> tuple[int, ...]:
    return tuple(ad.integer(name) or 0 for name in _VERSION)
