"""Renders structlog events as stock's lines or as JSON, into NegotiatorLog and MatchLog.

`debug` lines need D_FULLDEBUG. A line with `category="x"` needs D_X; `match` lines also go to MatchLog.
An event with `lines=[(text, category), ...]` stands for those lines, which then share one write.
"""

import json
import logging
import os
import threading
import time
from collections.abc import Sequence
from datetime import UTC, datetime

import structlog
from structlog.typing import EventDict

from negotiator.config.logs import LogSettings
from negotiator.daemon.log_file import LogFile

Line = tuple[str, str | None]


class _FromLibraries(logging.Handler):
    """Brings asyncio's and aiohttp's warnings into our log: under the master, standard error leads nowhere."""

    def emit(self, record: logging.LogRecord) -> None:
        structlog.get_logger().warning(f"{record.name}: {record.getMessage()}", exc_info=record.exc_info)


class Logs:
    """Takes over structlog. Until the first `reconfigure`, lines go to standard error."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._settings = LogSettings()
        self._main = LogFile(self._settings.main, truncate=False)
        self._match: LogFile | None = None
        self._second: tuple[int, str] = (0, "")
        logging.lastResort = _FromLibraries(logging.WARNING)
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
        flags, now = self._settings.flags, time.time()
        if level == "debug" and "fulldebug" not in flags:
            return ""
        if "exc_info" in event:
            event = structlog.processors.format_exc_info(None, level, event)
        lines: Sequence[Line] = event.pop("lines", None) or [(str(event.pop("event", "")), event.pop("category", None))]
        event.pop("event", None)
        rendered = _json(level, lines, event, now) if self._settings.json else self._text(level, lines, event, now)
        main, match = [], []
        for text, (_, category) in zip(rendered, lines, strict=True):
            if category is None or category in flags or "any" in flags:
                main.append(text)
            if category == "match":
                match.append(text)
        with self._lock:
            for file, texts in ((self._main, main), (self._match, match)):
                if file and texts:
                    file.write("".join(texts).encode(errors="backslashreplace"), now)
        return ""

    def _text(self, level: str, lines: Sequence[Line], fields: EventDict, now: float) -> list[str]:
        headers = {category: self._header(level, category or "always", now) for category in {c for _, c in lines}}
        traceback = fields.pop("exception", "").splitlines()
        rest = _escaped("".join(f" {key}={value}" for key, value in fields.items()))
        rendered = [f"{headers[category]} {_escaped(text)}{rest}\n" for text, category in lines]
        rendered[-1] += "".join(f"{headers[lines[-1][1]]} {_escaped(line)}\n" for line in traceback)
        return rendered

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


def _json(level: str, lines: Sequence[Line], fields: EventDict, now: float) -> list[str]:
    stamp = datetime.fromtimestamp(now, UTC).isoformat(timespec="milliseconds")
    events = ({"event": text} | ({"category": category} if category else {}) for text, category in lines)
    return [json.dumps({"time": stamp, "level": level, **event, **fields}, default=str) + "\n" for event in events]


def _escaped(text: str) -> str:
    """A name from an ad must not be able to start a line of its own, or to change how its line is shown."""
    return text if text.isprintable() else "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
