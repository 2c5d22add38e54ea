"""Values as bytes inside a message. Once a stream is encrypted, its strings are `counted`: a length goes first."""

import math
import struct
from collections.abc import Iterable
from dataclasses import dataclass

from protocol import limits, lines
from protocol.ad import Ad
from protocol.errors import Malformed, TooLarge, Truncated

_INTEGER = struct.Struct(">q")
_MANTISSA_SCALE = 2**31 - 1
_NULL_STRING = b"\xad"
_SECRET_MARKER = b"ZKM"
_USUAL_AD_BYTES = 32 * limits.KIB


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
        data = lines.sendable(value)
        return _INTEGER.pack(len(data) + 1) + data + b"\0" if counted else data + b"\0"
    if isinstance(value, bytes):
        return value
    if value is None:
        return _INTEGER.pack(1) + _NULL_STRING if counted else _NULL_STRING
    if isinstance(value, float):
        mantissa, exponent = math.frexp(value)
        return _INTEGER.pack(int(mantissa * _MANTISSA_SCALE)) + _INTEGER.pack(exponent)
    if isinstance(value, NoTrailer):
        return lines.write(value.ad, counted)
    return lines.write(value, counted) + _EMPTY_TRAILER[counted]


def _attribute(line: bytes) -> tuple[str, str]:
    name, equals, text = line.decode("utf-8", "surrogateescape").partition("=")
    name = name.strip()
    if not equals or not name:
        raise Malformed("a line of an ad is not of the form Name = value")
    return name, text.strip(" \t")


_EMPTY_TRAILER = {counted: encode(["", ""], counted) for counted in (False, True)}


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
        if at_once := self._bulk and lines.read(self._data, self.position, count, self._counted):
            ad, self.position = at_once
        else:
            names, texts = zip(*[self._line() for _ in range(count)], strict=True) if count else ((), ())
            ad = Ad.from_parts(names, texts, share_layout=self._bulk)
        if trailer and self._data.startswith(_EMPTY_TRAILER[self._counted], self.position):
            self.position += len(_EMPTY_TRAILER[self._counted])
        elif trailer:
            self._string()
            self._string()
        return ad

    def _line(self) -> tuple[str, str]:
        line = self._string()
        return _attribute(self._string() if line == _SECRET_MARKER else line)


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
        # An ad that is cut short is slow to read, so what may be one waits for the next piece.
        safe_up_to = len(self._pending) - (0 if last else _USUAL_AD_BYTES)
        try:
            while reader.position <= safe_up_to and reader.integer():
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
