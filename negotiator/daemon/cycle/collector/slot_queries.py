"""Asking the collector for slot ads, and for no more of each than a cycle reads."""

from collections.abc import Sequence

import structlog

from negotiator.matching.language.external import external_references
from negotiator.planning.values.policy import Policy
from negotiator.planning.values.slots import ACCOUNTED, Slot, is_projected
from protocol.ad import Ad, literal
from protocol.collector import Collectors
from protocol.commands import Command
from protocol.errors import ProtocolError
from protocol.lines import forget_lines

IDENTITY = ("Name", "StartdIpAddr")
VERSION = ("LastHeardFrom", "UpdateSequenceNumber")

_CLAIM = (*IDENTITY, "EnteredCurrentState")
_CLAIMED = 'State =?= "Claimed" && Activity =!= "Idle" && PartitionableSlot =!= true'
"""An idle claim's slot is matched again once its lease is over, which takes its whole ad."""
_CLAIMED_CHILD = f"{_CLAIMED} && DynamicSlot =?= true"
_RANK_IS_UNBEATABLE = '(CurrentRank >= 0 && PreemptingUser =?= undefined && member(unparse(Rank), {"0", "0.0"}))'
"""Implies `Slot.rank_is_unbeatable`. A projection cannot ask this: there `unparse` reads the query, not the slot."""


class SlotQueries:
    """Of a slot that no job can take, only what accounting reads is fetched."""

    def __init__(self, collectors: Collectors, policy: Policy, constraint: str | None) -> None:
        self._collectors, self._constraint = collectors, constraint or "true"
        self._by_rank_only = policy.preemption.by_rank_only
        projected = _CLAIMED_CHILD if self._by_rank_only else None if policy.preemption.considered else _CLAIMED
        self._projection = projected and f'ifThenElse({projected}, {literal(" ".join(_accounted(policy)))}, "")'

    async def index(self) -> list[Ad]:
        """Every slot's identity and version."""
        return await self._query("true", literal(" ".join(IDENTITY + VERSION)))

    async def public(self, condition: str) -> list[Ad]:
        """One query lists them all, so that no slot is lost by changing between two."""
        ads = await self._query(condition, self._projection)
        projected = list(filter(is_projected, ads)) if self._by_rank_only else []
        if not projected:
            return ads
        exposed = await self._query(
            f"{heard_no_earlier_than(projected)} && {_CLAIMED_CHILD} && {_RANK_IS_UNBEATABLE} =!= true"
        )
        whole = {ad.pick(IDENTITY): ad for ad in exposed}
        return [whole.get(ad.pick(IDENTITY), ad) for ad in ads] if whole else ads

    async def private(self, condition: str) -> list[Ad]:
        return await self._collectors.query(Command.QUERY_STARTD_PVT_ADS, _slot_query(condition))

    async def completed(self, slots: Sequence[Slot]) -> Sequence[Slot]:
        """With what projected ads lack, as it is now, where the slot still has the same claim."""
        if not any(is_projected(slot.ad) for slot in slots):
            return slots
        try:
            whole = {ad.pick(_CLAIM): ad for ad in await self._query(_CLAIMED)}
        except ProtocolError as error:
            structlog.get_logger().warning(f"Recording claimed slots in brief: {error}")
            return slots
        finally:
            forget_lines()
        return [_completed(slot, whole.get(slot.ad.pick(_CLAIM))) for slot in slots]

    async def _query(self, condition: str, projection: str | None = None) -> list[Ad]:
        query = _slot_query(f"({self._constraint}) && {condition}")
        query = query.updated({"Projection": projection}) if projection else query
        return await self._collectors.query(Command.QUERY_STARTD_ADS, query)


def heard_no_earlier_than(ads: Sequence[Ad], less: int = 0) -> str:
    """A condition that these slots meet, and go on meeting."""
    oldest = min((ad.integer("LastHeardFrom") or 0 for ad in ads), default=None)
    return "false" if oldest is None else f"(LastHeardFrom ?: 0) >= {oldest - less}"


def _slot_query(requirements: str) -> Ad:
    return Ad.of(MyType="Query", TargetType="Machine").updated({"Requirements": requirements})


def _accounted(policy: Policy) -> list[str]:
    expressions = filter(
        None, (policy.weighing.expression, *policy.weighing.by_class.values(), policy.pool_size_constraint)
    )
    read = {name for text in expressions for name in external_references(text)}
    return [*IDENTITY, *VERSION, *ACCOUNTED, *sorted(read)]


def _completed(slot: Slot, whole: Ad | None) -> Slot:
    """What the plan read stays as it was, and so does what it found missing."""
    return slot._replace(ad=whole.without(ACCOUNTED).updated(slot.ad)) if whole and is_projected(slot.ad) else slot
