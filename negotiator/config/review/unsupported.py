"""Names each setting that asks for something which this negotiator does not do.

docs/compatibility.md lists them. Authentication methods, ciphers and netgroups are named by `protocol.security`.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from negotiator.config.config import Config, ConfigError
from negotiator.config.knobs import WITHOUT_MEANING
from negotiator.config.review.expressions import ABOUT_A_MATCH, ABOUT_ONE_AD
from negotiator.matching.language.syntax import Form, ParseError, parse
from protocol.errors import SettingWarning
from protocol.transport.peer import parse_version

UNSUPPORTED = {
    "OUTBOUND_CCB_ADDRESS": "daemons behind CCB must be able to connect to the negotiator's command port",
    "BOOTSTRAP_SSL_SERVER_TRUST": "name the certificate authority in AUTH_SSL_CLIENT_CAFILE",
    "AUTH_SSL_ALLOW_CLIENT_PROXY": "a client needs a plain certificate",
    "AUTH_SSL_USE_CLIENT_PROXY_ENV_VAR": "name a plain certificate in AUTH_SSL_CLIENT_CERTFILE",
    "USE_VOMS_ATTRIBUTES": "a client is known by its certificate's subject alone",
    "SEC_ACCEPT_CAPABILITY_TOKENS": "use tokens that name a user",
    "FS_ALLOW_UNSAFE": "a client must make a directory, as every current release does",
    "CLASSAD_USER_LIBS": "a function that it adds gives `error` in the negotiator's expressions",
    "CLASSAD_USER_PYTHON_MODULES": "a function that it adds gives `error` in the negotiator's expressions",
    "NEGOTIATOR_SUPER_ADDRESS_FILE": "administrators use the ordinary command port",
}
"""Each with what holds instead. A knob asks for the feature unless it is empty or false."""
ALWAYS_ON = {
    "UPDATE_COLLECTOR_WITH_TCP": "ads go to the collector over TCP",
    "CLASSAD_LOG_STRICT_PARSING": "a bad record in the accountant's file stops the daemon",
}
NEEDS_SHARED_PORT = ("CCB_ADDRESS", "PRIVATE_NETWORK_INTERFACE")
SLOT_ATTRIBUTES = {
    "WantAdRevaluate": "such a slot is matched once a cycle, like any other",
    "GhostMultiplier": "a slot adds its own weight to the pool's size",
}

_OLDEST_COLLECTOR = (23, 2)
_LAST_WITH_LOOSE_ELVIS = (25, 0)


def warnings(config: Config) -> Iterator[SettingWarning]:
    for knob, reason in WITHOUT_MEANING.items():
        if config.text(knob) and not _is_default(config, knob):
            yield SettingWarning(knob, f"{knob} = {config.text(knob)} has no meaning here: {reason}")
    for knob, instead in _features(config):
        yield SettingWarning(knob, f"{knob} = {config.text(knob)} is not supported: {instead}")
    yield from _of_old_releases(config)
    yield from _removed_by_preen(config)


def _is_default(config: Config, knob: str) -> bool:
    try:
        return config.fraction(knob) == Config({}).fraction(knob)
    except ConfigError:
        return False


def _is_off(config: Config, knob: str) -> bool:
    try:
        return not config.boolean(knob, True)
    except ConfigError:
        return False


def _features(config: Config) -> Iterator[tuple[str, str]]:
    asked_for = UNSUPPORTED | SLOT_ATTRIBUTES
    if _is_off(
        config, "NEGOTIATOR_USE_SHARED_PORT" if config.text("NEGOTIATOR_USE_SHARED_PORT") else "USE_SHARED_PORT"
    ):
        asked_for |= dict.fromkeys(NEEDS_SHARED_PORT, "it reaches the negotiator only with USE_SHARED_PORT = true")
    yield from (each for each in asked_for.items() if config.is_from_site(each[0]) and not _is_off(config, each[0]))
    yield from (each for each in ALWAYS_ON.items() if _is_off(config, each[0]))
    for name, _ in config.items():
        is_of_category = re.fullmatch(r"NEGOTIATOR_(?!MATCH_)[A-Z]+_LOG", name, re.IGNORECASE)
        if is_of_category and config.is_from_site(name):
            yield name, "only D_MATCH has a log of its own"


def _of_old_releases(config: Config) -> Iterator[SettingWarning]:
    version = config.text("CONDOR_VERSION")
    release = parse_version(version)[:2]
    if not release:
        return
    if release < _OLDEST_COLLECTOR and "COLLECTOR" in map(str.upper, config.names("DAEMON_LIST")):
        problem = f"this host's collector is HTCondor {version}, and this negotiator needs a collector of 23.2 or later"
        yield SettingWarning("DAEMON_LIST", problem)
    if release <= _LAST_WITH_LOOSE_ELVIS:
        for knob in filter(config.is_from_site, (*ABOUT_A_MATCH, *ABOUT_ONE_AD, "GROUP_SORT_EXPR", "START", "RANK")):
            if part := _unbracketed_elvis(config.text(knob) or ""):
                problem = f"HTCondor {version} applies ?: last and this negotiator first; put brackets around {part}"
                yield SettingWarning(knob, f"{knob} is ambiguous: {problem}")


def _unbracketed_elvis(text: str) -> str | None:
    """An `a ?: b` that is the operand of another operator."""
    parsed = parse(text)
    pending = [] if isinstance(parsed, ParseError) else [parsed.root]
    while pending:
        node = pending.pop()
        if node.form is Form.OPERATOR and node.label not in ("?", "?:"):
            for child in node.children:
                if child.form is Form.OPERATOR and child.label == "?:":
                    return child.text
        pending += node.children
    return None


def _removed_by_preen(config: Config) -> Iterator[SettingWarning]:
    knob = "ACCOUNTANT_DATABASE_FILE"
    file, spool = Path(config.text(knob) or "/"), config.text("SPOOL")
    kept = ["Accountantnew.log", *config.names("SYSTEM_VALID_SPOOL_FILES"), *config.names("VALID_SPOOL_FILES")]
    if config.text("PREEN") and spool and file.parent == Path(spool) and not any(map(file.match, kept)):
        yield SettingWarning(knob, f"condor_preen will delete {file}: add {file.name} to VALID_SPOOL_FILES")
