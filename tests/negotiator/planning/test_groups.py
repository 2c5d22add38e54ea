import pytest

from negotiator.planning.values import reasons
from tests.negotiator.planning.pools import VCS, Pool, groups, reason

SINGLE, LIST = "group_vcs.single.u", "Group_VCS.List.u"
SURPLUS = {"GROUP_ACCEPT_SURPLUS": True}


def dynamic(fractions, **knobs):
    knobs = groups({f"g{n}": fraction for n, fraction in enumerate(fractions)}, "DYNAMIC_", **knobs)
    return knobs, [f"g{n}.u" for n in range(len(fractions))]


@pytest.mark.parametrize(
    ("slots", "fractions", "knobs", "expected"),
    [
        (5, [0.16] * 6, SURPLUS, [1] * 5),
        (10, [0.25] * 4, SURPLUS, [3, 3, 2, 2]),
        (10, [0.25] * 4, {}, [2, 2, 2, 2]),
        (10, [0.7, 0.3], {}, [7, 3]),
        (10, [0.9, 0.9], {}, [5, 5]),
        (10, [0.5, 0.5], {"SLOT_WEIGHT": "Cpus * 0.1"}, [5, 5]),
        (10, [0.5, 0.5], {"SLOT_WEIGHT": "Cpus * 0.25"}, [5, 5]),
    ],
)
def test_dynamic_quotas_lose_no_fraction(slots, fractions, knobs, expected):
    knobs, users = dynamic(fractions, **knobs)

    assert Pool(static=slots, **knobs).users(users).run(1).counts() == expected


def test_groups_take_turns_at_the_remainder():
    knobs, users = dynamic([0.25] * 4, **SURPLUS)

    assert set(Pool(static=10, CLAIM_WORKLIFE=0, **knobs).users(users, 99, seconds=50).run(8).finished.values()) == {20}


def test_a_hard_quota_below_one_slot_says_so():
    knobs, users = dynamic([0.95, 0.05])
    pool = Pool(static=10, **knobs).users(users[1:])

    assert reason(pool.cycle()) == reasons.QuotaReached("g1", held=0, wanted=1, quota=0.5)


@pytest.mark.parametrize("knobs", [{}, {"NEGOTIATOR_ALLOW_QUOTA_OVERSUBSCRIPTION": False}])
@pytest.mark.parametrize("shape", [{"static": 20}, {"pslots": [20]}, {"static": 13}])
def test_a_parents_quota_is_counted_once(shape, knobs):
    assert Pool(**shape, **VCS, **knobs).users([SINGLE, LIST], 100).run(1).running() == {SINGLE: 8, LIST: 5}


@pytest.mark.parametrize("shape", [{"static": 20}, {"pslots": [20]}])
def test_without_preemption_the_newcomer_is_first_in_line(shape):
    pool = Pool(**shape, **VCS, CLAIM_WORKLIFE=0).users([SINGLE], 5, seconds=200).users([SINGLE], 100).run(1)

    plan = pool.users([LIST], 100).cycle()
    assert (pool.running(), pool.evictions) == ({SINGLE: 13}, 0)
    assert {each.reason for each in plan.rejections} == {reasons.QuotaReached("GROUP_VCS", 13, 1, 13)}

    assert pool.run(5).running() == {SINGLE: 8, LIST: 5}


def test_a_quota_on_a_partitionable_slot_charges_the_piece():
    quotas = {"a": 4, "b": 28}

    assert Pool(pslots=[32], **groups(quotas, **SURPLUS)).users(["a.u"], 2).run(1).running() == {"a.u": 2}
    assert Pool(pslots=[32], **groups(quotas)).users(["a.u"], 100).run(3).running() == {"a.u": 4}


def test_a_wide_job_does_not_pass_its_quota():
    pool = Pool(pslots=[10], **groups({"g": 4, "h": 6})).users(["g.a"], 1, RequestCpus="8").users(["h.b"], 6)

    assert reason(pool.cycle()) == reasons.QuotaReached("g", 0, 8, 4)
    assert pool.running() == {"h.b": 6}


