"""Reservations and backfill, over many plans."""

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from negotiator.insight.recording.reader import read
from negotiator.insight.recording.replay import replay
from negotiator.matchmaker.matchmaker import Matchmaker
from negotiator.planning.values import reasons
from negotiator.planning.values.slots import read_slot
from protocol.ad import Ad
from tests.negotiator.insight.cycles import recorded
from tests.negotiator.matchmaker.living import cores, flood, live, mean_cores
from tests.negotiator.planning.pools import Pool, groups

WIDE = {"RequestCpus": "8"}


def flooded(pslots=(8, 8), **knobs):
    pool = Pool(pslots=pslots, **knobs)
    flood(pool, "small", 3000)
    mean_cores(pool, 25)
    return pool


def first_start(pool, user, seconds):
    return next((second for second in live(pool, seconds) if cores(pool)[user]), None)


def held(pool):
    return pool.matchmaker.reservations.current


def reasons_in(plan):
    return {each.request.submitter.removesuffix("@test"): each.reason for each in plan.rejections}


@settings(max_examples=12, phases=[Phase.generate])
@given(
    st.lists(st.sampled_from([4, 8]), min_size=1, max_size=3),
    st.integers(1, 3),
    st.sampled_from([{"RequestCpus": "4"}, {"RequestCpus": "3"}, {"RequestMemory": "3900"}]),
    st.sampled_from([30, 100]),
)
def test_wide_jobs_do_not_starve(pslots, users, size, longest):
    pool = Pool(pslots=pslots)
    for number in range(users):
        flood(pool, f"user{number}", longest=longest, RequestMemory="1024")
    mean_cores(pool, 30)

    pool.submit("wide", 3, **size)

    assert first_start(pool, "wide", 900) is not None
    assert pool.evictions == 0


def test_a_wide_user_gets_half_of_a_flooded_pool_and_keeps_it():
    pool = flooded()
    flood(pool, "wide", **WIDE)

    assert first_start(pool, "wide", 95) is not None
    means = mean_cores(pool, 900)
    assert means == pytest.approx({"small": 8, "wide": 8}, abs=1) and sum(means.values()) > 0.95 * 16


def test_with_reservations_off_a_wide_job_waits_and_no_core_is_idle():
    pool = flooded(NEGOTIATOR_RESERVATIONS=False)
    flood(pool, "wide", **WIDE)

    assert mean_cores(pool, 300) == {"small": pytest.approx(16, abs=0.1)}


def test_a_share_smaller_than_one_job_gets_its_turn_as_its_shortfall_adds_up():
    pool = flooded([8])
    pool.set("wide", PriorityFactor=3000.0)
    flood(pool, "wide", shortest=100, longest=100, **WIDE)

    assert mean_cores(pool, 3600)["wide"] == pytest.approx(2, abs=0.7)


def test_a_submitters_own_small_jobs_do_not_starve_its_more_urgent_wide_one():
    pool = flooded()
    cluster = pool.submit("small", JobPrio="5", **WIDE)

    assert any(tenant.job.id.cluster == cluster for _ in live(pool, 95) for tenant in pool.tenants())


def test_no_room_is_held_for_a_job_behind_more_urgent_small_ones():
    pool = flooded()
    pool.submit("small", JobPrio="-1", **WIDE)

    assert not any(held(pool) for _ in live(pool, 100))


def test_both_sides_are_told_of_the_reservation_and_a_recording_holds_it():
    pool = Pool(pslots=[8])
    pool.submit("small", 5)
    pool.run(1, seconds=10).submit("wide", **WIDE)
    pool.submit("small", 5)

    told = reasons_in(pool.cycle())

    assert told["wide"] == reasons.WaitingForRoom("slot1@model", "cpus", 3, 8, told["wide"].seconds)
    assert told["small"] == reasons.SlotsReserved("slot1@model", "wide@test", (2, 0), 3, None)
    recording = read(recorded(pool))
    assert len(recording.without_slots.reservations) == 1 and replay(recording, {}).reproduces_live_plan


