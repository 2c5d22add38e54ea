"""A cycle with a collector whose ads change, disagree or stop coming."""

import pytest

from negotiator.planning.values.slots import SlotKey
from protocol.ad import Ad
from protocol.commands import Command
from protocol.errors import Disconnected, ProtocolError
from tests.negotiator.daemon.cycle.schedd import hang_up

FIRST = SlotKey("slot1@model", "<model>")


def change(pool, key, **attributes):
    pool.machines[key].set(attributes)
    pool.advertise(key)


def drop_sequence_numbers(pool):
    for table in (pool.collector.public, pool.collector.private):
        table.update({key: [ad.without(["UpdateSequenceNumber"]) for ad in ads] for key, ads in table.items()})


def fail(command):
    raise Disconnected("on purpose")


def test_a_warm_cycle_fetches_only_the_ads_that_changed(pool):
    pool.add_slots(10, Start="false")
    pool.submit("a")
    pool.cycle()
    pool.wait(20)
    change(pool, FIRST, Start="true")
    pool.collector.whole_ads_sent.clear()

    pool.cycle()

    assert pool.collector.whole_ads_sent == ["slot1@model"]
    assert pool.running() == {"a": 1}


@pytest.mark.parametrize("numbered", [True, False])
def test_a_change_within_the_same_second_is_seen(pool, numbered):
    pool.add_slots(1)
    pool.advertise(FIRST)
    if not numbered:
        drop_sequence_numbers(pool)
    pool.cycle()
    change(pool, FIRST, Start="false")
    if not numbered:
        drop_sequence_numbers(pool)
    pool.submit("a")

    pool.cycle()

    assert pool.matches == []


def test_a_warm_cycle_fetches_only_the_claim_ids_that_may_have_changed(pool):
    pool.add_slots(10)
    pool.cycle()
    pool.wait(20)
    pool.cycle()
    pool.wait(20)
    pool.machines[FIRST].claims_asked += 1
    pool.advertise(FIRST)
    pool.submit("a", 10)
    pool.collector.private_ads_sent.clear()

    pool.cycle()

    assert pool.collector.private_ads_sent == ["slot1@model"]
    assert pool.running() == {"a": 10}


def test_an_id_that_changed_just_after_it_was_fetched_is_fetched_again(pool):
    def renew(command):
        if command == Command.QUERY_STARTD_ADS:
            pool.collector.before_answer = lambda command: None
            pool.machines[FIRST].claims_asked += 1
            pool.advertise(FIRST)
            pool.collector.private[FIRST] = [
                ad.without(["UpdateSequenceNumber"]) for ad in pool.collector.private[FIRST]
            ]

    pool.add_slots(1)
    pool.advertise(FIRST)
    drop_sequence_numbers(pool)
    pool.collector.before_answer = renew
    pool.cycle()
    pool.wait(60)
    pool.submit("a")

    pool.cycle()

    assert pool.running() == {"a": 1}


def test_machines_that_each_update_between_two_other_queries_are_all_matched(pool):
    def update_the_next(command):
        if command == Command.QUERY_STARTD_ADS and waiting:
            pool.advertise(waiting.pop())

    pool.add_slots(2)
    waiting = list(pool.machines)
    for key in waiting:
        pool.advertise(key)
    pool.submit("a", 2)
    pool.collector.before_answer = update_the_next

    pool.cycle()

    assert (waiting, pool.running()) == ([], {"a": 2})


def test_a_warm_cycle_forgets_slots_that_left_and_ids_that_changed(pool):
    pool.add_slots(2)
    pool.cycle()
    gone, kept = pool.machines
    del pool.collector.public[gone], pool.collector.private[gone]
    pool.machines[kept].claims_asked += 1
    pool.advertise(kept)
    pool.submit("a", 2)

    pool.cycle()

    assert [SlotKey.of(match.ad) for match in pool.matches] == [kept]
    assert pool.running() == {"a": 1}


@pytest.mark.parametrize("numbered", [True, False])
@pytest.mark.parametrize("queries_before", range(1, 4))
@pytest.mark.parametrize("ad", ["new", "changed", "unchanged"])
def test_a_slot_that_is_claimed_between_two_queries_is_not_evicted(pool, ad, queries_before, numbered):
    def advertise(key):
        pool.advertise(key)
        if not numbered:
            drop_sequence_numbers(pool)

    pool.add_slots(1)
    advertise(FIRST)
    if ad != "new":
        pool.wait(10)
        pool.add_slots(1, startd="later", Start="false")
        advertise(SlotKey("slot1@later", "<later>"))
        pool.wait(10)
        pool.cycle()
        del pool.machines["slot1@later", "<later>"], pool.collector.public["slot1@later", "<later>"]
        pool.wait(10)
    if ad == "changed":
        advertise(FIRST)
    pool.submit("a")
    pool.submit("b")
    queries = []

    def claim_for_a(command):
        queries.append(command)
        if len(queries) == queries_before + 1:
            pool.start_unseen(FIRST)
            advertise(FIRST)

    pool.collector.before_answer = claim_for_a
    pool.accountant.ledger.assign("a@test", PriorityFactor=1e9)

    pool.cycle()

    assert pool.evictions == 0
    assert pool.running().total() == 1


