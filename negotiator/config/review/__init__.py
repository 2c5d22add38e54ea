"""Finds settings that are legal, but probably not what was meant. The log and `check-config` show these warnings.

A sound configuration must draw none, so each check stays silent where a site could have a reason.
"""

from negotiator.config.config import Config
from negotiator.config.review import expressions, groups, limits, names, unsupported
from negotiator.planning.values.policy import Policy
from protocol.errors import SettingWarning


def warnings_about(config: Config, policy: Policy) -> list[SettingWarning]:
    return [
        *unsupported.warnings(config),
        *names.warnings(config, policy.groups),
        *groups.warnings(config, policy),
        *limits.warnings(config, policy.capacities),
        *expressions.warnings(config, policy.groups),
    ]
