"""What a slot ad says about its weight and who holds it."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from negotiator.matching.language.scalars import literal_value
from negotiator.matching.single.evaluate import evaluate
from negotiator.matching.single.own_value import own_value
from negotiator.planning.values.policy import Policy, Weighing
from negotiator.shares.amounts import Amount, exact
from protocol.ad import Ad

Resources = Mapping[str, float]
"""Amounts by lower-case resource name."""

_RUNNING = ("AccountingGroup", "RemoteUser", "ConcurrencyLimits")
_ARRIVING = ("PreemptingAccountingGroup", "PreemptingUser", "PreemptingConcurrencyLimits")
_USE = ("PartitionableSlot", "DynamicSlot", "State", "Activity", "Rank", "CurrentRank", *_RUNNING, *_ARRIVING)
SIZES = ("cpus", "memory", "disk", "gpus")
"""The resources that room is held for."""
ACCOUNTED = (*_USE, "EnteredCurrentState", "EnteredCurrentActivity", "SlotWeight", "JobId", *SIZES)
"""All that matters about a claimed slot when nothing can preempt it."""

_DYNAMIC_NAME = re.compile(r"([^@]*)_[0-9]+(@.*)?", re.DOTALL)
_HEAVIEST = 10**15
"""Far above any real weight, and low enough that no sum of usage leaves the range of a float."""


class SlotKey(NamedTuple):
    name: str
    address: str

    @classmethod
    def of(cls, ad: Ad) -> "SlotKey":
        return cls(ad.string("Name") or "", ad.string("StartdIpAddr") or ad.string("MyAddress") or "")


class Claim(NamedTuple):
    """One submitter's hold on some weight and some limit units."""

    submitter: str
    weight: Amount
    limits: str = ""
    slot_class: str = ""


class Slot(NamedTuple):
    key: SlotKey
    ad: Ad
    """As advertised, with the `SlotWeight` that is in force."""
    weight: Amount
    """For a partitionable slot, the weight of what is left of it."""
    parent: SlotKey | None
    """The partitionable slot that a dynamic one was cut from."""
    partitionable: bool
    claimed: bool
    running: Claim | None
    arriving: Claim | None
    """The claim that is waiting for `running` to be evicted."""
    rank_is_unbeatable: bool
    """A claimed dynamic slot whose `Rank` is a constant, and so puts no job above the one it runs."""
    slot_class: str = ""
    """In lower case; empty where NEGOTIATOR_SLOT_CLASS gives none."""
    size: tuple[float, ...] = ()
    """Of a dynamic slot, each of SIZES."""

    @property
    def occupant(self) -> Claim | None:
        """The claim that a further preemption would displace."""
        return self.arriving or self.running

    @property
    def can_be_held(self) -> bool:
        """Whether a schedd may claim this partitionable slot itself. It then keeps its id and has no leftovers."""
        return self.partitionable and "MaxClaimTime" in self.ad

    @property
    def holder(self) -> str | None:
        """The schedd that has claimed this partitionable slot itself, and that alone may cut it."""
        return self.ad.string("RemoteScheddName") if self.partitionable and self.claimed else None

    @property
    def for_matching(self) -> Ad:
        replacement = self.ad.text("NegotiatorRequirements")
        return self.ad if replacement is None else self.ad.updated({"Requirements": replacement})

    @property
    def claimable(self) -> bool:
        """False for a slot that is matched only to say that it is wanted, such as a sleeping machine's."""
        return not self.ad.boolean("Offline") and self.ad.boolean("WantClaiming") is not False


def read_slot(ad: Ad, weighing: Weighing, parents_class: str = "") -> Slot:
    """A dynamic slot is in no class until `in_parents_classes` has seen it."""
    key = SlotKey.of(ad)
    parent = _parent(ad, key)
    slot_class = _class_of(ad, weighing.class_expression) if weighing.class_expression and not parent else parents_class
    of_class = weighing.by_class.get(slot_class)
    value = None if weighing.forced or of_class else own_value(ad, "SlotWeight")
    if not isinstance(value, int | float):
        ad = ad.updated({"SlotWeight": of_class or weighing.expression})
        value = own_value(ad, "SlotWeight")
    if not weighing.use_weights:
        value = own_value(ad, "Cpus") if ad.boolean("PartitionableSlot") else 1
    weight = usable_weight(value)
    use = _use(ad.pick(_USE), weight, weighing.discount_suspended, slot_class)
    return Slot(key, ad, weight, parent, *use, slot_class, _size(ad.pick(SIZES)) if parent else ())


