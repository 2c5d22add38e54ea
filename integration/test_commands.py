"""The pool's own tools against us. Where stock's output is the contract, stock gets the same commands first."""

import re

import pytest

from integration.administration import (
    NAME,
    NAMED,
    journal,
    negotiator_ad,
    reconfigure,
    records,
    turn_off,
    turn_on,
    userprio,
    wait_for_line,
)
from negotiator.lab.layout import static

CONFIG = f"""{NAMED}
PRIORITY_HALFLIFE = 1e99
GROUP_NAMES = Physics, Physics.hep, bio
GROUP_QUOTA_Physics = 2
GROUP_QUOTA_DYNAMIC_Physics.hep = 0.5
GROUP_QUOTA_bio = 1
GROUP_PRIO_FACTOR_bio = 30
GROUP_ACCEPT_SURPLUS_bio = true
NEGOTIATOR_ALLOW_QUOTA_OVERSUBSCRIPTION = false
PERSISTENT_CONFIG_DIR = $(SPOOL)
"""
# Every record gets a usage, because the tool shows the ad before for one that stock leaves out.
EDITS = [
    "-resetall",
    "-setfactor ann@test 10",
    "-setprio ann@test 2.5",
    "-setaccum ann@test 72000",
    "-setbegin ann@test 1700000000",
    "-setlast ann@test 1700003600",
    "-setceiling ann@test 8",
    "-setfloor ann@test 3",
    "-setfactor Physics.hep.bob@test 0.25e3",
    "-setaccum Physics.hep.bob@test 36000",
    "-setfactor bio.cy@test 1",
    "-setaccum bio.cy@test 3600",
    "-resetusage bio.cy@test",
    "-setbegin bio.cy@test 1600000000",
    "-setfactor gone@test 5",
    "-delete gone@test",
]
DISPLAYS = [
    *(
        f"-negotiator -allusers {option}"
        for option in (
            *("", "-priority", "-usage", "-quotas", "-most", "-all", "-flat", "-hierarchical", "-grouporder"),
            *("-grouprollup", "-grouprollup -all", "-groupid", "-order", "-sortkey", "-surplus", "ann@test"),
            "-af Name Priority PriorityFactor AccountingGroup IsAccountingGroup",
            "-constraint PriorityFactor<100 -af Name",
        )
    ),
    "-grouprollup -activefrom 1 1 2023",
    "-quotas -allusers",
    "-collector -quotas",
    "-getreslist ann@test",
]
CONFIG_QUESTIONS = [
    "NEGOTIATOR_INTERVAL",
    "-verbose GROUP_QUOTA_bio NEGOTIATOR_LOG NOT_A_KNOB",
    "-raw NEGOTIATOR_LOG",
    "-dump GROUP_QUOTA",
]
_CHANGING = re.compile(
    r"^Last Priority Update.*|<127[^>]*>| ?\d+/\d+ ?/(?!2020|2023)\d{4} \d\d:\d\d|\d+\+\d\d:\d\d?", re.MULTILINE
)


def answer(pool, tool, arguments):
    """A tool's status and output, less the clock and the daemon's address."""
    ran = pool.run(tool, *arguments.split(), check=False)
    lines = _CHANGING.sub("...", ran.stdout + ran.stderr).splitlines()
    in_stocks_hash_order = "-af" in arguments or "-grouporder" in arguments
    return ran.returncode, sorted(lines) if in_stocks_hash_order else lines


def interview(pool):
    answers = {edit: answer(pool, "condor_userprio", edit) for edit in EDITS}
    pool.wait_for_cycles(2)
    answers |= {display: answer(pool, "condor_userprio", display) for display in DISPLAYS}
    answers |= {asked: answer(pool, "condor_config_val", f"-negotiator {asked}") for asked in CONFIG_QUESTIONS}
    answers["ping"] = answer(pool, "condor_ping", "-type negotiator -table ALL")
    answers["direct"] = answer(pool, "condor_status", f"-negotiator -direct {NAME} -af Name MyType")
    answers["attributes"] = {name: type(value) for name, value in negotiator_ad(pool).items()}
    return answers


