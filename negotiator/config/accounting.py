"""The knobs that govern usage and priorities."""

import re
from fractions import Fraction

from negotiator.accounting.rules import AccountingRules
from negotiator.config.config import Config, ConfigError, OutOfRange
from negotiator.shares.groups import GroupTree

SHORTEST_HALF_LIFE = 0.00001
LEADING_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_LARGEST = 10**100


def rules_from(config: Config, groups: GroupTree) -> AccountingRules:
    group_factors = {group.name: _real(config, f"GROUP_PRIO_FACTOR_{group.name}", minimum=0) for group in groups}
    return AccountingRules(
        half_life=_real(config, "PRIORITY_HALFLIFE", minimum=SHORTEST_HALF_LIFE),
        default_factor=_factor(config, "DEFAULT_PRIO_FACTOR"),
        nice_factor=_factor(config, "NICE_USER_PRIO_FACTOR"),
        remote_factor=_factor(config, "REMOTE_PRIO_FACTOR"),
        local_domain=config.text("ACCOUNTANT_LOCAL_DOMAIN"),
        group_factors={name: factor for name, factor in group_factors.items() if factor},
        groups=groups,
    )


def _factor(config: Config, name: str) -> float:
    """Stock reads these knobs up to the end of their first number, so arithmetic in them must not count."""
    if not LEADING_NUMBER.fullmatch(config.text(name) or "0"):
        raise ConfigError.of(name, config.text(name), "not a plain number")
    return _real(config, name, minimum=0)


def _real(config: Config, name: str, minimum: float) -> float:
    value = config.fraction(name) or Fraction(0)
    if abs(value) > _LARGEST or float(value) < minimum:
        raise OutOfRange.of(name, config.text(name), f"must be between {minimum:g} and {_LARGEST:g}")
    return float(value)
