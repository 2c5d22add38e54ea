"""Renders structlog events as stock's lines or as JSON, into NegotiatorLog and MatchLog.

`debug` lines need D_FULLDEBUG. A line with `category="x"` needs D_X; `match` lines also go to MatchLog.
"""

import json
import os
import re
import threading
import time
from datetime import UTC, datetime

import structlog
from structlog.typing import EventDict

from negotiator.config.logs import LogSettings
from negotiator.daemon.log_file import LogFile

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")


class Logs:
    """Takes over structlog. Until the first `reconfigure`, lines go to standard error."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._settings = LogSettings()
        self._main = LogFile(self._settings.main, truncate=False)
        self._match: LogFile | None = None
        self._second: tuple[int, str] = (0, "")
        structlog.configure(
            processors=[self._write],
            wrapper_class=structlog.make_filtering_bound_logger(0),
            logger_factory=structlog.ReturnLoggerFactory(),
            cache_logger_on_first_use=True,
        )

    def reconfigure(self, settings: LogSettings, starting: bool = False) -> None:
        """Open the files anew. If one cannot be opened, nothing changes."""
        main = LogFile(settings.main, starting and settings.main.truncate)
        try:
            match = LogFile(settings.match, starting and settings.match.truncate) if settings.match else None
        except Exception:
            main.close()
            raise
        with self._lock:
            for earlier in filter(None, (self._main, self._match)):
                earlier.close()
            self._settings, self._main, self._match, self._second = settings, main, match, (0, "")

    def _write(self, _logger: object, level: str, event: EventDict) -> str:
        flags, category = self._settings.flags, event.get("category")
        if level == "debug" and "fulldebug" not in flags:
            return ""
        wanted = category is None or category in flags or "any" in flags
        if "exc_info" in event:
            event = structlog.processors.format_exc_info(None, level, event)
        now = time.time()
        text = _json(level, event, now) if self._settings.json else self._text(level, event, now)
        line = text.encode(errors="backslashreplace")
        with self._lock:
            if wanted:
                self._main.write(line, now)
            if category == "match" and self._match:
                self._match.write(line, now)
        return ""

    def _text(self, level: str, event: EventDict, now: float) -> str:
        message, traceback = str(event.pop("event", "")), event.pop("exception", None)
        header = self._header(level, event.pop("category", "always"), now)
        if event:
            message += "".join(f" {key}={value}" for key, value in event.items())
        if traceback is None:
            return f"{header} {_escaped(message)}\n"
        return "".join(f"{header} {_escaped(line)}\n" for line in [message, *traceback.splitlines()])

    def _header(self, level: str, category: str, now: float) -> str:
        flags, (second, header) = self._settings.flags, self._second
        if second != int(now):
            second = int(now)
            header = (
                str(second) if "timestamp" in flags else time.strftime(self._settings.time_format, time.localtime(now))
            )
            self._second = second, header
        if "sub_second" in flags:
            header += f".{int(now % 1 * 1000):03}"
        if "pid" in flags:
            header += f" (pid:{os.getpid()})"
        if "cat" in flags:
            header += f" (D_{category.upper()}{':2' if level == 'debug' else ''})"
        return header


def _json(level: str, event: EventDict, now: float) -> str:
    stamp = datetime.fromtimestamp(now, UTC).isoformat(timespec="milliseconds")
    return json.dumps({"time": stamp, "level": level, **event}, default=str) + "\n"


def _escaped(text: str) -> str:
    """A name from an ad must not be able to start a line of its own."""
    return text if text.isprintable() else _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)
