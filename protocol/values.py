"""Values as bytes inside a message. Once a stream is encrypted, its strings are `counted`: a length goes first."""

import math
import re
import struct
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from operator import getitem

from protocol import limits
from protocol.ad import Ad
from protocol.errors import Malformed, TooLarge, Truncated
from protocol.layout import Layout, once_per_layout

_INTEGER = struct.Struct(">q")
_MANTISSA_SCALE = 2**31 - 1
_NULL_STRING = b"\xad"
_PLAIN_NAME = re.compile(rb"\w+")
_SECRET_MARKER = b"ZKM"
# In a counted ad, a line's NUL and the high half of the next length. A longer gap is slower to search for.
_COUNTED_GAP = bytes(5)


@dataclass(frozen=True, slots=True)
class NoTrailer:
    """An ad to send without the two type strings, as a few replies are."""

    ad: Ad


WireValue = int | float | str | bytes | Ad | NoTrailer | None  # None is the null string


def encode(values: Iterable[WireValue], counted: bool) -> bytes:
    return b"".join([_encode(value, counted) for value in values])


def _encode(value: WireValue, counted: bool) -> bytes:
    if isinstance(value, int):
        return _INTEGER.pack(value)
    if isinstance(value, str):
        data = _sendable(value)
        return _INTEGER.pack(len(data) + 1) + data + b"\0" if counted else data + b"\0"
    if isinstance(value, bytes):
        return value
    if value is None:
        return _INTEGER.pack(1) + _NULL_STRING if counted else _NULL_STRING
    if isinstance(value, float):
        mantissa, exponent = math.frexp(value)
        return _INTEGER.pack(int(mantissa * _MANTISSA_SCALE)) + _INTEGER.pack(exponent)
    if isinstance(value, NoTrailer):
        return _encode_ad(value.ad, counted)
    return _encode_ad(value, counted) + _EMPTY_TRAILER[counted]


def _sendable(text: str) -> bytes:
    if "\0" in text:
        raise Malformed("text with a NUL character cannot be sent")
    return text.encode("utf-8", "surrogateescape")


def _encode_ad(ad: Ad, counted: bool) -> bytes:
    """Joins text in which each character stands for a byte, which for ASCII needs no work on each line."""
    texts, whole = ad.texts, "".join(ad.texts)
    if "\0" in whole or not whole.isascii():
        texts = tuple(_sendable(text).decode("latin-1") for text in texts)
    parts = ["\0"] * (2 * len(texts) + 1)
    parts[:-1:2] = map(getitem, _leads_of(ad.layout, counted), map(len, texts))
    parts[1::2] = texts
    return _INTEGER.pack(len(texts)) + "".join(parts).encode("latin-1")[1:]


class _Leads(dict[int, str]):
    """What stands between the text before and this attribute's, by the length of the latter."""

    _MOST_LENGTHS = 64

    def __init__(self, name: str, counted: bool) -> None:
        self._start, self._counted = _sendable(f"{name} = "), counted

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


def _attribute(line: bytes) -> tuple[str, str]:
    name, equals, text = line.decode("utf-8", "surrogateescape").partition("=")
    name = name.strip()
    if not equals or not name:
        raise Malformed("a line of an ad is not of the form Name = value")
    return name, text.strip(" \t")


class _Lines(dict[bytes, tuple[str, str]]):
    """Name and text of recent lines. A pool's ads repeat most lines, which are thus parsed and stored once."""

    __slots__ = ("_counted", "_names", "_room")
    _BUDGET = 16 * limits.MIB
    _OVERHEAD = 100

    def __init__(self, counted: bool) -> None:
        self._counted = counted
        self.clear()

    def clear(self) -> None:
        super().clear()
        self._room = self._BUDGET
        self._names: dict[bytes, tuple[str, int]] = {}

    def __missing__(self, piece: bytes) -> tuple[str, str]:
        """Takes only lines as HTCondor writes them."""
        start, equals, text = piece.partition(b" = ")
        self._room -= len(piece) + self._OVERHEAD
        if self._room < 0:
            self.clear()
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


_EMPTY_TRAILER = {counted: encode(["", ""], counted) for counted in (False, True)}
_LINES = {False: _Lines(counted=False), True: _Lines(counted=True)}


def forget_lines() -> None:
    """For the end of a round of queries. Times, job ids and claim ids never recur, and would only pile up."""
    for lines in _LINES.values():
        lines.clear()


