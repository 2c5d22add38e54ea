"""The claim ids of the pool's slots, and which of them are spent. They are secrets and go only into matches."""

import re
from collections.abc import Collection, Iterable, Set

from negotiator.matching.single.evaluate import evaluate
from negotiator.planning.values.slots import Slot, SlotKey
from protocol.ad import Ad

_NO_CLAIM = "null"
_QUOTED = re.compile(r'"((?:\\"|[^"])*+)"')


class ClaimIds:
    def __init__(self) -> None:
        self._private: dict[SlotKey, Ad] = {}
        self._spent: dict[SlotKey, set[str]] = {}
        self._lasting: dict[SlotKey, str | None] = {}
        """Slots whose one id serves again after their next update, and the update in which it was spent."""

    def __len__(self) -> int:
        return len(self._private)

    def keep_only(self, keys: Set[SlotKey]) -> None:
        for key in self._private.keys() - keys:
            del self._private[key]

    def forget(self, key: SlotKey) -> None:
        self._private.pop(key, None)

    def replace(self, private_ads: Iterable[Ad]) -> None:
        self._private = {}
        self.update(private_ads)

    def update(self, private_ads: Iterable[Ad]) -> Collection[SlotKey]:
        """Returns the slots that these ads are about."""
        fresh = {_key(ad): ad for ad in private_ads}
        self._private |= fresh
        for key in [key for key, spent_in in self._lasting.items() if self._update_number(key) != spent_in]:
            del self._lasting[key]
            self._spent[key] = set()
        return fresh.keys()

    def forget_spent(self, except_on: Collection[SlotKey]) -> None:
        """A startd renews an id only when it is used, so one whose match came to nothing must serve again."""
        self._spent = {key: ids for key, ids in self._spent.items() if key in except_on}

    def renewed(self) -> set[SlotKey]:
        """The slots that no longer advertise any id that was spent."""
        return {key for key, spent in self._spent.items() if spent.isdisjoint(self._advertised(key))}

    def is_news(self, private: Ad) -> bool:
        known = self._private.get(_key(private))
        return known is None or known.texts != private.texts

    def counts(self, slots: Iterable[Slot]) -> dict[SlotKey, int]:
        """How many matches each slot can take, for those where that is not one."""
        counts = {}
        for slot in slots:
            key = slot.key
            if key not in self._private or not self.agree_with(key, slot.ad):
                count = 0
            else:
                count = len(self._unspent(key)) if slot.partitionable or key in self._spent else 1
            if count != 1 and slot.claimable:
                counts[key] = count
        return counts

    def agree_with(self, key: SlotKey, public: Ad) -> bool:
        """Whether the public and private ads come from one update. If not, the id may belong to another claim."""
        theirs = self._update_number(key)
        return not theirs or theirs == (public.text("UpdateSequenceNumber") or theirs)

    def spend(self, slot: Slot, victims: Iterable[Slot]) -> str | None:
        """The claim string for a match, or None if an id is lacking."""
        if not slot.claimable:
            return _NO_CLAIM
        ids = self._unspent(slot.key)[:1]
        evicted = [self._of_child(slot, victim) for victim in victims if victim.key != slot.key]
        if not ids or not all(evicted):
            return None
        self._spent.setdefault(slot.key, set()).update(ids)
        if slot.can_be_held:
            self._lasting[slot.key] = self._update_number(slot.key)
        return " ".join([*ids, *evicted, ""]) if evicted else ids[0]

    def _update_number(self, key: SlotKey) -> str | None:
        return self._private[key].text("UpdateSequenceNumber") if key in self._private else None

    def _unspent(self, key: SlotKey) -> list[str]:
        return [each for each in self._advertised(key) if each not in self._spent.get(key, ())]

    def _advertised(self, key: SlotKey) -> list[str]:
        ad = self._private.get(key)
        if ad is None:
            return []
        return (ad.string("ClaimIdList") or ad.string("ClaimId") or ad.string("Capability") or "").split()

    def _of_child(self, parent: Slot, child: Slot) -> str:
        names = evaluate("ChildName", parent.ad)
        # Read by hand: the evaluator's cache is no place for secrets.
        listed = self._private[parent.key].text("ChildClaimIds") or ""
        ids: list[str] = [each.replace('\\"', '"') for each in _QUOTED.findall(listed)]
        if not isinstance(names, list) or len(names) != len(ids) or child.key.name not in names:
            return ""
        return ids[names.index(child.key.name)]


def _key(private: Ad) -> SlotKey:
    return SlotKey(private.string("Name") or "", private.string("MyAddress") or private.string("StartdIpAddr") or "")
