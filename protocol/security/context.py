"""A daemon's security state: the settings of the moment, and the sessions that outlive them."""

import asyncio
import secrets
import time
from collections.abc import Iterable
from contextlib import nullcontext

from protocol.address import Address, parse_ip
from protocol.commands import Level
from protocol.inherit import Inheritance
from protocol.security.authorization import Host
from protocol.security.host_names import names_of
from protocol.security.knobs import AsRoot, Knobs, Lookup
from protocol.security.sessions import Credential, Session, SessionCache, command_list, ready_made
from protocol.security.settings import Settings
from protocol.transport.peer import OUR_VERSION, parse_version
from protocol.transport.stream import Stream

_ADMIN_SECONDS = 1800
_ADMIN_REUSE_SECONDS = 60
_FAMILY_LEVELS = [level for level in Level if level is not Level.CONFIG]


class Security:
    def __init__(self, lookup: Lookup, as_root: AsRoot = nullcontext, subsystem: str = "NEGOTIATOR") -> None:
        self._as_root = as_root
        self._subsystem = subsystem
        self.accepted = SessionCache[str]()
        self.initiated = SessionCache[tuple[Address, int]]()
        self.parent_address: Address | None = None
        self.parent: Session | None = None
        self.family: Session | None = None
        self._administrators = SessionCache[str]()
        self._newest_admin_key: dict[tuple[str, int], str] = {}
        self.reconfigure(lookup)

    def reconfigure(self, lookup: Lookup) -> None:
        """Take new settings and keep the sessions. After a SettingError the old settings stay."""
        self.settings = Settings(Knobs(lookup, self._as_root), self._subsystem)

    def inherit(self, inheritance: Inheritance) -> None:
        """Import the sessions that the master shares with us, and with all its children."""
        self.parent_address = inheritance.parent_address
        if inheritance.parent_key:
            self.parent = ready_made(inheritance.parent_key, "condor@parent", Level.ADMINISTRATOR, Level.DAEMON)
            self.parent.local_only = True
        if inheritance.family_key:
            self.family = ready_made(inheritance.family_key, "condor@family", *_FAMILY_LEVELS)
            self.family.local_only = True

    def admin_capability(self, commands: Iterable[int]) -> str | None:
        """A fresh key to `commands`, which the collector hands to its administrators. None if that is turned off."""
        if not self.settings.remote_administration:
            return None
        # Our ad may go out every second, and each key is kept for as long as it lasts.
        occasion = command_list(commands), int(time.time()) // _ADMIN_REUSE_SECONDS
        if occasion not in self._newest_admin_key:
            self._newest_admin_key = {occasion: self._new_admin_key(occasion[0])}
        return self._newest_admin_key[occasion]

    def _new_admin_key(self, valid: str) -> str:
        version = ".".join(map(str, parse_version(OUR_VERSION)))
        details = f'[Encryption="YES";Integrity="YES";CryptoMethodsList="AES";ShortVersion="{version}";'
        capability = f'admin_{secrets.token_hex(16)}#{details}ValidCommands="{valid}";]{secrets.token_hex(32)}'
        session = ready_made(capability, "collector-side@matchsession", Level.ADMINISTRATOR)
        session.expires = time.time() + _ADMIN_SECONDS
        self._administrators.add(session.id, session)
        return capability

    def resumable(self, session_id: str) -> Session | None:
        """The session that a client names, if the present settings still honour it."""
        for inherited in (self.parent, self.family if self.settings.use_family else None):
            if inherited and inherited.id == session_id:
                return inherited
        if self.settings.remote_administration and (session := self._administrators.get(session_id)):
            return session
        session = self.accepted.get(session_id)
        claims = session.credential.token_claims if session else None
        return None if claims and self.settings.keyring.objection_to(claims) else session

    async def levels(self, stream: Stream, credential: Credential) -> frozenset[Level]:
        """The levels that the lists give to the peer, that its token covers, and whose policy the connection meets."""
        ip = parse_ip(stream.peer.address.host)
        assert ip, "a connected socket has an IP address"
        settings = self.settings
        names = await asyncio.to_thread(names_of, ip, settings.knobs) if settings.authorization.needs_host_names else ()
        return frozenset(
            level
            for level in settings.authorization.levels(credential.identity, Host(ip, names)) & credential.scope
            if settings.policies[level].accepts(credential.method, stream.framer.encrypted)
        )
