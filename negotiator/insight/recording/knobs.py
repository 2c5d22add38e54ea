"""The knobs that a policy reads: the only ones that a recording holds, and the only ones that a replay can change."""

import difflib
from collections.abc import Mapping

from negotiator.config.config import Config, ConfigError, WatchedConfig
from negotiator.config.dialect import MAP_DATA
from negotiator.config.knobs import DEFAULTS, PER_GROUP_PREFIXES
from negotiator.config.policy import policy_from
from negotiator.matching.language.dialect import Dialect
from negotiator.planning.values.policy import Policy

_LIMIT = "_LIMIT"


def policy_knobs(config: Config, dialect: Dialect | None = None) -> dict[str, str]:
    """With defaults written out, so that a later release reads them the same.

    Knobs of other daemons end in _LIMIT too, and may hold any text. One that is no number admits nothing, like 0.
    The user maps of `dialect` are held as data, so that a replay needs no file.
    """
    config = config.overridden({MAP_DATA + each.name: each.lines for each in dialect.user_maps} if dialect else {})
    watched = WatchedConfig(config)
    unreadable = {f"{limit}{_LIMIT}".upper() for limit in policy_from(watched).capacities.unreadable}
    values = {name: "0" if key in unreadable else config.text(name) or "" for key, name in watched.read.items()}
    return {name: value for name, value in sorted(values.items()) if value or DEFAULTS.get(name.upper())}


def changed_policy(knobs: Mapping[str, str], changes: Mapping[str, str]) -> Policy:
    """Raises ConfigError for a change that would be ignored or misread."""
    for name, value in changes.items():
        if "$(" in value:
            raise ConfigError.of(name, value, "macros are not expanded here; write the whole value")
    config = WatchedConfig(Config(knobs).overridden(changes))
    policy = policy_from(config)
    for name in changes:
        if name.upper() not in config.read:
            raise ConfigError(_why_unread(name, config.read))
        if problem := policy.capacities.unreadable.get(name.lower().removesuffix(_LIMIT.lower())):
            raise ConfigError(problem)
    if orphans := set(policy.groups.orphans) - set(policy_from(Config(knobs)).groups.orphans):
        raise ConfigError(f"GROUP_NAMES lacks the parent of group {min(orphans)}")
    return policy


def _why_unread(name: str, read: Mapping[str, str]) -> str:
    if name.upper() in DEFAULTS or name.upper().startswith("GROUP_PRIO_FACTOR_"):
        return f"{name} does not enter this plan: a recording holds the ads and priorities that it has led to"
    if prefixes := [prefix for prefix in PER_GROUP_PREFIXES if name.upper().startswith(prefix)]:
        return f"{name}: GROUP_NAMES has no group {name[len(prefixes[0]) :]}"
    close = difflib.get_close_matches(name.upper(), read, n=1, cutoff=0.8)
    return f"{name} is no knob of the negotiator" + (f"; did you mean {read[close[0]]}?" if close else "")
