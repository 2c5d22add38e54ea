"""Each promise, over generated pools. What the tests expect is worked out without the planner's help."""

import random
from collections import Counter
from dataclasses import replace
from fractions import Fraction

from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from negotiator.lab.model.machines import claimed, matches
from negotiator.matching.single.evaluate import evaluate
from negotiator.planning import planner
from negotiator.planning.values import reasons
from negotiator.planning.values.limits import units
from negotiator.planning.values.plan import Vacancy
from negotiator.planning.values.slots import read_slot
from negotiator.planning.values.wording import describe
from negotiator.shares.entitlements import Party
from tests.negotiator.matching.naive import NaiveTable
from tests.negotiator.planning.pools import WEIGHTS, Pool, busy_pools, slot_kinds, trees, users

# Shrinking a pool that has run for cycles takes minutes.
generated = settings(max_examples=80, phases=[Phase.generate])
static_kinds = slot_kinds.map(lambda kind: kind | {"partitionable": False})


def room(pool, plan):
    """What is left under every cap, counted from the running jobs."""
    left = {("limit", "lic"): pool.policy.capacities.of("lic"), ("limit", "db.one"): Fraction(3, 2)}
    left |= {("group", g.name): plan.quotas[g.name].subtree for g in pool.policy.groups if not g.accept_surplus}
    left |= {("user", name): s.ceiling for name, s in pool.snapshot.standings.items() if s.ceiling is not None}
    for tenant in pool.tenants():
        for cap, amount in charges(pool, tenant.job, tenant.slot).items():
            if cap in left:
                left[cap] -= amount
    return left


def charges(pool, job, slot):
    weight, tree = read_slot(slot, pool.policy.weighing).weight, pool.policy.groups
    result = {("group", group.name): weight for group in tree.lineage(tree.group_of(job.queue.submitter))}
    limits = units(job.ad.string("ConcurrencyLimits") or "")
    return result | {("user", job.queue.submitter): weight} | {("limit", name): n for name, n in limits.items()}


def could_start(pool, left, job, slot):
    return all(amount <= left.get(cap, amount) for cap, amount in charges(pool, job, slot).items())


def summary(plan):
    grants = [(g.request.job, g.slot.key, g.claim, g.handover, [v.key for v in g.victims]) for g in plan.grants]
    rejections = [(r.request.job, r.count, r.reason) for r in plan.rejections]
    return grants, rejections, plan.shares, plan.carries, plan.passed_over


@generated
@given(busy_pools(PREEMPTION_REQUIREMENTS=False, NEGOTIATOR_CONSIDER_PREEMPTION=False))
def test_no_slot_stays_idle_that_a_waiting_job_may_have(pool):
    pool.cycle()
    for _ in range(3):  # A schedd may pack leftovers with other jobs than were planned. A refill uses what that leaves.
        pool.wait(6)
        plan = pool.cycle()
    left = room(pool, plan)
    held_back = {each.request.kind for each in plan.rejections if isinstance(each.reason, reasons.LimitHeld)}

    for job in pool.idle:
        for machine in pool.machines.values():
            vacant = machine.vacant()
            if vacant and matches(job, vacant, pool.now):
                is_held_back = (job.queue, pool.idle.autocluster(job)) in held_back
                assert is_held_back or not could_start(pool, left, job, machine.cut(job, vacant, pool.policy.cutting))


@generated
@given(busy_pools(NEGOTIATOR_MATCH_TIMEOUT=600), st.lists(st.booleans(), min_size=3, max_size=6))
def test_caps_hold_for_running_jobs_however_the_collector_lags(pool, lags):
    for collector_lags in lags:
        plan = pool.cycle(collector_lags)
        assert min(room(pool, plan).values()) >= 0
        pool.wait(15)
        assert min(room(pool, plan).values()) >= 0


@generated
@given(
    trees(),
    st.dictionaries(users, st.tuples(st.integers(1, 30), st.sampled_from([1.0, 3.3, 1000.0, 1234.5])), min_size=1),
    st.integers(1, 40),
    st.sampled_from(WEIGHTS),
    st.booleans(),
)
def test_on_identical_slots_everyone_is_within_one_slot_of_an_exact_share(tree, demands, slots, weight, partitioned):
    # Under a cap that is no whole number of slots, the remainder cannot be held and flows on.
    tree = {knob: True if "ACCEPT_SURPLUS" in knob else value for knob, value in tree.items()}
    pool = Pool(**({"pslots": [slots]} if partitioned else {"static": slots}), SLOT_WEIGHT=f"Cpus * {weight}", **tree)
    for user, (jobs, factor) in demands.items():
        pool.set(user, PriorityFactor=factor)
        pool.submit(user, jobs)

    plan = pool.cycle()

    people = {party: share for party, share in plan.shares.items() if party.kind == "submitter"}
    usable = min(slots, sum(jobs for jobs, _ in demands.values())) * Fraction(weight)
    assert sum(share.entitlement for share in people.values()) == usable
    assert all(abs(share.granted - share.entitlement) < Fraction(weight) for share in plan.shares.values())
    for user in demands:
        assert pool.running()[user] * Fraction(weight) == people[Party("submitter", f"{user}@test")].granted