def in_parents_classes(slots: Sequence[Slot], weighing: Weighing) -> Sequence[Slot]:
    if not weighing.class_expression:
        return slots
    classes = {slot.key: slot.slot_class for slot in slots if slot.partitionable and slot.slot_class}
    return [read_slot(slot.ad, weighing, classes[slot.parent]) if slot.parent in classes else slot for slot in slots]


def is_candidate(slot: Slot, policy: Policy) -> bool:
    """Whether any job could take the slot. `SlotQueries` asks the collector a narrower form of this question."""
    if not slot.claimed:
        return True
    if not slot.partitionable:
        return policy.preemption.considered and not is_counted_in_parent(slot, policy)
    on_loan = "WorkingCM" in slot.ad and not policy.match_working_cm_slots
    return slot.ad.boolean("WantMatching") is not False and not on_loan


def is_counted_in_parent(slot: Slot, policy: Policy) -> bool:
    """Whether this is a dynamic slot that no job can preempt. Its cores return to its parent when its claim ends."""
    if not policy.preemption.considered:
        return slot.claimed and slot.parent is not None
    return slot.rank_is_unbeatable and policy.preemption.by_rank_only


def parent_name(name: str) -> str | None:
    """`slot1@host` for the dynamic slot `slot1_7@host`."""
    found = _DYNAMIC_NAME.fullmatch(name)
    return found[1] + (found[2] or "") if found else None


def is_projected(ad: Ad) -> bool:
    """Whether it was fetched for accounting only."""
    return "requirements" not in ad.positions


def usable_weight(value: object) -> Amount:
    """An evaluated `SlotWeight`. As in stock, one that is negative or no number counts as 1; so does an absurd one."""
    weight = exact(value)
    return weight if weight is not None and 0 <= weight <= _HEAVIEST else 1


class _Use(NamedTuple):
    partitionable: bool
    claimed: bool
    running: Claim | None
    arriving: Claim | None
    rank_is_unbeatable: bool


@lru_cache(maxsize=2048)
def _use(texts: tuple[str | None, ...], weight: Amount, discount_suspended: bool, slot_class: str) -> _Use:
    """Many slots are used alike, and then share their claims."""
    ad = Ad({name: text for name, text in zip(_USE, texts, strict=True) if text is not None})
    partitionable, claimed = ad.boolean("PartitionableSlot") is True, ad.string("State") in ("Claimed", "Preempting")
    # What is left of a claimed partitionable slot is still free, although its ad names whoever cut it last.
    if partitionable or not claimed:
        return _Use(partitionable, claimed, None, None, False)
    discounted = discount_suspended and ad.string("Activity") == "Suspended"
    running = _claim(ad, *_RUNNING, 0 if discounted else weight, slot_class)
    arriving = _claim(ad, *_ARRIVING, weight, slot_class)
    if not (running or arriving) and ad.string("State") == "Claimed":
        return _Use(False, False, None, None, False)  # As in stock: an owner's capacity unit that runs no job.
    rank = ad.number("Rank") if "Rank" in ad else 0
    is_top = rank is not None and rank <= (ad.number("CurrentRank") or 0)
    return _Use(False, True, running, arriving, is_top and not arriving and ad.boolean("DynamicSlot") is True)


def _claim(ad: Ad, group: str, user: str, limits: str, weight: Amount, slot_class: str) -> Claim | None:
    submitter = ad.string(group) or ad.string(user)
    return Claim(submitter, weight, (ad.string(limits) or "").lower(), slot_class) if submitter else None


def _class_of(ad: Ad, expression: str) -> str:
    value = evaluate(expression, ad)
    return str(value).strip().lower() if isinstance(value, str | int | float) else ""


@lru_cache(maxsize=2048)
def _size(texts: tuple[str | None, ...]) -> tuple[float, ...]:
    amounts = (literal_value(text or "0") for text in texts)
    return tuple(float(each) if isinstance(each, int | float) and 0 < each < _HEAVIEST else 0.0 for each in amounts)


def _parent(ad: Ad, key: SlotKey) -> SlotKey | None:
    name = parent_name(key.name) if ad.boolean("DynamicSlot") else None
    return SlotKey(name, key.address) if name else None
