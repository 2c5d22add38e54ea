"""What each permission level asks of a connection, and how two sides' wishes are reconciled."""

from dataclasses import dataclass
from enum import IntEnum

from protocol.ad import Ad
from protocol.commands import Level
from protocol.errors import Refused, SettingError
from protocol.security.knobs import Knobs, split_list

# The methods that we have, by their names on the wire, and their bits in an offer.
METHOD_BITS = {"CLAIMTOBE": 2, "FS": 4, "ANONYMOUS": 128, "SSL": 256, "PASSWORD": 512, "TOKEN": 2048}
STOCK_METHODS = "FS,IDTOKENS,KERBEROS,SCITOKENS,SSL"
_SPELLINGS = {"IDTOKENS": "TOKEN", "IDTOKEN": "TOKEN", "TOKENS": "TOKEN"}
# A pool may well use a method that we lack for levels that a negotiator has no part in.
_NEEDED_LEVELS = (Level.CLIENT, Level.READ, Level.WRITE, Level.ADMINISTRATOR, Level.DAEMON)


class Wish(IntEnum):
    NEVER = 0
    OPTIONAL = 1
    PREFERRED = 2
    REQUIRED = 3


_INITIALS = {wish.name[0]: wish for wish in Wish} | {"Y": Wish.REQUIRED, "T": Wish.REQUIRED, "F": Wish.NEVER}


def method_names(text: str | None) -> list[str]:
    return list(dict.fromkeys(_SPELLINGS.get(name, name) for name in split_list((text or "").upper())))


@dataclass(frozen=True, slots=True)
class Policy:
    authentication: Wish
    encryption: Wish
    integrity: Wish
    negotiation: Wish
    methods: tuple[str, ...]
    session_duration: int
    session_lease: int
    timeout: int

    @property
    def raised_authentication(self) -> Wish:
        """Before 25.x a key needs authentication, so wishing for one raises the wish for the other."""
        return self.authentication and max(self.authentication, self.encryption, self.integrity)

    @property
    def needs_key(self) -> bool:
        return Wish.REQUIRED in (self.encryption, self.integrity)

    def accepts(self, method: str | None, encrypted: bool) -> bool:
        """Whether a connection that was authenticated by `method`, or by none, is good enough."""
        authenticated = method in self.methods if method else self.authentication != Wish.REQUIRED
        return authenticated and (encrypted or not self.needs_key)


def read_policy(knobs: Knobs, level: Level) -> Policy:
    def knob(feature: str) -> str:
        return knobs.name_for(level, "SEC_{}_" + feature)

    def wish(feature: str, default: Wish = Wish.OPTIONAL) -> Wish:
        value = knobs.text(knob(feature)) or default.name
        if value[0].upper() not in _INITIALS:
            raise SettingError(f"{knob(feature)} must be REQUIRED, PREFERRED, OPTIONAL or NEVER, not {value!r}")
        return _INITIALS[value[0].upper()]

    named = method_names(knobs.text(knob("AUTHENTICATION_METHODS")) or STOCK_METHODS)
    policy = Policy(
        authentication=wish("AUTHENTICATION"),
        encryption=wish("ENCRYPTION"),
        integrity=wish("INTEGRITY"),
        negotiation=wish("NEGOTIATION", Wish.PREFERRED),
        methods=tuple(name for name in named if name in METHOD_BITS),
        session_duration=knobs.integer(knob("SESSION_DURATION"), 86400),
        session_lease=knobs.integer(knob("SESSION_LEASE"), 3600),
        timeout=max(knobs.integer(knob("AUTHENTICATION_TIMEOUT"), 20), 0) or 20,
    )
    if level in _NEEDED_LEVELS and not policy.methods and policy.raised_authentication == Wish.REQUIRED:
        raise SettingError(
            f"{knob('AUTHENTICATION_METHODS')} allows only {', '.join(named)}, which this negotiator lacks; "
            "add one of IDTOKENS, FS, SSL or PASSWORD, here and on the collector and schedds"
        )
    # A list that holds all of stock's own says nothing about which of those the site uses.
    by_default = method_names(STOCK_METHODS) if set(named) >= set(method_names(STOCK_METHODS)) else []
    if lacking := [name for name in named if name not in METHOD_BITS and name not in by_default]:
        methods_knob = knob("AUTHENTICATION_METHODS")
        knobs.warn(methods_knob, f"{methods_knob} lists {', '.join(lacking)}, which this negotiator lacks and skips")
    ciphers = split_list(knobs.text(knob("CRYPTO_METHODS")).upper() or "AES")
    if level in _NEEDED_LEVELS and "AES" not in ciphers and max(policy.encryption, policy.integrity) != Wish.NEVER:
        raise SettingError(f"{knob('CRYPTO_METHODS')} leaves out AES, the only cipher this negotiator has; add AES")
    if level is Level.CLIENT and policy.negotiation == Wish.NEVER:
        raise SettingError(f"{knob('NEGOTIATION')} is NEVER, but this negotiator always negotiates; set OPTIONAL")
    return policy


@dataclass(frozen=True, slots=True)
class Terms:
    """What a server decides for a new session."""

    methods: tuple[str, ...]  # empty if there is to be no authentication
    must_authenticate: bool
    encrypt: bool


def reconcile(policy: Policy, usable_methods: list[str], request: Ad) -> Terms:
    """The terms for a client's `request`. Raises if either side requires what the other cannot give."""

    def settle(feature: str, ours: Wish, possible: bool) -> Wish:
        theirs = _INITIALS.get((request.string(feature) or "N")[0].upper(), Wish.NEVER)
        if possible and Wish.NEVER not in (ours, theirs):
            return max(ours, theirs)
        if Wish.REQUIRED in (ours, theirs):
            raise Refused(f"no agreement on {feature.removesuffix('New').lower()}, which one side requires")
        return Wish.NEVER

    offered = method_names(request.string("AuthMethods"))
    methods = tuple(name for name in usable_methods if name in offered)
    if "AuthenticationNew" in request:
        authentication = settle("AuthenticationNew", policy.authentication, bool(methods))
    else:
        authentication = settle("Authentication", policy.raised_authentication, bool(methods))
    has_aes = "AES" in split_list((request.string("CryptoMethods") or "").upper()) and "ECDHPublicKey" in request
    secrecy = max(settle("Encryption", policy.encryption, has_aes), settle("Integrity", policy.integrity, has_aes))
    authenticate = authentication > Wish.OPTIONAL
    return Terms(
        methods=methods if authenticate else (),
        must_authenticate=authentication == Wish.REQUIRED,
        encrypt=secrecy > Wish.OPTIONAL or (authenticate and has_aes),
    )
