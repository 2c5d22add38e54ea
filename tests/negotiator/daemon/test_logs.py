import json
import logging
import re
import time

import pytest
import structlog

from negotiator.config.config import Config, ConfigError
from negotiator.config.logs import LogFileSettings, log_settings_from
from negotiator.daemon.log_file import LogFile
from negotiator.daemon.logs import Logs

STAMP = r"\d\d/\d\d/\d\d \d\d:\d\d:\d\d"


@pytest.fixture
def logs(tmp_path, monkeypatch):
    monkeypatch.setattr(logging, "lastResort", logging.lastResort)
    earlier, logs = structlog.get_config(), Logs()

    def configure(**knobs):
        files = {"NEGOTIATOR_LOG": str(tmp_path / "main"), "NEGOTIATOR_MATCH_LOG": str(tmp_path / "match")}
        logs.reconfigure(log_settings_from(Config(files | knobs)))
        return structlog.get_logger()

    yield configure
    structlog.configure(**earlier)


def messages(path):
    return re.findall(rf"^{STAMP} (.*)$", path.read_text(), re.MULTILINE)


@pytest.mark.parametrize(
    ("flags", "shown"),
    [("", ["always"]), ("D_MATCH", ["always", "  match"]), ("D_FULLDEBUG", ["always", "detail"])],
)
def test_debug_flags_choose_the_lines_and_matches_always_reach_their_own_log(logs, tmp_path, flags, shown):
    log = logs(NEGOTIATOR_DEBUG=flags)
    log.info("always")
    log.debug("detail")
    log.info("  match", category="match")
    assert (messages(tmp_path / "main"), messages(tmp_path / "match")) == (shown, ["  match"])


@pytest.mark.parametrize("form", ["text", "json"])
def test_lines_that_share_an_event_come_out_as_they_would_one_by_one(logs, tmp_path, monkeypatch, form):
    monkeypatch.setattr(time, "time", lambda: 1_800_000_000.0)
    log = logs(NEGOTIATOR_LOG_FORMAT=form, NEGOTIATOR_DEBUG="D_CAT")

    log.info("", lines=[("one\ntwo", None), ("three", "match"), ("four", None)])
    together = [(tmp_path / name).read_text() for name in ("main", "match")]
    log.info("one\ntwo")
    log.info("three", category="match")
    log.info("four")

    assert [text.count("\n") for text in together] == [2, 1]
    assert [(tmp_path / name).read_text() for name in ("main", "match")] == [2 * text for text in together]


def test_a_name_cannot_forge_a_line_or_break_the_encoding(logs, tmp_path):
    logs().info("user a\n01/01/30 00:00:00 forged\x1b[2J \udcff \u202e 100%s é")
    assert messages(tmp_path / "main") == [r"user a\n01/01/30 00:00:00 forged\x1b[2J \udcff \u202e 100%s é"]


@pytest.mark.parametrize(
    ("knobs", "header"),
    [
        ({"NEGOTIATOR_DEBUG": "D_SUB_SECOND D_PID D_CAT"}, STAMP + r"\.\d{3} \(pid:\d+\) \(D_ALWAYS\)"),
        ({"LOGS_USE_TIMESTAMP": "true"}, r"\d{10}"),
        ({"DEBUG_TIME_FORMAT": '"%Y-%m-%d "'}, r"\d{4}-\d\d-\d\d"),
    ],
)
def test_the_start_of_a_line_follows_stocks_knobs(logs, tmp_path, knobs, header):
    logs(**knobs).info("text")
    assert re.fullmatch(header + " text\n", (tmp_path / "main").read_text())


def test_json_has_one_object_a_line(logs, tmp_path):
    logs(NEGOTIATOR_LOG_FORMAT="JSON").warning("two\nlines", slot="s1")
    event = json.loads((tmp_path / "main").read_text())
    assert event == {"time": event["time"], "level": "warning", "event": "two\nlines", "slot": "s1"}


def test_a_traceback_is_logged_line_by_line(logs, tmp_path):
    try:
        raise KeyError("lost")
    except KeyError:
        logs().exception("It failed")
    lines = messages(tmp_path / "main")
    assert (lines[0], lines[-1]) == ("It failed", "KeyError: 'lost'")


def test_a_log_that_cannot_be_opened_leaves_the_old_one_in_use(logs, tmp_path):
    log = logs()
    with pytest.raises(ConfigError, match="/no/such/folder"):
        logs(NEGOTIATOR_MATCH_LOG="/no/such/folder/log")
    log.info("still here")
    assert messages(tmp_path / "main") == ["still here"]


def write_lines(settings, times):
    file = LogFile(settings, truncate=False)
    for number, now in enumerate(times):
        file.write(b"%d\n" % number, now)
    file.close()


def test_a_full_log_becomes_the_one_old_file(tmp_path):
    write_lines(LogFileSettings(str(tmp_path / "log"), max_bytes=4), range(5))
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"log": "4\n", "log.old": "2\n3\n"}


def test_several_old_files_are_named_by_time_and_the_oldest_go(tmp_path):
    write_lines(LogFileSettings(str(tmp_path / "log"), max_bytes=1, old_files=2), range(100_000, 100_005))
    assert [file.read_text() for file in sorted(tmp_path.iterdir())] == ["4\n", "2\n", "3\n"]
    assert all(re.fullmatch(r"log(\.\d{8}T\d{6})?", file.name) for file in tmp_path.iterdir())


def test_a_log_with_a_time_limit_is_rotated_when_it_has_passed(tmp_path):
    write_lines(LogFileSettings(str(tmp_path / "log"), max_seconds=86400), [0, 1, 2**32])
    assert (tmp_path / "log.old").read_text() == "0\n1\n"


def test_a_log_that_was_moved_away_is_started_anew(tmp_path):
    file = LogFile(LogFileSettings(str(tmp_path / "log")), truncate=False)
    (tmp_path / "log").rename(tmp_path / "moved")
    file.write(b"new\n", 5)
    file.close()
    assert (tmp_path / "log").read_text() == "new\n"


def test_a_librarys_warning_reaches_the_log(logs, tmp_path):
    logs()
    logging.Logger("asyncio").error("out of %s", "descriptors")
    assert messages(tmp_path / "main") == ["asyncio: out of descriptors"]
