"""Messages as packets, in the clear or under AES-GCM. No I/O: bytes go in and bytes come out."""

import hashlib
import os
import struct
from collections.abc import Callable

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from protocol import limits
from protocol.errors import Malformed, Refused, TooLarge

_HEADER = struct.Struct(">BI")
_SEND_SIZE = 64 * limits.KIB
_IV_SIZE = 16
_TAG_SIZE = 16


class _Transcript:
    """A digest of one direction's packets before the key. The first encrypted packet vouches for it."""

    def __init__(self) -> None:
        self._hash = hashlib.sha256()
        self._empty = True

    def add(self, packet: bytes) -> None:
        self._hash.update(packet)
        self._empty = False

    def digest(self) -> bytes:
        return bytes(32) if self._empty else self._hash.digest()


def _nonce(base: bytes, count: int) -> bytes:
    return ((int.from_bytes(base[:4]) + count) % 2**32).to_bytes(4) + base[4:]


class Cipher:
    """Both directions of one encrypted connection. `check_fresh` sees the peer's IV and may refuse a replay."""

    def __init__(
        self, key: bytes, sent: bytes, received: bytes, check_fresh: Callable[[bytes], None] | None = None
    ) -> None:
        self._aes = AESGCM(key)
        self._our_digests, self._their_digests = sent + received, received + sent
        self._our_iv, self._their_iv = os.urandom(_IV_SIZE), b""
        self._sealed = self._opened = 0
        self._check_fresh = check_fresh

    def seal(self, last: bool, data: bytes) -> bytes:
        iv, digests = (b"", b"") if self._sealed else (self._our_iv, self._our_digests)
        header = _HEADER.pack(last, len(iv) + len(data) + _TAG_SIZE)
        body = self._aes.encrypt(_nonce(self._our_iv, self._sealed), data, digests + header)
        self._sealed += 1
        return header + iv + body

    def open(self, header: bytes, body: bytes) -> bytes:
        if not self._opened:
            self._their_iv, body, header = body[:_IV_SIZE], body[_IV_SIZE:], self._their_digests + header
        if len(body) < _TAG_SIZE:
            raise Malformed("an encrypted packet is too short")
        try:
            data = self._aes.decrypt(_nonce(self._their_iv, self._opened), body, header)
        except InvalidTag:
            raise Refused("a packet failed its integrity check") from None
        if not self._opened and self._check_fresh:
            self._check_fresh(self._their_iv)
        self._opened += 1
        return data


class Framer:
    """One connection's packets. They are opened only on demand, since the key arrives between two of them."""

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._cipher: Cipher | None = None
        self.restart_transcripts()

    @property
    def encrypted(self) -> bool:
        return self._cipher is not None

    @property
    def buffered(self) -> int:
        return len(self._buffer)

    def restart_transcripts(self) -> None:
        """Forget a shared-port or CCB preamble, which the daemon at the far end has not seen."""
        self._sent, self._received = _Transcript(), _Transcript()

    def encrypt(self, key: bytes, check_fresh: Callable[[bytes], None] | None = None) -> None:
        self._cipher = Cipher(key, self._sent.digest(), self._received.digest(), check_fresh)

    def frame(self, message: bytes) -> bytes:
        """The packets of a message. An empty message has none."""
        if self._cipher and 0 < len(message) <= _SEND_SIZE:
            return self._cipher.seal(True, message)
        packets = []
        for start in range(0, len(message), _SEND_SIZE):
            data, last = message[start : start + _SEND_SIZE], start + _SEND_SIZE >= len(message)
            if self._cipher:
                packets.append(self._cipher.seal(last, data))
            else:
                packets.append(_HEADER.pack(last, len(data)) + data)
                self._sent.add(packets[-1])
        return b"".join(packets)

    def feed(self, data: bytes) -> None:
        self._buffer += data

    def next_packet(self) -> tuple[bytes, bool] | None:
        """A packet's contents and whether it ends its message, or None until more is fed."""
        if len(self._buffer) < _HEADER.size:
            return None
        last, length = _HEADER.unpack_from(self._buffer)
        if last > 1 or not length:
            raise Malformed("the bytes are not HTCondor's protocol")
        if length > limits.PACKET_BYTES:
            raise TooLarge(f"a packet is larger than {limits.PACKET_BYTES} bytes")
        end = _HEADER.size + length
        if len(self._buffer) < end:
            return None
        header, body = _HEADER.pack(last, length), bytes(memoryview(self._buffer)[_HEADER.size : end])
        del self._buffer[:end]
        if self._cipher:
            return self._cipher.open(header, body), bool(last)
        self._received.add(header + body)
        return body, bool(last)
