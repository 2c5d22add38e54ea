"""Expressions that differ only in their literals have one shape, and can be evaluated together."""

import re
from collections.abc import Sequence
from functools import lru_cache

from negotiator.matching.scalars import INTEGER, REAL, STRING
from negotiator.matching.syntax import MAX_LENGTH

_LITERAL = re.compile(rf"({STRING}|(?<![\w.])(?:{REAL}|{INTEGER})(?![\w.]))", re.ASCII)
# Where an attribute could not stand in for a literal, or where the pattern above could misread the text.
_FRAGILE = re.compile(r"[{\[']|/[*/]|eval|countmatches|unparse|unresolved", re.IGNORECASE)


@lru_cache(maxsize=4096)
def shape_of(text: str) -> str:
    """`text` with its strings emptied and its numbers zeroed, where that is safe."""
    if len(text) > MAX_LENGTH:
        return text
    shape = _LITERAL.sub(lambda found: '""' if found[0][0] == '"' else "0", text)
    return text if _FRAGILE.search(shape) else shape


def template_of(texts: Sequence[str], prefix: str) -> tuple[str, dict[str, tuple[str, ...]]]:
    """One expression for texts of one shape, and the attributes it reads in place of the literals that vary."""
    if len(texts) == 1:
        return texts[0], {}
    pieces, parameters = [], {}
    for position, variants in enumerate(zip(*map(_LITERAL.split, texts), strict=True)):
        if len(set(variants)) == 1:
            pieces.append(variants[0])
        else:
            name = f"{prefix}#{position}"
            pieces.append(f" '{name}' ")
            parameters[name] = variants
    return "".join(pieces), parameters
