from fractions import Fraction

import pytest

from negotiator.config.accounting import rules_from
from negotiator.config.config import Config, ConfigError, Origin
from negotiator.config.daemon import daemon_settings_from
from negotiator.config.loader import parse_dump
from negotiator.config.logs import log_settings_from
from negotiator.config.user_maps import UserMaps
from negotiator.shares.groups import Group, GroupTree


def test_names_are_read_in_any_letter_case():
    config = Config({"Group_Quota_Physics": " 7 "}).overridden({"NEGOTIATOR_interval": "9"})
    assert (config.text("GROUP_QUOTA_physics"), config.integer("negotiator_INTERVAL")) == ("7", 9)


def test_an_absent_knob_has_stocks_default_and_an_emptied_expression_has_none():
    assert Config({}).expression("PREEMPTION_REQUIREMENTS") == "False"
    assert Config({"PREEMPTION_REQUIREMENTS": ""}).expression("PREEMPTION_REQUIREMENTS") is None


def test_an_emptied_number_or_boolean_keeps_its_default():
    config = Config({"NEGOTIATOR_INTERVAL": "", "NEGOTIATOR_CONSIDER_PREEMPTION": ""})
    assert (config.integer("NEGOTIATOR_INTERVAL"), config.boolean("NEGOTIATOR_CONSIDER_PREEMPTION")) == (60, True)


@pytest.mark.parametrize(
    ("text", "value"),
    [("0.1", Fraction(1, 10)), (".5", Fraction(1, 2)), ("1e3", 1000), ("2*5", 10), ("3 * 0.1", Fraction(3, 10))],
)
def test_numbers_are_exact_and_may_be_arithmetic(text, value):
    assert Config({"X": text}).fraction("X") == value


@pytest.mark.parametrize(("text", "value"), [("TRUE", True), ("False", False), ("0", False), ("2 > 1", True)])
def test_booleans(text, value):
    assert Config({"X": text}).boolean("X") is value


@pytest.mark.parametrize(
    ("read", "text"),
    [
        (Config.fraction, "0,5"),
        (Config.fraction, "1e999999999"),
        (Config.fraction, "1e999"),
        (Config.integer, "1e19"),
        (Config.fraction, "10 slots"),
        (Config.integer, '"7"'),
        (Config.boolean, "maybe"),
        (Config.expression, "Cpus >"),
        (lambda config, name: config.integer(name, 1), "0"),
    ],
)
def test_a_wrong_value_is_named_with_its_knob(read, text):
    with pytest.raises(ConfigError) as raised:
        read(Config({"SOME_KNOB": text}), "SOME_KNOB")
    assert str(raised.value).startswith(f"SOME_KNOB = {text}: ")


def test_lists_take_commas_blanks_and_line_breaks():
    assert Config({"X": "a,b  c,\n d,"}).names("X") == ["a", "b", "c", "d"]


DUMP = """# Configuration from machine: cm
A = plain
 # at: /etc/condor/condor_config, line 3
 # raw: $(B)
 # default: other
""" + "".join(
    f"{setting}\n # at: somewhere\n # raw: unknown\n"
    for setting in (
        *("EMPTY = ", "LONG @=end\n   x &&\n   y = 2\n@end", "FROM_MACRO = x &&\ny = 2"),
        *("NEGOTIATOR.B = subsystem", "NEGOTIATOR.C = subsystem", "SCHEDD.D = another daemon", "second.b = local"),
    )
)


def test_a_dump_gives_values_and_origins_and_the_local_name_wins():
    config = parse_dump(DUMP, "SECOND")
    assert [config.text(name) for name in ("A", "EMPTY", "B", "C", "D", "y")] == [
        *("plain", None, "local", "subsystem", None, None)
    ]
    assert config.text("LONG") == "x &&\n   y = 2"
    assert config.text("FROM_MACRO") == "x &&\ny = 2"
    assert config.origin("a") == Origin("/etc/condor/condor_config, line 3", "$(B)", "other")
    assert parse_dump(DUMP, None).text("B") == "subsystem"


def test_a_group_factor_of_zero_is_not_set():
    config = Config({"GROUP_PRIO_FACTOR_A": "5", "GROUP_PRIO_FACTOR_b": "0"})
    assert rules_from(config, GroupTree([Group("a"), Group("b")])).group_factors == {"a": 5}


@pytest.mark.parametrize("value", ["0", "-1", "1e400"])
def test_an_impossible_half_life_is_refused(value):
    with pytest.raises(ConfigError, match="PRIORITY_HALFLIFE"):
        rules_from(Config({"PRIORITY_HALFLIFE": value}), GroupTree())


@pytest.mark.parametrize("preferred", ["cm2", "CM2.example.org", "cm2.example.org:9619"])
def test_the_preferred_collector_is_asked_first(preferred):
    config = Config({"COLLECTOR_HOST": "cm, cm2.example.org:9619, cm3", "COLLECTOR_HOST_FOR_NEGOTIATOR": preferred})
    assert [str(address) for address in daemon_settings_from(config).collectors] == [
        *("<cm2.example.org:9619>", "<cm:9618>", "<cm3:9618>")
    ]


