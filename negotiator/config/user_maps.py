"""The two user maps that the negotiator itself consults, without any expression.

GROUP_PREFIX puts a domain's submitters in a group. PRIORITY_FACTOR_AUTHORIZATION says who may set whose factor.
"""

from negotiator.config.config import Config, ConfigError
from negotiator.config.dialect import MAP_DATA
from negotiator.config.knobs import FACTOR_AUTHORIZATION, GROUP_PREFIX, MAP_NAMES
from negotiator.config.map_files import source_knob, with_map_files
from protocol.errors import SettingError
from protocol.security.knobs import Knobs
from protocol.security.mapfile import MapFile


class UserMaps:
    def __init__(self, config: Config) -> None:
        self.names = [name.upper() for name in config.names(MAP_NAMES)]
        knobs = Knobs(config.text)
        self.warnings = knobs.warnings
        whole = with_map_files(config, self.warnings.append)
        self._maps = {
            name: _load(whole, knobs, name) for name in (GROUP_PREFIX, FACTOR_AUTHORIZATION) if name in self.names
        }

    def rename_submitter(self, name: str) -> str:
        """`user@domain` as `prefix.user@domain`, if GROUP_PREFIX gives the domain a prefix."""
        _, at, domain = name.rpartition("@")
        prefix = self._look_up(GROUP_PREFIX, domain) if at else None
        return f"{prefix}.{name}" if prefix else name

    def may_set_factor(self, identity: str, submitter: str) -> bool:
        """Whether PRIORITY_FACTOR_AUTHORIZATION gives `identity` a prefix of the submitter's name."""
        prefixes = (self._look_up(FACTOR_AUTHORIZATION, identity) or "").replace(",", " ").split()
        return submitter.startswith(tuple(prefixes))

    def _look_up(self, name: str, key: str) -> str | None:
        return self._maps[name].map("*", key) if name in self._maps else None


def _load(config: Config, knobs: Knobs, name: str) -> MapFile:
    by_prefix = config.boolean(f"CLASSAD_USER_MAP_PREFIX_{name}", False)
    try:
        return MapFile(knobs, source_knob(config, name), config.text(MAP_DATA + name) or "", by_prefix=by_prefix)
    except SettingError as error:
        raise ConfigError(str(error)) from error