def test_the_root_does_not_count_the_pool_twice():
    pool = Pool(static=100, **groups({"a": 60, "b": 40}, **SURPLUS)).users(["a.u", "b.u"], 200)

    assert pool.run(1).running() == {"a.u": 60, "b.u": 40}


def test_demand_is_measured_in_weight():
    pool = Pool(**groups({"a": 0.5, "b": 0.5}, "DYNAMIC_", **SURPLUS)).users(["a.u"], 8, RequestCpus="8")
    pool.add_slots(8, cpus=8)

    assert pool.run(1).running() == {"a.u": 8}


def test_usage_returns_to_zero_between_rounds():
    pool = Pool(static=10, CLAIM_WORKLIFE=0, **groups({"a": 10, "a.x": 5}))
    for _ in range(10):
        pool.users(["a.x.u"], 5, seconds=10).run(2)
        assert [pool.matchmaker.ledger.number(name, "HierWeightedResourcesUsed") for name in ("a", "a.x")] == [0, 0]

    assert pool.finished == {"a.x.u": 50}


def test_surplus_goes_to_siblings_before_cousins():
    pool = Pool(static=20, **groups({"a": 10, "a.x": 5, "a.y": 5, "b": 10}, **SURPLUS)).users(["a.x.u", "b.u"])

    assert pool.run(1).running() == {"a.x.u": 10, "b.u": 10}


def test_groups_without_quota_share_only_what_is_left():
    pool = Pool(static=10, **groups({"a": 10, "b": 0, "c": 0}, **SURPLUS)).users(["b.u", "c.u"]).users(["a.u"], 6)

    assert pool.run(1).running() == {"a.u": 6, "b.u": 2, "c.u": 2}


def test_ungrouped_users_get_what_no_quota_claims():
    pool = Pool(static=10, **groups({"a": 7})).users(["a.u", "v", "unknown.w"])

    assert pool.run(1).counts() == [7, 2, 1]


def test_autoregroup_shares_the_rest_with_the_ungrouped():
    pool = Pool(static=12, **groups({"a": 2, "b": 10}, GROUP_AUTOREGROUP_a=True)).users(["a.u", "v"])

    plan = pool.cycle()

    assert pool.running() == {"a.u": 6, "v": 6}
    outside = [grant.job for grant in plan.grants if grant.autoregroup]
    assert [job.string("SubmitterNegotiatingGroup") for job in outside] == ["<none>"] * 4


@pytest.mark.parametrize(
    ("knobs", "expected"),
    [
        ({}, {"a.u": 5, "b.u": 5}),
        ({"GROUP_SORT_EXPR": 'ifThenElse(AccountingGroup == "b", 1, 2)'}, {"a.u": 2, "b.u": 8}),
        ({"GROUP_SORT_EXPR": "NoSuchAttribute"}, {"a.u": 5, "b.u": 5}),
    ],
)
def test_oversubscribed_quotas_are_served_in_sort_order(knobs, expected):
    assert Pool(static=10, **groups({"a": 8, "b": 8}), **knobs).users(["a.u", "b.u"]).run(1).running() == expected


@pytest.mark.parametrize(("oversubscribe", "expected"), [(True, 8), (False, 5)])
def test_static_quotas_are_scaled_to_fit_unless_oversubscribed(oversubscribe, expected):
    pool = Pool(static=10, **groups({"a": 8, "b": 8}), NEGOTIATOR_ALLOW_QUOTA_OVERSUBSCRIPTION=oversubscribe)

    assert pool.users(["a.u"]).run(1).running() == {"a.u": expected}


def test_the_pool_size_constraint_shrinks_dynamic_quotas():
    pool = Pool(static=10, **groups({"a": 0.5}, "DYNAMIC_"), NEGOTIATOR_SLOT_POOLSIZE_CONSTRAINT="SlotID <= 4")

    assert pool.users(["a.u"]).run(1).running() == {"a.u": 2}


def test_a_group_factor_is_its_submitters_first_factor():
    pool = Pool(static=1, **groups({"a": 1}), GROUP_PRIO_FACTOR_a=7).users(["a.u"]).run(1)

    assert pool.snapshot.standings["a.u@test"].priority == 3.5
