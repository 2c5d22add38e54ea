from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from negotiator.accounting import admin
from negotiator.accounting.ledger import AccountingRules, Holding, Ledger, Standing
from negotiator.accounting.table import Changes
from negotiator.shares.groups import Group, GroupTree

T0 = 1_000_000
TREE = GroupTree([Group("Physics"), Group("Physics.hep"), Group("bio")])


def new_ledger(**rules):
    ledger = Ledger(AccountingRules(**{"half_life": 100, "groups": TREE, **rules}))
    ledger.decay(T0)
    return ledger


def slots(submitter, count, weight=1):
    return [Holding(f"{submitter}{n}@<10.0.0.1:1>", submitter, Fraction(weight)) for n in range(count)]


def test_a_newcomer_has_the_best_priority_and_no_bounds():
    assert new_ledger().standing("ann@x") == Standing(500.0, None, None, 1000)


def test_a_half_life_takes_the_priority_half_way_to_the_usage():
    ledger = new_ledger()
    ledger.recount(slots("ann@x", 5, weight=2), T0)

    ledger.decay(T0 + 100)

    assert ledger.standing("ann@x").priority == 1000 * (0.5 + 10) / 2
    assert ledger.number("ann@x", "AccumulatedUsage") == 500
    assert ledger.number("ann@x", "WeightedAccumulatedUsage") == 1000
    assert ledger.number("ann@x", "BeginUsageTime") == ledger.number("ann@x", "LastUsageTime") == T0 + 100


def test_an_idle_submitter_returns_to_the_best_priority():
    ledger = new_ledger()
    admin.set_value(ledger, "ann@x", "Priority", 64.0)
    ledger.decay(T0 + 200)
    assert ledger.standing("ann@x").priority == 16_000
    ledger.decay(T0 + 5000)
    assert ledger.standing("ann@x").priority == 500


def test_a_match_is_charged_from_the_moment_it_was_made():
    ledger = new_ledger()
    ledger.charge(slots("ann@x", 1, weight=4)[0], T0 + 75)
    ledger.decay(T0 + 100)
    assert ledger.number("ann@x", "WeightedAccumulatedUsage") == 4 * 25


def test_usage_that_ended_is_charged_until_the_recount_that_missed_it():
    ledger = new_ledger()
    ledger.recount(slots("ann@x", 2), T0)
    ledger.recount([], T0 + 30)
    ledger.decay(T0 + 100)
    assert ledger.number("ann@x", "AccumulatedUsage") == 60


def test_a_clock_that_goes_back_charges_nothing_and_time_then_counts_again():
    ledger = new_ledger()
    ledger.recount(slots("ann@x", 1), T0)
    ledger.charge(Holding("other@", "ann@x", Fraction(1)), T0 - 5000)
    ledger.decay(T0 - 5000)
    assert ledger.standing("ann@x").priority == 500

    ledger.decay(T0 - 4990)
    assert ledger.number("ann@x", "AccumulatedUsage") == 20


def test_a_group_counts_its_own_submitters_and_its_subtree_apart():
    ledger = new_ledger()
    ledger.recount(slots("physics.HEP.ann@x", 3) + slots("physics.bob@x", 2) + slots("cy@x", 1), T0)

    own = {name: ledger.number(name, "ResourcesUsed") for name in ("Physics", "Physics.hep", "<none>", "bio")}
    subtree = {name: ledger.number(name, "HierWeightedResourcesUsed") for name in own}

    assert own == {"Physics": 2, "Physics.hep": 3, "<none>": 1, "bio": 0}
    assert subtree == {"Physics": 5, "Physics.hep": 3, "<none>": 1, "bio": 0}


@pytest.mark.parametrize(
    ("name", "factor"),
    [("ann@home", 1e3), ("ann@away", 1e7), ("bio.ann@away", 7), ("bio", 7), ("nice-user.ann@home", 1e10)],
)
def test_the_first_factor_is_nice_else_the_groups_else_remote_else_the_default(name, factor):
    assert new_ledger(local_domain="home", group_factors={"bio": 7}).factor(name) == factor


