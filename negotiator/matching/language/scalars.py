"""How Python holds a single ClassAd value, and how to read a literal such as `4` or `"x"` without the library."""

import re
from dataclasses import dataclass
from enum import Enum
from typing import TypeAlias

# What callers see. None stands for undefined, error, a nested ad or a time.
Value: TypeAlias = bool | int | float | str | list["Value"] | None


class Special(Enum):
    UNDEFINED = "undefined"
    ERROR = "error"
    FAILED = "failed"  # evaluation was abandoned; unlike error, no enclosing expression can recover from it


@dataclass(frozen=True, slots=True)
class Compound:
    """A list, a nested ad or a time: only the library can operate on one."""

    value: Value = None


Scalar: TypeAlias = bool | int | float | str | Special | Compound

# The only escape is \", and not even that at the very end of the text.
STRING = r'"(?:[^"\\\0]++|\\"(?!\Z)|\\)*+"'
INTEGER = r"(?:0|[1-9][0-9]{0,17})"  # longer ones may overflow, and are left to the library
REAL = r"(?:0|[1-9][0-9]*)(?:\.[0-9]+(?:[eE][-+]?[0-9]+)?|[eE][-+]?[0-9]+)"

_WORDS: dict[str, Scalar] = {"true": True, "false": False, "undefined": Special.UNDEFINED, "error": Special.ERROR}
PLAIN = rf"(?:{STRING}|-?{REAL}|-?{INTEGER}|(?ai:true|false|undefined|error))"
_LITERAL = re.compile(
    rf"(?P<string>{STRING})|(?P<integer>-?{INTEGER})|(?P<real>-?{REAL})|(?P<word>(?ai:true|false|undefined|error))"
    rf"|(?P<list>\{{ *(?:{PLAIN}(?:, *{PLAIN})*+ *)?\}})"
)

match_literal = _LITERAL.fullmatch


def literal_value(text: str) -> Scalar | None:
    """The value of a plain literal, or None for any other text. A list of literals is an empty Compound."""
    if text.isdecimal() and text.isascii() and len(text) < 19 and text[0] != "0":
        return int(text)
    found = match_literal(text)
    if found is None:
        return None
    match found.lastgroup:
        case "integer":
            return int(text)
        case "string":
            return unquote(text)
        case "real":
            return float(text)
        case "word":
            return _WORDS[text.lower()]
    return Compound()


def unquote(text: str) -> str:
    return text[1:-1].replace("\\" + text[0], text[0])


def to_python(scalar: Scalar) -> Value:
    if isinstance(scalar, Special):
        return None
    return scalar.value if isinstance(scalar, Compound) else scalar


def is_true(value: Value | Scalar) -> bool:
    """True, or a number other than zero."""
    return isinstance(value, int | float) and value != 0


def to_number(value: Value | Scalar) -> float:
    return float(value) if isinstance(value, int | float) else float("nan")
