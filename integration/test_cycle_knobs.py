"""The knobs of the cycle whose effect only a live pool shows."""

import pytest

from integration.administration import records
from integration.steering import (
    BRISK,
    assert_settles_at,
    borrowed,
    busy_slots,
    matches_by_cycle,
    rejection,
    set_knobs,
    together,
)
from negotiator.lab.layout import static

SLOTS = """
RANK = TARGET.Favoured =?= true
MAXJOBRETIREMENTTIME = TARGET.Retirement ?: 0
START = TARGET.Colour =!= "ugly" && TARGET.Shade_1 =!= "ugly" && TARGET.Shape =!= "ugly"
"""
FAVOURED = {"My.Favoured": True}


@pytest.fixture(scope="module")
def shared_pool(make_shared_pool, release):
    return make_shared_pool(release, slots=[static(3)], config=BRISK + SLOTS)


@pytest.fixture
def pool(shared_pool):
    with borrowed(shared_pool):
        yield shared_pool


def test_a_false_constraint_pauses_the_pool_and_the_others_choose_slots_submitters_and_jobs(pool):
    constraints = {
        "NEGOTIATOR_SLOT_CONSTRAINT": "SlotID > 1",
        "NEGOTIATOR_SUBMITTER_CONSTRAINT": 'Name != "barred@test"',
        "NEGOTIATOR_JOB_CONSTRAINT": "Ripe =?= true",
    }
    set_knobs(pool, "NEGOTIATOR_SLOT_CONSTRAINT = False")
    since = len(pool.log())
    pool.submit("barred", **{"My.Ripe": True})
    pool.submit("abe")
    pool.submit("ann", 3, **{"My.Ripe": True})
    pool.wait_for_submitters()

    for pausing in constraints:
        set_knobs(pool, "\n".join(f"{knob} = {knob != pausing}" for knob in constraints))
        pool.wait_for_cycles()
    assert matches_by_cycle(pool, since) == []

    set_knobs(pool, "\n".join(f"{knob} = {text}" for knob, text in constraints.items()))
    assert_settles_at(pool, {"ann": 2})
    assert {slot["SlotID"] for slot in busy_slots(pool, 2, "SlotID")} == {2, 3}


def test_without_preemption_claimed_slots_still_cost_their_weight_and_limits(pool):
    set_knobs(
        pool,
        "NEGOTIATOR_CONSIDER_PREEMPTION = false\nLICENCE_LIMIT = 2\n"
        "FORCE_NEGOTIATOR_SLOT_WEIGHT = true\nSLOT_WEIGHT = Memory / 256",
    )
    pool.submit("bea", 2, concurrency_limits="licence")
    busy_slots(pool, 2)

    limited = pool.submit("cy", concurrency_limits="licence")
    assert rejection(pool, limited).startswith("concurrency limit licence reached: 2 of 2")
    pool.submit("dee", 2, **FAVOURED)

    assert_settles_at(pool, {"bea": 2, "dee": 1})
    assert records(pool, "WeightedResourcesUsed")["bea@test"] == ["8.0"]


def test_a_slots_rank_preempts_at_once_but_a_retiring_job_only_with_early_preemption(pool):
    with together(pool):
        pool.submit("retiring", 2, **{"My.Retirement": 3600})
        pool.submit("plain")
    busy_slots(pool, 3)

    pool.submit("favoured", 2, **FAVOURED)
    assert_settles_at(pool, {"retiring": 2, "favoured": 1})

    set_knobs(pool, "NEGOTIATOR_CONSIDER_EARLY_PREEMPTION = true")
    retiring = pool.wait_for(
        lambda: pool.ads("Machine", "PreemptingAccountingGroup", constraint='Activity == "Retiring"')
    )
    assert retiring == [{"PreemptingAccountingGroup": "favoured@test"}]
    assert_settles_at(pool, {"retiring": 2, "favoured": 1})


def test_a_group_prefix_puts_a_domain_under_a_groups_quota(pool):
    set_knobs(
        pool,
        "NEGOTIATOR_CLASSAD_USER_MAP_NAMES = GROUP_PREFIX\nCLASSAD_USER_MAPDATA_GROUP_PREFIX = * test campus\n"
        "GROUP_NAMES = campus\nGROUP_QUOTA_campus = 2",
    )

    cluster = pool.submit("eve", 3)

    busy_slots(pool, 2)
    assert_settles_at(pool, {"eve": 2})
    assert rejection(pool, cluster).startswith("group quota of campus reached")
    assert records(pool, "ResourcesUsed")["campus.eve@test"] == ["2"]


def test_the_claimed_slot_tells_whether_its_job_was_regrouped(pool):
    set_knobs(pool, "GROUP_NAMES = physics\nGROUP_QUOTA_physics = 1\nGROUP_AUTOREGROUP = true")

    pool.submit("physics.fay", 3)

    slots = busy_slots(pool, 3, "RemoteGroup", "RemoteNegotiatingGroup")
    assert sorted(slot["RemoteNegotiatingGroup"] for slot in slots) == ["<none>", "<none>", "physics"]
    assert {slot["RemoteGroup"] for slot in slots} == {"physics"}


