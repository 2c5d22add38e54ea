"""All the lines of an ad at once, with no step of Python for each. A cycle reads and writes millions of them."""

import re
import struct
import sys
from functools import lru_cache

from protocol.ad import Ad
from protocol.errors import Malformed
from protocol.layout import Layout, once_per_layout, shared_layout

_INTEGER = struct.Struct(">q")
_PLAIN_NAME = re.compile(rb"\w+")
# In a counted ad, a line's NUL and the high half of the next length. A longer gap is slower to search for.
_GAPS = {True: (bytes(5), bytes(4)), False: (b"\0", b"")}
"""What stands between two lines, and what before the first."""
_LOW_HALF = 4
_MOST_KNOWN_BYTES = 32 << 20
_ENTRY_BYTES = 64
_look_up = dict.__getitem__
"""Unlike a subscript, it does not search a subclass for the method each time."""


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
    parts[:-1:2] = map(_look_up, _leads_of(ad.layout, counted), map(len, texts))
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


def read(data: bytes, position: int, count: int, counted: bool) -> tuple[Ad, int] | None:
    """The ad, and where its lines end; None if they are unusual or cut short, and must be read one by one."""
    gap, lead = _GAPS[counted]
    if not count or not data.startswith(lead, position):
        return None
    start = position + len(lead)
    # A split copies what lies behind the last line too, so it gets little more than the ad should need.
    for line_size in (64, 1024):
        window = data[start : start + line_size * (count + 16)]
        pieces = window.split(gap, count)
        if len(pieces) > count:
            end = position + len(window) - len(pieces.pop())
            try:
                return _RECENT[counted].ad_of(pieces), end
            except _Unexpected:
                break
    return None


def forget_lines() -> None:
    """For the end of a round of queries. Times, job ids and claim ids never recur, and would only pile up."""
    for recent in _RECENT.values():
        recent.forget()


class _Unexpected(Exception):
    """A line is of another attribute than expected, or is not as HTCondor writes it."""


class _Recent:
    """A pool's ads repeat most lines, which are thus parsed and stored once, and come in few layouts."""

    def __init__(self, counted: bool) -> None:
        self.counted = counted
        self.forget()

    def forget(self) -> None:
        self.room = _MOST_KNOWN_BYTES
        self._attributes: dict[bytes, _Attribute] = {}
        self._by_names: dict[tuple[bytes, ...], tuple[Layout, list[_Attribute]]] = {}
        self._by_count: dict[int, tuple[Layout, list[_Attribute]]] = {}

    def ad_of(self, pieces: list[bytes]) -> Ad:
        """Guesses that it has the layout of the last ad with as many lines."""
        if self.room < 0:
            self.forget()
        if guess := self._by_count.get(len(pieces)):
            try:
                return Ad.with_layout(guess[0], tuple(map(_look_up, guess[1], pieces)))
            except _Unexpected:
                pass
        layout, attributes = self._by_count[len(pieces)] = self._layout_of(pieces)
        return Ad.with_layout(layout, tuple(map(_look_up, attributes, pieces)))

    def _layout_of(self, pieces: list[bytes]) -> tuple[Layout, list["_Attribute"]]:
        skipped = _LOW_HALF if self.counted else 0
        names = tuple([piece[skipped : piece.find(b" = ", skipped)] for piece in pieces])
        known = self._by_names.get(names)
        if known is None:
            attributes = list(map(self._attribute, names))
            known = self._by_names[names] = shared_layout(tuple(each.name for each in attributes)), attributes
            self.room -= _ENTRY_BYTES * len(names)
        return known

    def _attribute(self, name: bytes) -> "_Attribute":
        if name not in self._attributes:
            self._attributes[name] = _Attribute(name, self)
            self.room -= len(name) + 8 * _ENTRY_BYTES
        return self._attributes[name]


class _Attribute(dict[bytes, str]):
    """The texts of one attribute, by line."""

    __slots__ = ("_heads", "_recent", "_start", "name")

    def __init__(self, name: bytes, recent: _Recent) -> None:
        if not _PLAIN_NAME.fullmatch(name):
            raise _Unexpected
        self.name, self._start, self._recent = sys.intern(name.decode()), name + b" = ", recent
        self._heads: dict[int, bytes] = {}

    def __missing__(self, piece: bytes) -> str:
        size = len(piece)
        rest = piece.removeprefix(self._heads.get(size) or self._head(size))
        if len(rest) == size or 0 in rest:
            raise _Unexpected
        self._recent.room -= size + _ENTRY_BYTES
        text = self[piece] = rest.strip(b" \t").decode("utf-8", "surrogateescape")
        return text

    def _head(self, size: int) -> bytes:
        """A counted piece starts with the low half of its length, which counts the NUL that it lacks."""
        length = max(0, size + 1 - _LOW_HALF).to_bytes(_LOW_HALF) if self._recent.counted else b""
        head = self._heads[size] = length + self._start
        return head


_RECENT = {False: _Recent(counted=False), True: _Recent(counted=True)}
