"""The knobs that change what expressions mean, read into a `Dialect`. It reads no file: see `map_files`."""

from negotiator.config.config import Config, ConfigError
from negotiator.config.knobs import MAP_NAMES
from negotiator.matching.language.dialect import Dialect, UserMap
from negotiator.matching.language.library import fault_of_library

MAP_DATA = "CLASSAD_USER_MAPDATA_"


def dialect_from(config: Config) -> Dialect:
    """Also tests the ClassAd library, because whoever reads a policy is about to rely on it."""
    if fault := fault_of_library():
        raise ConfigError(fault)
    return Dialect(config.boolean("STRICT_CLASSAD_EVALUATION"), tuple(_map(config, n) for n in config.names(MAP_NAMES)))


def _map(config: Config, name: str) -> UserMap:
    lines = (config.text(MAP_DATA + name) or "").split("\n")
    without_files = "\n".join(line for line in lines if "@include" not in "".join(line.split()[:1]))
    return UserMap(name, without_files, config.boolean(f"CLASSAD_USER_MAP_PREFIX_{name}", False))