@pytest.fixture(scope="module")
def switched(make_shared_pool, release):
    """A pool that runs ours, with stock's answers and our own."""
    pool = make_shared_pool(release, negotiator="stock", slots=[static(4)], config=CONFIG)
    negotiator_ad(pool)
    stock = interview(pool)
    turn_off(pool)
    journal(pool).unlink()
    turn_on(pool, "ours")
    return pool, stock, interview(pool)


@pytest.fixture
def pool(switched):
    return switched[0]


@pytest.mark.parametrize("asked", [*EDITS, *DISPLAYS, *CONFIG_QUESTIONS, "ping", "direct"])
def test_the_tool_prints_what_it_prints_with_stock(switched, asked):
    _, stock, ours = switched
    assert ours[asked] == stock[asked]
    assert stock[asked][1]


def test_our_ad_has_every_attribute_of_stocks_with_the_same_type(switched):
    _, stock, ours = switched
    assert stock["attributes"].items() - ours["attributes"].items() == set()


def test_a_listing_can_be_saved_and_shown_again(pool):
    saved = pool.write("priorities", userprio(pool, "-grouprollup -allusers -long -legacy"))
    assert re.search(r"ann@test +25\.00", userprio(pool, f"-inputfile {saved} -allusers"))


def test_all_usage_can_be_reset(pool):
    userprio(pool, "-resetall")
    pool.wait_for(lambda: records(pool, "WeightedAccumulatedUsage")["ann@test"] == ["0.0"])
    assert {usage for (usage,) in records(pool, "WeightedAccumulatedUsage").values()} == {"0.0"}
    assert records(pool, "PriorityFactor")["ann@test"] == ["10.0"]


def test_a_lease_ends_when_it_is_cancelled_or_expires(make_pool, newest):
    pool = make_pool(newest, schedds=0, config=NAMED)
    negotiator_ad(pool)
    kinds, usual, leased = ("ceiling", "floor", "factor"), ["-1", "0", "1000.0"], ["5", "5", "5.0"]

    def for_each_kind(arguments):
        return [pool.run("condor_userprio", *arguments.format(kind).split(), check=False).stderr for kind in kinds]

    def values():
        return records(pool, "Ceiling", "Floor", "PriorityFactor")["dee@test"]

    assert not any(for_each_kind("-set{} dee@test 5 -duration 3600"))
    assert all("already in effect" in error for error in for_each_kind("-set{} dee@test 6 -duration 3600"))
    assert values() == leased
    assert not any(for_each_kind("-cancel{}lease dee@test"))
    assert all("lease in effect for dee@test" in error for error in for_each_kind("-cancel{}lease dee@test"))
    assert values() == usual

    assert not any(for_each_kind("-set{} dee@test 5 -duration 1"))
    pool.wait_for(lambda: values() == usual, "the leases to expire")


def test_logs_can_be_fetched_and_nothing_else(pool):
    def fetch(name):
        return pool.run("condor_fetchlog", "-negotiator", NAME, name, check=False)

    large = pool.write("log/NegotiatorLog.old", "a line of an old log\n" * 30_000)
    assert fetch("NEGOTIATOR.old").stdout == large.read_text()
    assert "STARTING UP" in fetch("NEGOTIATOR").stdout
    assert (fetch("NEGOTIATOR_MATCH").returncode, fetch("NEGOTIATOR_MATCH").stdout) == (0, "")
    for name in ("NO_SUCH", "NEGOTIATOR.absent", "NEGOTIATOR./../../condor_config"):
        assert (fetch(name).returncode, fetch(name).stdout) == (1, "")


def test_a_costly_pattern_of_knob_names_is_refused(pool):
    ran = pool.run("condor_config_val", "-negotiator", "-dump", "(.*)*x", check=False)
    assert "too complex" in ran.stdout + ran.stderr


def test_the_summary_lists_what_the_site_has_set(pool):
    summary = pool.run("condor_config_val", "-negotiator", "-summary").stdout
    assert ("GROUP_QUOTA_bio = 1" in summary, "NEGOTIATOR_TIMEOUT" in summary) == (True, False)


