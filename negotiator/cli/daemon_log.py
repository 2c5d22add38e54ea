"""Code that is shared with the daemon logs its warnings. They must stay out of the output, which may be JSON."""

from collections.abc import Callable
from typing import NoReturn

import structlog


def divert_warnings(to: Callable[[str], None]) -> None:
    def divert(_: object, level: str, entry: structlog.typing.EventDict) -> NoReturn:
        if level != "debug":
            to(entry["event"])
        raise structlog.DropEvent

    structlog.configure(processors=[divert])
