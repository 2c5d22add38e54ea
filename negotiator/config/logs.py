"""The knobs that say what is logged, how a line looks, and when a file is rotated."""

import re
from dataclasses import dataclass

from negotiator.config.config import Config, ConfigError

STANDARD_ERROR = "2>"
STANDARD_OUTPUT = "1>"
SYSLOG = "SYSLOG"

_DEFAULT_SIZE = "10 Mb"
_AMOUNT = re.compile(r"\+?([0-9]{1,18}(?:\.[0-9]*)?)\s*([A-Za-z]*)")
# By the first letter of the unit, as in stock.
_BYTES = {letter: 1024**power for power, letter in enumerate("kmgt", 1)}
_SECONDS = {"s": 1, "h": 3600, "d": 86400, "w": 604800}


@dataclass(frozen=True, slots=True)
class LogFileSettings:
    path: str
    max_bytes: int = 0
    """0 for no limit, as with `max_seconds`."""
    max_seconds: int = 0
    old_files: int = 1
    truncate: bool = False


@dataclass(frozen=True, slots=True)
class LogSettings:
    main: LogFileSettings = LogFileSettings(STANDARD_ERROR)
    match: LogFileSettings | None = None
    flags: frozenset[str] = frozenset()
    """Debug flags in lower case and without `D_`, such as `fulldebug`, `match` and `sub_second`."""
    time_format: str = "%m/%d/%y %H:%M:%S"
    json: bool = False


def log_settings_from(config: Config) -> LogSettings:
    log_format = config.text("NEGOTIATOR_LOG_FORMAT") or "text"
    if log_format.lower() not in ("text", "json"):
        raise ConfigError.of("NEGOTIATOR_LOG_FORMAT", log_format, "must be text or json")
    main_path = SYSLOG if config.boolean("LOG_TO_SYSLOG", False) else config.text("NEGOTIATOR_LOG")
    match_path = config.text("NEGOTIATOR_MATCH_LOG")
    return LogSettings(
        main=_file(config, "NEGOTIATOR_LOG", main_path or STANDARD_ERROR),
        match=_file(config, "NEGOTIATOR_MATCH_LOG", match_path) if match_path else None,
        flags=_flags(config),
        time_format=(config.text("DEBUG_TIME_FORMAT") or LogSettings().time_format).strip('" '),
        json=log_format.lower() == "json",
    )


def _file(config: Config, knob: str, path: str) -> LogFileSettings:
    limit_knob = f"MAX_{knob}" if config.text(f"MAX_{knob}") else "MAX_DEFAULT_LOG"
    limit = config.text(limit_knob) or _DEFAULT_SIZE
    found = _AMOUNT.fullmatch(limit)
    if not found:
        raise ConfigError.of(limit_knob, limit, "not a size such as 10 Mb, or a time such as 1 day")
    amount, unit = float(found[1]), found[2].lower()
    is_minutes = found[2] == "m" or (unit.startswith("mi") and not unit.startswith("mib"))
    seconds = 60 if is_minutes else _SECONDS.get(unit[:1], 0)
    return LogFileSettings(
        path,
        max_bytes=0 if seconds else int(amount * _BYTES.get(unit[:1], 1)),
        max_seconds=int(amount * seconds),
        old_files=config.integer(f"MAX_NUM_{knob}", 0, default=1),
        truncate=config.boolean(f"TRUNC_{knob}_ON_OPEN", False),
    )


def _flags(config: Config) -> frozenset[str]:
    flags = {"timestamp"} if config.boolean("LOGS_USE_TIMESTAMP", False) else set()
    own = config.names("NEGOTIATOR_DEBUG") or config.names("DEFAULT_DEBUG")
    for word in " ".join(config.names("ALL_DEBUG") + own).replace("|", " ").split():
        name, _, verbosity = word.lower().lstrip("+-").removeprefix("d_").partition(":")
        named = {
            "all": {"fulldebug", "any", "pid", "cat"},
            "any": {"any", "fulldebug"} if verbosity == "2" else {"any"},
            "always": {"fulldebug"} if verbosity == "2" else set(),
            "category": {"cat"},
        }.get(name, {name})
        flags = flags - named if word.startswith("-") or verbosity == "0" else flags | named
    return frozenset(flags)
