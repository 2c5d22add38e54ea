"""Guesses which known name a misspelt name stands for, and tells a site's own macros from misspelt knobs."""

import difflib
import re
from collections.abc import Iterable, Iterator

from negotiator.config.config import Config

_MACRO = re.compile(r"\$\w*\((\w[\w.]*)")


def nearest(typed: str, known: Iterable[str], similarity: float) -> str | None:
    """In any letter case. `similarity`, from 0 to 1, is the share of letters that the two names must have in common."""
    spellings = {name.lower(): name for name in known}
    close = difflib.get_close_matches(typed.lower(), spellings, n=1, cutoff=similarity)
    return spellings[close[0]] if close else None


def suggestion(meant: str | None) -> str:
    return f"; did you mean {meant}?" if meant else ""


def unexplained_names(config: Config) -> Iterator[str]:
    """Names that the site has set, that HTCondor has no default for, and that no other knob uses or lists."""
    own = [name for name, _ in config.items() if config.is_from_site(name)]
    used: set[str] = set()
    for name in own:
        origin = config.origin(name)
        used.update(_MACRO.findall(origin.raw.upper() if origin else ""))
        if name.upper().endswith(("_ATTRS", "_EXPRS")):
            used.update(entry.upper().lstrip("+") for entry in config.names(name))
    for name in own:
        origin = config.origin(name)
        if name.upper() not in used and (origin is None or origin.default is None):
            yield name
