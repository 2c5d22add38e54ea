"""All the lines of an ad at once, with no step of Python for each. A cycle reads and writes millions of them."""

import re
import struct
import sys
from functools import lru_cache
from operator import getitem

from protocol.ad import Ad
from protocol.errors import Malformed
from protocol.layout import Layout, once_per_layout

_INTEGER = struct.Struct(">q")
_PLAIN_NAME = re.compile(rb"\w+")
# In a counted ad, a line's NUL and the high half of the next length. A longer gap is slower to search for.
_COUNTED_GAP = bytes(5)
_MOST_KNOWN = 150_000


def sendable(text: str) -> bytes:
    if "\0" in text:
        raise Malformed("text with a NUL character cannot be sent")
    return text.encode("utf-8", "surrogateescape")


def write(ad: Ad, counted: bool) -> bytes:
    """The count and the lines. Joins text in which each character stands for a byte, as in ASCII."""
    texts, whole = ad.texts, "".join(ad.texts)
    if "\0" in whole or not whole.isascii():
        texts = tuple(sendable(text).decode("latin-1") for text in texts)
    parts = ["\0"] * (2 * len(texts) + 1)
    parts[:-1:2] = map(getitem, _leads_of(ad.layout, counted), map(len, texts))
    parts[1::2] = texts
    return _INTEGER.pack(len(texts)) + "".join(parts).encode("latin-1")[1:]


class _Leads(dict[int, str]):
    """What stands between the text before and this attribute's, by the length of the latter."""

    _MOST_LENGTHS = 64

    def __init__(self, name: str, counted: bool) -> None:
        self._start, self._counted = sendable(f"{name} = "), counted

    def __missing__(self, length: int) -> str:
        if len(self) >= self._MOST_LENGTHS:
            self.clear()
        count = _INTEGER.pack(len(self._start) + length + 1) if self._counted else b""
        lead = self[length] = (b"\0" + count + self._start).decode("latin-1")
        return lead


_leads = lru_cache(maxsize=4096)(_Leads)


@once_per_layout
def _leads_of(layout: Layout, counted: bool) -> list[_Leads]:
    return [_leads(name, counted) for name in layout.names]


def read(data: bytes, position: int, count: int, counted: bool) -> tuple[list[tuple[str, str]], int] | None:
    """Names and texts, and where they end; None if the lines are unusual or cut short, and must be read one by one."""
    gap = _COUNTED_GAP if counted else b"\0"
    lead = gap[1:]
    if not count or not data.startswith(lead, position):
        return None
    start, known = position + len(lead), _LINES[counted]
    if len(known) > _MOST_KNOWN:
        known.forget()
    # A split copies what lies behind the last line too, so it gets little more than the ad should need.
    for line_size in (64, 1024):
        window = data[start : start + line_size * (count + 16)]
        pieces = window.split(gap, count)
        if len(pieces) > count:
            end = position + len(window) - len(pieces.pop())
            try:
                return list(map(known.__getitem__, pieces)), end
            except Malformed:
                break
    return None


def forget_lines() -> None:
    """For the end of a round of queries. Times, job ids and claim ids never recur, and would only pile up."""
    for lines in _LINES.values():
        lines.forget()


class _Lines(dict[bytes, tuple[str, str]]):
    """Name and text of recent lines. A pool's ads repeat most lines, which are thus parsed and stored once."""

    __slots__ = ("_counted", "_names")

    def __init__(self, counted: bool) -> None:
        self._counted = counted
        self._names: dict[bytes, tuple[str, int]] = {}

    def forget(self) -> None:
        self.clear()
        self._names.clear()

    def __missing__(self, piece: bytes) -> tuple[str, str]:
        """Takes only lines as HTCondor writes them."""
        start, equals, text = piece.partition(b" = ")
        name, size = self._names.get(start) or self._name_and_size(start)
        if not equals or (self._counted and (size != len(piece) or 0 in text)):
            raise Malformed("a line of an ad is unusual")
        attribute = self[piece] = name, text.decode("utf-8", "surrogateescape").strip(" \t")
        return attribute

    def _name_and_size(self, start: bytes) -> tuple[str, int]:
        """A counted piece starts with the low half of its length, which counts the NUL that it lacks."""
        name = start[4:] if self._counted else start
        if not _PLAIN_NAME.fullmatch(name):
            raise Malformed("the name of an attribute is unusual")
        known = self._names[start] = sys.intern(name.decode()), int.from_bytes(start[:4]) + 3
        return known


_LINES = {False: _Lines(counted=False), True: _Lines(counted=True)}
