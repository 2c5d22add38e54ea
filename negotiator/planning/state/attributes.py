"""The `Submitter*` and `Remote*` attributes that policy expressions read, current at each grant."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from negotiator.matching.language.usage import BY_GROUP, BY_USER, list_text
from negotiator.planning.state.usage import Usage
from negotiator.planning.values.policy import Policy
from negotiator.planning.values.slots import Slot
from negotiator.planning.values.snapshot import Snapshot
from negotiator.shares.entitlements import Party
from negotiator.shares.groups import ROOT
from negotiator.shares.quotas import Quota
from protocol.ad import Ad, literal

_USAGE_SUFFIX = "resourcesinuse"


def names_usage(texts: Iterable[str]) -> bool:
    """Whether any of these names or expressions mentions an attribute that changes with every grant."""
    return _USAGE_SUFFIX in " ".join(texts).lower()


def names_usage_lists(texts: Iterable[str]) -> bool:
    """Whether any of these mentions ResourcesInUseByUser(), its sibling for groups, or the lists that they search."""
    joined = " ".join(texts).lower()
    return any(word in joined for word in ("resourcesinusebyuser", BY_USER.lower(), BY_GROUP.lower()))


class PolicyAttributes:
    def __init__(self, snapshot: Snapshot, policy: Policy, quotas: Mapping[str, Quota], usage: Usage) -> None:
        self._standings, self._usage, self._grouped = snapshot.standings, usage, len(policy.groups) > 1
        # As in stock: with oversubscription a parent shows its whole quota, otherwise what its children leave.
        self._quotas = {
            name: quota.subtree if policy.oversubscribe and name != ROOT else quota.own
            for name, quota in quotas.items()
        }
        self._listed: tuple[object, dict[str, str]] = None, {}

    def of_submitter(self, submitter: str, autoregroup: bool) -> dict[str, str]:
        priority = literal(self._standings[submitter].priority)
        group = self._usage.parties(submitter)[1].name
        return {
            "SubmitterUserPrio": priority,
            "SubmittorPrio": priority,
            "SubmitterNegotiatingGroup": literal(ROOT if autoregroup else group),
            "SubmitterAutoregroup": literal(autoregroup),
            **self._shared("Submitter", submitter),
        }

    def of_occupant(self, submitter: str) -> dict[str, str]:
        standing = self._standings[submitter]
        return {
            "RemoteUserPrio": literal(standing.priority),
            "RemoteUserFloor": literal(standing.floor or 0),
            **self._shared("Remote", submitter),
        }

    def usage_lists(self) -> dict[str, str]:
        """What a job ad needs for ResourcesInUseByUser() and ResourcesInUseByUsersGroup()."""
        held = self._usage.held
        if self._listed[0] != held:
            users = {party.name: float(amount) for party, amount in held.items() if party.kind == "submitter"}
            groups = {name: float(held.get(Party("members", name), 0)) for name in self._quotas if self._grouped}
            lists = {BY_USER: list_text(users | groups, 0.0), BY_GROUP: list_text(groups, groups.get(ROOT))}
            self._listed = dict(held), lists
        return self._listed[1]

    def with_siblings(self, slots: Sequence[Slot], ads: Sequence[Ad], prefix: str) -> list[Ad]:
        """Each ad with the `Remote*` attributes of every numbered slot of its machine, as the cycle found them."""
        by_machine: dict[str, dict[str, str]] = defaultdict(dict)
        for slot in slots:
            if slot.occupant and slot.parent is None and (number := slot.ad.integer("SlotID")) is not None:
                attributes = self.of_occupant(slot.occupant.submitter).items()
                by_machine[slot.key.address].update((f"{prefix}{number}_{name}", text) for name, text in attributes)
        return [ad.updated(by_machine[slot.key.address]) for slot, ad in zip(slots, ads, strict=True)]

    def _shared(self, side: str, submitter: str) -> dict[str, str]:
        person, members = self._usage.parties(submitter)[:2]
        attributes = {f"{side}UserResourcesInUse": literal(float(self._usage.held[person]))}
        if self._grouped:
            attributes[f"{side}Group"] = literal(members.name)
            attributes[f"{side}GroupResourcesInUse"] = literal(float(self._usage.held[members]))
            attributes[f"{side}GroupQuota"] = literal(float(self._quotas[members.name]))
        return attributes
