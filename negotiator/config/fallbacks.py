"""The wrong values that do not stop the daemon, because they do not stop stock from starting.

The readers of knobs are strict. Where one of them refuses a value that stock passes over, this module puts in what
stock would use, notes a warning, and reads again. No security setting is among these: `protocol.security` reads them.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from negotiator.config.accounting import LEADING_NUMBER, SHORTEST_HALF_LIFE
from negotiator.config.collectors import HOST_KNOBS
from negotiator.config.config import Config, ConfigError, OutOfRange
from negotiator.config.daemon import attribute_knobs
from negotiator.config.knobs import DEFAULTS, OWN_DEFAULTS, PER_GROUP_PREFIXES
from negotiator.shares.groups import Group, GroupTree
from protocol.address import Address
from protocol.errors import Malformed, SettingWarning

_Read = TypeVar("_Read")


class _Fallback(NamedTuple):
    changes: dict[str, str]
    effect: str


_EXPRESSIONS = {
    "NEGOTIATOR_SLOT_POOLSIZE_CONSTRAINT": ("true", "every slot counts towards the pool's size"),
    "GROUP_DYNAMIC_MACH_CONSTRAINT": ("true", "every slot counts towards the pool's size"),
    "NEGOTIATOR_JOB_CONSTRAINT": ("", "every job is offered"),
    "NEGOTIATOR_TRIM_SHUTDOWN_THRESHOLD": ("0", "no slot is left out"),
    "SLOT_WEIGHT": ("1", "a slot that it applies to weighs 1"),
    "DAEMON_SHUTDOWN": ("", "it is ignored"),
    "DAEMON_SHUTDOWN_FAST": ("", "it is ignored"),
    "REMOVE_SIGNIFICANT_ATTRIBUTES_REGEX": ("", "it is ignored"),
}
_FACTORS = ("DEFAULT_PRIO_FACTOR", "NICE_USER_PRIO_FACTOR", "REMOTE_PRIO_FACTOR")
_READ_LATE = frozenset(
    {"NEGOTIATOR_DEPTH_FIRST", "NEGOTIATOR_IGNORE_USER_PRIORITIES", "ALLOW_PSLOT_PREEMPTION", "NEG_SLEEP"}
    | {"NEGOTIATOR_RESOURCE_REQUEST_LIST_SIZE", "NEGOTIATOR_PREFETCH_REQUESTS_TIMEOUT"}
    | {"NEGOTIATOR_PREFETCH_REQUESTS_MAX_TIME", "NEGOTIATOR_ALLOW_QUOTA_OVERSUBSCRIPTION"}
    | {"NEGOTIATOR_UPDATE_AFTER_CYCLE", "NEGOTIATOR_ADVERTISE_ACCOUNTING", "INSERT_NEGOTIATOR_CYCLE_TEST_DURATION"}
    | {"MAX_CONCURRENT_UPLOADS_PER_USER"}
)
"""Stock starts whatever these hold, and fails only if it comes to need one."""
_RANGE_CHECKED = frozenset(
    {"NEGOTIATOR_CYCLE_DELAY", "NEGOTIATOR_SOCKET_CACHE_SIZE", "DNS_CACHE_REFRESH", *OWN_DEFAULTS}
)
"""Of the other numbers, stock takes any that it can read."""


def read_with_fallbacks(config: Config, read: Callable[[Config], _Read]) -> tuple[_Read, list[SettingWarning]]:
    """Raises ConfigError for the first mistake that has no fallback."""
    warnings: list[SettingWarning] = []
    while True:
        try:
            return read(config), warnings
        except ConfigError as error:
            fallback = _fallback(config, error.knob, error) if error.knob else None
            if not error.knob or not fallback:
                raise
            warning = SettingWarning(error.knob, f"{error}; {fallback.effect}")
            if warning in warnings:  # The fallback is no better.
                raise
            warnings.append(warning)
            config = config.overridden(fallback.changes)


def _fallback(config: Config, knob: str, error: ConfigError) -> _Fallback | None:
    name = knob.upper()
    if name in _EXPRESSIONS:
        return _Fallback({knob: _EXPRESSIONS[name][0]}, _EXPRESSIONS[name][1])
    if name in _FACTORS:
        found = LEADING_NUMBER.match(config.text(knob) or "")
        factor = f"{min(max(float(found[0]) if found else 0, 1), 1e99):.15g}"
        return _Fallback({knob: factor}, f"it counts as {factor}, as in stock")
    if name in HOST_KNOBS:
        usable = [entry for entry in config.names(knob) if _is_address(entry)]
        return _Fallback({knob: ", ".join(usable)}, "that entry is passed over") if usable else None
    if name.startswith("CONCURRENCY_LIMIT_DEFAULT"):
        return _Fallback({knob: "0"}, "no job can start that needs a limit with this default")
    if name.startswith("GROUP_PRIO_FACTOR_") or _is_unused_group_knob(config, name):
        return _Fallback({knob: ""}, "it is ignored")
    if name == "PRIORITY_HALFLIFE" and isinstance(error, OutOfRange):
        is_low = (config.fraction(knob) or 0) < 1
        effect = f"past usage is {'forgotten at once' if is_low else 'never forgotten'}"
        return _Fallback({knob: str(SHORTEST_HALF_LIFE) if is_low else "1e99"}, effect)
    if name in _READ_LATE or (isinstance(error, OutOfRange) and name not in _RANGE_CHECKED):
        return _Fallback({knob: ""}, "the default applies")
    if name in DEFAULTS:  # A list below may name a knob of policy, which must not be emptied.
        return None
    if knob in (listed := config.names("NEGOTIATOR_MATCH_EXPRS")):
        others = ", ".join(each for each in listed if each != knob)
        return _Fallback({"NEGOTIATOR_MATCH_EXPRS": others}, "it is left out of matches. A string needs double quotes")
    if knob in attribute_knobs(config).values():
        return _Fallback({knob: ""}, "it is left out of the Negotiator ad. A string needs double quotes")
    return None


def _is_unused_group_knob(config: Config, name: str) -> bool:
    """Stock reads nothing of a group whose parent is missing, and no dynamic quota beside a static one."""
    prefix = next((prefix for prefix in PER_GROUP_PREFIXES if name.startswith(prefix)), None)
    if prefix is None:
        return False
    group = name.removeprefix(prefix)
    is_overridden = prefix == "GROUP_QUOTA_DYNAMIC_" and config.text(f"GROUP_QUOTA_{group}") is not None
    return is_overridden or GroupTree(map(Group, config.names("GROUP_NAMES"))).find(group) is None


def _is_address(text: str) -> bool:
    try:
        Address.parse(text)
    except Malformed:
        return False
    return True