def test_the_machine_that_will_have_room_soonest_is_held():
    pool = Pool(pslots=[8, 8])
    pool.submit("small", 8, Requirements="TARGET.SlotID == 1")
    pool.submit("small", 2, Requirements="TARGET.SlotID == 2")
    pool.run(1).submit("wide", **WIDE)

    assert [each.slot.name for each in pool.cycle().reservations] == ["slot2@model"]


def test_a_reservation_moves_away_from_a_job_that_never_ends():
    pool = Pool(pslots=[8, 8])
    pool.submit("forever", Requirements="TARGET.SlotID == 1")
    flood(pool, "small", 3000, Requirements="TARGET.SlotID == 2")
    pool.run(1, seconds=1).submit("wide", **WIDE)

    assert first_start(pool, "wide", 900) is not None


@pytest.mark.parametrize(("fraction", "most"), [(0, 1), (0.1, 1), (0.4, 3)])
def test_only_a_part_of_the_pool_is_held(fraction, most):
    pool = flooded([8] * 8, NEGOTIATOR_MAX_RESERVED_FRACTION=fraction)
    pool.submit("wide", 9, **WIDE)

    assert max(len(held(pool)) for _ in live(pool, 60)) == most


def test_no_room_is_held_for_a_job_that_a_cap_forbids():
    pool = flooded(**groups({"g": 7}))
    pool.submit("g.wide", **WIDE)

    assert not pool.cycle().reservations


def test_jobs_that_are_submitted_and_removed_again_keep_few_cores_idle():
    pool, idle = flooded(), 0
    for _ in range(40):
        cluster = pool.submit("fickle", seconds=1, **WIDE)
        for _ in live(pool, 45):
            idle += 16 - cores(pool).total()
        pool.remove(cluster)
        pool.cycle()

    assert idle / (40 * 45) < 0.5


def test_a_restart_holds_the_same_machine_again():
    pool = flooded([8, 8, 8])
    pool.submit("wide", **WIDE)
    next(second for second in live(pool, 90) if held(pool) and held(pool)[0].idle_cpus >= 4)
    (before,) = held(pool)

    pool.matchmaker = Matchmaker(pool.matchmaker.ledger)

    assert [each.slot for each in pool.cycle().reservations] == [before.slot]


@pytest.mark.parametrize(
    ("attribute", "knobs"),
    [
        ("AllowedJobDuration", {}),
        ("AllowedExecuteDuration", {}),
        ("MaxRuntime", {"NEGOTIATOR_JOB_RUN_TIME": "MaxRuntime"}),
    ],
)
def test_jobs_that_end_in_time_use_held_cores_and_the_wide_job_starts_on_time(attribute, knobs):
    pool = Pool(pslots=[8], **knobs)
    pool.submit("blocker", seconds=160, **{attribute: "160"})
    pool.run(1, seconds=1).submit("wide", **WIDE)
    pool.cycle()
    flood(pool, "unbounded")
    flood(pool, "too long", **{attribute: "500"})
    flood(pool, "short", shortest=15, longest=20, **{attribute: "20"})

    during = [cores(pool) for _ in live(pool, 162)]

    assert sum(each["short"] for each in during[:135]) / 135 > 6
    assert during[-1] == {"wide": 8} and not any(each["unbounded"] or each["too long"] for each in during)


def test_a_reservation_outlasts_a_dynamic_slot_whose_ad_leaves_before_its_parents_changes():
    pool = flooded(pslots=(8,))
    pool.submit("wide", 1, **WIDE)
    pool.cycle()
    (before,) = held(pool)
    (ads,) = pool._slots.values()
    ads.pop()

    pool.cycle(collector_lags=True)

    assert [(each.slot, each.since) for each in held(pool)] == [(before.slot, before.since)]


def test_a_job_that_has_just_ended_opens_no_new_time_for_backfill():
    pool = Pool(pslots=[8])
    pool.submit("blocker", seconds=160, AllowedJobDuration="160")
    pool.run(1, seconds=1).submit("wide", **WIDE)
    pool.run(2, seconds=78)
    flood(pool, "short", shortest=15, longest=20, AllowedJobDuration="20")
    (ads,) = pool._slots.values()
    ads[1] = read_slot(ads[1].ad.updated(Ad.of(Activity="Idle", EnteredCurrentActivity=pool.now)), pool.policy.weighing)

    assert not pool.cycle(collector_lags=True).grants
