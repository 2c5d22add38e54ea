"""Configurations as people type them: we read the values that HTCondor reads, and start wherever stock starts."""

import subprocess

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from negotiator.cli.check_config import examine
from negotiator.config.loader import ConfigSource
from negotiator.lab.layout import static

PASSED_OVER = [
    "DEFAULT_PRIO_FACTOR = 1000 # as agreed",
    "REMOTE_PRIO_FACTOR = 2 * 500",
    "NICE_USER_PRIO_FACTOR = -5",
    "PRIORITY_HALFLIFE = 0",
    "NEGOTIATOR_TIMEOUT = 0",
    "NEGOTIATOR_UPDATE_INTERVAL = 0",
    "NEGOTIATOR_MAX_TIME_PER_CYCLE = -1",
    "NEGOTIATOR.NOT_RESPONDING_TIMEOUT = 0",
    "NEGOTIATOR_RESOURCE_REQUEST_LIST_SIZE = many",
    "NEGOTIATOR_DEPTH_FIRST = yes",
    "GROUP_NAMES = $(GROUP_NAMES) a\nGROUP_QUOTA_a = 4\nGROUP_QUOTA_DYNAMIC_a = 25",
    "GROUP_NAMES = $(GROUP_NAMES) b.c\nGROUP_QUOTA_b.c = lots",
    "CONCURRENCY_LIMIT_DEFAULT = lots",
    "NEGOTIATOR_SLOT_POOLSIZE_CONSTRAINT = (",
    "NEGOTIATOR_JOB_CONSTRAINT = (",
    "NEGOTIATOR_TRIM_SHUTDOWN_THRESHOLD = 5 min",
    "NEGOTIATOR.SLOT_WEIGHT = Cpus +",
    "NEGOTIATOR.DAEMON_SHUTDOWN = (",
    "REMOVE_SIGNIFICANT_ATTRIBUTES_REGEX = (",
    "NEGOTIATOR_MATCH_EXPRS = Rack\nRack = top left",
    "NEGOTIATOR_ATTRS = Site\nSite = Main Campus",
    "NEGOTIATOR.COLLECTOR_HOST = $(COLLECTOR_HOST), no/host",
    "CERTIFICATE_MAPFILE = $(LOCAL_DIR)/absent",
    "NEGOTIATOR_CLASSAD_USER_MAP_NAMES = GROUP_PREFIX\nCLASSAD_USER_MAPFILE_GROUP_PREFIX = $(LOCAL_DIR)/absent",
    "ALLOW_READ = *, +staff",
    "LOWPORT = 9700",
]
REFUSED = [
    "NEGOTIATOR_INTERVAL = 60 # a minute",
    "NEGOTIATOR_CYCLE_DELAY = -1",
    "NEGOTIATOR_SOCKET_CACHE_SIZE = 0",
    "NEGOTIATION_CYCLE_STATS_LENGTH = 1000",
    "NEGOTIATOR_CONSIDER_PREEMPTION = no",
    "PRIORITY_HALFLIFE = 1 day",
    "GROUP_NAMES = a\nGROUP_QUOTA_DYNAMIC_a = 25",
    "GROUP_NAMES = a\nGROUP_QUOTA_a = -1",
    "PREEMPTION_REQUIREMENTS = False # never",
    "NEGOTIATOR_SLOT_CONSTRAINT = (",
    "MAX_ACCOUNTANT_DATABASE_SIZE = 10 MB",
    "MAX_NEGOTIATOR_LOG = 10 Mb # enough",
    "SEC_USE_FAMILY_SESSION = perhaps",
]


@pytest.fixture(scope="module")
def pool(make_shared_pool, release):
    return make_shared_pool(release, slots=[static(1)], hold_negotiator=True)


