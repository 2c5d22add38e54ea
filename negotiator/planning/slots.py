"""What a slot ad says about its weight and who holds it."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from negotiator.matching.evaluate import evaluate
from negotiator.planning.policy import Weighing
from negotiator.shares.amounts import Amount, exact
from protocol.ad import Ad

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


@dataclass(frozen=True, slots=True)
class Slot:
    key: SlotKey
    ad: Ad
    """As advertised, with the `SlotWeight` that is in force."""
    weight: Amount
    """For a partitionable slot, the weight of what is left of it."""
    partitionable: bool
    parent: SlotKey | None
    """The partitionable slot that a dynamic one was cut from."""
    claimed: bool
    running: Claim | None
    arriving: Claim | None
    """The claim that is waiting for `running` to be evicted."""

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


def read_slot(ad: Ad, weighing: Weighing) -> Slot:
    value = None if weighing.forced else evaluate("SlotWeight", ad)
    if not isinstance(value, int | float):
        ad = ad.updated({"SlotWeight": weighing.expression})
        value = evaluate("SlotWeight", ad)
    key, partitionable = SlotKey.of(ad), ad.boolean("PartitionableSlot") is True
    if not weighing.use_weights:
        value = evaluate("Cpus", ad) if partitionable else 1
    weight = usable_weight(value)
    claimed = ad.string("State") in ("Claimed", "Preempting")
    running = arriving = None
    # What is left of a claimed partitionable slot is still free, although its ad names whoever cut it last.
    if claimed and not partitionable:
        discounted = weighing.discount_suspended and ad.string("Activity") == "Suspended"
        running = _claim(ad, "AccountingGroup", "RemoteUser", "ConcurrencyLimits", 0 if discounted else weight)
        arriving = _claim(ad, "PreemptingAccountingGroup", "PreemptingUser", "PreemptingConcurrencyLimits", weight)
    return Slot(key, ad, weight, partitionable, _parent(ad, key), claimed, running, arriving)


def usable_weight(value: object) -> Amount:
    """An evaluated `SlotWeight`. As in stock, one that is negative or no number counts as 1; so does an absurd one."""
    weight = exact(value)
    return weight if weight is not None and 0 <= weight <= _HEAVIEST else 1


def _claim(ad: Ad, group: str, user: str, limits: str, weight: Amount) -> Claim | None:
    submitter = ad.string(group) or ad.string(user)
    return Claim(submitter, weight, (ad.string(limits) or "").lower()) if submitter else None


def _parent(ad: Ad, key: SlotKey) -> SlotKey | None:
    found = _DYNAMIC_NAME.fullmatch(key.name) if ad.boolean("DynamicSlot") else None
    return SlotKey(found[1] + (found[2] or ""), key.address) if found else None
