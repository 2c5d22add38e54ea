"""`negotiator simulate`. It starts no daemon, but HTCondor's tools read its configuration and submit commands."""

import json
import subprocess
from pathlib import Path

import pytest

from negotiator.lab.errors import LabError
from negotiator.lab.pool import PROGRAMS
from negotiator.lab.scenarios.files import SHIPPED, find_scenario, read_scenario
from negotiator.lab.scenarios.simulated import simulate

LIVE_SCENARIOS = sorted(Path(__file__).parent.glob("scenarios/*.toml"))
UNMODELLED = ("CONSUMPTION_POLICY",)
TWO_SLOTS = "slots = [{ count = 2 }]\n"


def outcome_of(scenario, release, cycles=None):
    return simulate(scenario, release, cycles, lambda activity: None).sides["ours"]


def missed(outcome):
    return [check for check in outcome.checks if not check.met]


@pytest.fixture
def play(newest, tmp_path):
    def played(text, cycles=None):
        (tmp_path / "mine.toml").write_text(text)
        return outcome_of(read_scenario(tmp_path / "mine.toml"), newest, cycles)

    return played


@pytest.mark.parametrize("cycles", [None, 50])
@pytest.mark.parametrize("name", SHIPPED)
def test_a_shipped_scenario_meets_its_expectation(name, cycles, release):
    assert missed(outcome_of(find_scenario(name), release, cycles)) == []


@pytest.mark.parametrize("file", LIVE_SCENARIOS, ids=lambda file: file.stem)
def test_what_real_daemons_meet_the_model_meets_or_refuses(file, newest):
    scenario = read_scenario(file)
    if knobs := [knob for knob in UNMODELLED if knob in scenario.config]:
        with pytest.raises(LabError, match=f"does not model .*{knobs[0]}"):
            outcome_of(scenario, newest)
    else:
        assert missed(outcome_of(scenario, newest)) == []


def test_over_days_factors_of_one_to_four_settle_at_shares_of_two_to_one(newest, tmp_path):
    (tmp_path / "days.toml").write_text(
        """
        config = "NEGOTIATOR_INTERVAL = 1800"
        slots = [{ count = 12 }]
        accounts = { a.factor = 1000, b.factor = 4000 }
        step = [{ submit = "a", count = 5000, seconds = 1700 }, { submit = "b", count = 5000, seconds = 1700 }]
        expect.running = { a = [7, 9], b = [3, 5] }
        """
    )
    options = ["--cycles", "241", "--json", "--html", "days.html", "--htcondor", newest.prefix]
    done = subprocess.run(
        [PROGRAMS / "negotiator", "simulate", "days.toml", *options], cwd=tmp_path, stdout=subprocess.PIPE
    )

    ours = json.loads(done.stdout)["ours"]
    late = [sample["running_cores"]["a"] for sample in ours["history"][-24:]]
    assert (done.returncode, ours["cycles"], ours["history"][-1]["seconds"]) == (0, 241, 5 * 86400)
    assert sum(late) / len(late) == pytest.approx(8, abs=0.2)
    assert "days" in (tmp_path / "days.html").read_text()


def test_macros_startd_attributes_and_custom_job_attributes_reach_the_match(play):
    outcome = play(
        TWO_SLOTS
        + """
        config = '''
        FAVOURITE = "gold"
        if defined FAVOURITE
          Speed = SlotID * 10
        endif
        STARTD_ATTRS = Speed
        RANK = TARGET.Project =?= $(FAVOURITE)
        '''
        step = [
            { submit = "a", count = 2 },
            { wait.running.a = 2 },
            { submit = "b", requirements = "Speed > 10", commands = { "+Project" = '"gold"' } },
        ]
        expect = { slots = { a = ["slot1@node1"], b = ["slot2@node1"] }, preempted.a = 1 }
        """
    )
    assert missed(outcome) == []


def test_memory_is_asked_for_in_condor_submits_units_and_cut_in_a_startds_steps(play):
    outcome = play(
        """
        slots = [{ cpus = 8, partitionable = true }]
        step = [{ submit = "a", count = 8, commands.request_memory = "1.6 GB" }]
        """
    )
    assert outcome.submitters["a"].running_jobs == 8192 // 1664


def test_a_timed_step_and_the_cycle_that_its_submission_asks_for_come_between_regular_cycles(play):
    outcome = play(
        TWO_SLOTS
        + """
        config = "NEGOTIATOR_INTERVAL = 600\\nSTART = false"
        step = [{ submit = "a" }, { at = 100, config = "START = true" }, { at = 250, submit = "b" }]
        """,
        cycles=3,
    )
    assert (outcome.settle_seconds, outcome.idle_cores, outcome.history[-1].seconds) == (250.5, 0, 850)


