"""One odd ad or name never harms the rest, stops the cycle or spoils the saved state."""

from dataclasses import replace

import pytest

from negotiator.accounting.journal import Journal
from negotiator.daemon.ads.accounting_ads import AccountingAds
from negotiator.daemon.ads.cycle_figures import CycleFigures
from protocol.ad import Ad, literal
from protocol.values import encode

NUMBERS = ["0", "-1", "0.5", "1e-320", "1e15", "1e308", str(2**63 - 1), "9" * 30, 'real("INF")', 'real("NaN")']
WRONG_TYPES = ['"text"', "true", "undefined", "error", "{ 1, 2 }", "[ a = 1 ]"]
EXPRESSIONS = ["Loop", "(" * 5000 + "1" + ")" * 5000, "1" + " + 1" * 5000, "1 +", ""]
VALUES = NUMBERS + WRONG_TYPES + EXPRESSIONS
NAMES = ["", "my group.u@d", 'say"so@d', "two\nlines@d", "a|1|2.0|@d", "a@b@c", "caf\udce9@d", "x\\", "%s{0}", "<none>"]
ADDRESSES = ["", "<>", "not an address", "<127.0.0.1:99999>", "<[::1>", "<\udcff>"]
STRINGS = [*map(literal, NAMES), "7", "Loop"]
HELD = {"State": '"Claimed"', "Activity": '"Busy"', "RemoteUser": '"holder@test"', "CurrentRank": "0.0"}


def cases(values, *attributes):
    return pytest.mark.parametrize(("attribute", "values"), [(name, values) for name in attributes], ids=attributes)


def odd(attribute, value):
    return {"Loop": "Loop + 1", attribute: value}


def add_odd_slot(pool, attributes, **options):
    pool.add_slots(cpus=2, Kind='"odd"', **options, **attributes)


def assert_the_rest_is_unharmed(pool):
    """Over a cold and a warm cycle, a plain user's jobs start on the slots that are kept for them."""
    pool.configure(PREEMPTION_REQUIREMENTS=True, ALLOW_PSLOT_PREEMPTION=True, GROUP_NAMES="g", GROUP_QUOTA_g=1)
    for expected in (2, 4):
        pool.add_slots(1, Start="TARGET.Plain =?= true", Plain="true")
        pool.add_slots(1, Start="TARGET.Plain =?= true", Plain="true", partitionable=True)
        pool.submit("plain", 2, schedd=2, Plain="true", Requirements="TARGET.Plain =?= true")
        report = pool.cycle()
        assert pool.running()["plain"] == expected
        CycleFigures().add(report)
        encode(AccountingAds(pool.accountant.ledger, report).for_collector("test"), counted=False)
        pool.wait(30)
    journal = pool.accountant.journal
    assert Journal(journal.path, journal.max_size, read_only=True).table.records == journal.table.records


@pytest.mark.parametrize("state", ["static", "partitionable", "claimed"])
@cases(VALUES, "SlotWeight", "Cpus", "Memory", "Requirements", "Rank", "CurrentRank", "SlotID", "MachineResources")
def test_odd_values_in_slot_ads(pool, state, attribute, values):
    for value in values * 2:
        held = HELD if state == "claimed" else {}
        add_odd_slot(pool, held | odd(attribute, value), partitionable=state == "partitionable")
    pool.submit("other", 100)
    assert_the_rest_is_unharmed(pool)


@cases(STRINGS, "Name", "State", "RemoteUser", "AccountingGroup", "PreemptingUser", "ConcurrencyLimits")
def test_odd_names_in_slot_ads(pool, attribute, values):
    for value in values:
        add_odd_slot(pool, odd(attribute, value))
        add_odd_slot(pool, HELD | odd(attribute, value))
    pool.submit("other", 100)
    assert_the_rest_is_unharmed(pool)


def test_unparsable_startd_addresses(pool):
    for address in [*map(literal, ADDRESSES), "7"]:
        add_odd_slot(pool, {"StartdIpAddr": address})
    pool.submit("other", 100)
    assert_the_rest_is_unharmed(pool)


def test_a_startd_that_cannot_be_informed_is_still_matched(pool):
    pool.configure(NEGOTIATOR_INFORM_STARTD=True)
    pool.add_slots(1, StartdIpAddr='"not an address"')
    pool.submit("a")

    pool.cycle()

    (warning,) = pool.warnings
    assert warning.startswith("Could not send MATCH_INFO to slot1@model")
    assert pool.running() == {"a": 1}


