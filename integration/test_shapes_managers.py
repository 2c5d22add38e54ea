"""Central managers and networks: two collectors, two negotiators, condor_had, and both IP families."""

from integration.administration import journal, negotiator_ad, records, userprio, wait_for_exit
from integration.steering import BRISK, assert_settles_at, hosts
from negotiator.lab.layout import static


def stop(pool, daemon):
    pid = pool.pid(daemon)
    pool.run("condor_off", "-fast", "-daemon", daemon)
    wait_for_exit(pool, pid)


def test_jobs_start_whichever_of_two_collectors_is_down(make_pool, release):
    other = make_pool(release, negotiator=None, schedds=0)
    config = f"COLLECTOR_HOST = $(COLLECTOR_HOST), {other.collector}"
    pool = make_pool(release, slots=[static(2)], config=BRISK + config)
    for each in (pool, other):
        each.wait_for(lambda each=each: len(each.ads("Machine", "Name")) == 2 and each.ads("Negotiator", "Name"))

    stop(pool, "collector")
    pool.submit("ann")
    pool.wait_for_running({"ann": 1})

    pool.run("condor_on", "-daemon", "collector")
    pool.wait_for(
        lambda: "schedd1" in pool.run("condor_status", "-pool", pool.collector, "-schedd", check=False).stdout
    )
    stop(other, "collector")
    pool.submit("bea")
    pool.wait_for_running({"ann": 1, "bea": 1})


def test_two_negotiators_split_a_pool_each_with_its_own_policy_and_books(make_pool, release):
    config = """
        NEGOTIATOR_NAME = west@localhost
        NEGOTIATOR_SLOT_CONSTRAINT = regexp("@node1@", Name)
        EAST = $(NEGOTIATOR)
        EAST_ARGS = -local-name EAST
        DAEMON_LIST = $(DAEMON_LIST), EAST
        EAST.NEGOTIATOR_NAME = east@localhost
        EAST.NEGOTIATOR_SLOT_CONSTRAINT = regexp("@node2@", Name)
        EAST.ACCOUNTANT_DATABASE_FILE = $(SPOOL)/East.log
        EAST.NEGOTIATOR_SUBMITTER_CONSTRAINT = Name == "bea@test"
        NEGOTIATOR_SUBMITTER_CONSTRAINT = Name == "ann@test"
    """
    pool = make_pool(release, slots=[static(1), static(2, startd=2)], config=BRISK + config)

    pool.submit("ann", 3)
    pool.submit("bea", 3)

    assert_settles_at(pool, {"ann": 1, "bea": 2})
    pool.wait_for(lambda: hosts(pool) == {("ann", "node1"): 1, ("bea", "node2"): 2})
    assert "Matched" in pool.log("east")

    def usage():
        ads = pool.ads("Accounting", "Name", "NegotiatorName", "ResourcesUsed", constraint="!IsAccountingGroup")
        return {(ad["NegotiatorName"], ad["Name"]): ad["ResourcesUsed"] for ad in ads if ad["ResourcesUsed"]}

    pool.wait_for(lambda: usage() == {("west@localhost", "ann@test"): 1, ("east@localhost", "bea@test"): 2})


def test_under_condor_had_the_standby_takes_over_with_the_replicated_books(make_pool, release):
    standby = make_pool(release, schedds=0, hold_negotiator=True, config="NEGOTIATOR_NAME = standby@localhost")
    primary = make_pool(release, slots=[static(2)], hold_negotiator=True, config="NEGOTIATOR_NAME = cm@localhost")
    managers = f"{primary.collector}, {standby.collector}"
    config = f"""{BRISK}
        COLLECTOR_HOST = {primary.collector}
        HAD_LIST = {managers}
        REPLICATION_LIST = {managers}
        HAD_USE_SHARED_PORT = true
        REPLICATION_USE_SHARED_PORT = true
        HAD_USE_PRIMARY = true
        HAD_USE_REPLICATION = true
        HAD_CONNECTION_TIMEOUT = 1
        REPLICATION_INTERVAL = 2
        TRANSFERER = $(LIBEXEC)/condor_transferer
        STATE_FILE = $(SPOOL)/Accountantnew.log
        MASTER_NEGOTIATOR_CONTROLLER = HAD
        DAEMON_LIST = $(DAEMON_LIST), NEGOTIATOR, HAD, REPLICATION
    """
    # One after the other: two condor_had that wake in the same second can both elect themselves.
    primary.reconfig(config)
    negotiator_ad(primary)
    userprio(primary, "-setfactor ann@test 77")
    standby.reconfig(config)
    primary.submit("ann")
    primary.wait_for_running({"ann": 1})
    standby.wait_for(lambda: journal(standby).exists() and "PriorityFactor 77" in journal(standby).read_text())
    assert standby.cycles() == 0

    stop(primary, "had")
    primary.wait_for(lambda: primary.ads("Negotiator", "Name") == [{"Name": "standby@localhost"}], "the takeover")
    primary.submit("bea")

    primary.wait_for_running({"ann": 1, "bea": 1})
    assert "bea@test" in standby.log("match")
    assert records(primary, "PriorityFactor", "ResourcesUsed")["ann@test"] == ["77.0", "1"]


def test_in_a_pool_of_both_ip_families_each_schedd_gets_the_slots_it_can_reach(make_pool, release):
    def only(family, daemon, host):
        return f"""
            {daemon}.ENABLE_IPV4 = {family == 4}
            {daemon}.ENABLE_IPV6 = {family == 6}
            {daemon}.USE_SHARED_PORT = false
            {daemon}.COLLECTOR_HOST = {host}:$(SHARED_PORT_PORT)
        """

    config = "ENABLE_IPV4 = true\nENABLE_IPV6 = true\nNETWORK_INTERFACE = 127.0.0.1, ::1\n"
    config += "".join(only(4, kind, "127.0.0.1") + only(6, f"{kind}2", "[::1]") for kind in ("SCHEDD", "STARTD"))
    pool = make_pool(release, slots=[static(2), static(2, startd=2)], schedds=2, config=BRISK + config)

    pool.submit("four", 3)
    pool.submit("six", 1, schedd=2)

    assert_settles_at(pool, {"four": 2, "six": 1})
    pool.wait_for(lambda: hosts(pool) == {("four", "node1"): 2, ("six", "node2"): 1})
    assert "did not start" not in pool.log()