@pytest.mark.parametrize(
    ("config", "submit", "message"),
    [
        ("two words", "", "config: .*Line 1 "),
        ("PREEMPT = true", "", "config: a simulation does not model PREEMPT$"),
        ("use POLICY : Preempt_if(true)", "", "does not model .*PREEMPT"),
        ("SUSPEND = true\\nSTART = $(SUSPEND)", "", "does not model SUSPEND$"),
        ("STARTD.START = false", "", "does not model STARTD.START$"),
        ("NEGOTIATOR_JOB_CONSTRAINT = false", "", "does not model NEGOTIATOR_JOB_CONSTRAINT$"),
        ("START = KeyboardIdle > 60", "", "config: START reads KeyboardIdle, which"),
        ("RANK = ((", "", r"config: RANK = \(\(: not a ClassAd"),
        ("", ", commands.periodic_remove = true", r"step\[1\]: .* submit command periodic_remove$"),
        ("", ', commands."+PeriodicHold" = true', r"submit command \+PeriodicHold$"),
        ("", ', rank = "KFlops"', r"step\[1\]: rank reads KFlops, which"),
        ("", ', commands.request_memory = "2 * MemoryUsage"', "request_memory reads MemoryUsage, which"),
        ("", ', commands."+Part" = "$(Process)"', r"\+Part has a macro"),
        ("", ', rank = "(("', r"step\[1\]: condor_submit failed"),
    ],
)
def test_what_the_model_would_get_wrong_is_refused_by_name(config, submit, message, play):
    with pytest.raises(LabError, match=f"mine.toml: .*{message}"):
        play(f'{TWO_SLOTS}config = "{config}"\nstep = [{{ submit = "a"{submit} }}]')


@pytest.mark.parametrize(("more", "status"), [("", 0), ('"\\u001b[2J" = 1', 2)])
def test_a_scenarios_text_cannot_steer_the_terminal_or_break_an_ascii_locale(more, status, newest, tmp_path):
    text = """
        description = "caf\u00e9 \\u001b[2J \\u202e"
        config = "# caf\u00e9"
        step = [{ submit = "a", name = "\\u001bc", commands = { "+Site" = '"caf\u00e9"' } }]
        expect.running."\\u001bc" = 1
    """
    (tmp_path / "odd.toml").write_text(TWO_SLOTS + text + more, "utf-8")
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [PROGRAMS / "negotiator", "simulate", "odd.toml", "--htcondor", newest.prefix]

    done = subprocess.run(command, cwd=tmp_path, env=ascii_only, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)

    assert done.returncode == status, done.stdout
    assert b"\x1b" not in done.stdout
    assert (rb"\x1b[2J: unknown key" if more else rb"caf\xe9 \x1b[2J \u202e") in done.stdout


def test_retirement_time_puts_off_a_preemption(play):
    outcome = play(
        """
        config = "PREEMPTION_REQUIREMENTS = true\\nMAXJOBRETIREMENTTIME = 600"
        slots = [{ count = 2 }]
        step = [{ submit = "a", count = 2 }, { at = 100, submit = "b" }]
        measure = [0, 1000]
        """
    )
    assert 500 <= outcome.submitters["b"].waits.first_seconds <= 510


def test_a_job_that_no_slot_can_ever_take_is_named_with_its_clause_and_there_is_no_verdict(play):
    outcome = play(TWO_SLOTS + 'step = [{ submit = "a", count = 3, requirements = "SlotID > 7" }]')

    (never,) = outcome.never_runs
    assert (outcome.met, never.jobs) == (None, 3) and never.reason.endswith("SlotID > 7")


@pytest.mark.parametrize("per_hour", [1, 0.01])
def test_the_work_grows_with_the_jobs_and_not_with_the_time_between_them(play, per_hour):
    outcome = play(TWO_SLOTS + f'step = [{{ submit = "a", count = 20, seconds = 100, per_hour = {per_hour} }}]')

    assert outcome.waits.started_jobs == 20 and outcome.cycles < 100


def test_a_simulation_shares_each_class_and_reports_it(play):
    outcome = play(
        """
        config = "NEGOTIATOR_SLOT_CLASS = Site"
        slots = [{ count = 4, attributes.Site = '"a"' }, { count = 2, attributes.Site = '"b"' }]
        step = [{ submit = "user", submitters = 2, count = 9 }]
        measure = [10, 100]
        """
    )
    assert [share.mean_cores_by_class for share in outcome.submitters.values()] == [{"a": 2, "b": 1}] * 2
