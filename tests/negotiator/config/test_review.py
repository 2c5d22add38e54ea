from pathlib import Path

import pytest

from negotiator.config.config import Config, Origin
from negotiator.config.knobs import WITHOUT_MEANING
from negotiator.config.policy import policy_from
from negotiator.config.review import warnings_about
from negotiator.config.review.unsupported import ALWAYS_ON, NEEDS_SHARED_PORT, SLOT_ATTRIBUTES, UNSUPPORTED


def warnings(origins=None, **values):
    config = Config({name.replace("__", "."): value for name, value in values.items()}, origins)
    return [text for _, text in warnings_about(config, policy_from(config))]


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
    assert warnings(GROUP_NAMES="bio", GROUP_ACCEPT_SURPLUS="true", GROUP_QUOTA_DYNAMIC_boi="0.5") == [
        "GROUP_QUOTA_DYNAMIC_boi is ignored: GROUP_NAMES has no group boi; did you mean GROUP_QUOTA_DYNAMIC_bio?"
    ]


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
        ("GROUP_QOUTA_bio", "GROUP_QUOTA_bio"),
        ("GROUP_QUOTAbio", "GROUP_QUOTA_bio"),
        ("GROUP_QUOTA.bio", "GROUP_QUOTA_bio"),
        ("GROUP_bio_QUOTA", "GROUP_QUOTA_bio"),
        ("GROUP_DYNAMIC_QUOTA_bio", "GROUP_QUOTA_DYNAMIC_bio"),
        ("GROUP_AUTO_REGROUP", "GROUP_AUTOREGROUP"),
        ("CONCURRENCY_LIMIT_matlab", "matlab_LIMIT"),
    ],
)
def test_a_near_miss_names_the_knob_that_was_meant(typed, meant):
    assert warnings(GROUP_NAMES="bio", GROUP_ACCEPT_SURPLUS="true", **{typed: "1"}) == [
        f"{typed} is no knob of the negotiator; did you mean {meant}?"
    ]


def test_another_of_htcondors_own_knobs_is_no_near_miss():
    assert not warnings({"STARTD_JOB_ATTR": Origin("a file", "x", "its default")}, STARTD_JOB_ATTR="x")


def test_a_sites_own_macro_is_no_mistake():
    values = {"PREEMPTION_REQUIREMENT": "false", "GROUP_QUOTA_TOTAL": "9", "WALL_LIMIT": "long", "X": "x"}
    assert not warnings(
        {"X": Origin("a file", "$(preemption_requirement) $INT(GROUP_QUOTA_TOTAL) $(WALL_LIMIT)", None)}, **values
    )


def test_a_misspelt_macro_is_named_and_one_that_is_left_undefined_is_not():
    origins = {"NEGOTIATOR_SLOT_CONSTRAINT": Origin("a file", "$(IS_DESKTOPS) $(EXTRA)", None)}
    assert warnings(origins, NEGOTIATOR_SLOT_CONSTRAINT="", IS_DESKTOP="true") == [
        "NEGOTIATOR_SLOT_CONSTRAINT uses $(IS_DESKTOPS), which is not defined; did you mean IS_DESKTOP?"
    ]


@pytest.mark.parametrize(
    ("value", "advice"),
    [
        ("five", "write it in digits"),
        ("5 seats", "did you mean COMSOL_LIMIT = 5?"),
        ("5 # bought in May", "did you mean COMSOL_LIMIT = 5?"),
        ('"5"', "did you mean COMSOL_LIMIT = 5?"),
        ("1,000", "did you mean COMSOL_LIMIT = 1000?"),
        ("-1", "for no limit, remove the line"),
    ],
)
def test_a_limit_that_blocks_every_job(value, advice):
    (warning,) = warnings(COMSOL_LIMIT=value)
    assert warning.endswith(f"so no job that needs the concurrency limit comsol can start; {advice}")


