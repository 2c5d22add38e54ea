"""The journal file: locked against a second writer, appended to in whole transactions, and compacted by renaming."""

import contextlib
import fcntl
import os
import time
from pathlib import Path

from negotiator.accounting import journal_format
from negotiator.accounting.table import Changes, Table


class JournalError(Exception):
    """The journal cannot be read or written. The message names the file and the cause."""


class Journal:
    def __init__(self, path: Path, max_size: int, read_only: bool = False) -> None:
        """Load the file, or make an empty one. Nothing is written until the first save."""
        self.path = path
        self.max_size = max_size
        self._compacted_size = 0
        self._appending: int | None = None
        """The descriptor to append to; None while the file's end is not known to be sound."""
        self._lock: int | None = None
        """A descriptor of the file itself, because `condor_preen` would delete a lock file beside it."""
        try:
            if not read_only:
                self._take_lock()
            contents = journal_format.parse(path.read_bytes() if path.exists() else b"")
        except (OSError, journal_format.BadRecord) as error:
            self.close()
            raise JournalError(f"Cannot load {path}, and left it unchanged: {error}") from error
        self._sequence = contents.sequence
        self.dropped_lines = contents.dropped_lines
        self.table = Table(contents.records)

    def save(self, durable: bool) -> None:
        """Write the table's changes. If that fails the file still loads, and the next save writes everything."""
        try:
            if self._lock is not None:
                self._write(durable)
        except OSError as error:
            self._stop_appending()
            raise JournalError(f"Cannot write {self.path}: {error.strerror}") from error
        finally:
            self.table.changes = Changes()

    def close(self) -> None:
        self._stop_appending()
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None

    def _take_lock(self) -> None:
        self._lock = os.open(self.path, os.O_RDWR | os.O_CREAT, 0o600)
        # If the file was replaced between opening and locking, its owner has just compacted it.
        if not _lock(self._lock) or not os.path.samestat(os.fstat(self._lock), self.path.stat()):
            raise OSError("another negotiator is using it; give each its own ACCOUNTANT_DATABASE_FILE")
        with contextlib.suppress(OSError):
            os.unlink(f"{self.path}.lock")  # Left by the first release.

    def _write(self, durable: bool) -> None:
        if self._appending is None or self._needs_compaction(self._appending):
            self._compact()
        elif self.table.changes:
            self._append(self._appending, journal_format.transaction(self.table.changes), durable)

    def _needs_compaction(self, descriptor: int) -> bool:
        """Whether the file has grown too large, or has been removed or replaced under us."""
        status = os.fstat(descriptor)
        return status.st_size > max(self.max_size, 2 * self._compacted_size) or status.st_nlink == 0

    def _append(self, descriptor: int, data: bytes, durable: bool) -> None:
        end = os.fstat(descriptor).st_size
        try:
            _write_all(descriptor, data)
            if durable:
                os.fsync(descriptor)
        except OSError:
            os.ftruncate(descriptor, end)
            raise

    def _compact(self) -> None:
        data = journal_format.snapshot(self.table.records, self._sequence + 1, time.time())
        temporary = Path(f"{self.path}.tmp")
        self._stop_appending()
        temporary.unlink(missing_ok=True)
        self._appending = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND, 0o600)
        try:
            self._append(self._appending, data, durable=True)
            _lock(self._appending)  # Before the renaming, so that the file is never without its lock.
            temporary.replace(self.path)
            assert self._lock is not None
            os.dup2(self._appending, self._lock, inheritable=False)
        finally:
            temporary.unlink(missing_ok=True)
        _sync_directory(self.path.parent)
        self._sequence += 1
        self._compacted_size = len(data)

    def _stop_appending(self) -> None:
        if self._appending is not None:
            with contextlib.suppress(OSError):
                os.close(self._appending)
            self._appending = None


def _lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(descriptor, rest) :]


def _sync_directory(directory: Path) -> None:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
