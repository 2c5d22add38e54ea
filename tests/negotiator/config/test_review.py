import pytest

from negotiator.config.config import Config, Origin
from negotiator.config.knobs import WITHOUT_MEANING
from negotiator.config.policy import policy_from
from negotiator.config.review import warnings_about


def warnings(origins=None, **values):
    config = Config({name.replace("__", "."): value for name, value in values.items()}, origins)
    return warnings_about(config, policy_from(config).groups)


def test_a_sound_configuration_draws_no_warning():
    assert not warnings(
        GROUP_NAMES="a, a.B",
        GROUP_QUOTA_A="4",
        GROUP_QUOTA_DYNAMIC_a__b="0.5",
        GROUP_QUOTA_ROUND_ROBIN_RATE="1e100",
        NEGOTIATOR_MATCHLIST_CACHING="True",
        X__NEGOTIATOR_MAX_TIME_PER_SUBMITTER="5",
        CONCURRENCY_LIMIT_DEFAULT_a="5",
    )


@pytest.mark.parametrize("knob", WITHOUT_MEANING)
def test_a_knob_without_meaning_says_so_when_set(knob):
    assert warnings(**{knob: "7"}) == [f"{knob} = 7 has no meaning here: {WITHOUT_MEANING[knob]}"]


def test_a_quota_for_an_unknown_group():
    assert warnings(GROUP_NAMES="bio", GROUP_QUOTA_DYNAMIC_boi="0.5") == [
        "GROUP_QUOTA_DYNAMIC_boi is ignored: GROUP_NAMES has no group boi"
    ]


def test_user_maps_that_map_nobody_are_named():
    knobs = {"CLASSAD_USER_MAPFILE_Sites": "/no/such", "CLASSAD_USER_MAP_PREFIX_GROUP_PREFIX": "true"}
    empty, absent, prefix = warnings(NEGOTIATOR_CLASSAD_USER_MAP_NAMES="GROUP_PREFIX Sites", **knobs)
    assert empty.startswith("the user map GROUP_PREFIX is empty")
    assert absent == "userMap() finds nothing of /no/such in the map Sites: No such file or directory"
    assert prefix.startswith("CLASSAD_USER_MAP_PREFIX_GROUP_PREFIX is ignored")


def test_libraries_of_functions_are_named():
    (warning,) = warnings(CLASSAD_USER_LIBS="/lib/site.so")
    assert warning.startswith("CLASSAD_USER_LIBS is not supported")


def test_a_missing_parent():
    assert warnings(GROUP_NAMES="a.b", GROUP_QUOTA_a__b="1") == [
        "group a.b is ignored: its parent a is missing from GROUP_NAMES"
    ]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("NEGOTIATOR_INTERVALL", "NEGOTIATOR_INTERVAL"),
        ("preemption_requirement", "PREEMPTION_REQUIREMENTS"),
        ("PRIORITY_HALF_LIFE", "PRIORITY_HALFLIFE"),
        ("GROUP_QOUTA_bio", "GROUP_QUOTA_BIO"),
    ],
)
def test_a_near_miss_names_the_knob_that_was_meant(typed, meant):
    assert warnings(GROUP_NAMES="bio", **{typed: "1"}) == [
        f"{typed} is no knob of the negotiator; did you mean {meant}?"
    ]


def test_another_of_htcondors_own_knobs_is_no_near_miss():
    assert not warnings({"STARTD_JOB_ATTR": Origin("a file", "x", "its default")}, STARTD_JOB_ATTR="x")