@pytest.mark.parametrize(
    ("attributes", "said"),
    [({"Name": "7"}, "has no Name"), (odd("Start", "Loop"), "refers to itself"), ({"Start": EXPRESSIONS[1]}, "nested")],
)
def test_a_slot_ad_that_cannot_be_understood_gets_one_line(pool, attributes, said):
    pool.add_slots(1, **attributes)
    pool.add_slots(1)
    pool.submit("a", 2)

    pool.cycle()

    (warning,) = pool.warnings
    assert said in warning and len(warning) < 300
    assert pool.running() == {"a": 1}


@cases(VALUES, "RequestCpus", "RequestMemory", "Requirements", "Rank", "JobPrio", "ConcurrencyLimits")
def test_odd_values_in_jobs(pool, attribute, values):
    pool.configure(SLOT_WEIGHT="Memory / 1024")
    pool.add_slots(2)
    pool.add_slots(cpus=8, partitionable=True)
    for number, value in enumerate(values):
        pool.submit(f"user{number}", 2, **odd(attribute, value))
    assert_the_rest_is_unharmed(pool)


@cases([literal(f"lic:{amount}") for amount in ["0", "-1", "nan", "inf", "1e999", "1e-999", "9" * 5000]], "amount")
def test_odd_amounts_of_a_limit(pool, attribute, values):
    pool.add_slots(len(values))
    for value in values:
        pool.submit("other", ConcurrencyLimits=value)
        add_odd_slot(pool, HELD | {"ConcurrencyLimits": value})
    assert_the_rest_is_unharmed(pool)


@cases(VALUES, "_condor_RESOURCE_COUNT", "ClusterId", "ProcId", "AutoClusterId", "WantMatchDiagnostics")
@pytest.mark.parametrize("size", ["0", "1"])
def test_odd_bookkeeping_in_requests(pool, size, attribute, values):
    def spoilt(queue):
        changes = by_submitter.get(queue.submitter, {})
        return (replace(request, ad=request.ad.updated(changes)) for request in requests_of(queue))

    by_submitter = {f"user{number}@test": odd(attribute, value) for number, value in enumerate(values)}
    requests_of, pool.requests_of = pool.requests_of, spoilt
    pool.add_slots(10)
    pool.add_slots(cpus=8, partitionable=True)
    for number in range(len(values)):
        pool.submit(f"user{number}", 2, RequestCpus=size, RequestMemory=size)
    assert_the_rest_is_unharmed(pool)


def test_a_claim_that_weighs_nothing_may_be_looked_at_for_preemption(pool):
    pool.add_slots(1, SlotWeight="0")
    pool.submit("weightless")
    pool.cycle()
    pool.wait(10)
    pool.submit("other", 5)
    assert_the_rest_is_unharmed(pool)


def test_odd_names_of_real_submitters(pool):
    pool.add_slots(5)
    for name in NAMES:
        pool.submit(name, 2)
    assert_the_rest_is_unharmed(pool)


@pytest.mark.parametrize("name", ['say"so', "a|1|2.0|", "a@b", "caf\udce9", "12345"])
def test_a_submitter_whose_odd_name_can_be_saved_is_served_and_charged(pool, name):
    pool.add_slots(1)
    pool.submit(name, 2)

    pool.cycle()

    assert pool.running() == pool.charged() == {name: 1}


@pytest.mark.parametrize(
    "changes",
    [
        *(Ad.of(Name=name) for name in ["my group.u@d", "two\nlines@d", "", 7]),
        *(Ad.of(Name="odd@d", ScheddIpAddr=address) for address in [*ADDRESSES, 7]),
    ],
    ids=lambda ad: ascii(ad.texts[-1]),
)
def test_an_unusable_submitter_ad_gets_one_line_and_no_record(pool, changes):
    pool.add_slots(1)
    pool.submit("a")
    pool.collector.extra_submitters = [ad.updated(changes) for ad in pool.schedds[1].submitter_ads()]

    pool.cycle()

    (warning,) = pool.warnings
    assert warning.startswith("Ignoring the ad of submitter")
    assert pool.running() == {"a": 1}
    assert sorted(pool.accountant.ledger.names()) == ["<none>", "a@test"]


@cases(VALUES + STRINGS, "IdleJobs", "ScheddName", "SubmitterTag", "Capability", "LastHeardFrom")
def test_odd_values_in_submitter_ads(pool, attribute, values):
    schedd = pool.schedds[1]
    schedd.throttle = 20
    pool.add_slots(5)
    for number in range(len(values)):
        pool.submit(f"user{number}", 20)
    ads = [ad.updated(odd(attribute, value)) for ad, value in zip(schedd.submitter_ads(), values, strict=True)]
    schedd.submitter_ads = lambda: ads
    assert_the_rest_is_unharmed(pool)
