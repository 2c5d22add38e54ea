"""The knobs that govern usage and priorities."""

from fractions import Fraction

from negotiator.accounting.rules import AccountingRules
from negotiator.config.config import Config, ConfigError
from negotiator.shares.groups import GroupTree

_LARGEST = 10**100


def rules_from(config: Config, groups: GroupTree) -> AccountingRules:
    group_factors = {group.name: _real(config, f"GROUP_PRIO_FACTOR_{group.name}", minimum=0) for group in groups}
    return AccountingRules(
        half_life=_real(config, "PRIORITY_HALFLIFE", minimum=0.00001),
        default_factor=_real(config, "DEFAULT_PRIO_FACTOR", minimum=0),
        nice_factor=_real(config, "NICE_USER_PRIO_FACTOR", minimum=0),
        remote_factor=_real(config, "REMOTE_PRIO_FACTOR", minimum=0),
        local_domain=config.text("ACCOUNTANT_LOCAL_DOMAIN"),
        group_factors={name: factor for name, factor in group_factors.items() if factor},
        groups=groups,
    )


def _real(config: Config, name: str, minimum: float) -> float:
    value = config.fraction(name) or Fraction(0)
    if abs(value) > _LARGEST or float(value) < minimum:
        raise ConfigError.of(name, config.text(name), f"must be between {minimum:g} and {_LARGEST:g}")
    return float(value)
