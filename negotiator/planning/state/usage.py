"""Who holds what, and whether one more claim fits under every cap."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from typing import Literal, NamedTuple

from negotiator.planning.state.classes import SlotClass, SlotClasses
from negotiator.planning.values.limits import units
from negotiator.planning.values.policy import Policy
from negotiator.planning.values.reasons import CeilingReached, LimitReached, QuotaReached
from negotiator.planning.values.slots import Claim
from negotiator.planning.values.snapshot import Snapshot
from negotiator.shares.amounts import Amount, simplest
from negotiator.shares.entitlements import Party


class Account(NamedTuple):
    """Something that a claim counts against and that may be capped."""

    kind: Literal["limit", "submitter", "group"]
    name: str
    slot_class: str | None = None
    """For a group's quota that holds within one class."""


class Usage:
    """Two sets of totals, because an evicted job loses its share at once but runs on until it has left.

    `held` is for shares. `committed` is for caps: where one claim replaces another it counts the larger of the two,
    so that a swap inside a capped group costs that group nothing.
    """

    def __init__(self, snapshot: Snapshot, policy: Policy, classes: SlotClasses) -> None:
        self.held: dict[Party, Amount] = defaultdict(int)
        self.committed: dict[Account, Amount] = defaultdict(int)
        self._policy, self._standings = policy, snapshot.standings
        self._classes = classes
        self._group_caps = {Account("group", name): simplest(classes.quotas[name].subtree) for name in classes.capped}
        self._held_in: dict[str, dict[Party, Amount]] = {}
        for each in classes.all if classes.are_in_use else ():
            self._held_in[each.name] = defaultdict(int)
            self._group_caps |= {Account("group", name, each.name): each.quotas[name].subtree for name in each.capped}
        self._parties: dict[str, tuple[Party, ...]] = {}
        self._charges: dict[Claim, dict[Account, Amount]] = {}
        self._capped: dict[tuple[Claim, bool], bool] = {}
        self._count(snapshot)

    def held_in(self, slot_class: SlotClass) -> Mapping[Party, Amount]:
        """It follows every later change."""
        return self._held_in.get(slot_class.name, self.held)

    def parties(self, submitter: str) -> tuple[Party, ...]:
        """The submitter, its group's members, its group, and so on up to the root."""
        if submitter not in self._parties:
            lineage = self._policy.groups.lineage(self._policy.groups.group_of(submitter))
            groups = (Party("group", group.name) for group in lineage)
            self._parties[submitter] = (Party("submitter", submitter), Party("members", lineage[0].name), *groups)
        return self._parties[submitter]

    def add(self, claim: Claim, replaces: Sequence[Claim] = ()) -> None:
        self.commit(claim, replaces)
        self._hold(claim, claim.weight)
        for victim in replaces:
            self._hold(victim, -victim.weight)

    def commit(self, claim: Claim, replaces: Sequence[Claim] = ()) -> None:
        """Count against caps only, for a claim that may or may not come about."""
        for account, amount in self.growth(claim, replaces):
            self.committed[account] += amount

    def copy(self) -> "Usage":
        """For trying out, with `commit`, claims that the plan does not make."""
        other = copy(self)
        other.committed = copy(self.committed)
        return other

    def cap(self, account: Account, autoregroup: bool = False) -> Amount | None:
        if account.kind == "limit":
            return self._policy.capacities.of(account.name)
        if account.kind == "submitter":
            return self._standings[account.name].ceiling
        return None if autoregroup else self._group_caps.get(account)

    def obstacle(
        self, claim: Claim, replaces: Sequence[Claim] = (), autoregroup: bool = False
    ) -> CeilingReached | QuotaReached | LimitReached | None:
        """The first cap that `claim` would break."""
        if not self.is_capped(claim, autoregroup):
            return None
        for account, amount in self.growth(claim, replaces):
            cap, in_use = self.cap(account, autoregroup), self.committed[account]
            if cap is not None and in_use + amount > cap:
                if account.kind == "limit":
                    return LimitReached(account.name, in_use, amount, cap)
                if account.kind == "submitter":
                    return CeilingReached(in_use, amount, cap)
                return QuotaReached(account.name, in_use, amount, cap, account.slot_class or "")
        return None

    def is_capped(self, claim: Claim, autoregroup: bool) -> bool:
        """Whether any cap bounds claims like this one."""
        capped = self._capped.get(key := (claim, autoregroup))
        if capped is None:
            capped = self._capped[key] = any(
                self.cap(each, autoregroup) is not None for each in self._charges_of(claim)
            )
        return capped

    def growth(self, claim: Claim, replaces: Sequence[Claim]) -> Iterable[tuple[Account, Amount]]:
        """By how much each account rises, of those that do."""
        rises = self._charges_of(claim)
        if claim.weight and not replaces:
            return rises.items()
        for freed in map(self._charges_of, replaces):
            rises = {account: amount - freed.get(account, 0) for account, amount in rises.items()}
        return [(account, amount) for account, amount in rises.items() if amount > 0]

    def _count(self, snapshot: Snapshot) -> None:
        for claim, count in Counter(slot.running for slot in snapshot.slots if slot.running).items():
            self._hold(claim, claim.weight * count)
            for account, amount in self._charges_of(claim).items():
                self.committed[account] += amount * count
        occupants = {}
        for slot in snapshot.slots:
            if slot.arriving:
                self.add(slot.arriving, [slot.running] if slot.running else [])
            if slot.occupant and snapshot.in_flight:
                occupants[slot.key] = slot.occupant
        for match in snapshot.in_flight:
            victims = [occupants[key] for key in match.victims if key in occupants]
            if match.acknowledged:
                self.add(match.claim, victims)
            else:
                self.commit(match.claim, victims)

    def _hold(self, claim: Claim, weight: Amount) -> None:
        in_class = self._held_in.get(claim.slot_class)
        for party in self.parties(claim.submitter):
            self.held[party] += weight
            if in_class is not None:
                in_class[party] += weight

    def _charges_of(self, claim: Claim) -> dict[Account, Amount]:
        charges = self._charges.get(claim)
        if charges is None:
            charges = {Account("limit", name): amount for name, amount in sorted(units(claim.limits).items())}
            charges[Account("submitter", claim.submitter)] = claim.weight
            for group in self.parties(claim.submitter)[2:-1]:
                charges[Account("group", group.name)] = claim.weight
                if self._classes.are_in_use:
                    charges[Account("group", group.name, claim.slot_class)] = claim.weight
            self._charges[claim] = charges
        return charges