def test_a_factor_stays_as_first_seen():
    ledger = new_ledger()
    ledger.enrol(["ann@x"])
    ledger.reconfigure(AccountingRules(default_factor=5))
    assert (ledger.factor("ann@x"), ledger.factor("bob@x")) == (1000, 5)


def test_a_recount_of_an_unchanged_pool_changes_no_record():
    ledger = new_ledger()
    ledger.recount(slots("bio.ann@x", 50), T0)
    ledger.table.changes = Changes()
    ledger.recount(slots("bio.ann@x", 50), T0 + 9)
    assert not ledger.table.changes


def test_a_holding_keeps_its_start_time_until_the_slot_changes_hands():
    ledger = new_ledger()
    ledger.recount([Holding("s@", "ann@x", Fraction(1))], T0)
    ledger.recount([Holding("s@", "ann@x", Fraction(2))], T0 + 5)
    assert ledger.holdings.of("ann@x") == [("s@", T0)]
    ledger.recount([Holding("s@", "bob@x", Fraction(2))], T0 + 9)
    assert (ledger.holdings.of("ann@x"), ledger.holdings.of("bob@x")) == ([], [("s@", T0 + 9)])


def test_a_name_with_a_blank_is_charged_to_its_group_and_gets_no_record():
    ledger = new_ledger()
    ledger.recount(slots("bio.my name@x", 2), T0)
    assert ledger.number("bio", "ResourcesUsed") == 2
    assert set(ledger.names()) == {group.name for group in TREE}
    assert not ledger.table.names("Resource.")


holdings = st.lists(
    st.builds(
        Holding,
        st.sampled_from(["s1@", "s2@", "s3@"]),
        st.sampled_from(["ann@x", "bio.bob@x", "physics.hep.cy@x", "bio"]),
        st.sampled_from([Fraction(1), Fraction(1, 4), Fraction(8)]),
    ),
    max_size=8,
)


@settings(max_examples=50)
@given(holdings)
def test_charging_one_by_one_equals_a_recount_and_leaves_nothing_behind(held):
    charged, recounted = new_ledger(), new_ledger()
    for holding in held:
        charged.charge(holding, T0 + 3)
    recounted.recount(held, T0 + 3)
    assert charged.table.records == recounted.table.records

    charged.recount([], T0 + 3)
    assert not charged.table.names("Resource.")
    for attribute in ("ResourcesUsed", "WeightedResourcesUsed", "HierWeightedResourcesUsed"):
        assert {charged.number(name, attribute) for name in charged.names()} == {0}


@pytest.mark.parametrize(
    ("attribute", "value", "leased"),
    [
        ("Ceiling", 4, Standing(500, None, 4, 1000)),
        ("Floor", 4, Standing(500, 4, None, 1000)),
        ("PriorityFactor", 4.0, Standing(2, None, None, 4)),
    ],
)
def test_a_lease_holds_until_it_expires_or_is_cancelled(attribute, value, leased):
    ledger = new_ledger()
    before = ledger.standing("ann@x")
    admin.start_lease(ledger, "ann@x", attribute, value, 60, T0)
    with pytest.raises(admin.RefusedChange, match="already in effect"):
        admin.start_lease(ledger, "ann@x", attribute, value, 60, T0 + 59)
    assert ledger.standing("ann@x") == leased

    ledger.expire_leases(T0 + 60)
    assert ledger.standing("ann@x") == before
    with pytest.raises(admin.RefusedChange, match="lease in effect"):
        admin.cancel_lease(ledger, "ann@x", attribute)

    admin.start_lease(ledger, "ann@x", attribute, value, 60, T0 + 61)
    admin.cancel_lease(ledger, "ann@x", attribute)
    assert ledger.standing("ann@x") == before


@pytest.mark.parametrize(
    ("name", "value"), [("a b@x", 1.0), ("a\n103@x", 1.0), ("", 1.0), ("a@x", float("nan")), ("a@x", float("inf"))]
)
def test_a_change_with_an_odd_name_or_value_is_refused(name, value):
    ledger = new_ledger()
    ledger.table.changes = Changes()
    with pytest.raises(admin.RefusedChange):
        admin.set_value(ledger, name, "Priority", value)
    assert not ledger.table.changes
