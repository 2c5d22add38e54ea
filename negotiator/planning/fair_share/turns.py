"""What a plan leaves for the next, so that what cannot be divided takes turns."""

from collections.abc import Sequence

from negotiator.planning.fair_share.division import Division
from negotiator.planning.state.pool_state import PoolState
from negotiator.planning.values.plan import Match
from negotiator.planning.values.reasons import BackingOff, LimitHeld, LimitReached, NeedsDraining
from negotiator.shares.carries import Carry, carried
from negotiator.shares.entitlements import Party, entitlements

_NOT_FOR_WANT_OF_A_SHARE = {LimitReached, LimitHeld, BackingOff}


def carries(division: Division, state: PoolState) -> dict[Party, Carry]:
    """Notes how far each party is below its share of what is now held. Only demand that a larger share would have
    met counts: a job that waits for a limit, say, earns its submitter nothing."""
    queues, held, shortfalls = division.queues, division.tree.held, {}
    if any(queue.is_unsatisfied for queue in queues.values()):
        # Without reservations, a larger share would not help a job that needs draining.
        ignored = _NOT_FOR_WANT_OF_A_SHARE | (set() if state.policy.reserving.enabled else {NeedsDraining})
        root = division.tree.tree({name: queue.unmet_demand(ignored) for name, queue in queues.items()})
        shortfalls = {party: share - held[party] for party, share in entitlements(root, root.held).items()}
    return carried(division.slot_class.history.carries, shortfalls, division.job_weights[1], state.snapshot.now)


def passed_over(division: Division, matches: Sequence[Match], state: PoolState) -> dict[Party, int]:
    """For each party that is left waiting, the grants that have gone to others since its last."""
    parties, before = state.usage.parties, division.slot_class.history.passed_over
    grants = sorted((grant for match in matches for grant in match.grants), key=lambda grant: grant.number)
    by_submitter = {grant.claim.submitter: len(grants) - number for number, grant in enumerate(grants, 1)}
    served: dict[Party, int] = {}
    for name, since in by_submitter.items():
        served.update((party, min(since, served.get(party, since))) for party in parties(name))
    waiting = (party for name, queue in division.queues.items() if queue.is_unsatisfied for party in parties(name))
    return {party: served.get(party, before.get(party, 0) + len(grants)) for party in waiting}
