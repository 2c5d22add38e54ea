"""Everything that a configuration decides, read and checked before any of it takes effect."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from negotiator.accounting.rules import AccountingRules
from negotiator.config.accounting import rules_from
from negotiator.config.config import Config
from negotiator.config.daemon import DaemonSettings, daemon_settings_from
from negotiator.config.dialect import dialect_from
from negotiator.config.fallbacks import read_with_fallbacks
from negotiator.config.logs import LogSettings, log_settings_from
from negotiator.config.map_files import with_map_files
from negotiator.config.policy import policy_from
from negotiator.config.review import warnings_about
from negotiator.config.user_maps import UserMaps
from negotiator.daemon.cycle.settings import CycleSettings, settings_from
from negotiator.planning.values.policy import Policy
from negotiator.web.address import HttpAddress, http_address_from
from protocol.errors import SettingWarning


@dataclass(frozen=True, slots=True)
class Settings:
    config: Config
    """With a fallback in place of each wrong value that stock passes over."""
    as_written: Config
    daemon: DaemonSettings
    logs: LogSettings
    policy: Policy
    cycle: CycleSettings
    rules: AccountingRules
    user_maps: UserMaps
    http_address: HttpAddress | None
    fallbacks: Sequence[SettingWarning] = ()

    @classmethod
    def read(cls, config: Config) -> "Settings":
        settings, fallbacks = read_with_fallbacks(config, cls._read_strictly)
        return replace(settings, as_written=config, fallbacks=fallbacks)

    def warnings(self, of_security: Iterable[SettingWarning]) -> list[str]:
        """All that the log and `check-config` have to say about this configuration, each with its file and line."""
        found = [*self.fallbacks, *of_security, *self.user_maps.warnings, *warnings_about(self.config, self.policy)]
        return [self.config.with_place(knob, text) for knob, text in dict.fromkeys(found)]

    @classmethod
    def _read_strictly(cls, config: Config) -> "Settings":
        policy = replace(policy_from(config), dialect=dialect_from(with_map_files(config)))
        cycle = settings_from(config)
        rules = rules_from(config, policy.groups)
        daemon, logs = daemon_settings_from(config), log_settings_from(config)
        return cls(config, config, daemon, logs, policy, cycle, rules, UserMaps(config), http_address_from(config))
