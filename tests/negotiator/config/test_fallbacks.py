"""What takes the place of a wrong value. integration/test_hand_typed.py holds the list of them to stock."""

import pytest

from negotiator.config.config import Config, ConfigError
from negotiator.daemon.settings import Settings


def read(**knobs):
    return Settings.read(Config({name.replace("__", "."): value for name, value in knobs.items()}))


@pytest.mark.parametrize(
    ("text", "factor"),
    [("1000 # as agreed", 1000), ("2*500", 2), ("10,000", 10), ("high", 1), ("-5", 1), ("1e3x", 1000)],
)
def test_a_priority_factor_is_read_to_the_end_of_its_first_number(text, factor):
    settings = read(DEFAULT_PRIO_FACTOR=text)

    assert settings.rules.default_factor == factor
    assert settings.as_written.text("DEFAULT_PRIO_FACTOR") == text
    assert settings.warnings([])[0].endswith(f"it counts as {factor}, as in stock")


def test_only_the_attribute_that_is_no_expression_is_left_out():
    settings = read(NEGOTIATOR_ATTRS="Site, Rack", NEGOTIATOR_MATCH_EXPRS="Site Rack", Site="Main Campus", Rack="7")

    assert settings.daemon.attributes == {"Rack": "7"}
    assert settings.policy.match_expressions == {"NegotiatorMatchExprRack": "7"}


def test_a_static_quota_stands_beside_a_wrong_dynamic_one():
    settings = read(GROUP_NAMES="a", GROUP_QUOTA_a="4", GROUP_QUOTA_DYNAMIC_a="25")

    assert settings.policy.groups.find("a").static_quota == 4
    assert settings.warnings([]) == ["GROUP_QUOTA_DYNAMIC_a = 25: must be from 0 to 1; it is ignored"]


def test_an_unreadable_default_limit_admits_nothing():
    assert read(CONCURRENCY_LIMIT_DEFAULT="lots").policy.capacities.of("matlab") == 0
    assert read(CONCURRENCY_LIMIT_DEFAULT_db="lots").policy.capacities.of("db.a") == 0


def test_a_wrong_pool_size_constraint_does_not_bring_back_its_old_name():
    settings = read(NEGOTIATOR_SLOT_POOLSIZE_CONSTRAINT="(", GROUP_DYNAMIC_MACH_CONSTRAINT="false")
    assert settings.policy.pool_size_constraint == "true"


def test_the_other_collectors_serve_when_one_is_misspelt():
    assert [each.host for each in read(COLLECTOR_HOST="cm1, http://cm2/").daemon.collectors] == ["cm1"]


def test_a_timeout_that_is_too_short_gets_its_default():
    assert read(NEGOTIATOR_TIMEOUT="0").daemon.timeout == 30


@pytest.mark.parametrize(
    "knobs",
    [
        {"NEGOTIATOR_MATCH_TIMEOUT": "0"},
        {"COLLECTOR_HOST": "http://cm/"},
        {"PREEMPTION_REQUIREMENTS": "(", "NEGOTIATOR_ATTRS": "PREEMPTION_REQUIREMENTS"},
        {"NEGOTIATOR_SLOT_CONSTRAINT": "(", "NEGOTIATOR_MATCH_EXPRS": "NEGOTIATOR_SLOT_CONSTRAINT"},
    ],
    ids=str,
)
def test_other_mistakes_are_refused(knobs):
    with pytest.raises(ConfigError, match=next(iter(knobs))):
        read(**knobs)


def test_a_wrong_group_factor_is_ignored_as_stock_ignores_it_for_a_group_that_it_knows():
    assert read(GROUP_NAMES="a", GROUP_PRIO_FACTOR_a="high").rules.group_factors == {}
