import math
from pathlib import Path

import pytest

from negotiator.lab.errors import LabError
from negotiator.lab.scenarios.files import LARGEST_FILE, SHIPPED, find_scenario, read_scenario

SLOTS = "slots = [{ count = 2 }]\n"
VALID = SLOTS + 'step = [{ submit = "g.a", name = "short", count = 3 }]\n'


@pytest.fixture
def read(tmp_path):
    def read(content):
        file = tmp_path / "mine.toml"
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_scenario(file)

    return read


@pytest.mark.parametrize("name", SHIPPED)
def test_shipped_scenarios_are_found_from_any_folder(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert find_scenario(name.upper()).name == name


def test_a_file_with_every_key_of_the_released_format_is_read():
    scenario = read_scenario(Path(__file__).with_name("every-key.toml"))

    assert (scenario.submitters, scenario.schedds, scenario.cores) == (["g.u1", "g.u2"], 2, 8)
    assert " ".join(type(step).__name__ for step in scenario.step) == "Submit Wait Reprioritize Reconfigure Remove"


def test_an_unknown_name_lists_the_shipped_scenarios():
    with pytest.raises(LabError, match=r"group-quotas is neither .* group-quota,"):
        find_scenario("group-quotas")


def test_a_file_saved_on_windows_reads_the_same(read):
    text = VALID + 'config = """\nA = 1\nB = 2\n"""\n'
    assert read("\ufeff" + text.replace("\n", "\r\n")) == read(text)


def test_dotted_names_need_no_quotes(read):
    scenario = read(VALID + "accounts.g.a.ceiling = 3\nexpect.running = { g.a = [1, inf] }")

    assert scenario.accounts["g.a"].ceiling == 3
    assert scenario.expect.running == {"g.a": (1, math.inf)}


def test_several_submitters_are_numbered_in_sorting_order(read):
    names = read(SLOTS + 'step = [{ submit = "u", submitters = 10 }]').submitters
    assert (names[0], names[-1], len(names)) == ("u01", "u10", 10)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("slots = [", "not TOML: "),
        (b"\xff\xfe", "not UTF-8 text"),
        ("a = " + "[" * 5000, "nested too deeply"),
        ("#" * (LARGEST_FILE + 1), "a scenario may have 1048576 characters at most"),
        (VALID.replace("count = 3", "count = " + "9" * 5000), "a whole number is too large"),
        (VALID.replace("count = 3", "priority = 0x" + "f" * 5000), "a whole number is too large"),
        (SLOTS, "step: a scenario must submit between 1 and"),
        (VALID + "[expects]", "expects: unknown key; did you mean `expect`?"),
        (VALID.replace("count = 2", "count = 0"), "slots[1].count: should be greater than or equal to 1"),
        (VALID.replace("count = 3", 'count = "3"'), "step[1].count: should be a valid integer"),
        (VALID.replace("count = 3", "Count = 3"), "step[1].Count: unknown key; did you mean `count`?"),
        (VALID.replace("submit", "user"), "step[1]: needs one of the keys submit,"),
        (VALID.replace("g.a", "my name"), "step[1].submit: should be a name such as"),
        (VALID.replace("count = 3", 'rank = "1\\nqueue"'), "step[1].rank: should be one line"),
        (VALID.replace("count = 3", "commands.nice_user = [1]"), "step[1].commands.nice_user: should be"),
        (VALID.replace("count = 3", "count = 100000, submitters = 99"), "step: a scenario must submit between"),
        (VALID + "expect.running.short = [3, 1]", "expect.running.short: should be a count, or [lowest, highest]"),
        (VALID.replace("count = 3", "seconds = [9, 1]"), "step[1].seconds: should be a number of seconds, or"),
        (VALID + "measure = 60", "measure: should be [from, until]"),
        (SLOTS + 'step = [{ submit = "a" }, { negotiator = "off" }]', 'step: a last `negotiator = "on"` is missing'),
        (SLOTS + 'step = [{ submit = "a", dag = true }, { remove = "a" }]', "step[2].remove: `a` includes a DAG"),
        (VALID + "expect.running.h = 1", "expect.running: no batch, submitter or group is named `h`"),
        (VALID + "accounts.b.floor = 1", "accounts.b: no step submits as `b`"),
        (VALID + "accounts.g.a.celing = 1", "accounts.g.a.celing: unknown key; did you mean `ceiling`?"),
        (SLOTS + 'step = [{ submit = "a" }, { remove = "b" }]', "step[2].remove: no batch, submitter or group is"),
        (SLOTS + 'step = [{ remove = "a" }, { submit = "a" }]', "step[1].remove: no batch, submitter or group is"),
        (SLOTS + 'step = [{ submit = "a" }, { wait.cycles = -1 }]', "step[2].wait.cycles: should be greater"),
    ],
    ids=lambda value: repr(value)[-40:],
)
def test_a_mistake_names_its_file_and_key(read, content, message):
    with pytest.raises(LabError) as raised:
        read(content)
    assert f"mine.toml: {message}" in str(raised.value)
