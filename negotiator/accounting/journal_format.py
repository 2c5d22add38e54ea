"""The text of `Accountantnew.log`: one operation a line, in stock's format. No I/O."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from io import BytesIO

from negotiator.accounting.table import NUMERIC_ATTRIBUTES, Changes, Record

_CREATE, _DESTROY, _SET, _UNSET, _BEGIN, _COMMIT, _HEADER = "101", "102", "103", "104", "105", "106", "107"
_FIELD_COUNTS = {
    _CREATE: (2, 3, 4),
    _DESTROY: (2,),
    _SET: (4,),
    _UNSET: (3,),
    _BEGIN: (1,),
    _COMMIT: (1, 2, 3, 4),
    _HEADER: (4,),
}
_NUMERIC = {name.lower(): name for name in NUMERIC_ATTRIBUTES}
_NUMBER = re.compile(rb"[-+]?(([0-9]+(\.[0-9]*)?|\.[0-9]+)(e[-+]?[0-9]+)?|inf|nan)|real\(.*\)", re.IGNORECASE)


class BadRecord(Exception):
    """A line that is no operation, and that an interrupted write cannot explain."""


@dataclass(slots=True)
class Contents:
    records: dict[str, Record] = field(default_factory=dict)
    sequence: int = 0
    """How many times the file has been written anew."""
    dropped_lines: int = 0
    """The length of a tail that was never committed."""


def parse(data: bytes) -> Contents:
    """Replay a journal. Only the end may be torn: a last line without its line break, or an open transaction."""
    contents = Contents()
    *lines, unfinished = data.split(b"\n")
    transaction: list[list[str]] | None = None
    for index, line in enumerate(lines):
        if not line.strip():
            continue
        operation = _operation(line)
        if operation is None:
            if transaction is None or any(later.startswith(_COMMIT.encode()) for later in lines[index:]):
                raise BadRecord(f"line {index + 1} is not a valid record: {_text(line[:200])!r}")
            break
        if operation[0] == _BEGIN:
            transaction = transaction or []
        elif operation[0] == _COMMIT:
            for waiting in transaction or ():
                _apply(waiting, contents)
            transaction = None
        elif transaction is None:
            _apply(operation, contents)
        else:
            transaction.append(operation)
    contents.dropped_lines = bool(unfinished.strip()) + (0 if transaction is None else len(transaction) + 1)
    return contents


def snapshot(records: Mapping[str, Record], sequence: int, now: float) -> bytes:
    """A whole journal that holds just `records`."""
    contents = (_assignments(key, record, create=True) for key, record in records.items())
    return _data([f"{_HEADER} {sequence} CreationTimestamp {int(now)}\n"], contents)


def transaction(changes: Changes) -> bytes:
    destroyed = (f"{_DESTROY} {key}\n" for key in changes.destroyed)
    assigned = (_assignments(key, record, create=key in changes.created) for key, record in changes.assigned.items())
    return _data([f"{_BEGIN} \n"], destroyed, assigned, [f"{_COMMIT} \n"])


def _assignments(key: str, record: Record, create: bool) -> str:
    lines = "".join([f"{_SET} {key} {attribute} {text}\n" for attribute, text in record.items()])
    return f"{_CREATE} {key} * *\n{lines}" if create else lines


def _operation(line: bytes) -> list[str] | None:
    """The fields of a line, or None if it is not well formed."""
    raw = line.strip().split(maxsplit=3)
    fields = [_text(part) for part in raw]
    if len(fields) not in _FIELD_COUNTS.get(fields[0], ()) or b"\0" in line:
        return None
    if fields[0] == _HEADER and not (raw[1].isdigit() and len(raw[1]) < 20):
        return None
    if fields[0] in (_SET, _UNSET) and (known := _NUMERIC.get(fields[2].lower())):
        fields[2] = known
        if fields[0] == _SET and not _NUMBER.fullmatch(raw[3]):
            return None
    return fields


def _apply(operation: list[str], contents: Contents) -> None:
    code, key, *rest = operation
    if code == _SET:
        contents.records.setdefault(key, {})[rest[0]] = rest[1]
    elif code == _CREATE:
        contents.records.setdefault(key, {})
    elif code == _DESTROY:
        contents.records.pop(key, None)
    elif code == _UNSET:
        contents.records.get(key, {}).pop(rest[0], None)
    else:
        contents.sequence = int(key)


def _text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def _data(*parts: Iterable[str]) -> bytes:
    """Without a copy of the whole, which may be many megabytes."""
    data = BytesIO()
    data.writelines(text.encode(errors="surrogateescape") for part in parts for text in part)
    return data.getvalue()
