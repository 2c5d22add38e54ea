"""The journal and the priority formula, with stock as the judge."""

import os
import signal
import time
from fractions import Fraction

import pytest

from integration.administration import NAMED, journal, negotiator_ad, records, userprio, wait_for_line
from negotiator.accounting import admin
from negotiator.accounting.accountant import Accountant
from negotiator.accounting.journal import Journal
from negotiator.accounting.ledger import AccountingRules, Holding, Ledger
from negotiator.lab.layout import static

CONFIG = f"""{NAMED}
NEGOTIATOR_INTERVAL = 3600
NEGOTIATOR_CYCLE_DELAY = 3600
PRIORITY_HALFLIFE = 3600
# Started by hand, stock would offer the collector a family session of its own making.
SEC_USE_FAMILY_SESSION = false
"""
PROGRAMS = {"stock": "condor_negotiator", "ours": "negotiatord"}
ODD_NAMES = ['quo"te@test', "back\\slash@test", "two@at@test", "12345@test", "zoë@test", "a=b#c@test"]


@pytest.fixture(scope="module")
def shared_pool(make_shared_pool, release):
    return make_shared_pool(release, negotiator=None, schedds=0, config=CONFIG)


@pytest.fixture
def pool(shared_pool):
    journal(shared_pool).unlink(missing_ok=True)
    return shared_pool


def start(pool, which):
    finished = pool.cycles()
    daemon = pool.spawn(PROGRAMS[which], "-f", "-sock", "negotiator")
    pool.wait_for(lambda: pool.cycles() > finished, "the first cycle")
    negotiator_ad(pool)
    return daemon


def stop(pool, daemon):
    daemon.terminate()
    assert daemon.wait(60) == 0
    pool.wait_for(lambda: not pool.ads("Negotiator", "Name"), "the ad to be withdrawn")


def save(pool, *changes):
    """Write a journal with our code, one transaction for each change."""
    accountant = Accountant(Journal(journal(pool), 10**6), AccountingRules(half_life=3600))
    for change in changes:
        change(accountant.ledger)
        accountant.save()
    accountant.journal.close()
    for file in journal(pool).parent.glob("Accountantnew.log*"):
        os.chown(file, pool.user.pw_uid, pool.user.pw_gid)


def load(pool):
    return Ledger(AccountingRules(half_life=3600), Journal(journal(pool), 0, read_only=True).table)


def test_an_hour_of_usage_gives_the_priorities_that_stock_computes(pool):
    then = int(time.time()) - 3600
    held = [Holding(f"slot{n}@<127.0.0.1:1>", "ann@test", Fraction(5, 2)) for n in range(4)]
    save(
        pool,
        lambda ledger: ledger.decay(then),
        lambda ledger: ledger.recount(held, then),
        lambda ledger: ledger.charge(Holding("late@<127.0.0.1:1>", "bob@test", 8), then + 900),
        lambda ledger: admin.set_value(ledger, "idle@test", "Priority", 100.0),
    )
    ours = load(pool)

    stop(pool, start(pool, "stock"))

    stock = load(pool)
    ours.decay(stock.last_update)
    assert ours.number("ann@test", "Priority") == pytest.approx(5.25, rel=0.05)
    for name in ("ann@test", "bob@test", "idle@test", "<none>"):
        for attribute in ("Priority", "AccumulatedUsage", "WeightedAccumulatedUsage"):
            # Stock decays twice at its start, and a second may begin in between.
            assert ours.number(name, attribute) == pytest.approx(stock.number(name, attribute), rel=1e-3)


def test_stock_loads_our_file_whatever_the_names_and_with_a_torn_tail(pool):
    names = [*ODD_NAMES, "my group.u@test", "ends@test\\", "line\n102 Accountant.@test"]
    save(
        pool,
        lambda ledger: ledger.decay(time.time()),
        lambda ledger: ledger.recount([Holding(f"a slot {name}", name, 1) for name in names], time.time()),
        *(lambda ledger, name=name: admin.set_value(ledger, name, "PriorityFactor", 1e20) for name in ODD_NAMES),
    )
    with journal(pool).open("a") as file:
        file.write("105 \n103 Customer.12345@test PriorityFactor 5")

    for which in ("stock", "ours"):
        daemon = start(pool, which)
        factors = {name: float(factor) for name, (factor,) in records(pool, "PriorityFactor").items()}
        stop(pool, daemon)
        del factors["<none>"]
        assert factors == dict.fromkeys(ODD_NAMES, 1e20)


def test_an_acknowledged_change_survives_a_kill_and_stock_can_take_over(pool):
    for which, factor in (("ours", "11"), ("ours", "12"), ("stock", "13"), ("ours", "14")):
        daemon = start(pool, which)
        if factor != "11":
            assert float(records(pool, "PriorityFactor")["ann@test"][0]) == int(factor) - 1
        userprio(pool, f"-setfactor ann@test {factor}")
        daemon.send_signal(signal.SIGKILL)
        daemon.wait()
        pool.run(
            "condor_advertise", "INVALIDATE_NEGOTIATOR_ADS", stdin='TargetType = "Negotiator"\nName = "cm@localhost"'
        )
        pool.wait_for(lambda: not pool.ads("Negotiator", "Name"))
    assert load(pool).factor("ann@test") == 14


def test_a_damaged_file_stops_the_start_and_is_left_as_it_is(pool):
    damaged = "101 Customer.a@test * *\n1 0 3 rubbish\n103 Customer.a@test Priority 9.0\n"
    pool.write("spool/Accountantnew.log", damaged)
    ran = pool.run("negotiatord", check=False)
    assert (ran.returncode, "line 2" in ran.stderr, journal(pool).read_text()) == (4, True, damaged)


def test_a_change_that_cannot_be_written_is_refused_and_the_pool_goes_on(make_pool, newest):
    pool = make_pool(newest, slots=[static(1)], config=NAMED)
    negotiator_ad(pool)
    userprio(pool, "-setfactor ann@test 5")

    def limit_files(size):
        pool.run("prlimit", f"--pid={pool.pid()}", f"--fsize={size}:")

    limit_files(10)
    refused = pool.run("condor_userprio", "-setfactor", "ann@test", "6", check=False)
    assert (refused.returncode, "Cannot write" in refused.stdout + refused.stderr) == (1, True)
    assert load(pool).factor("ann@test") == 5
    pool.submit("ann")
    pool.wait_for_running({"ann": 1})

    limit_files("unlimited")
    pool.wait_for(lambda: load(pool).number("ann@test", "ResourcesUsed") == 1, "the usage to reach the file")
    assert load(pool).factor("ann@test") == 5
    userprio(pool, "-setfactor ann@test 7")
    wait_for_line(pool, "Setting the priority factor of ann@test to 7")
