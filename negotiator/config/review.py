"""Settings that are legal, but probably not what was meant."""

import difflib
import re
from collections.abc import Iterator

from negotiator.config.config import Config, ConfigError
from negotiator.config.knobs import (
    DEFAULTS,
    FACTOR_AUTHORIZATION,
    GROUP_PREFIX,
    MAP_NAMES,
    PER_GROUP_PREFIXES,
    WITHOUT_MEANING,
)
from negotiator.config.map_files import with_map_files
from negotiator.shares.groups import GroupTree

_PER_GROUP = re.compile(f"(?:{'|'.join(PER_GROUP_PREFIXES)})(.+)", re.IGNORECASE)
_SIMILARITY = 0.92


def warnings_about(config: Config, groups: GroupTree) -> list[str]:
    return [
        *_without_meaning(config),
        *_missing_functions(config),
        *_unread_user_maps(config),
        *_group_mistakes(config, groups),
        *_near_misses(config, groups),
    ]


def _without_meaning(config: Config) -> Iterator[str]:
    for knob, reason in WITHOUT_MEANING.items():
        value = config.text(knob)
        if value and not _is_default(config, knob):
            yield f"{knob} = {value} has no meaning here: {reason}"


def _is_default(config: Config, knob: str) -> bool:
    try:
        return config.fraction(knob) == Config({}).fraction(knob)
    except ConfigError:
        return False


def _missing_functions(config: Config) -> list[str]:
    warnings = [
        f"{knob} is not supported: a function that it adds gives `error` in the negotiator's expressions"
        for knob in ("CLASSAD_USER_LIBS", "CLASSAD_USER_PYTHON_MODULES")
        if config.text(knob)
    ]
    with_map_files(config, warnings.append)
    return warnings


def _unread_user_maps(config: Config) -> Iterator[str]:
    for name in config.names(MAP_NAMES):
        knob = f"CLASSAD_USER_MAP_PREFIX_{name}"
        if name.upper() in (GROUP_PREFIX, FACTOR_AUTHORIZATION) and config.text(knob):
            yield f"{knob} is ignored: write a key that is a prefix as /^prefix/"


def _group_mistakes(config: Config, groups: GroupTree) -> Iterator[str]:
    for orphan in groups.orphans:
        yield f"group {orphan} is ignored: its parent {orphan.rpartition('.')[0]} is missing from GROUP_NAMES"
    listed = {name.lower() for name in config.names("GROUP_NAMES")}
    for knob, value in config.items():
        found = _PER_GROUP.fullmatch(knob)
        if found and value and knob.upper() not in DEFAULTS and found[1].lower() not in listed:
            yield f"{knob} is ignored: GROUP_NAMES has no group {found[1]}"


def _near_misses(config: Config, groups: GroupTree) -> Iterator[str]:
    """Names that the site set, that HTCondor has no default for, and that are nearly one of our knobs."""
    known = [knob for knob in DEFAULTS if "<" not in knob]
    for name, _ in config.items():
        origin, upper = config.origin(name), name.upper()
        if origin and (origin.default is not None or origin.place in ("<Default>", "<Detected>")):
            continue
        if upper in DEFAULTS or _PER_GROUP.fullmatch(name) or upper.startswith("CONCURRENCY_LIMIT_DEFAULT_"):
            continue
        endings = [group.name.upper() for group in groups if upper.endswith(f"_{group.name.upper()}")]
        candidates = known + [start + ending for start in PER_GROUP_PREFIXES for ending in endings]
        meant = difflib.get_close_matches(upper, candidates, n=1, cutoff=_SIMILARITY)
        if meant and not upper.endswith(f".{meant[0]}"):
            yield f"{name} is no knob of the negotiator; did you mean {meant[0]}?"