@pytest.mark.parametrize("lines", PASSED_OVER + REFUSED)
def test_a_mistake_is_an_error_if_it_stops_stock_and_otherwise_a_warning_with_its_line(pool, lines, monkeypatch):
    text = f"{pool.config_file.read_text()}\nNEGOTIATOR_LOG = $(LOG)/ByHand\n{lines}"
    file = pool.write("typed", f"{text}\n")
    monkeypatch.setenv("CONDOR_CONFIG", str(file))

    stock = pool.run("condor_negotiator", "-f", "-c", file, "-z", check=False)
    findings = examine(ConfigSource(pool.release.prefix / "bin/condor_config_val").load())

    assert (stock.returncode == 1) == (lines in PASSED_OVER), "-z ends with 1 after one cycle"
    assert bool(findings.errors) == (lines in REFUSED)
    place = f"({file}, line {len(text.splitlines())})"
    assert any(message.endswith(place) for message in findings.errors or findings.warnings), findings


def test_with_every_such_mistake_the_daemon_logs_each_once_and_runs_a_job(pool):
    pool.submit("ann")
    pool.reconfig("\n".join([*PASSED_OVER, "DAEMON_LIST = $(DAEMON_LIST), NEGOTIATOR"]))

    pool.wait_for_running({"ann": 1})
    warnings = pool.run("negotiator", "check-config").stdout.split("\nwarning: ")[1:]
    assert len(warnings) >= len(PASSED_OVER)
    assert {pool.log().count(f"WARNING: {each.splitlines()[0]}") for each in warnings} == {1}
    assert pool.run("negotiator", "record", "--from-pool", "--output", "typed.json").returncode == 0


NAMES = ["A", "b", "NEGOTIATOR_SLOT_CONSTRAINT", "PREEMPTION_REQUIREMENTS"]
"""Each may use those before it, so that no macro is circular."""
PIECES = [
    "x",
    "A = 1",
    "&& y",
    '"a  b"',
    "  ",
    "",
    "# note",
    " # at: here",
    "// why",
    "@end",
    "b @=end",
    "caf\u00e9",
    "$(NONE:7)",
]


@st.composite
def definitions(draw):
    number = draw(st.integers(0, len(NAMES) - 1))
    name = draw(st.sampled_from(["", "", "NEGOTIATOR.", "second.", "SCHEDD."])) + NAMES[number]
    pieces = st.sampled_from(PIECES + 4 * [f"$({each})" for each in NAMES[:number]])
    lines = draw(st.lists(st.lists(pieces, max_size=2).map(" ".join), min_size=1, max_size=4))
    if draw(st.booleans()):
        return "\n".join([f"{name} @=stop", *lines, "@stop"])
    return f"{name} = " + " \\\n".join(f"z{line}" for line in lines)


@settings(max_examples=60, suppress_health_check=list(HealthCheck))
@given(
    st.lists(definitions(), min_size=1, max_size=6), st.sampled_from([None, "second"]), st.sampled_from(["\n", "\r\n"])
)
@example(["A @=end\n x &&\n\n y\n@end", "NEGOTIATOR_SLOT_CONSTRAINT = $(A)"], None, "\n")
def test_our_value_of_a_knob_is_what_the_tool_prints_for_it_alone(
    release, tmp_path, monkeypatch, lines, local_name, end
):
    (tmp_path / "config").write_text("\n".join([*lines, ""]), "utf-8", newline=end)
    monkeypatch.setenv("CONDOR_CONFIG", str(tmp_path / "config"))
    source = ConfigSource(release.prefix / "bin/condor_config_val", local_name)

    config = source.load()

    assert {name: config.text(name) for name in NAMES} == {name: alone(source, name) for name in NAMES}


def test_so_is_our_value_of_each_of_htcondors_own_knobs(pool, monkeypatch):
    roles = "use ROLE : Personal\nuse POLICY : Desktop\nuse FEATURE : GPUs\n"
    monkeypatch.setenv("CONDOR_CONFIG", str(pool.write("roles", roles + pool.config_file.read_text())))
    source = ConfigSource(pool.release.prefix / "bin/condor_config_val")
    ours = {name: value or None for name, value in source.load().items() if name not in ("PID", "PPID")}

    differing = {name for name in ours if ours[name] != alone(source, name)}

    assert len(ours) > 1000
    assert {name for name in differing if "RANDOM" not in source.load().origin(name).raw} == set()


def alone(source, name):
    local_name = ["-local-name", source.local_name] if source.local_name else []
    command = [source.tool, "-subsystem", "NEGOTIATOR", *local_name, name]
    return subprocess.run(command, capture_output=True, encoding="utf-8").stdout.strip() or None
