"""One schedd fails, and the other must not suffer."""

import pytest

from negotiator.daemon.cycle.schedds import gathering
from protocol.ad import Ad, literal
from protocol.commands import Command
from tests.negotiator.daemon.cycle.schedd import after, fall_silent, hang_up, say, take
from tests.negotiator.daemon.cycle.wired_pool import TIMEOUT


async def babble(stream):
    await stream.send_unframed(b"HTTP/1.1 400 Bad Request\r\n\r\n")
    await fall_silent(stream)


def fails(point, fault, healthy_calls=0):
    return lambda schedd: setattr(schedd, f"before_{point}", after(healthy_calls, fault))


FAULTS = {
    "goes silent": fails("header", fall_silent),
    "stalls mid-list": fails("request", fall_silent, 1),
    "drips its list": fails("request", take(TIMEOUT - 1)),
    "hangs up": fails("header", hang_up),
    "hangs up mid-list": fails("request", hang_up, 1),
    "sends an unknown code": fails("list", say(12345)),
    "sends half an ad": fails("list", say(Command.JOB_INFO, 7, "A = 1")),
    "sends a line that is no attribute": fails("list", say(Command.JOB_INFO, 1, "what", "", "")),
    "speaks another protocol": fails("list", babble),
    "stops at its first match": fails("match", fall_silent),
    "hangs up at its first match": fails("match", hang_up),
}


@pytest.fixture
def bad(pool):
    """Schedd 1, whose user would be entitled to half of ten slots."""
    pool.add_slots(10)
    for memory in range(10):
        pool.submit("a", RequestMemory=str(100 + memory))
    pool.submit("b", 10, schedd=2)
    return pool.schedds[1]


def assert_only_the_other_is_served(pool):
    report = pool.cycle()

    assert pool.running() == pool.charged() == {"b": 10}
    assert {queue.submitter for queue in report.failed} == {"a@test"}
    assert report.spent["whole"].seconds < 2 * TIMEOUT
    (warning,) = pool.warnings
    assert "a@test at schedd1" in warning


@pytest.mark.parametrize("fault", FAULTS)
def test_the_other_schedd_gets_every_slot_in_that_cycle(pool, bad, fault):
    FAULTS[fault](bad)
    assert_only_the_other_is_served(pool)


def test_a_schedd_that_is_gone(pool, bad):
    pool.call(bad.close)
    assert_only_the_other_is_served(pool)


def test_a_schedd_that_never_reads_fills_the_socket_once(pool, bad):
    for machine in pool.machines.values():
        machine.set({"Ballast": literal("x" * 200_000)})
    bad.before_header = after(1, fall_silent)
    assert_only_the_other_is_served(pool)


def test_a_list_without_end_is_cut(pool, bad, monkeypatch):
    async def repeat(stream):
        while True:
            for _ in range(200):
                await stream.queue(Command.JOB_INFO, Ad.of(ClusterId=1, ProcId=0))
            await stream.flush()
            await stream.receive()

    monkeypatch.setattr(gathering, "MOST_REQUESTS", 1000)
    bad.before_list = repeat
    assert_only_the_other_is_served(pool)


@pytest.mark.parametrize("point", ["header", "match"])
def test_a_silent_schedd_costs_one_timeout_however_many_submitters_it_has(pool, bad, point):
    for user in "cdef":
        pool.submit(user, 5)
    fails(point, fall_silent)(bad)

    report = pool.cycle()

    assert pool.running() == {"b": 10}
    assert report.spent["whole"].seconds < 2 * TIMEOUT
    assert len(pool.warnings) == 1


def test_a_failed_schedd_is_tried_again_in_the_next_cycle(pool, bad):
    bad.before_match = fall_silent
    pool.cycle()
    bad.recover()
    pool.add_slots(3)

    pool.cycle()

    assert pool.running() == pool.charged() == {"a": 3, "b": 10}
    assert pool.warnings == []


def test_matches_that_a_schedd_may_have_read_still_count_against_a_limit(pool):
    pool.configure(LIC_LIMIT=4)
    pool.add_slots(10)
    pool.submit("a", 4, ConcurrencyLimits='"lic"')
    pool.submit("b", 4, schedd=2, ConcurrencyLimits='"lic"')
    pool.schedds[1].before_match = after(1, fall_silent)

    pool.cycle()

    assert pool.running() == {"a": 1, "b": 2}
    pool.wait(200)
    pool.schedds[1].before_header = hang_up
    pool.cycle()
    assert pool.running() == {"a": 1, "b": 3}


def test_follow_ups_go_on_for_the_others_when_a_schedd_stops_between_two(pool):
    pool.add_slots(cpus=8, partitionable=True)
    pool.submit("a", 8, ConcurrencyLimits='"lic"')
    pool.submit("b", 8, schedd=2, ConcurrencyLimits='"lic"')
    pool.schedds[1].before_match = after(1, fall_silent)

    pool.cycle()

    assert pool.running() == pool.charged() == {"a": 1, "b": 7}


def test_submitters_that_a_schedd_has_forgotten_do_not_cost_its_others_a_cycle(pool):
    pool.add_slots(2)
    pool.submit("z", 2)
    (ad,) = pool.schedds[1].submitter_ads()
    pool.collector.extra_submitters = [ad.updated(Ad.of(Name=f"gone{number}@test")) for number in range(6)]

    pool.cycle()

    assert pool.running() == {"z": 2}
