"""The daemon's life: under a real master, and started by hand."""

import os
import re
import signal
import socket

import pytest

from integration.administration import (
    NAME,
    NAMED,
    negotiator_ad,
    reconfigure,
    records,
    turn_off,
    userprio,
    wait_for_line,
)
from negotiator.lab.layout import static

CONFIG = f"""{NAMED}
NEGOTIATOR_ADDRESS_FILE = $(LOG)/negotiator.address
NEGOTIATOR_ATTRS = Site, Twice
Site = "here"
Twice = 2 * 21
MASTER_DEBUG = D_FULLDEBUG D_DAEMONCORE D_COMMAND
MASTER_BACKOFF_CONSTANT = 1
MASTER_BACKOFF_CEILING = 1
"""
OWN_PORTS = """
USE_SHARED_PORT = false
COLLECTOR_USES_SHARED_PORT = false
NEVER_USE_KILL_FOR_DC_SIGNALS = true
"""
BY_TOKEN = """
SEC_USE_FAMILY_SESSION = false
SEC_DEFAULT_AUTHENTICATION_METHODS = FS, IDTOKENS
NEGOTIATOR.SEC_CLIENT_AUTHENTICATION_METHODS = IDTOKENS
POOL_USERS = $(POOL_USERS), condor_pool@*
"""


def address_file(pool):
    return pool.folder / "log/negotiator.address"


class TestUnderTheMaster:
    @pytest.fixture(scope="class")
    @classmethod
    def pool(cls, make_shared_pool, release):
        return make_shared_pool(release, schedds=0, config=CONFIG)

    def test_the_ad_and_the_address_file_tell_where_we_are(self, pool):
        ad = negotiator_ad(pool)
        pool.wait_for(address_file(pool).exists)
        assert address_file(pool).read_text().splitlines() == [
            ad[name] for name in ("MyAddress", "CondorVersion", "CondorPlatform")
        ]
        assert "sock=negotiator_" in ad["MyAddress"]
        assert pool.run("condor_status", "-negotiator", "-af", "Site", "Twice").stdout == "here 42\n"

    def test_the_master_hears_that_we_are_alive(self, pool):
        reconfigure(pool, "NEGOTIATOR_NOT_RESPONDING_TIMEOUT = 777")
        wait_for_line(pool, f"received childalive, pid={pool.pid()}, secs=777", daemon="master")

    def test_a_knob_without_meaning_says_so_once(self, pool):
        reconfigure(pool, "NEGOTIATOR_NUM_THREADS = 8")
        reconfigure(pool, "")
        assert pool.log().count("NEGOTIATOR_NUM_THREADS = 8 has no meaning here") == 1

    def test_a_bad_configuration_is_named_and_the_old_one_goes_on(self, pool):
        pid, good = pool.pid(), pool.config_file.read_text()
        mistakes = {
            "PREEMPTION_RANK = Cpus +": "PREEMPTION_RANK = Cpus +: not a ClassAd expression",
            "NEGOTIATOR.SEC_DEFAULT_ENCRYPTION = sometimes": "SEC_DEFAULT_ENCRYPTION",
            "NEGOTIATOR.COLLECTOR_HOST =": "COLLECTOR_HOST is not set",
            "this is no setting": "condor_config",
        }
        for count, (mistake, named) in enumerate(mistakes.items(), 1):
            pool.config_file.write_text(f"{good}\nPRIORITY_HALFLIFE = 5\nNEGOTIATOR_LOG = $(LOG)/Moved\n{mistake}\n")
            os.kill(pid, signal.SIGHUP)
            wait_for_line(pool, "Keeping the old configuration", count)
            pool.config_file.write_text(good)
            assert named in pool.log().rpartition("Keeping the old configuration")[2].partition("\n")[0]
        pool.wait_for_cycles()
        assert pool.run("condor_config_val", "-negotiator", "PRIORITY_HALFLIFE").stdout == "86400\n"
        assert pool.pid() == pid

    def test_the_configuration_can_be_read_before_each_cycle(self, pool):
        reconfigure(pool, "NEGOTIATOR_READ_CONFIG_BEFORE_CYCLE = true")
        with pool.config_file.open("a") as file:
            file.write("NEGOTIATION_CYCLE_STATS_LENGTH = 1\nNEGOTIATOR_READ_CONFIG_BEFORE_CYCLE = false\n")
        pool.wait_for(lambda: "LastNegotiationCycleTime1" not in negotiator_ad(pool))
        assert "LastNegotiationCycleTime0" in negotiator_ad(pool)

    def test_a_restart_sent_straight_to_us_makes_the_master_start_us_anew(self, pool):
        pid = pool.pid()
        pool.run("condor_restart", "-daemon", "negotiator")
        pool.wait_for(lambda: pool.pid() != pid, "a new process")
        pool.wait_for_cycles()
        assert f"pid {pid} EXITING WITH STATUS 0" in pool.log()

    @pytest.mark.parametrize(("manner", "line"), [("-graceful", "Got SIGTERM"), ("-fast", "Got SIGQUIT")])
    def test_turned_off_we_withdraw_every_ad_and_turned_on_we_return(self, pool, manner, line):
        pool.wait_for(lambda: pool.ads("Accounting", "Name") and negotiator_ad(pool))
        turn_off(pool, manner)
        pool.wait_for(lambda: not pool.ads("Accounting", "Name"), "the Accounting ads to be withdrawn")
        assert line in pool.log()
        assert not address_file(pool).exists()

        pool.run("condor_on", "-negotiator")
        negotiator_ad(pool)

    def test_the_log_is_rotated_at_its_limit(self, pool):
        pool.reconfig("MAX_NEGOTIATOR_LOG = 1 Kb")
        pool.wait_for(pool.log_file().with_suffix(".old").exists)
        assert "STARTING UP" not in pool.log()

    def test_daemon_shutdown_stops_us_for_good(self, pool):
        pid = pool.pid()
        pool.reconfig("MAX_NEGOTIATOR_LOG = 0\nNEGOTIATOR.DAEMON_SHUTDOWN = Twice == 42 && time() > 0")
        wait_for_line(pool, f"(pid {pid}) exited with status 99", daemon="master")


