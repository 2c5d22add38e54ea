"""How much of a partitionable slot each match lets its schedd take.

The schedd, not the plan, picks the jobs for the leftovers. A bound that only protects shares may be rough about their
sizes, because later plans make up for that. A bound that protects a ceiling or a quota must hold whichever jobs the
schedd picks.
"""

from collections.abc import Mapping

from negotiator.planning.fair_share.queues import SubmitterQueue
from negotiator.planning.state.pool_state import PoolState
from negotiator.planning.values.plan import CLAIMS, Bound, Match
from negotiator.planning.values.slots import Resources


class Bounds:
    def __init__(self, queues: Mapping[str, SubmitterQueue], state: PoolState) -> None:
        self._queues, self._state = queues, state
        self._usage = state.usage.copy()
        """With all that the rough bounds so far could let schedds take."""
        self._left: dict[int, Resources] = {}
        self._waiting = {name for name, queue in queues.items() if queue.is_unsatisfied}

    def bounded(self, match: Match) -> Match:
        first, row = match.grants[0], match.grants[0].placement.row
        if first.placement.size is None:
            return match
        pslot, sizes = self._state.pslots.at[row], [grant.placement.size or {} for grant in match.grants]
        before = self._left.get(row) or pslot.advertised
        taken = {name: sum(size[name] for size in sizes) for name in before}
        leaves = self._left[row] = {name: max(0, amount - taken[name]) for name, amount in before.items()}
        others_wait = len(self._waiting) > (first.claim.submitter in self._waiting)
        bound = Bound(leaves.get("cpus", 0), is_counted=others_wait) if len(match.grants) > 1 else None
        match = match._replace(bound=bound, leaves=leaves)
        if not (match.is_restricted and self._could_break_a_cap(match)):
            return match
        counted = {name: taken[name] for name in self._state.pslots.weighed_resources(row)}
        if not match.bound:
            return match._replace(widest=counted)
        if most := self._exactly(match, counted):
            return match._replace(bound=match.bound._replace(most=most), widest=counted)
        self._left[row] = before
        return self.bounded(match._replace(grants=match.grants[:1]))

    def _exactly(self, match: Match, taken: Resources) -> Resources | None:
        """Leaves room for the widest job to come last. None if the schedd must be given one claim at a time."""
        row, pslots = match.grants[0].placement.row, self._state.pslots
        if not taken:
            return {CLAIMS: len(match.grants) - 1}
        sizes = {tuple(size[name] for name in taken) for size in self._waiting_sizes(match)}
        if len(sizes) > 1 and pslots.heaviest(row) is None:
            return None
        most = {name: taken[name] - max(size[at] for size in sizes) for at, name in enumerate(taken)}
        return most if min(most.values()) > 0 else None

    def _could_break_a_cap(self, match: Match) -> bool:
        """If not, all that the schedd could take is counted against the caps of the matches that follow."""
        first, pslots = match.grants[0], self._state.pslots
        weightless = first.claim._replace(weight=0, limits="")
        autoregroup = any(grant.autoregroup for grant in match.grants)
        if not self._usage.is_capped(weightless, autoregroup):
            return False
        most = pslots.heaviest(first.placement.row)
        if most is None:
            return True
        spare = weightless._replace(weight=max(0, most - sum(grant.claim.weight for grant in match.grants)))
        if self._usage.obstacle(spare, autoregroup=autoregroup):
            return True
        self._usage.commit(spare)
        return False

    def _waiting_sizes(self, match: Match) -> list[Resources]:
        """What each job of the queue would take from the slot's leftovers."""
        row, queue, pslots = match.grants[0].placement.row, match.request.queue, self._state.pslots
        sizes = [
            pslots.slot_size(row, pending.job, pending.needs, pslots.at[row].advertised)
            for pending in self._queues[queue.submitter].requests
            if pending.request.queue == queue and not pending.limits and pending.matching.mask[row]
        ]
        return [size for size in (*sizes, *(grant.placement.size for grant in match.grants)) if size]
