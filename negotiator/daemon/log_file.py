"""One log's destination, rotated as stock rotates."""

import contextlib
import glob
import os
import syslog
import time

from negotiator.config.config import ConfigError
from negotiator.config.logs import STANDARD_ERROR, STANDARD_OUTPUT, SYSLOG, LogFileSettings

_STREAMS = {STANDARD_OUTPUT: 1, STANDARD_ERROR: 2}
_ROTATED = "[0-9]" * 8 + "T" + "[0-9]" * 6


class LogFile:
    def __init__(self, settings: LogFileSettings, truncate: bool) -> None:
        self._settings = settings
        try:
            self._open(os.O_TRUNC if truncate else 0)
        except OSError as error:
            raise ConfigError(f"cannot open the log {settings.path}: {error.strerror}") from error

    def write(self, lines: bytes, now: float) -> None:
        """What cannot be written is lost: a full disk must not stop the pool."""
        try:
            if self._settings.path == SYSLOG:
                for line in lines.splitlines():
                    syslog.syslog(line.decode())
                return
            if now >= self._next_check:
                self._follow_path(now)
            if self._size >= self._max_size or now >= self._rotate_at:
                self._rotate(now)
            self._size += os.write(self._descriptor, lines)
        except OSError:
            pass

    def close(self) -> None:
        os.close(self._descriptor)

    def _open(self, flags: int = 0) -> None:
        path = self._settings.path
        self._max_size = self._rotate_at = self._next_check = float("inf")
        if path in _STREAMS:
            self._descriptor, self._size = os.dup(_STREAMS[path]), 0
            return
        path = os.devnull if path == SYSLOG else path
        self._descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND | flags, 0o644)
        self._size = os.fstat(self._descriptor).st_size
        if os.path.isfile(path) and not path.startswith("/dev/"):
            self._next_check = 0
            self._max_size = self._settings.max_bytes or self._max_size
            if period := self._settings.max_seconds:
                self._rotate_at = (time.time() // period + 1) * period

    def _follow_path(self, now: float) -> None:
        """Notice, within a second, that logrotate or another negotiator has moved, cut or added to the file."""
        self._next_check = now + 1
        status = os.fstat(self._descriptor)
        self._size = status.st_size
        if not os.path.exists(self._settings.path) or not os.path.samestat(status, os.stat(self._settings.path)):
            self._reopen()

    def _reopen(self) -> None:
        earlier = self._descriptor
        self._open()
        os.close(earlier)

    def _rotate(self, now: float) -> None:
        path, old_files = self._settings.path, self._settings.old_files
        suffix = time.strftime("%Y%m%dT%H%M%S", time.localtime(now)) if old_files > 1 else "old"
        with contextlib.suppress(OSError):
            os.replace(path, f"{path}.{suffix}")
            self._reopen()
            for surplus in sorted(glob.glob(f"{glob.escape(path)}.{_ROTATED}"))[: -max(1, old_files)]:
                os.remove(surplus)
