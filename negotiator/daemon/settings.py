"""Everything that a configuration decides, read and checked before any of it takes effect."""

from dataclasses import dataclass, replace

from negotiator.accounting.rules import AccountingRules
from negotiator.config.accounting import rules_from
from negotiator.config.config import Config
from negotiator.config.daemon import DaemonSettings, daemon_settings_from
from negotiator.config.dialect import dialect_from
from negotiator.config.logs import LogSettings, log_settings_from
from negotiator.config.map_files import with_map_files
from negotiator.config.policy import policy_from
from negotiator.config.user_maps import UserMaps
from negotiator.daemon.cycle.settings import CycleSettings, settings_from
from negotiator.planning.values.policy import Policy
from negotiator.web.address import HttpAddress, http_address_from


@dataclass(frozen=True, slots=True)
class Settings:
    config: Config
    daemon: DaemonSettings
    logs: LogSettings
    policy: Policy
    cycle: CycleSettings
    rules: AccountingRules
    user_maps: UserMaps
    http_address: HttpAddress | None

    @classmethod
    def read(cls, config: Config) -> "Settings":
        policy = replace(policy_from(config), dialect=dialect_from(with_map_files(config)))
        cycle = settings_from(config)
        rules = rules_from(config, policy.groups)
        daemon, logs = daemon_settings_from(config), log_settings_from(config)
        return cls(config, daemon, logs, policy, cycle, rules, UserMaps(config), http_address_from(config))