def test_started_by_root_on_an_own_port_we_read_roots_keys_and_leave_files_to_the_condor_user(make_pool, release):
    pool = make_pool(release, schedds=0, privileged=True, hold_negotiator=True, config=NAMED + OWN_PORTS + BY_TOKEN)
    keys = pool.folder / "passwords"
    (keys / "POOL").unlink(missing_ok=True)
    (keys / "POOL").touch(0o600)
    (keys / "POOL").write_text("the signing key")
    os.chown(keys, os.geteuid(), os.getegid())
    keys.chmod(0o700)
    pool.start_negotiator()

    assert re.fullmatch(r"<127.0.0.1:\d+\?(?!.*sock=).*noUDP.*>", negotiator_ad(pool)["MyAddress"])
    reconfigure(pool, "DEFAULT_PRIO_FACTOR = 7\nSEC_ENABLE_REMOTE_ADMINISTRATION = false")
    userprio(pool, "-setprio ann@test 3")
    pool.wait_for(lambda: records(pool, "Priority").get("ann@test"))
    assert records(pool, "PriorityFactor")["ann@test"] == ["7.0"]
    files = [pool.log_file(), pool.log_file("match"), *pool.folder.glob("spool/Accountantnew*")]
    assert {file.stat().st_uid for file in files} == {pool.user.pw_uid}


def test_a_schedd_brings_the_next_cycle_forward_and_commands_are_answered_during_it(make_pool, newest):
    config = f"{NAMED}\nNEGOTIATOR_INTERVAL = 3600\nNEG_SLEEP = 3600\n"
    pool = make_pool(newest, slots=[static(1)], config=config)
    wait_for_line(pool, "Finished Negotiation Cycle")

    pool.submit("ann")
    wait_for_line(pool, "Public ads include 1 submitter")
    finished = pool.cycles()
    userprio(pool, "-setfactor ann@test 12")

    assert records(pool, "PriorityFactor")["ann@test"] == ["12.0"]
    assert pool.cycles() == finished
    turn_off(pool)


def test_we_do_not_outlive_the_master(make_pool, newest):
    pool = make_pool(newest, schedds=0, negotiator=None, config=NAMED)
    script = f'CONDOR_INHERIT="$$ <{pool.collector}> 0 0" negotiatord & read line < {pool.folder}/pipe'
    os.mkfifo(pool.folder / "pipe", 0o644)
    master = pool.spawn("sh", "-c", script)
    negotiator_ad(pool)
    master.kill()
    master.wait()
    wait_for_line(pool, "went away")
    wait_for_line(pool, "EXITING WITH STATUS 0")


