import pytest

from negotiator.config.config import Config
from negotiator.daemon.account import daemon_name
from negotiator.daemon.flags import Flags, parse_flags

CONFIG = Config({"LOG": "/log", "NEGOTIATOR_LOG": "/log/NegotiatorLog", "FULL_HOSTNAME": "cm.example.org"})


def test_no_flags_mean_the_foreground():
    assert parse_flags([]) == parse_flags(["-f"]) == Flags()


def test_the_flags_of_a_second_negotiator():
    flags = parse_flags(["-f", "-local-name", "X", "-sock", "Y", "-p", "9614", "-l", "/other"])
    assert flags == Flags(local_name="X", sock="Y", port=9614, log_directory="/other")


@pytest.mark.parametrize(
    ("arguments", "knobs", "log"),
    [
        ("", {}, "/log/NegotiatorLog"),
        ("-a two", {}, "/log/NegotiatorLog.two"),
        ("-local-name NEGOTIATOR_GPU", {}, "/log/NegotiatorGpuLog"),
        ("-local-name X", {"X.NEGOTIATOR_LOG": "/own", "NEGOTIATOR_LOG": "/own"}, "/own"),
        ("-t -a two", {}, "2>"),
    ],
)
def test_flags_choose_the_log(arguments, knobs, log):
    assert parse_flags(arguments.split()).applied_to(CONFIG.overridden(knobs)).text("NEGOTIATOR_LOG") == log


@pytest.mark.parametrize(
    ("given", "name"), [("gpu", "gpu@cm.example.org"), ("gpu@there", "gpu@there"), ("CM", "cm.example.org")]
)
def test_a_name_on_the_command_line_wins_and_is_completed_with_the_host(given, name):
    config = CONFIG.overridden({"NEGOTIATOR_NAME": "configured"})
    assert daemon_name(parse_flags(["-n", given]).applied_to(config)) == name
