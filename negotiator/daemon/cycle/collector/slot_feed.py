"""The pool's slots, kept between cycles so that only changed ads are fetched."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Sequence

import structlog

from negotiator.daemon.cycle.collector.claim_ids import ClaimIds
from negotiator.daemon.cycle.collector.slot_queries import IDENTITY, VERSION, SlotQueries, heard_no_earlier_than
from negotiator.planning.values.policy import Policy
from negotiator.planning.values.slots import Slot, SlotKey, read_slot
from protocol.ad import Ad, literal
from protocol.lines import forget_lines

_Texts = tuple[str | None, ...]
_Known = dict[_Texts, tuple[_Texts, Slot]]
"""By identity, each slot with its version."""
_AD_LIFETIME = 900
_USE = ("State", "Activity", "Cpus", "Memory", "EnteredCurrentState")


class SlotFeed:
    def __init__(self, queries: SlotQueries, policy: Policy) -> None:
        self._queries, self._weighing = queries, policy.weighing
        self._known: _Known = {}
        self._last_whole_fetch = self._last_fetch = self._last_look = time.monotonic()
        """When `slots` last asked for every ad, when it last ran, and when it or `look` did."""
        self._last_heard = 0
        """The latest LastHeardFrom that was fetched."""
        self.clock_ahead = 0
        """By how many seconds the collector's clock is ahead of ours, as far as its newest ads show."""

    async def slots(self, claim_ids: ClaimIds) -> list[Slot]:
        """Every slot, with `claim_ids` brought up to date.

        Ids are fetched before ads: an old id is merely refused, but a new one could evict a claim that we do not see.
        """
        started = time.monotonic()
        if self._known and started - self._last_whole_fetch < _cache_seconds(len(self._known)):
            await self._catch_up(claim_ids, started)
        else:
            claim_ids.replace(await self._queries.private("true"))
            ads = await self._queries.public("true")
            self._known, self._last_whole_fetch = {}, started
            await self._remember(ads)
        self._last_fetch = self._last_look = started
        if not all(claim_ids.agree_with(slot.key, slot.ad) for _, slot in self._known.values()):
            claim_ids.update(await self._queries.private(_heard_since(started)))
            ads = await self._queries.public(_heard_since(started))
            # An ad that is newer again waits for the next fetch, so that its slot keeps the ad that goes with its id.
            await self._remember([ad for ad in ads if claim_ids.agree_with(SlotKey.of(ad), ad)])
        return self.current

    @property
    def current(self) -> list[Slot]:
        return [slot for _, slot in self._known.values()]

    async def look(self, claim_ids: ClaimIds) -> bool:
        """Fetches the ads that have arrived since the last look. Gives whether any shows a change in a slot's use.

        While nothing happens this is one query with an empty answer. Only `slots` notices a machine that has gone.
        """
        if not self._known:
            return bool(await self.slots(claim_ids))
        started = time.monotonic()
        news = list(filter(claim_ids.is_news, await self._queries.private(_heard_since(self._last_look))))
        before = {}
        if news:
            # The collector stamps a slot's two ads one after the other.
            ads = await self._queries.public(heard_no_earlier_than(news, less=1))
            claim_ids.update(news)
            before = {identity: self._known.get(identity) for identity in (ad.pick(IDENTITY) for ad in ads)}
            await self._remember(ads)
        self._last_look = started
        changed = [
            (old and old[1], new[1])
            for identity, old in before.items()
            if (new := self._known.get(identity)) and (old is None or old[1] is not new[1])
        ]
        has_lost_children = await self._drop_ended_children(changed, claim_ids)
        return has_lost_children or any(old is None or _use(old) != _use(new) for old, new in changed)

    async def _drop_ended_children(self, changed: Sequence[tuple[Slot | None, Slot]], claim_ids: ClaimIds) -> bool:
        """No ad says that a dynamic slot is gone, but its parent's next ad no longer lists it."""
        parents = {new.key: (old, new) for old, new in changed if new.partitionable}
        children = [(identity, slot) for identity, (_, slot) in self._known.items() if slot.parent in parents]
        counts, ended = Counter(slot.parent for _, slot in children), []
        for identity, child in children:
            assert child.parent
            old, new = parents[child.parent]
            if "ChildName" not in new.ad:
                if counts[new.key] > (new.ad.integer("NumDynamicSlots") or 0):
                    return bool(await self.slots(claim_ids))
            elif not _lists(new, child) and (_heard(child) < _heard(new) or (old and _lists(old, child))):
                ended.append(identity)
        for identity in ended:
            claim_ids.forget(self._known.pop(identity)[1].key)
        return bool(ended)

    async def _catch_up(self, claim_ids: ClaimIds, started: float) -> None:
        unchanged, changed = self._compare(await self._queries.index())
        is_changed = heard_no_earlier_than(changed)
        # An update that came between the last two queries left us with its ad, but with the id before it.
        updated = claim_ids.update(await self._queries.private(f"{is_changed} || {_heard_since(self._last_fetch)}"))
        if all(SlotKey.of(ad) in updated for ad in changed):
            claim_ids.keep_only({slot.key for _, slot in unchanged.values()}.union(updated))
        else:
            claim_ids.replace(await self._queries.private("true"))
        ads = await self._queries.public(f"({is_changed} || {_heard_since(started)})")
        self._known = unchanged
        await self._remember(ads)

    def _compare(self, index: Sequence[Ad]) -> tuple[_Known, list[Ad]]:
        """What we know that still holds, and the entries of the index that are new to us."""
        unchanged, changed = {}, []
        for ad in index:
            identity, version = ad.pick(IDENTITY), ad.pick(VERSION)
            known = self._known.get(identity)
            # An ad without a sequence number can change unnoticed within the second in which it was fetched.
            is_settled = version[1] is not None or (ad.integer("LastHeardFrom") or 0) < self._last_heard
            if known and known[0] == version and is_settled:
                unchanged[identity] = known
            else:
                changed.append(ad)
        return unchanged, changed

    async def _remember(self, ads: Sequence[Ad]) -> None:
        forget_lines()  # What follows can use their memory.
        self._known.update(await asyncio.to_thread(self._read, ads))
        self._last_heard = max((ad.integer("LastHeardFrom") or 0 for ad in ads), default=self._last_heard)
        ahead = self._last_heard - int(time.time())
        if ads and self._last_heard:
            self.clock_ahead = ahead if ahead > 0 or ahead < -_AD_LIFETIME else 0

    def _read(self, ads: Sequence[Ad]) -> _Known:
        found: _Known = {}
        for ad in ads:
            identity, version = ad.pick(IDENTITY), ad.pick(VERSION)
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


def _cache_seconds(slots: int) -> float:
    """MERGE_STARTD_AD changes an ad but not its version, so all ads are fetched again: in a small pool, every cycle."""
    return min(300, max(50, slots / 20))


def _heard_since(moment: float) -> str:
    """By the collector's own clock, which need not agree with ours."""
    return f"LastHeardFrom >= time() - {math.ceil(time.monotonic() - moment) + 1}"


def _heard(slot: Slot) -> int:
    return slot.ad.integer("LastHeardFrom") or 0


def _lists(parent: Slot, child: Slot) -> bool:
    return literal(child.key.name) in (parent.ad.text("ChildName") or "")


def _use(slot: Slot) -> tuple[object, ...]:
    return slot.running, slot.arriving, slot.ad.pick(_USE)


def _recency(ad: Ad) -> tuple[int, ...]:
    return tuple(ad.integer(name) or 0 for name in VERSION)