@pytest.mark.parametrize(
    ("limit", "size", "seconds"),
    [
        ("1000", 1000, 0),
        ("10 Mb", 10 << 20, 0),
        ("1.5G", 3 << 29, 0),
        ("2 days", 0, 172800),
        ("0", 0, 0),
        ("10m", 0, 600),
        ("2 MiB", 2 << 20, 0),
        ("3 kilobytes", 3 << 10, 0),
    ],
)
def test_a_log_is_limited_by_size_or_by_time(limit, size, seconds):
    main = log_settings_from(Config({"MAX_NEGOTIATOR_LOG": limit})).main
    assert (main.max_bytes, main.max_seconds) == (size, seconds)


@pytest.mark.parametrize(
    ("everyone", "ours", "flags"),
    [
        ("", "D_MATCH, d_sub_second|D_PID", {"match", "sub_second", "pid"}),
        ("D_ALWAYS:2", "", {"fulldebug"}),
        ("D_FULLDEBUG D_MATCH", "-D_FULLDEBUG D_MATCH:0", set()),
    ],
)
def test_debug_flags_add_up_and_can_be_taken_back(everyone, ours, flags):
    assert log_settings_from(Config({"ALL_DEBUG": everyone, "NEGOTIATOR_DEBUG": ours})).flags == flags


MAPS = {
    "NEGOTIATOR_CLASSAD_USER_MAP_NAMES": "GROUP_PREFIX, PRIORITY_FACTOR_AUTHORIZATION",
    "CLASSAD_USER_MAPDATA_GROUP_PREFIX": "* cern.ch atlas\n* /(.*)\\.edu/ \\1",
    "CLASSAD_USER_MAPDATA_PRIORITY_FACTOR_AUTHORIZATION": "* boss@x bio.,chem.",
}


def test_group_prefix_renames_by_domain():
    renamed = map(UserMaps(Config(MAPS)).rename_submitter, ["ann@cern.ch", "bob@mit.edu", "cy@home", "cern.ch"])
    assert list(renamed) == ["atlas.ann@cern.ch", "mit.bob@mit.edu", "cy@home", "cern.ch"]


def test_a_delegate_may_set_the_factors_of_its_prefixes_only():
    maps = UserMaps(Config(MAPS))
    assert maps.may_set_factor("boss@x", "chem.ann@x")
    assert not maps.may_set_factor("boss@x", "physics.ann@x")
    assert not maps.may_set_factor("other@x", "chem.ann@x")


def test_a_missing_map_file_gives_nobody_a_right_and_is_named():
    maps = UserMaps(Config(MAPS | {"CLASSAD_USER_MAPFILE_PRIORITY_FACTOR_AUTHORIZATION": "/no/such/file"}))

    assert not maps.may_set_factor("boss@x", "chem.ann@x")
    assert [knob for knob, _ in maps.warnings] == ["CLASSAD_USER_MAPFILE_PRIORITY_FACTOR_AUTHORIZATION"]


def test_a_comment_in_an_expression_ends_with_its_line():
    text = 'Old // for an hour\n && Url != "http://x" /* a // b */\n // but never\n && !Exempt'
    assert Config({"X": text}).expression("X") == 'Old && Url != "http://x" /* a // b */ && !Exempt'


def test_default_debug_applies_where_the_negotiator_has_no_flags():
    assert log_settings_from(Config({"DEFAULT_DEBUG": "D_PID"})).flags == {"pid"}
    assert log_settings_from(Config({"DEFAULT_DEBUG": "D_PID", "NEGOTIATOR_DEBUG": "D_MATCH"})).flags == {"match"}


def test_without_collector_host_the_older_knobs_name_the_collector():
    assert daemon_settings_from(Config({"CM_IP_ADDR": "10.0.0.1"})).collectors[0].host == "10.0.0.1"


def test_user_maps_that_map_nobody_are_named():
    config = Config(
        {"NEGOTIATOR_CLASSAD_USER_MAP_NAMES": "GROUP_PREFIX Sites", "CLASSAD_USER_MAPFILE_Sites": "/no/such"}
    )
    empty, absent = (text for _, text in UserMaps(config).warnings)

    assert empty.startswith("the user map GROUP_PREFIX is empty")
    assert absent == "the user map Sites lacks /no/such: No such file or directory"


def test_in_a_map_of_prefixes_the_longest_wins():
    knobs = {"CLASSAD_USER_MAP_PREFIX_GROUP_PREFIX": "true", "CLASSAD_USER_MAPDATA_GROUP_PREFIX": "* ce a\n* cern. b"}
    renamed = map(UserMaps(Config(MAPS | knobs)).rename_submitter, ["u@cern.ch", "u@cea.fr", "u@nice.fr"])
    assert list(renamed) == ["b.u@cern.ch", "a.u@cea.fr", "u@nice.fr"]