class Reader:
    """Takes values from the front of a message. Only `bulk` readers, of replies we asked for, may fill our caches."""

    __slots__ = ("_bulk", "_counted", "_data", "position")

    def __init__(self, data: bytes, counted: bool = False, bulk: bool = False) -> None:
        self._data = data
        self._counted = counted
        self._bulk = bulk
        self.position = 0

    @property
    def remaining(self) -> int:
        return len(self._data) - self.position

    def raw(self, length: int) -> bytes:
        if length < 0:
            raise Malformed("a length is negative")
        if length > self.remaining:
            raise Truncated("the message ends too early")
        self.position += length
        return self._data[self.position - length : self.position]

    def integer(self) -> int:
        try:
            value: int = _INTEGER.unpack_from(self._data, self.position)[0]
        except struct.error:
            raise Truncated("the message ends too early") from None
        self.position += _INTEGER.size
        return value

    def real(self) -> float:
        try:
            return math.ldexp(self.integer() / _MANTISSA_SCALE, self.integer())
        except OverflowError:
            raise Malformed("a real number is out of range") from None

    def string(self) -> str:
        """The next string. A null string reads as an empty one."""
        return self._string().decode("utf-8", "surrogateescape")

    def _string(self) -> bytes:
        if self._counted:
            data = self.raw(self.integer())
        elif self._data.startswith(_NULL_STRING, self.position):
            data = self.raw(1)
        else:
            end = self._data.find(0, self.position)
            if end < 0:
                raise Truncated("the message ends inside a string")
            data = self.raw(end + 1 - self.position)
        if data == _NULL_STRING:
            return b""
        if not data or data.find(0) != len(data) - 1:
            raise Malformed("a string is not as long as it says")
        return data[:-1]

    def ad(self, trailer: bool = True) -> Ad:
        count = self.integer()
        if count < 0:
            raise Malformed("an ad has a negative number of attributes")
        if count > limits.AD_ATTRIBUTES:
            raise TooLarge(f"an ad has more than {limits.AD_ATTRIBUTES} attributes")
        attributes = (self._bulk and self._lines_at_once(count)) or [self._line() for _ in range(count)]
        if trailer and self._data.startswith(_EMPTY_TRAILER[self._counted], self.position):
            self.position += len(_EMPTY_TRAILER[self._counted])
        elif trailer:
            self._string()
            self._string()
        names, texts = zip(*attributes, strict=True) if attributes else ((), ())
        return Ad.from_parts(names, texts, share_layout=self._bulk)

    def _line(self) -> tuple[str, str]:
        line = self._string()
        return _attribute(self._string() if line == _SECRET_MARKER else line)

    def _lines_at_once(self, count: int) -> list[tuple[str, str]] | None:
        """The next lines by one split, or None if they are unusual and must be read one by one."""
        gap = _COUNTED_GAP if self._counted else b"\0"
        lead = gap[1:]
        if not count or not self._data.startswith(lead, self.position):
            return None
        start = self.position + len(lead)
        # A split copies what lies behind the last line too, so it gets little more than the ad should need.
        for line_size in (64, 1024):
            window = self._data[start : start + line_size * (count + 16)]
            pieces = window.split(gap, count)
            if len(pieces) > count:
                break
        else:
            return None
        rest = pieces.pop()
        try:
            attributes = list(map(_LINES[self._counted].__getitem__, pieces))
        except Malformed:
            return None
        self.position += len(window) - len(rest)
        return attributes


class AdList:
    """Parses a reply of the form `[1, ad, 1, ad, ..., 0]` from its pieces, as they arrive."""

    def __init__(self, counted: bool) -> None:
        self._counted = counted
        self._pending = bytearray()
        self._worth_trying = 0
        self._bytes = 0
        self._ads = 0

    def feed(self, data: bytes, last: bool) -> list[Ad]:
        """The ads that `data` completes."""
        self._pending += data
        self._bytes += len(data)
        if self._bytes > limits.REPLY_BYTES or self._ads > limits.REPLY_ADS:
            raise TooLarge(f"a reply has more than {limits.REPLY_ADS} ads or {limits.REPLY_BYTES} bytes")
        if len(self._pending) < self._worth_trying and not last:
            return []
        reader = Reader(bytes(self._pending), self._counted, bulk=True)
        ads, parsed = [], 0
        try:
            while reader.integer():
                ads.append(reader.ad())
                parsed = reader.position
        except Truncated:
            if last:
                raise
        del self._pending[:parsed]
        if len(self._pending) > limits.MESSAGE_BYTES:
            raise TooLarge(f"an ad is larger than {limits.MESSAGE_BYTES} bytes")
        # The unfinished ad is parsed again from its start. Doing that seldom keeps the work linear.
        self._worth_trying = max(2 * len(self._pending), 256 * limits.KIB)
        self._ads += len(ads)
        return ads
