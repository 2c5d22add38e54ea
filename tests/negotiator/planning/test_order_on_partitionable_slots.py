"""Rank order and priority order where grants cut slots down, against a search that looks at every slot each time."""

import math

from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from negotiator.matching.single.evaluate import evaluate, is_match
from protocol.ad import Ad
from tests.negotiator.planning.pools import Pool, job_kinds, slot_kinds

generated = settings(max_examples=80, phases=[Phase.generate])
RANKS = ["Cpus", "-100000 * Cpus - Memory", "Memory / 1024 + Speed", "Cpus > 2"]


@st.composite
def uncapped_pools(draw):
    pool = Pool(NEGOTIATOR_PRE_JOB_RANK=draw(st.sampled_from(RANKS)), NEGOTIATOR_CONSIDER_PREEMPTION=False)
    for kind in draw(st.lists(slot_kinds, min_size=1, max_size=3)):
        pool.add_slots(**kind | {"partitionable": True})
    for kind in draw(st.lists(job_kinds, min_size=1, max_size=5)):
        pool.submit(**kind | {"ConcurrencyLimits": "undefined"})
    return pool


def moments(pool):
    """Each grant in the order it was made, with every slot's ad as the earlier grants left it."""
    plan = pool.cycle()
    ads = {slot.key: slot.ad for slot in pool.snapshot.slots}
    left = {request: request.count for request in pool.snapshot.requests}
    for grant in sorted(plan.grants, key=lambda grant: grant.number):
        yield grant, ads, left
        ad, job = ads[grant.slot.key], grant.request.ad
        cut = {name: ad.integer(name) - job.integer(f"Request{name}") for name in ("Cpus", "Memory")}
        ads[grant.slot.key] = ad.updated(Ad.of(cut))
        left[grant.request] -= 1


def ranks(pool, job, ad):
    ranking = pool.policy.ranking
    values = evaluate(ranking.pre_job, ad, job), evaluate("MY.Rank", job, ad), evaluate(ranking.post_job, ad, job)
    return tuple(
        worst if value is None else value for value, worst in zip(values, (-math.inf, 0, -math.inf), strict=True)
    )


@generated
@given(uncapped_pools())
def test_each_grant_takes_the_slot_that_ranks_best_as_earlier_grants_left_it(pool):
    for grant, ads, _ in moments(pool):
        matching = {key: ranks(pool, grant.job, ad) for key, ad in ads.items() if is_match(grant.job, ad, pool.now)}
        assert matching[grant.slot.key] == max(matching.values())


@generated
@given(uncapped_pools())
def test_no_job_is_granted_while_a_more_urgent_one_of_its_queue_fits_anywhere(pool):
    for grant, ads, left in moments(pool):
        for request, count in left.items():
            if count and request.queue == grant.request.queue and request.priority > grant.request.priority:
                assert not any(is_match(request.ad, ad, pool.now) for ad in ads.values())
