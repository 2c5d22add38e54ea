"""From host names to IP addresses and back. Both ways block on the DNS.

With NO_DNS, HTCondor spells each address as a name instead: 10.0.0.1 is `10-0-0-1.<DEFAULT_DOMAIN_NAME>`.
"""

import socket

from protocol.address import IP, parse_ip
from protocol.errors import Unreachable
from protocol.security.knobs import Knobs


def addresses_of(name: str, knobs: Knobs) -> list[IP]:
    """Raises Unreachable if there are none."""
    if ip := parse_ip(name):
        return [ip]
    if knobs.flag("NO_DNS", False):
        spelt = name.lower().removesuffix(f".{knobs.text('DEFAULT_DOMAIN_NAME').lower()}")
        if ip := parse_ip(spelt.replace("-", ".")) or parse_ip(spelt.replace("-", ":")):
            return [ip]
        raise Unreachable(f"cannot resolve {name}: with NO_DNS, a name must spell an address, as 10-0-0-1 does")
    try:
        found = socket.getaddrinfo(name, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise Unreachable(f"cannot resolve {name}: {error}") from None
    return [ip for *_, address in found if (ip := parse_ip(str(address[0])))]


def known_addresses_of(name: str, knobs: Knobs) -> list[IP]:
    try:
        return addresses_of(name, knobs)
    except Unreachable:
        return []


def names_of(ip: IP, knobs: Knobs) -> tuple[str, ...]:
    """In lower case. A name counts only if it leads back to `ip`, because anyone can claim any reverse name."""
    if knobs.flag("NO_DNS", False):
        spelt, domain = str(ip).replace(".", "-").replace(":", "-"), knobs.text("DEFAULT_DOMAIN_NAME").lower()
        return (f"{'0' * spelt.startswith('-')}{spelt}.{domain}",) if domain else ()
    try:
        name, aliases, _ = socket.gethostbyaddr(str(ip))
    except (OSError, UnicodeError):
        return ()
    return tuple(name.lower() for name in (name, *aliases) if ip in known_addresses_of(name, knobs))