@pytest.mark.parametrize(("switch", "verb"), [("RUNTIME", "rset"), ("PERSISTENT", "set")])
def test_a_settable_knob_can_be_changed_from_afar(pool, switch, verb):
    def change(option, text):
        return pool.run("condor_config_val", "-negotiator", option, text, check=False).returncode

    def quota_after_reconfig():
        reconfigure(pool, "")
        return pool.run("condor_config_val", "-negotiator", "GROUP_QUOTA_bio").stdout

    reconfigure(pool, "SETTABLE_ATTRS_ADMINISTRATOR = GROUP_QUOTA_*")
    assert change(f"-{verb}", "GROUP_QUOTA_bio = 3") != 0
    reconfigure(pool, f"NEGOTIATOR.ENABLE_{switch}_CONFIG = true")
    assert change(f"-{verb}", "ALLOW_WRITE = *") != 0
    assert change(f"-{verb}", "GROUP_QUOTA_bio = 3\nALLOW_WRITE = *") != 0

    assert change(f"-{verb}", "GROUP_QUOTA_bio = $(GROUP_QUOTA_Physics)0") == 0
    assert quota_after_reconfig() == "20\n"
    assert change(f"-{verb.replace('set', 'unset')}", "GROUP_QUOTA_bio") == 0
    assert quota_after_reconfig() == "1\n"


def test_a_running_job_is_listed_and_a_waiting_one_is_explained(pool):
    pool.submit("bio.eve", concurrency_limits="licence.cad")
    waiting = pool.submit("bio.eve", requirements="Memory > 1e9")
    pool.wait_for_running({"bio.eve": 1})
    pool.wait_for_cycles(2)

    assert re.search(r"slot\d@node1.*\n(.*\n)*Number of Resources Used: 1", userprio(pool, "-getreslist bio.eve@test"))
    assert "ConcurrencyLimit_licence_cad = 1.0" in userprio(pool, "-grouprollup -long")
    assert re.search(r"eve@test +15\.00 +30\.00 +1 ", userprio(pool, ""))
    # condor_q looks up the job's User, not its accounting group, and reads out of bounds if that has no record.
    userprio(pool, f"-setfactor {pool.user.pw_name}@test 50")
    analysis = pool.run("condor_q", "-better-analyze:priority", str(waiting)).stdout
    assert f"Submittor {pool.user.pw_name}@test has a priority of 25.000" in analysis
    assert "Reason for last match failure: no match found" in analysis
    assert re.search(r"Matched \d+\.0 bio.eve@test <", pool.log("match"))


def test_a_delegate_may_set_only_the_factors_of_its_groups(pool):
    def set_factor(name):
        ran = pool.run("condor_userprio", "-setfactor", name, "77", check=False)
        return ran.returncode, ran.stdout + ran.stderr

    reconfigure(pool, "NEGOTIATOR.ALLOW_ADMINISTRATOR = boss@test\nSEC_ENABLE_REMOTE_ADMINISTRATION = false")
    assert "NEGOTIATOR_CLASSAD_USER_MAP_NAMES is not set" in set_factor("bio.cy@test")[1]
    maps = "NEGOTIATOR_CLASSAD_USER_MAP_NAMES = PRIORITY_FACTOR_AUTHORIZATION"
    reconfigure(pool, f"{maps}\nCLASSAD_USER_MAPDATA_PRIORITY_FACTOR_AUTHORIZATION = * {pool.user.pw_name}@test bio.")

    assert set_factor("bio.cy@test")[0] == 0
    assert "not authorized" in set_factor("ann@test")[1]
    userprio(pool, "-setceiling ann@test 1", check=False)
    wait_for_line(pool, "(SET_CEILING), access level ADMINISTRATOR")
    after = records(pool, "PriorityFactor", "Ceiling")
    assert (after["bio.cy@test"], after["ann@test"]) == (["77.0", "-1"], ["10.0", "8"])


def test_a_log_can_be_fetched_from_a_pool_without_encryption(make_pool, newest):
    plain = "".join(f"SEC_DEFAULT_{feature} = NEVER\n" for feature in ("ENCRYPTION", "INTEGRITY"))
    pool = make_pool(newest, schedds=0, config=f"{NAMED}{plain}SEC_ENABLE_REMOTE_ADMINISTRATION = false\n")
    negotiator_ad(pool)
    assert "STARTING UP" in pool.run("condor_fetchlog", "-negotiator", NAME, "NEGOTIATOR").stdout