def test_what_only_looks_like_a_limit_draws_no_warning():
    assert not warnings(MEMORY_LIMIT="2 * RequestMemory", CGROUP_LOW_MEMORY_LIMIT="Memory", CLOSED_LIMIT="0")


@pytest.mark.parametrize(
    ("knobs", "expected"),
    [
        ({"GROUP_NAMES": "a"}, ["group a can never run a job: it has no quota"]),
        ({"GROUP_NAMES": "a", "GROUP_QUOTA_a": "0"}, ["group a can never run a job: it is left a quota of 0"]),
        ({"GROUP_NAMES": "a", "GROUP_QUOTA_a": "0.3"}, ["For a fraction of the pool, write GROUP_QUOTA_DYNAMIC_a"]),
        (
            {"GROUP_NAMES": "a a.b", "GROUP_QUOTA_a.b": "5", "GROUP_ACCEPT_SURPLUS_a.b": "true"},
            ["group a can never", "group a.b can never run a job: a, above it, has no quota"],
        ),
        (
            {"GROUP_NAMES": "a a.b a.c", "GROUP_QUOTA_a": "5", "GROUP_QUOTA_a.b": "5", "GROUP_QUOTA_DYNAMIC_a.c": ".5"},
            ["group a.c can never run a job: it is left a quota of 0"],
        ),
        ({"GROUP_NAMES": "a", "GROUP_ACCEPT_SURPLUS": "true"}, []),
        ({"GROUP_NAMES": "a a.b", "GROUP_AUTOREGROUP": "true"}, []),
        ({"GROUP_NAMES": "a b", "GROUP_QUOTA_a": "100000", "GROUP_QUOTA_DYNAMIC_b": "0.001"}, []),
        (
            {"GROUP_NAMES": "a b", "GROUP_QUOTA_DYNAMIC_a": "0.8", "GROUP_QUOTA_DYNAMIC_b": "0.5"},
            ["the dynamic quotas at the top sum to 130%, so all are scaled down: a gets 61.538%, not 80%"],
        ),
        ({"GROUP_NAMES": "a b", "GROUP_QUOTA_DYNAMIC_a": "0.67", "GROUP_QUOTA_DYNAMIC_b": "0.34"}, []),
        (
            {"GROUP_NAMES": "a", "GROUP_QUOTA_a": "4", "GROUP_QUOTA_DYNAMIC_a": "0.5"},
            ["GROUP_QUOTA_DYNAMIC_a is ignored, because GROUP_QUOTA_a is set"],
        ),
    ],
    ids=str,
)
def test_groups_that_cannot_run_and_quotas_that_do_not_add_up(knobs, expected):
    for warning, part in zip(warnings(**knobs), expected, strict=True):
        assert part in warning


@pytest.mark.parametrize(
    ("knob", "text", "ending"),
    [
        ("PREEMPTION_REQUIREMENTS", "RemoteUserPrio > SubmiterUserPrio", "did you mean SubmitterUserPrio?"),
        ("PREEMPTION_RANK", "MY.RemoteUserPriority", "did you mean RemoteUserPrio?"),
        ("PREEMPTION_RANK", "TARGET.RemoteUserPrio", "the slot has it; did you mean plain RemoteUserPrio?"),
        ("PREEMPTION_RANK", "my.SubmitterGroupQuota", "the job has it; did you mean plain SubmitterGroupQuota?"),
        ("NEGOTIATOR_SLOT_CONSTRAINT", "PartitionbleSlot", "did you mean PartitionableSlot?"),
        ("GROUP_SORT_EXPR", "RequestCpus", "GroupResourcesInUse, GroupResourcesAllocated"),
        ("GROUP_SORT_EXPR", "GroupResourcesInUse / GroupQouta", "did you mean GroupQuota?"),
        ("GROUP_SORT_EXPR", "AccountingGroup =?= bio", 'did you mean "bio", in quotes?'),
    ],
)
def test_an_attribute_that_is_never_defined_there(knob, text, ending):
    (warning,) = warnings(GROUP_NAMES="bio", GROUP_QUOTA_bio="1", **{knob: text})
    assert warning.startswith(f"{knob} reads ")
    assert warning.endswith(ending)