def test_a_limit_expression_is_evaluated_for_each_slot(pool):
    set_knobs(pool, "SWITCH0_LIMIT = 1\nSWITCH1_LIMIT = 1")
    since = len(pool.log())

    cluster = pool.submit("gus", 3, concurrency_limits_expr='strcat("switch", TARGET.SlotID % 2)')

    assert sorted(slot["ConcurrencyLimits"] for slot in busy_slots(pool, 2, "ConcurrencyLimits")) == [
        "switch0",
        "switch1",
    ]
    assert_settles_at(pool, {"gus": 2})
    assert rejection(pool, cluster).startswith("concurrency limit switch1 reached")
    assert matches_by_cycle(pool, since) == [{"gus": 2}]


def test_a_suspended_job_costs_nothing_if_the_pool_says_so(pool):
    cluster = pool.submit("hal", 2)
    busy_slots(pool, 2)
    pool.run("condor_suspend", f"{cluster}.0")
    busy_slots(pool, 1)
    pool.wait_for_cycles()
    assert records(pool, "WeightedResourcesUsed")["hal@test"] == ["2.0"]

    set_knobs(pool, "NEGOTIATOR_DISCOUNT_SUSPENDED_RESOURCES = true")

    pool.wait_for(lambda: records(pool, "WeightedResourcesUsed")["hal@test"] == ["1.0"], "the discount")
    pool.run("condor_continue", f"{cluster}.0")


def test_requests_can_be_fetched_one_at_a_time(pool):
    since = len(pool.log())
    with together(pool, "NEGOTIATOR_RESOURCE_REQUEST_LIST_SIZE = 1"):
        pool.submit("ida", requirements="false")
        pool.submit("ida", 2, request_memory=17)
        pool.submit("ida", request_memory=18)

    assert_settles_at(pool, {"ida": 3})
    assert sum(cycle["ida"] for cycle in matches_by_cycle(pool, since)) == 3


def test_a_runnable_job_is_found_behind_45_different_unmatchable_ones(pool):
    since = len(pool.log())
    with together(pool):
        hopeless = pool.submit("jo", 45, request_memory="5000 + $(ProcId)")
        pool.submit("jo")

    pool.wait_for_running({"jo": 1})
    assert (
        len({job["AutoClusterId"] for job in pool.jobs("AutoClusterId", constraint=f"ClusterId == {hopeless}")}) == 45
    )
    assert pool.log()[since:].partition("Negotiating with jo@")[2].partition(" Matched ")[0].count("Finished Neg") <= 2


def test_removed_attributes_do_not_split_autoclusters(make_pool, release):
    config = "NEGOTIATOR.REMOVE_SIGNIFICANT_ATTRIBUTES = colour\nREMOVE_SIGNIFICANT_ATTRIBUTES_REGEX = ^shade_[0-9]"
    pool = make_pool(release, slots=[static(1)], config=BRISK + SLOTS + config)

    pool.submit("ann", 2, **{"My.Colour": "$(ProcId)", "My.Shade_1": "$(ProcId)", "My.Shape": 1})

    pool.wait_for_running({"ann": 1})
    (waiting,) = pool.jobs("AutoClusterAttrs", constraint="JobStatus == 1")
    assert {"Colour", "Shade_1", "Shape"} & set(waiting["AutoClusterAttrs"].split(",")) == {"Shape"}


def test_without_match_passwords_a_slot_that_shuts_down_soon_gets_no_job(make_pool, release):
    config = """
        SEC_ENABLE_MATCH_PASSWORD_AUTHENTICATION = false
        STARTD2.DAEMON_SHUTDOWN = time() > DaemonStartTime + 3000
        NEGOTIATOR_TRIM_SHUTDOWN_THRESHOLD = 3600
    """
    pool = make_pool(release, slots=[static(1), static(1, startd=2)], config=BRISK + config)

    pool.submit("ann", 2)

    assert_settles_at(pool, {"ann": 1})
    assert busy_slots(pool, 1) == [{"Name": "slot1@node1@localhost"}]
    set_knobs(pool, "NEGOTIATOR_TRIM_SHUTDOWN_THRESHOLD = 60")
    pool.wait_for_running({"ann": 2})


def test_the_schedds_throttle_does_not_keep_a_group_from_its_quota(make_pool, newest):
    config = "GROUP_NAMES = big, small\nGROUP_QUOTA_big = 24\nGROUP_QUOTA_small = 6\nGROUP_ACCEPT_SURPLUS = true"
    pool = make_pool(newest, slots=[static(30)], config=config, hold_negotiator=True)
    pool.submit("big.ann", 40)
    pool.submit("small.bea", 40)

    pool.start_negotiator()

    assert_settles_at(pool, {"big.ann": 24, "small.bea": 6})
    assert matches_by_cycle(pool) == [{"big.ann": 24, "small.bea": 6}]