@generated
@given(busy_pools(static_kinds, NEGOTIATOR_CONSIDER_PREEMPTION=False))
def test_no_job_gets_what_a_more_urgent_one_of_its_submitter_could_use(pool):
    before = set(pool.tenants())
    plan = pool.cycle()
    left = room(pool, plan)

    for tenant in set(pool.tenants()) - before:
        refund = charges(pool, tenant.job, tenant.slot)
        without_it = {cap: amount + refund.get(cap, 0) for cap, amount in left.items()}
        held_back = {each.request.kind for each in plan.rejections if isinstance(each.reason, reasons.LimitHeld)}
        for job in pool.idle:
            same = job.queue == tenant.job.queue or (
                pool.policy.global_job_priorities and job.queue.submitter == tenant.job.queue.submitter
            )
            if same and job.order[0] < tenant.job.order[0] and (job.queue, pool.idle.autocluster(job)) not in held_back:
                assert not (matches(job, tenant.slot, pool.now) and could_start(pool, without_it, job, tenant.slot))


@generated
@given(busy_pools(static_kinds, GROUP_NAMES="", NEGOTIATOR_PRE_JOB_RANK="1e7 * (Cpus > 1) + Speed * 1e-3"))
def test_each_grant_takes_the_best_ranked_free_slot(pool):
    for name in pool.matchmaker.ledger.names():
        pool.matchmaker.ledger.assign(name, Ceiling=-1)
    free = {key: machine.vacant() for key, machine in pool.machines.items() if machine.vacant()}
    ranking = pool.policy.ranking

    def order(job, key):
        values = [
            (evaluate(ranking.pre_job, free[key], job), float("-inf")),
            (evaluate("MY.Rank", job, free[key]), 0),
            (evaluate(ranking.post_job, free[key], job), float("-inf")),
        ]
        return tuple(-(unusable if value is None else value) for value, unusable in values), key

    for grant in pool.cycle().grants:
        both = "MY.Requirements && TARGET.Requirements"
        candidates = sorted(order(grant.job, key) for key in free if evaluate(both, grant.job, free[key]) is True)
        if grant.victims:
            outranks = not candidates or tuple(-rank for rank in grant.ranks[:3]) < candidates[0][0]
            assert outranks or grant.claim.limits, "only a victim's limit units can justify a worse slot"
        else:
            assert grant.slot.key == candidates[0][1]
            del free[grant.slot.key]


@generated
@given(busy_pools(), st.integers(1, 3), st.booleans())
def test_a_pairing_that_was_refused_is_not_tried_again_until_its_back_off_ends(pool, cpus, partitionable):
    pool.add_slots(cpus=cpus, partitionable=partitionable, Start='State =!= "Claimed"', Speed="9")
    refusing = list(pool.machines)[-1]
    tried = Counter()

    for _ in range(6):
        tried.update({match.request.kind for match in pool.cycle().matches if match.slot.key == refusing})
        pool.wait(20)

    assert max(tried.values(), default=0) <= 3, "a refusal that the ads do not prove counts at the third time"


@generated
@given(busy_pools(PRIORITY_HALFLIFE=1e12, ALLOW_PSLOT_PREEMPTION=True))
def test_evictions_need_the_policy_and_die_down(pool):
    pool.wait(10**5)
    for job in pool.idle:
        job.seconds = 10**9
    allowed = pool.policy.preemption.requirements == "True"
    per_cycle = []

    for _ in range(10):
        before = pool.evictions
        running = {tenant.slot.string("Name"): claimed(tenant, "Busy") for tenant in pool.tenants()}
        for grant in pool.cycle().grants:
            for victim in (running[slot.key.name] for slot in grant.victims):
                rank, current = evaluate("MY.Rank", victim, grant.job), victim.number("CurrentRank")
                assert rank > current or (allowed and rank == current and grant.ranks.vacancy < Vacancy.RANK_PREEMPTION)
        per_cycle.append(pool.evictions - before)
        pool.wait(60)

    assert per_cycle[-3:] == [0, 0, 0]


@generated
@given(busy_pools())
def test_every_job_is_granted_or_has_a_reason(pool):
    plan = pool.cycle()

    accounted = Counter(grant.request for grant in plan.grants)
    accounted.update({rejection.request: rejection.count for rejection in plan.rejections})
    assert accounted == {request: request.count for request in pool.snapshot.requests}
    assert all(any(map(str.isdigit, describe(rejection.reason))) for rejection in plan.rejections)


@generated
@given(busy_pools(), st.integers())
def test_the_order_of_ads_does_not_change_the_plan(pool, seed):
    plan, snapshot = pool.cycle(), pool.snapshot

    def shuffled(items):
        return random.Random(seed).sample(list(items), len(items))

    other = replace(
        snapshot,
        slots=shuffled(snapshot.slots),
        requests=shuffled(snapshot.requests),
        standings=dict(shuffled(snapshot.standings.items())),
    )
    assert summary(planner.plan(other, pool.policy)) == summary(plan)


@settings(generated, max_examples=30)
@given(busy_pools())
def test_the_naive_matcher_leads_to_the_same_plan(pool):
    plan = pool.cycle()

    assert summary(planner.plan(pool.snapshot, pool.policy, NaiveTable)) == summary(plan)
