"""NEGOTIATOR_HTTP_ADDRESS."""

import re
from typing import NamedTuple

from negotiator.config.config import Config, ConfigError

KNOB = "NEGOTIATOR_HTTP_ADDRESS"
_FORM = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w-]{1,63}(?:\.[\w-]{1,63})*)):([0-9]{1,5})", re.ASCII | re.IGNORECASE)


class HttpAddress(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def http_address_from(config: Config) -> HttpAddress | None:
    """The host is never implied, because whoever can reach it can read the pages."""
    text = config.text(KNOB)
    if text is None:
        return None
    found = _FORM.fullmatch(text)
    if not found or int(found[3]) > 65535:
        raise ConfigError.of(KNOB, text, "must be host:port, such as 127.0.0.1:9680 or [::1]:9680")
    return HttpAddress(found[1] or found[2], int(found[3]))
