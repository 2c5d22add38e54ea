"""Hosts that are set up otherwise than our throwaway pools: personal pools, other addresses, preen, mixed releases."""

import os
import re
import signal
import socket
from pathlib import Path

import pytest

from integration.administration import journal, wait_for_line
from integration.wire import ask, client_of
from negotiator.lab.layout import pslot, static
from negotiator.lab.pool import PROGRAMS
from protocol import collector
from protocol.ad import Ad
from protocol.address import Address
from protocol.errors import TooOld

PERSONAL = """
use ROLE : Personal
SHARED_PORT_PORT = 0
MASTER_BACKOFF_CONSTANT = 1
MASTER_BACKOFF_CEILING = 1
"""


def test_the_readmes_first_steps_work_on_a_personal_pool_also_after_its_collector_moves(make_pool, release):
    pool = make_pool(release, negotiator="stock", slots=[static(2)], config=PERSONAL)
    assert pool.run("negotiator", "check-config").stdout == "Errors: 0. Warnings: 0.\n"
    pool.run("condor_off", "-negotiator")
    pool.wait_for(lambda: "EXITING" in pool.log(), "stock to exit")
    pool.reconfig(f"NEGOTIATOR = {PROGRAMS / 'negotiatord'}")
    pool.wait_for(lambda: "negotiatord" in pool.run("condor_config_val", "-master", "NEGOTIATOR").stdout)
    pool.run("condor_on", "-negotiator")
    pool.submit("ann")
    pool.wait_for_running({"ann": 1})
    assert "ann" in pool.wait_for(lambda: pool.run("negotiator", "status", check=False).stdout)

    address_file, pid = pool.folder / "log/.collector_address", pool.pid()
    port = Address.parse(address_file.read_text().split()[0]).port
    for daemon in ("shared_port", "collector"):
        old = pool.pid(daemon)
        os.kill(old, signal.SIGKILL)
        pool.wait_for(lambda: pool.pid(daemon) != old, f"a new {daemon}")  # noqa: B023 - called at once
    pool.wait_for(lambda: address_file.exists() and f":{port}?" not in address_file.read_text(), "another port")
    pool.wait_for_cycles(2)
    pool.wait_for(lambda: pool.run("negotiator", "status", check=False).returncode == 0, "our ad at the new collector")
    assert pool.pid() == pid


def test_connections_leave_from_our_interface_and_ports_and_hosts_are_known_without_dns(make_pool, release):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.2", 0))
        low = min(reserved.getsockname()[1], 65000)
    config = f"""
        NO_DNS = true
        DEFAULT_DOMAIN_NAME = test
        NETWORK_HOSTNAME = 127-0-0-1.test
        NEGOTIATOR.COLLECTOR_HOST = 127-0-0-1.test:$(SHARED_PORT_PORT)
        NEGOTIATOR.NETWORK_INTERFACE = 127.0.0.2
        NEGOTIATOR.OUT_LOWPORT = {low}
        NEGOTIATOR.OUT_HIGHPORT = {low + 200}
        NEGOTIATOR.ALLOW_CLIENT = */127-*.test
        SEC_USE_FAMILY_SESSION = false
        SEC_ENABLE_MATCH_PASSWORD_AUTHENTICATION = false
        ALLOW_NEGOTIATOR = */127.0.0.2
        COLLECTOR_DEBUG = D_COMMAND
    """
    pool = make_pool(release, slots=[static(1)], config=config)
    pool.submit("ann")

    pool.wait_for_running({"ann": 1})
    ports = {int(port) for port in re.findall(r"QUERY_STARTD_PVT_ADS.* <127\.0\.0\.2:(\d+)>", pool.log("collector"))}
    assert ports
    assert ports <= set(range(low, low + 201))


def test_preen_finds_nothing_of_ours_and_a_second_daemon_stays_locked_out(make_pool, release):
    pool = make_pool(release, slots=[static(1)])
    pool.submit("ann")
    pool.wait_for_running({"ann": 1})
    pool.wait_for_cycles()
    spool = journal(pool).parent
    (spool / "stray").touch()
    before = set(spool.iterdir())

    pool.run("condor_preen", "-remove")

    assert before - set(spool.iterdir()) == {spool / "stray"}
    second = pool.run("negotiatord", "-t", check=False)
    assert (second.returncode, "another negotiator is using it" in second.stderr) == (4, True)


def test_query_timeout_and_the_limit_on_descriptors_are_honoured(make_pool, newest, silent_port):
    config = f"""
        NEGOTIATOR.COLLECTOR_HOST = 127.0.0.1:{silent_port}
        NEGOTIATOR.QUERY_TIMEOUT = 1
        NEGOTIATOR_MAX_FILE_DESCRIPTORS = 999
    """
    pool = make_pool(newest, schedds=0, config=config)

    wait_for_line(pool, "timed out after 1 s")
    assert re.search(r"Max open files +999 ", Path(f"/proc/{pool.pid()}/limits").read_text())


def test_each_releases_schedd_runs_jobs_on_each_releases_startd(make_pool, newest, oldest):
    config = f"""
        SCHEDD2 = {oldest.prefix}/sbin/condor_schedd
        STARTD2 = {oldest.prefix}/sbin/condor_startd
        SCHEDD2.SHADOW = {oldest.prefix}/sbin/condor_shadow
        STARTD2.STARTER = {oldest.prefix}/sbin/condor_starter
    """
    # Tokens, because the two releases do not understand each other's FS.
    pool = make_pool(newest, slots=[static(2), pslot(2, startd=2)], schedds=2, config=config, security="token")
    for schedd in (1, 2):
        for node in (1, 2):
            pool.submit(f"from{schedd}to{node}", schedd=schedd, requirements=f'regexp("node{node}", Name)')

    pool.wait_for_running({"from1to1": 1, "from1to2": 1, "from2to1": 1, "from2to2": 1})
    for kind in ("Scheduler", "Machine"):
        versions = {ad["CondorVersion"].split()[1] for ad in pool.ads(kind, "CondorVersion")}
        assert versions == {newest.version, oldest.version}


async def test_a_collector_that_hangs_up_on_a_query_it_lacks_still_tells_its_release(make_pool, oldest, monkeypatch):
    """No collector before 23.2 is at hand, so one of 23.9 is asked a query of a made-up future release."""
    pool, future_query = make_pool(oldest, negotiator=None, schedds=0), 90999
    monkeypatch.setitem(collector._FIRST_RELEASE_WITH, future_query, (99, 1))

    with pytest.raises(TooOld, match=f"runs HTCondor {oldest.version}, .* needs a collector of 99.1 or later"):
        await ask(pool, client_of(pool), future_query, Ad())
