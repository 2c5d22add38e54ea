"""The ALLOW_* and DENY_* lists."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from ipaddress import IPv4Network, IPv6Network, ip_network

from protocol.address import IP
from protocol.commands import Level
from protocol.errors import SettingError
from protocol.security.host_names import known_addresses_of
from protocol.security.knobs import Knobs, split_list

Network = IPv4Network | IPv6Network

_POOL_USERS = {"condor": "condor_pool", "condor_pool": "condor"}


@dataclass(frozen=True, slots=True)
class Host:
    ip: IP
    names: tuple[str, ...] = ()


def _network(text: str) -> Network | None:
    if wild := re.fullmatch(r"((?:[0-9]+\.){1,3})\*(?:\.\*)*", text):
        octets = wild[1].count(".")
        text = wild[1] + ".".join("0" * (4 - octets)) + f"/{8 * octets}"
    elif wild := re.fullmatch(r"\[?((?:[0-9a-f]+:){1,7})\*\]?", text):
        text = f"{wild[1]}:/{16 * wild[1].count(':')}"
    try:
        return ip_network(text.replace("[", "").replace("]", ""), strict=False)
    except ValueError:
        return None


def _matches(text: str, pattern: str) -> bool:
    """Only the star is a wildcard."""
    return fnmatchcase(text, re.sub(r"[\[?]", r"[\g<0>]", pattern))


@dataclass(frozen=True, slots=True)
class _Entry:
    user: str
    networks: tuple[Network, ...] = ()
    host_pattern: str | None = None

    def covers(self, identity: str, host: Host) -> bool:
        return _matches(identity, self.user) and (
            self.host_pattern == "*"
            or any(host.ip in network for network in self.networks)
            or any(_matches(name, self.host_pattern) for name in host.names if self.host_pattern)
        )


class Authorization:
    def __init__(self, knobs: Knobs, subsystem: str) -> None:
        self._pool_users_alike = knobs.flag("USE_POOL_USERNAME_EQUIVALENT", True)
        self._resolved: dict[str, tuple[Network, ...]] = {}
        self._allow = {level: self._read(knobs, "ALLOW", level, subsystem) for level in Level}
        self._deny = {level: self._read(knobs, "DENY", level, subsystem) for level in Level}
        entries = (entry for lists in (self._allow, self._deny) for listed in lists.values() for entry in listed)
        self.needs_host_names = any(entry.host_pattern not in (None, "*") for entry in entries)

    def _read(self, knobs: Knobs, verb: str, level: Level, subsystem: str) -> list[_Entry]:
        if (verb, level) == ("ALLOW", Level.CLIENT) and not knobs.text("ALLOW_CLIENT"):
            return [_Entry("*", host_pattern="*")]
        knob = knobs.name_for(level, f"{verb}_{{}}_{subsystem}", f"{verb}_{{}}")
        return [self._entry(knobs, knob, text) for text in split_list(knobs.text(knob).lower())]

    def _entry(self, knobs: Knobs, knob: str, text: str) -> _Entry:
        if text.startswith("+"):
            problem = f"{knob} names the netgroup {text}, which this negotiator cannot read"
            if knob.startswith("DENY"):  # Passing over it would admit those whom the site shuts out.
                raise SettingError(f"{problem}; list its members")
            knobs.warn(knob, f"{problem}, so that entry admits nobody; list its members")
            return _Entry(user="")
        if "/" in text and not _network(text):
            user, _, host = text.partition("/")
        else:
            user, host = (text, "*") if "@" in text else ("*", text)
        if network := _network(host):
            return _Entry(user, (network,))
        if "*" in host:
            return _Entry(user, host_pattern=host)
        if host not in self._resolved:
            # CONDOR_HOST is often used here, and may carry a port or be a whole address.
            name = re.sub(r"(:[0-9]+)?(\?.*)?>?$", "", host.removeprefix("<")).strip("[]")
            self._resolved[host] = tuple(map(ip_network, known_addresses_of(name, knobs)))
        return _Entry(user, self._resolved[host])

    def levels(self, identity: str, host: Host) -> frozenset[Level]:
        """Every level that the lists give to `identity` at `host`."""
        user, _, domain = identity.lower().partition("@")
        identities = [identity.lower()]
        if self._pool_users_alike and user in _POOL_USERS:
            identities.append(f"{_POOL_USERS[user]}@{domain}")

        def listed(entries: list[_Entry]) -> bool:
            return any(entry.covers(name, host) for entry in entries for name in identities)

        granted = {Level.ALLOW}
        # Strongest first, so that a level is settled before those that it implies.
        for level in sorted(Level, key=lambda level: -len(level.implied)):
            inherited = any(stronger.implied - {stronger} == level.implied for stronger in granted)
            if (inherited or listed(self._allow[level])) and not listed(self._deny[level]):
                granted.add(level)
        return frozenset(granted)
