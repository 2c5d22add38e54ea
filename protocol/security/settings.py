"""Everything that the configuration says about security and the network, read and checked in one go."""

from dataclasses import replace
from pathlib import Path

from protocol.commands import Level
from protocol.errors import Refused
from protocol.security.authorization import Authorization
from protocol.security.keyring import Keyring
from protocol.security.knobs import Knobs
from protocol.security.mapfile import MapFile
from protocol.security.policy import read_policy
from protocol.security.sessions import Credential
from protocol.transport.network import network_settings_from


class Settings:
    def __init__(self, knobs: Knobs, subsystem: str) -> None:
        self.knobs = knobs
        self.subsystem = subsystem
        self.policies = {level: read_policy(knobs, level) for level in Level}
        self.authorization = Authorization(knobs, subsystem)
        self.keyring = Keyring(knobs)
        self.uid_domain = knobs.text("UID_DOMAIN")
        self.session_slop = knobs.integer("SEC_SESSION_DURATION_SLOP", 20)
        self.use_family = knobs.flag("SEC_USE_FAMILY_SESSION", True)
        self.use_capabilities = knobs.flag("SEC_ENABLE_MATCH_PASSWORD_AUTHENTICATION", True)
        self.remote_administration = knobs.flag("SEC_ENABLE_REMOTE_ADMINISTRATION", False)
        self.root_is_condor = knobs.flag("FS_ROOT_TO_CONDOR", False)
        self.claim_with_domain = knobs.flag("SEC_CLAIMTOBE_INCLUDE_DOMAIN", True)
        self.check_ssl_host = not knobs.flag("SSL_SKIP_HOST_CHECK", False)
        self.require_client_certificate = knobs.flag("AUTH_SSL_REQUIRE_CLIENT_CERTIFICATE", False)
        self.require_client_mapping = knobs.flag("AUTH_SSL_REQUIRE_CLIENT_MAPPING", False)
        self.use_default_cas = {
            role: knobs.flag(f"AUTH_SSL_{role}_USE_DEFAULT_CAS", True) for role in ("CLIENT", "SERVER")
        }
        self.network = network_settings_from(knobs, subsystem)
        self.map_file = None
        if path := knobs.text("CERTIFICATE_MAPFILE"):
            literal_keys = knobs.flag("CERTIFICATE_MAPFILE_ASSUME_HASH_KEYS", False)
            self.map_file = MapFile(knobs, "CERTIFICATE_MAPFILE", Path(path), literal_keys)

    def look_up_hosts_again(self) -> None:
        """Blocks on the DNS."""
        self.authorization = Authorization(replace(self.knobs, warnings=[]), self.subsystem)

    def qualified(self, user: str) -> str:
        return user if "@" in user else f"{user}@{self.uid_domain}"

    def mapped_user(self, method: str, name: str | None) -> str | None:
        user = self.map_file.map(method, name) if self.map_file and name else None
        return user and self.qualified(user)

    def canonical(self, method: str, credential: Credential) -> Credential:
        """What `method` established, after the map file."""
        identity = self.mapped_user(method, credential.name) or credential.identity
        if not identity.isprintable() or len(identity) > 1024:
            raise Refused("the peer's name is not one printable line")
        return replace(credential, method=method, identity=identity)
