"""Odd ads, odd jobs and long queues, at a real collector and schedd."""

import re
from pathlib import Path

from negotiator.lab.keeper import descendants
from negotiator.lab.layout import pslot, static

ODD_SLOTS = [
    "SlotWeight = 1e308",
    "SlotWeight = 1e308",
    "SlotWeight = 1e-320",
    'SlotWeight = real("NaN")',
    "SlotWeight = -1",
    'Cpus = "many"',
    "SlotWeight = Loop\nRequirements = Loop\nLoop = Requirements + SlotWeight",
    "Requirements = " + "(" * 60 + "TARGET.Deep" + ")" * 60 + " + 1" * 900,
    'RemoteUser = "two words@test"',
    'RemoteUser = "caf\udce9@test"',
    'StartdIpAddr = "not an address"',
    r'SlotWeight = eval("countMatches(true, split(\"a b\"))")',
    "SlotWeight = sum(Weights)\nWeights = {sum(Weights)}",
]
FATAL_FOR_THE_LIBRARY = [
    r'eval(strcat("count", "Matches(true, split(\"a b\")) >= 0"))',
    'MY["Requirements"]',
    f'regexp("(a|aa){{0,20}}[0-9]", "{"a" * 5000}!1")',
]


def advertise(pool, command, ads):
    file = pool.write("ads", "")
    file.write_text("\n\n".join(ads) + "\n", errors="surrogateescape")
    pool.run("condor_advertise", "-multiple", command, file)


def accounts(pool):
    answer = pool.run("condor_userprio", "-negotiator", "-allusers", "-af", "Name")
    return {name for name in answer.stdout.splitlines() if name != "<none>"}


def test_odd_ads_and_names_harm_neither_the_rest_nor_the_saved_state(make_pool, release):
    pool = make_pool(release, slots=[static(2)], hold_negotiator=True, config="LIC2_LIMIT = 1")
    (schedd,) = (ad["MyAddress"] for ad in pool.ads("Scheduler", "MyAddress"))
    # No claim id is advertised for these slots, so nobody calls their address.
    slot = f'MyType = "Machine"\nMyAddress = "{schedd}"\nState = "Claimed"\nRemoteUser = "holder@test"\nCpus = 1'
    advertise(pool, "UPDATE_STARTD_AD", [f'{slot}\nName = "odd{n}@x"\n{odd}' for n, odd in enumerate(ODD_SLOTS)])
    submitter = f'MyType = "Submitter"\nMyAddress = "{schedd}"\nScheddName = "odd"\nIdleJobs = 1\nRunningJobs = 0'
    queues = [("my group.u@d", schedd), ("lost@d", "<nowhere:at:all>")]
    advertise(pool, "UPDATE_SUBMITTOR_AD", [f'{submitter}\nName = "{n}"\nScheddIpAddr = "{a}"' for n, a in queues])
    pool.submit("normal", 1, **{"+ConcurrencyLimits": '"a-b"'})
    pool.submit("normal", 2, concurrency_limits="lic2")
    for fatal in FATAL_FOR_THE_LIBRARY:
        # Only a negotiator has the attribute, so the schedd, which has the same library, never gets this far.
        pool.submit("normal", 1, priority=1, requirements=f"(SubmitterUserPrio ?: 0) > 0 ? {fatal} : false")

    pool.start_negotiator()
    pool.wait_for_running({"normal": 2})

    assert f"Public ads include 3 submitter, {2 + len(ODD_SLOTS)} startd" in pool.log()
    for line in ["submitter 'my group.u@d'", "submitter 'lost@d'", "'a-b' is not the name of a concurrency limit"]:
        assert line in pool.log()
    assert pool.log().count("STARTING UP") == 1
    before = pool.pid()
    pool.run("condor_restart", "-daemon", "negotiator")
    pool.wait_for(lambda: pool.pid() != before, "a new negotiator")
    pool.wait_for_cycles(2)
    assert accounts(pool) == {"normal@test", "holder@test", "caf\N{REPLACEMENT CHARACTER}@test"}
    assert "Traceback" not in pool.log()


def test_what_the_library_might_not_survive_is_evaluated_without_root_and_keys(make_pool, newest):
    pool = make_pool(newest, slots=[static(1)], privileged=True)
    pool.submit("a", requirements='regexp("^(slot[0-9]+)+@", TARGET.Name)')

    pool.wait_for_running({"a": 1})

    (child,) = (Path(f"/proc/{pid}") for pid in descendants(pool.pid()))
    user_ids = re.search(r"Uid:(.*)", (child / "status").read_text())[1].split()
    assert set(user_ids) == {str(pool.user.pw_uid)}
    assert b"CONDOR" not in (child / "environ").read_bytes()
    assert len(list((child / "fd").iterdir())) == 3


def test_jobs_that_ask_for_nothing_neither_stop_the_cycle_nor_overfill_a_slot(make_pool, newest):
    config = "ALLOW_PSLOT_PREEMPTION = true\nSLOT_WEIGHT = Memory / 1024"
    pool = make_pool(newest, slots=[pslot(8)], hold_negotiator=True, config=config)
    pool.submit("nocpus", 3, request_cpus=0)
    pool.submit("nomemory", 3, request_memory=0)
    pool.submit("normal", 2, request_memory=1024)
    pool.submit("circular", 1, requirements="Loop", **{"+Loop": "Loop + 1"})

    pool.start_negotiator()

    pool.wait_for(lambda: pool.running()["normal"] == 2, "the normal jobs to run")
    pool.wait_for_cycles(2)
    assert sum(ad["Cpus"] for ad in pool.ads("Machine", "Cpus", constraint="DynamicSlot")) <= 8
    assert not any(alarm in pool.log() for alarm in ("Aborting", "Bug:"))


def test_the_last_requests_run_though_the_list_is_cut_off(make_pool, newest):
    config = "NEG_SLEEP = 1\nNEGOTIATOR_PREFETCH_REQUESTS_MAX_TIME = 1"
    pool = make_pool(newest, slots=[static(6)], hold_negotiator=True, config=config)
    pool.submit("a", 54, request_memory="ifThenElse($(Process) < 50, 5000 + $(Process), 16)")
    pool.submit("b", 2)

    pool.start_negotiator()

    pool.wait_for_running({"a": 4, "b": 2})
    pool.wait_for(lambda: "Out of time for a@test" in pool.log(), "the cut-off to be logged")
