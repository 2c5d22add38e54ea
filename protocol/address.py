"""Daemon addresses: `<host:port?key=value&flag>`, which HTCondor calls sinful strings."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import Self
from urllib.parse import quote, unquote

from protocol.errors import Malformed

IP = IPv4Address | IPv6Address

_FORM = re.compile(r"(?:\[([0-9a-fA-F:.]+)\]|([\w.-]+))(?::([0-9]{1,5}))?(?:\?([!-;=?-~]*))?", re.ASCII)
_LONGEST = 8192


def parse_ip(text: str) -> IP | None:
    """The IP address that `text` spells, if any. IPv4 inside IPv6 counts as IPv4."""
    try:
        ip = ip_address(text.strip("[]"))
    except ValueError:
        return None
    return (ip.ipv4_mapped or ip) if isinstance(ip, IPv6Address) else ip


@dataclass(frozen=True, slots=True)
class Address:
    host: str
    port: int
    parameters: tuple[tuple[str, str], ...] = ()

    @classmethod
    def parse(cls, text: str, default_port: int = 9618) -> Self:
        """Read a sinful string, or `host[:port][?parameters]` as configuration files have it."""
        bare = text.strip()
        if bare.startswith("<") and bare.endswith(">"):
            bare = bare[1:-1]
        elif ":" in bare and (ip := parse_ip(bare)):
            bare = cls(str(ip), default_port).host_and_port
        found = _FORM.fullmatch(bare) if len(bare) <= _LONGEST else None
        if not found or int(found[3] or 0) > 65535:
            raise Malformed(f"{text[:100]!r} is not a daemon address")
        pairs = (pair.partition("=") for pair in re.split("[&;]", found[4] or ""))
        parameters = {unquote(key): unquote(value) for key, _, value in pairs if key}
        return cls(found[1] or found[2], int(found[3] or default_port), tuple(parameters.items()))

    def __str__(self) -> str:
        query = "&".join(quote(key) + (value and "=" + quote(value, safe=":#[]+")) for key, value in self.parameters)
        return f"<{self.host_and_port}{query and '?' + query}>"

    @property
    def host_and_port(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def parameter(self, key: str) -> str | None:
        return dict(self.parameters).get(key)

    def updated(self, parameters: Mapping[str, str]) -> Self:
        """A copy with these parameters set. An empty value makes a flag, such as `noUDP`."""
        return replace(self, parameters=tuple({**dict(self.parameters), **parameters}.items()))

    def behind_shared_port(self, endpoint: str) -> Self:
        """The address of the daemon `endpoint`, where this is the address of its shared port."""
        parameters = {"noUDP": "", "sock": endpoint}
        if private := self.parameter("PrivAddr"):
            parameters["PrivAddr"] = str(self.parse(private).updated({"sock": endpoint}))
        return self.updated(parameters)

    def routes(self) -> list[tuple[str, int]]:
        """Every host and port that the daemon listens on."""
        listed = self.parameter("addrs")
        if not listed:
            return [(self.host, self.port)]
        routes = []
        for entry in listed.split("+"):
            host, _, port = entry.rpartition("-")
            route = self.parse(f"{host.replace('-', ':') if host.startswith('[') else host}:{port}")
            routes.append((route.host, route.port))
        return routes

    def brokers(self) -> list[tuple[Self, str]]:
        """The CCB brokers that can have this daemon call us, each with its id for the daemon."""
        contacts = (contact.rpartition("#") for contact in (self.parameter("CCBID") or "").split())
        return [(self.parse(broker), ccb_id) for broker, _, ccb_id in contacts]

    def seen_from(self, network: str | None) -> Self:
        """The address to use from inside the private network of that name."""
        if not network or network != self.parameter("PrivNet"):
            return self
        inside = self.parse(private) if (private := self.parameter("PrivAddr")) else self
        kept = {key: value for key, value in self.parameters if key in ("alias", "sock")}
        return inside.updated({**kept, "CCBID": ""})


@lru_cache(maxsize=4096)
def ip_families(address: str) -> frozenset[int]:
    """The IP versions, 4 and 6, by which a daemon can be reached. An address that cannot be read rules out neither."""
    if address and "[" not in address:
        return frozenset({4})  # Only an IPv6 host stands in brackets, and most pools have none.
    try:
        return frozenset(6 if ":" in host else 4 for host, _ in Address.parse(address).routes())
    except Malformed:
        return frozenset({4, 6})
