"""The pool's password, signing keys and stored tokens. Files are read at each use, so new ones count at once."""

import json
import os
import time
from collections.abc import Iterator, Mapping
from itertools import cycle
from pathlib import Path

import structlog

from protocol.errors import SettingError
from protocol.security.knobs import Knobs

_REVOCATION_KNOBS = ("SEC_TOKEN_REVOCATION_EXPR", "SEC_TOKEN_BLACKLIST_EXPR")  # The second is the old name.


def _unscrambled(data: bytes) -> bytes:
    return bytes(byte ^ mask for byte, mask in zip(data, cycle(b"\xde\xad\xbe\xef")))


def _before_nul(data: bytes) -> bytes:
    return data.partition(b"\0")[0]


class Keyring:
    def __init__(self, knobs: Knobs) -> None:
        self._knobs = knobs
        self._complained: set[Path] = set()
        self.trust_domain = knobs.text("TRUST_DOMAIN")
        self._pool_key_is_password = knobs.flag("SEC_TOKEN_POOL_SIGNING_KEY_IS_PASSWORD", False)
        self._max_age = knobs.integer("SEC_TOKEN_MAX_AGE", 0)
        self._revocation_knob = next(filter(knobs.text, _REVOCATION_KNOBS), _REVOCATION_KNOBS[0])
        self._revocation = knobs.text(self._revocation_knob)
        if self._revocation:
            self._revoked({})

    def read(self, path: Path) -> bytes:
        """A secret file, or nothing. One that exists and cannot be used is logged, once."""
        try:
            return self._knobs.read_secret(path)
        except (FileNotFoundError, IsADirectoryError):
            return b""
        except OSError as error:
            if path not in self._complained:
                self._complained.add(path)
                structlog.get_logger().warning(f"Cannot use {path}: {error.strerror}")
            return b""

    def password(self) -> bytes:
        """The secret of the PASSWORD method, or nothing."""
        return 2 * _before_nul(_unscrambled(_before_nul(self.read(Path(self._knobs.text("SEC_PASSWORD_FILE"))))))

    def signing_keys(self) -> dict[str, bytes]:
        files = self._knobs.secrets_in(self._knobs.text("SEC_PASSWORD_DIRECTORY"))
        keys = {path.name: _unscrambled(self.read(path)) for path in files}
        pool_key = _unscrambled(self.read(Path(self._knobs.text("SEC_TOKEN_POOL_SIGNING_KEY_FILE"))))
        keys["POOL"] = 2 * (_before_nul(pool_key) if self._pool_key_is_password else pool_key)
        return {name: key for name, key in keys.items() if key}

    def stored_tokens(self) -> Iterator[str]:
        own = [] if os.getuid() == 0 else [os.path.expanduser("~/.condor/tokens.d")]
        chosen = self._knobs.text("SEC_TOKEN_DIRECTORY")
        for directory in [chosen] if chosen else [*own, self._knobs.text("SEC_TOKEN_SYSTEM_DIRECTORY")]:
            for path in self._knobs.secrets_in(directory):
                lines = map(str.strip, self.read(path).decode("utf-8-sig", "replace").splitlines())
                yield from (line for line in lines if line and not line.startswith("#"))

    def objection_to(self, claims: Mapping[str, object]) -> str | None:
        """Why a correctly signed token with these claims is no longer good, if so."""
        issued, expires = claims.get("iat", 0), claims.get("exp", float("inf"))
        if not isinstance(issued, int | float) or not isinstance(expires, int | float):
            return "its times are not numbers"
        if not expires > time.time():
            return "it has expired"
        if self._max_age > 0 and not issued >= time.time() - self._max_age:
            return "it is older than SEC_TOKEN_MAX_AGE"
        if self._revocation and self._revoked(claims):
            return f"{self._revocation_knob} revokes it"
        return None

    def _revoked(self, claims: Mapping[str, object]) -> bool:
        import classad2  # Slow to load, and few pools revoke tokens.

        try:
            expression = classad2.ExprTree(self._revocation)
        except (classad2.ClassAdException, UnicodeError):
            raise SettingError(f"{self._revocation_knob} does not parse: {self._revocation!r}") from None
        scalars = {name: value for name, value in claims.items() if name and isinstance(value, str | int | float)}
        try:
            json.dumps(scalars, ensure_ascii=False).encode()  # Raises where classad2 would crash: not UTF-8.
            return expression.eval(classad2.ClassAd(scalars)) is not False
        except (classad2.ClassAdException, ValueError, SystemError):  # The last is a number past 64 bits.
            return True