def test_a_slot_without_a_private_ad_is_passed_over(pool):
    pool.add_slots(2)
    pool.advertise(FIRST)
    del pool.collector.private[FIRST]
    pool.submit("a", Rank="-TARGET.SlotID")

    pool.cycle()

    assert [match.ad.string("Name") for match in pool.matches] == ["slot2@model"]


@pytest.mark.parametrize("older_first", [False, True])
def test_of_two_ads_for_one_slot_the_newer_counts(pool, older_first):
    pool.add_slots(1, Start="false")
    pool.advertise(FIRST)
    (older,) = pool.collector.public[FIRST]
    pool.wait(5)
    change(pool, FIRST, Start="true")
    pool.collector.public[FIRST].insert(0 if older_first else 1, older)
    pool.submit("a", 2)

    for _ in ("cold", "warm"):
        assert pool.cycle().plan.pool_size == 1
        assert pool.warnings == ["Two ads describe slot1@model; counting the newer one only"]
    assert len(pool.matches) == 1


def test_two_ads_for_one_submitter_count_once_and_the_newer_address_wins(pool):
    pool.add_slots(4)
    pool.submit("a", 2)
    (ad,) = pool.schedds[1].submitter_ads()
    pool.collector.extra_submitters = [ad.updated(Ad.of(ScheddIpAddr=pool.schedds[2].address, LastHeardFrom=1))]

    pool.cycle()

    assert (len(pool.matches), pool.schedds[2].connections) == (2, 0)


@pytest.mark.parametrize(
    "failing", [Command.QUERY_MULTIPLE_PVT_ADS, Command.QUERY_STARTD_ADS, Command.QUERY_STARTD_PVT_ADS]
)
def test_a_failed_query_costs_one_cycle_and_leaves_usage_as_it_was(pool, failing):
    pool.add_slots(1)
    pool.submit("a", 2)
    pool.cycle()
    pool.wait(10)
    pool.add_slots(1)
    pool.collector.before_answer = lambda command: command == failing and fail(command)

    with pytest.raises(ProtocolError):
        pool.cycle()

    assert pool.charged() == {"a": 1}
    pool.collector.before_answer = lambda command: None
    pool.cycle()
    assert pool.running() == pool.charged() == {"a": 2}


def test_a_collector_that_fails_during_follow_ups_loses_no_match(pool):
    pool.configure(LIC_LIMIT=3)
    pool.add_slots(cpus=4, partitionable=True)
    pool.submit("a", 4, ConcurrencyLimits='"lic"')
    pool.collector.before_answer = lambda command: pool.matches and fail(command)

    report = pool.cycle()

    assert len(report.delivered) == 1
    assert pool.running() == pool.charged() == {"a": 1}
    assert len(pool.warnings) == 1


def test_a_collector_that_fails_before_a_refill_leaves_the_cycles_matches_standing(pool):
    pool.add_slots(4)
    pool.submit("a", 4)
    pool.submit("b", 4, schedd=2)
    pool.schedds[1].before_match = hang_up
    pool.collector.before_answer = lambda command: pool.matches and fail(command)

    report = pool.cycle()

    assert len(report.delivered) == 2
    assert pool.log[-1].startswith("No refills until the collector answers")


def test_matches_in_flight_outlast_a_collector_that_restarts_empty(pool):
    pool.configure(LIC_LIMIT=1)
    pool.add_slots(1)
    pool.submit("a", 2, ConcurrencyLimits='"lic"')
    pool.lag = 60
    pool.cycle()
    pool.collector.public.clear()
    pool.collector.private.clear()
    pool.add_slots(1)

    pool.cycle()

    assert pool.running() == {"a": 1}


@pytest.mark.parametrize("has_own_ad", [False, True])
def test_a_match_whose_id_another_claim_used_first_is_no_refusal(pool, has_own_ad):
    pool.add_slots(cpus=2, partitionable=True, NumDynamicSlots="0")
    pool.advertise(FIRST)
    machine = pool.machines[FIRST]
    pool.submit("a")
    pool.start_unseen(FIRST)
    if has_own_ad:
        pool.collector.public["dynamic"] = list(machine.ads(pool.now))[1:]
    pool.submit("b")
    pool.cycle()
    pool.collector.public.pop("dynamic", None)
    pool.advertise(FIRST)

    pool.cycle()

    assert (pool.running(), pool.warnings) == ({"a": 1, "b": 1}, [])
