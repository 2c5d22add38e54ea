"""Limit units kept for a blocked job, so that the same submitter's less urgent jobs cannot use them up."""

from collections.abc import Sequence

from negotiator.planning.placement.requests import PendingRequest
from negotiator.planning.state.usage import Usage
from negotiator.planning.values.limits import units
from negotiator.planning.values.policy import Capacities
from negotiator.planning.values.reasons import LimitHeld, LimitReached
from negotiator.planning.values.slots import Claim
from negotiator.shares.amounts import Amount


class LimitReservations:
    """The units that are kept within one ordered list of requests."""

    def __init__(self, usage: Usage, capacities: Capacities) -> None:
        self._usage, self._capacities = usage, capacities
        self._holders: dict[str, list[tuple[PendingRequest, Amount]]] = {}

    def note(self, blocked: PendingRequest) -> None:
        """Keep one job's units of every limit that `blocked` names, if it waits for a limit and can ever have it."""
        if not isinstance(blocked.reason, LimitReached):
            return
        wanted = {blocked.reason.limit: blocked.reason.wanted} | dict(units(blocked.limits or ""))
        if all(amount <= self._capacities.of(name) for name, amount in wanted.items()):
            for name, amount in wanted.items():
                holders = self._holders.setdefault(name, [])
                # Holders come in priority order, and the largest need covers the others as they take turns.
                if not holders or amount > holders[-1][1]:
                    holders.append((blocked, amount))

    def obstacle(self, pending: PendingRequest, claim: Claim, replaces: Sequence[Claim]) -> LimitHeld | None:
        if not (self._holders and claim.limits):
            return None
        for account, amount in self._usage.growth(claim, replaces):
            for holder, kept in self._holders.get(account.name, []) if account.kind == "limit" else []:
                free = self._capacities.of(account.name) - self._usage.committed[account]
                if holder.request.priority > pending.request.priority and free - amount < kept:
                    return LimitHeld(account.name, free, holder.request.job)
        return None
