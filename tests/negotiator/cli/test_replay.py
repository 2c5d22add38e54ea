import json
import sys

import pytest

from negotiator.cli import main, replay
from tests.negotiator.insight.cycles import recorded
from tests.negotiator.planning.pools import Pool, groups

NAME = "a.[red]\x1b[2Jann"


@pytest.fixture
def file(tmp_path):
    (tmp_path / "cycle.json").write_bytes(recorded(Pool(static=4, **groups({"a": 2})).users([NAME])))
    return tmp_path / "cycle.json"


@pytest.fixture
def run(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["negotiator", "replay", *map(str, arguments)])
        monkeypatch.setattr(main.signal, "signal", lambda *_: None)
        with pytest.raises(SystemExit) as exit:
            main.main()
        return exit.value.code, *capsys.readouterr()

    return run


def test_the_table_shows_before_and_after_and_names_stay_text(run, file):
    code, output, _ = run(file, "--set", "GROUP_QUOTA_a=3")

    assert code == 0
    assert "quota a 2/2 -> quota a 3/3" in output
    assert "a.[red]\\x1b[2Jann@test" in output
    assert "\x1b" not in output


@pytest.mark.parametrize("setting", ["GROUP_QUOTA_a=3", " group_quota_A = 3\r", "NEGOTIATOR.GROUP_QUOTA_a=1+2"])
def test_a_setting_may_be_typed_as_in_a_configuration_file_and_the_last_wins(run, file, setting):
    _, output, _ = run(file, "--set", "GROUP_QUOTA_a=0", "--set", setting, "--json")

    assert len(json.loads(output)["matches"]) == 3


def test_a_recording_that_an_editor_saved_again_reads_the_same(run, file):
    reformatted = json.dumps(json.loads(file.read_text()), indent=4, sort_keys=True)
    file.write_text(reformatted, encoding="utf-8-sig", newline="\r\n")

    assert json.loads(run(file, "--json")[1])["reproduces_live_plan"] is True


def test_a_plan_that_is_not_the_live_one_exits_with_1(run, file):
    file.write_text(file.read_text().replace('"GROUP_QUOTA_a": "2"', '"GROUP_QUOTA_a": "1"'))

    code, output, _ = run(file)

    assert code == 1
    assert "do NOT give the live plan" in output
    assert "Lost matches" in output


@pytest.mark.parametrize(("setting", "message"), [("NOPE=1", "NOPE is no knob"), ("NOPE", "is not KNOB=VALUE")])
def test_a_wrong_setting_exits_with_2(run, file, setting, message):
    code, output, errors = run(file, "--set", setting)

    assert (code, output) == (2, "")
    assert message in errors


def test_a_file_past_the_limit_exits_with_2(run, file, monkeypatch):
    monkeypatch.setattr(replay, "MOST_BYTES", 100)

    code, _, errors = run(file)

    assert code == 2
    assert f"{file}: it is larger than 100 bytes" in errors