def test_a_sites_own_attributes_and_htcondors_draw_no_warning():
    assert not warnings(
        PREEMPTION_REQUIREMENTS="MY.RemoteUserPrio > TARGET.SubmitterUserPrio && IsGlidein && RemoteGroups =!= 1",
        NEGOTIATOR_PRE_JOB_RANK="TotalGpus + RequestGPUs + RemoteUserCpu + Slot1_RemoteUserPrio + SubmitterGlobalJobId",
        GROUP_SORT_EXPR="[used = GroupResourcesInUse].used / MY.GroupQuota",
        RemoteGroups="2",
    )


FEATURES = [*UNSUPPORTED, *SLOT_ATTRIBUTES, *NEEDS_SHARED_PORT, *ALWAYS_ON]


@pytest.mark.parametrize("knob", FEATURES)
def test_what_is_unsupported_is_named_where_it_is_used_and_stands_in_the_manual(knob):
    used, unused = ("false", "true") if knob in ALWAYS_ON else ("true", "false")

    (warning,) = warnings(USE_SHARED_PORT="false", **{knob: used})

    assert warning.startswith(f"{knob} = {used} is not supported: ")
    assert not warnings(USE_SHARED_PORT="false", **{knob: unused})
    assert knob in (Path(__file__).parents[3] / "docs/compatibility.md").read_text()


def test_a_log_for_another_category_is_named():
    assert len(warnings(NEGOTIATOR_SECURITY_LOG="/x", NEGOTIATOR_MATCH_LOG="/y", NEGOTIATOR_LOG="/z")) == 1


@pytest.mark.parametrize(
    ("version", "text", "count"),
    [("23.9.6", "A ?: 1 < 2", 1), ("23.9.6", "(A ?: 1) < 2", 0), ("25.14.1", "A ?: 1 < 2", 0)],
)
def test_an_elvis_operator_that_the_pools_release_binds_otherwise(version, text, count):
    assert len(warnings(CONDOR_VERSION=version, PREEMPTION_REQUIREMENTS=text)) == count


def test_a_collector_on_this_host_that_is_too_old():
    assert "23.2 or later" in warnings(CONDOR_VERSION="23.0.27", DAEMON_LIST="MASTER, COLLECTOR")[0]


def test_an_accountants_file_that_preen_would_delete():
    knobs = {"PREEN": "condor_preen", "SPOOL": "/spool", "ACCOUNTANT_DATABASE_FILE": "/spool/Second.log"}

    assert warnings(**knobs) == ["condor_preen will delete /spool/Second.log: add Second.log to VALID_SPOOL_FILES"]
    assert not warnings(**knobs, VALID_SPOOL_FILES="Second*")


def test_a_classs_quotas_are_reviewed_as_the_pools_are():
    site = {"GROUP_NAMES": "bio, ml", "GROUP_QUOTA_DYNAMIC_bio": "0.7", "GROUP_QUOTA_DYNAMIC_ml": "0.3"}
    site |= {"NEGOTIATOR_SLOT_CLASS": "Kind", "gpu__GROUP_QUOTA_DYNAMIC_ml": "0.8", "gpu__SLOT_WEIGHT": "GPUs"}

    assert not warnings(**site, gpu__GROUP_QUOTA_DYNAMIC_bio="0.2")
    misspelt, too_much = warnings(**site, gpu__GROUP_QUOTA_DYNAMIC_boi="0.2")
    assert misspelt.endswith("has no group boi; did you mean gpu.GROUP_QUOTA_DYNAMIC_bio?")
    assert too_much.startswith("the dynamic quotas at the top in class gpu sum to 150%")
