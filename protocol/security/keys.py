"""Deriving and agreeing on session keys."""

import base64

from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from protocol.errors import Malformed


def derive(secret: bytes, salt: bytes = b"htcondor", info: bytes = b"keygen") -> bytes:
    return HKDF(SHA256(), 32, salt, info).derive(secret)


class KeyExchange:
    """Our half of one ECDH exchange."""

    def __init__(self) -> None:
        self._private = ec.generate_private_key(ec.SECP256R1())
        point = self._private.public_key().public_numbers()
        self.public = base64.b64encode(b"\x04" + point.x.to_bytes(32) + point.y.to_bytes(32)).decode()

    def key(self, their_public: str) -> bytes:
        try:
            theirs = ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), base64.b64decode(their_public))
        except ValueError:
            raise Malformed("the peer's ECDH key is not a point of P-256") from None
        return derive(self._private.exchange(ec.ECDH(), theirs))
