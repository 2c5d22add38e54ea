"""Finds expressions that differ only in their literals, so that they can be evaluated together.

`Memory > 100` and `Memory > 250` have one shape, `Memory > 0`. Their template reads the number from a column.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import islice

from negotiator.matching.language.scalars import INTEGER, REAL, STRING
from negotiator.matching.language.syntax import MAX_LENGTH, ParseError, conjuncts, parse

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


def split_terms(shape: str, texts: Sequence[str]) -> list[tuple[str, Sequence[str]]]:
    """For each conjunct of these texts of one shape, its own shape and its wording in each text."""
    parsed = parse(shape)
    if isinstance(parsed, ParseError) or any(len(text) > MAX_LENGTH for text in texts):
        return [(shape, texts)]
    terms = [term.text for term in conjuncts(parsed.root)]
    if _FRAGILE.search(shape):
        return [(shape_of(term), [term]) for term in terms]
    literals = [iter(_LITERAL.findall(text)) for text in texts]
    forms = [_LITERAL.sub("%s", term.replace("%", "%%")) for term in terms]
    return [
        (term, [form % tuple(islice(each, count)) for each in literals])
        for term, form, count in zip(terms, forms, (len(_LITERAL.findall(term)) for term in terms), strict=True)
    ]
