"""The wall clock jumps, or the collector's disagrees with ours."""

import pytest

DAY = 86400
jumps = pytest.mark.parametrize("jump", [-365 * DAY, -300, 300, 365 * DAY])


@pytest.fixture
def limited(pool):
    """One match is in flight and holds the only unit of a limit."""
    pool.configure(LIC_LIMIT=1)
    pool.add_slots(2)
    pool.submit("a", 2, ConcurrencyLimits='"lic"')
    pool.lag = 60
    return pool


@jumps
def test_a_match_stays_in_flight_across_a_jump(limited, jump):
    limited.cycle()
    limited.clock.jump(jump)

    limited.cycle()

    assert len(limited.matches) == 1
    assert limited.warnings == [f"The clock jumped by {jump:+} s; no time is taken to have passed"]


@jumps
def test_a_match_stays_in_flight_when_the_collectors_clock_is_off(limited, jump):
    limited.collector.skew = jump

    for _ in range(3):
        limited.cycle()
        limited.wait(15)

    assert len(limited.matches) == 1


@jumps
def test_a_lost_match_still_times_out_after_a_jump(limited, jump):
    limited.claim = lambda queue, match: None
    limited.cycle()
    limited.idle.take(next(iter(limited.idle)))
    limited.clock.jump(jump)
    limited.wait(125)

    limited.cycle()

    assert len(limited.matches) == 2


@jumps
def test_a_back_off_keeps_its_length(pool, jump):
    pool.add_slots(1, Start='State =!= "Claimed"')
    pool.submit("a")
    for _ in ("match", "refusal"):
        pool.cycle()
        pool.wait(10)
    pool.clock.jump(jump)

    pool.cycle()
    assert len(pool.matches) == 1
    pool.wait(120)
    pool.cycle()
    assert len(pool.matches) == 2


@jumps
def test_turns_are_kept(pool, jump):
    pool.configure(PRIORITY_HALFLIFE=10**15, NEGOTIATOR_CLAIM_LEASE=20)
    pool.add_slots(1)
    for user in "abcd":
        pool.submit(user, 5, seconds=30)

    for _ in range(4):
        pool.cycle()
        pool.clock.jump(jump)
        pool.wait(60)

    assert pool.finished == dict.fromkeys("abcd", 1)


@jumps
def test_a_jump_is_not_charged_as_usage(pool, jump):
    pool.add_slots(1)
    pool.submit("a")
    pool.cycle()
    pool.clock.jump(jump)
    pool.wait(60)

    pool.cycle()

    assert pool.accountant.ledger.number("a@test", "WeightedAccumulatedUsage") == pytest.approx(60, abs=2)


@jumps
def test_follow_ups_go_on_across_a_jump_in_the_middle_of_a_cycle(pool, jump):
    async def set_the_clock(stream):
        pool.clock.jump(jump if len(pool.matches) == 1 else 0)

    pool.add_slots(cpus=4, partitionable=True)
    pool.submit("a", 4, ConcurrencyLimits='"lic"')
    pool.schedds[1].before_match = set_the_clock

    pool.cycle()

    assert pool.running() == pool.charged() == {"a": 4}