class TestByHand:
    @pytest.fixture(scope="class")
    @classmethod
    def pool(cls, make_shared_pool, newest):
        second = "X.NEGOTIATOR_NAME = second\nX.ACCOUNTANT_DATABASE_FILE = $(SPOOL)/X.log\nX.DEFAULT_PRIO_FACTOR = 3\n"
        return make_shared_pool(newest, schedds=0, negotiator=None, config=NAMED + second)

    def test_two_negotiators_share_a_pool_but_never_a_journal(self, pool):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        first = pool.spawn("negotiatord", "-f", "-p", str(port))
        second = pool.spawn("negotiatord", "-f", "-local-name", "X", "-sock", "Y")
        assert negotiator_ad(pool)["MyAddress"].startswith(f"<127.0.0.1:{port}?")
        assert negotiator_ad(pool, "second@localhost")["MyAddress"].endswith("sock=Y>")

        for name, factor in ((NAME, "1000.0"), ("second@localhost", "3.0")):
            assert f"PriorityFactor1 = {factor}\n" in userprio(pool, f"-name {name} -grouprollup -long")
        assert "local:X" in pool.log("x")
        assert "local:X" not in pool.log()

        intruder = pool.run("negotiatord", "-n", "third", check=False)
        assert (intruder.returncode, "another negotiator is using it" in intruder.stderr) == (4, True)

        first.send_signal(signal.SIGINT)
        second.terminate()
        assert (first.wait(60), second.wait(60)) == (0, 0)
        assert not list(pool.folder.glob("lock/daemon_sock/Y"))

    def test_the_tools_are_found_from_the_configuration_alone(self, pool):
        program = pool.run("sh", "-c", "command -v negotiatord").stdout.strip()
        ran = pool.run("env", "-i", program, "-c", pool.config_file, "-t", "-z", check=False)
        assert (ran.returncode, ran.stderr.count("Finished Negotiation Cycle")) == (1, 1)

    def test_we_go_into_the_background_and_are_stopped_by_the_pid_file(self, pool):
        pool.run("negotiatord", "-b", "-r", "2", "-pidfile", "pid", "-l", pool.folder / "other", "-a", "two")
        negotiator_ad(pool)
        pid = int((pool.folder / "pid").read_text())
        pool.run("negotiatord", "-k", "pid")
        assert not (pool.folder / "pid").exists()
        log = pool.folder / "other/NegotiatorLog.two"
        pool.wait_for(lambda: f"pid {pid} EXITING WITH STATUS 0" in log.read_text())

    def test_a_run_for_a_time_in_folders_of_its_own(self, pool):
        pool.run("negotiatord", "-d", "-r", "0.01")
        assert [file.name for file in pool.folder.glob("spool.127.0.0.1-*/*.log")] == ["Accountantnew.log"]

    @pytest.mark.parametrize(
        "setting", ["NEGOTIATOR_PRE_JOB_RANK=(1", "NEGOTIATOR_INTERVAL=soon", "MAX_NEGOTIATOR_LOG=big"]
    )
    def test_a_bad_knob_at_the_start_is_named_on_the_terminal_and_in_the_log(self, pool, setting):
        ran = pool.run("env", f"_CONDOR_{setting}", "negotiatord", check=False)
        named = setting.replace("=", " = ")
        assert (ran.returncode, named in ran.stderr, named in pool.log()) == (4, True, True)

    def test_a_file_that_does_not_parse_is_named_with_its_line(self, pool):
        ran = pool.run("negotiatord", "-c", pool.write("broken", "A = 1\nno setting\n"), check=False)
        assert ran.returncode == 4
        assert re.search(r"line 2\b", ran.stderr, re.IGNORECASE)

    def test_a_collector_that_is_down_costs_one_line_a_cycle(self, pool):
        with socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))
            nowhere = f"_CONDOR_COLLECTOR_HOST=127.0.0.1:{closed.getsockname()[1]}"
            daemon = pool.spawn("env", nowhere, "negotiatord", "-t")
            wait_for_line(pool, "Aborting negotiation cycle", 2, daemon="spawned")
            daemon.terminate()
            assert daemon.wait(60) == 0
        assert "Traceback" not in pool.log("spawned")
