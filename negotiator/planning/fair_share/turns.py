"""What a plan leaves for the next, so that what cannot be divided takes turns."""

from collections.abc import Mapping, Sequence

from negotiator.planning.fair_share.filling import RoundCaps
from negotiator.planning.fair_share.queues import SubmitterQueue
from negotiator.planning.placement.search import Ground
from negotiator.planning.values.plan import Grant
from negotiator.shares.amounts import Amount
from negotiator.shares.entitlements import Party, entitlements


def shortfalls(ground: Ground, queues: Mapping[str, SubmitterQueue], round_caps: RoundCaps) -> dict[Party, Amount]:
    """How far each party is below its share of what is now held, among those whom only others' shares keep waiting."""
    if not queues:
        return {}
    tree = ground.tree.tree({name: queue.unmet_demand for name, queue in queues.items()}, round_caps)
    fair = entitlements(tree, ground.usage.held[tree.party])
    return {party: share - ground.usage.held[party] for party, share in fair.items()}


def passed_over(ground: Ground, queues: Mapping[str, SubmitterQueue], grants: Sequence[Grant]) -> dict[Party, int]:
    """For each party that is left waiting, the grants that have gone to others since its last."""
    parties, before = ground.usage.parties, ground.snapshot.passed_over
    by_submitter = {grant.claim.submitter: len(grants) - number for number, grant in enumerate(grants, 1)}
    served: dict[Party, int] = {}
    for name, since in by_submitter.items():
        served.update((party, min(since, served.get(party, since))) for party in parties(name))
    waiting = (party for name, queue in queues.items() if queue.is_unsatisfied for party in parties(name))
    return {party: served.get(party, before.get(party, 0) + len(grants)) for party in waiting}
