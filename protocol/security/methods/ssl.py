"""SSL: a TLS handshake carried inside messages. It only authenticates; the session's key comes from ECDH."""

import os
import ssl
from collections.abc import Callable
from pathlib import Path

from cryptography import x509

from protocol.errors import Refused
from protocol.security.knobs import split_list
from protocol.security.methods import Attempt
from protocol.security.sessions import Credential
from protocol.security.settings import Settings
from protocol.transport.peer import UNAUTHENTICATED
from protocol.transport.stream import Stream

_READY, _ERROR, _WAITING, _QUITTING, _DONE = 0, -1, 2, 3, 4
_MOST_TURNS = 32
_FILLER_SIZE = 256


def _own_files(settings: Settings, role: str) -> tuple[str, bytes] | None:
    """The first configured certificate file that is there, with its key."""
    certificates, keys = (
        split_list(settings.knobs.text(f"AUTH_SSL_{role}_{kind}")) for kind in ("CERTFILE", "KEYFILE")
    )
    for certificate, key_file in zip(certificates, keys, strict=False):
        if os.access(certificate, os.R_OK, effective_ids=True) and (key := settings.keyring.read(Path(key_file))):
            return certificate, key
    return None


def can_verify(settings: Settings) -> bool:
    return _own_files(settings, "SERVER") is not None


def _context(settings: Settings, role: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if role == "SERVER" else ssl.PROTOCOL_TLS_CLIENT)
    if role == "SERVER":
        context.verify_mode = ssl.CERT_REQUIRED if settings.require_client_certificate else ssl.CERT_OPTIONAL
        context.num_tickets = 0
    else:
        context.check_hostname = settings.check_ssl_host
    if settings.use_default_cas[role]:
        context.set_default_verify_paths()
    for file in filter(os.path.exists, split_list(settings.knobs.text(f"AUTH_SSL_{role}_CAFILE"))):
        context.load_verify_locations(cafile=file)
    if directory := settings.knobs.text(f"AUTH_SSL_{role}_CADIR"):
        context.load_verify_locations(capath=directory)
    if own := _own_files(settings, role):
        # The library takes only a path, and the key's real one may be readable by root alone.
        with open(os.memfd_create("key"), "wb", buffering=0) as key:
            key.write(own[1])
            context.load_cert_chain(own[0], f"/proc/self/fd/{key.fileno()}", password="")
    return context


class _Tunnel:
    """TLS over messages of `[status, length, bytes]`, which the two sides send in strict turns."""

    def __init__(self, stream: Stream, context: ssl.SSLContext, server_name: str | None) -> None:
        self._stream = stream
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self.tls = context.wrap_bio(self._incoming, self._outgoing, server_name is None, server_name)

    async def run(self, step: Callable[[], object], our_turn: bool) -> None:
        """Take turns until `step` has succeeded here and the peer is done too."""
        ours = theirs = _WAITING
        for _ in range(_MOST_TURNS):
            if our_turn:
                ours = await self._speak(step if ours != _DONE else None)
            else:
                message = await self._stream.receive()
                theirs = message.integer()
                self._incoming.write(message.raw(message.integer()))
                if theirs in (_QUITTING, _ERROR):
                    raise Refused("the peer ended the TLS handshake; it may not trust our certificate")
            if ours == theirs == _DONE:
                return
            our_turn = not our_turn
        raise Refused("the TLS handshake does not end")

    async def _speak(self, step: Callable[[], object] | None) -> int:
        status, failure = _DONE, None
        try:
            if step:
                step()
        except ssl.SSLWantReadError:
            status = _WAITING
        except (ssl.SSLError, Refused) as error:
            status, failure = _QUITTING, error
        data = self._outgoing.read()
        await self._stream.send(status, len(data), data)
        if failure:
            raise Refused(getattr(failure, "verify_message", None) or str(failure))
        return status

    def credential(self) -> Credential:
        certificate = self.tls.getpeercert(binary_form=True)
        if not certificate:
            return Credential(UNAUTHENTICATED, name="unauthenticated")
        labels = {x509.NameOID.EMAIL_ADDRESS: "emailAddress", x509.NameOID.SERIAL_NUMBER: "serialNumber"}
        parts = x509.load_der_x509_certificate(certificate).subject
        subject = "".join(f"/{labels.get(part.oid, part.rfc4514_attribute_name)}={part.value!s}" for part in parts)
        return Credential("ssl@unmapped", name=subject)


async def _open(attempt: Attempt, server_name: str | None) -> _Tunnel:
    """Each side first says whether it could load its files. The server speaks first."""
    stream, serving = attempt.stream, server_name is None
    tunnel, problem = None, "the peer could not load its certificates"
    try:
        tunnel = _Tunnel(stream, _context(attempt.settings, "SERVER" if serving else "CLIENT"), server_name)
    except (OSError, ValueError) as error:
        problem = f"the AUTH_SSL_* files cannot be used: {error}"
    await (stream.send if serving else stream.queue)(_READY if tunnel else _ERROR)
    theirs = (await stream.receive()).integer()
    await stream.flush()
    if not tunnel or theirs != _READY:
        raise Refused(problem)
    return tunnel


async def prove(attempt: Attempt) -> Credential:
    tunnel = await _open(attempt, attempt.server.parameter("alias") or attempt.server.host)
    await tunnel.run(tunnel.tls.do_handshake, our_turn=True)
    await tunnel.run(lambda: tunnel.tls.read(_FILLER_SIZE), our_turn=False)
    return tunnel.credential()


async def verify(attempt: Attempt) -> Credential:
    settings = attempt.settings
    tunnel = await _open(attempt, None)

    def handshake() -> None:
        tunnel.tls.do_handshake()
        if settings.require_client_mapping and not settings.mapped_user("SSL", tunnel.credential().name):
            raise Refused("CERTIFICATE_MAPFILE does not map the client, and AUTH_SSL_REQUIRE_CLIENT_MAPPING is set")

    await tunnel.run(handshake, our_turn=False)
    await tunnel.run(lambda: tunnel.tls.write(os.urandom(_FILLER_SIZE)), our_turn=True)
    return tunnel.credential()
