"""The pool's configuration at one moment, and the reading of a knob as a number, a list or an expression.

A value that cannot be read raises ConfigError. `fallbacks` decides which of those mistakes the daemon passes over.
"""

import math
import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Self, TypeVar

from negotiator.config.knobs import DEFAULTS
from negotiator.matching.language.scalars import STRING
from negotiator.matching.language.syntax import parse_error
from negotiator.matching.single.evaluate import evaluate
from protocol.ad import Ad

_DECIMAL = re.compile(r"[-+]?([0-9]{1,99}\.?[0-9]{0,99}|\.[0-9]{1,99})([eE][-+]?[0-9]{1,3})?")
# On one line, a comment that begins with // would hide all the lines that followed it.
_STRING_OR_COMMENT = re.compile(rf"(?P<kept>{STRING}|(?s:/\*.*?\*/))|//.*")
_LARGEST_REAL = 10**200
_LARGEST_INTEGER = 2**63 - 1
_BUILT_IN = ("<Default>", "<Detected>")
_BOOLEANS = {"true": True, "false": False}
_Value = TypeVar("_Value")


class ConfigError(Exception):
    """A configuration that cannot be used. The message names the knob and its value."""

    knob: str | None = None

    @classmethod
    def of(cls, name: str, value: object, problem: str) -> Self:
        error = cls(f"{name} = {value}: {problem}")
        error.knob = name
        return error


class OutOfRange(ConfigError):
    """A number that can be read, but is too small or too large for its knob."""


@dataclass(frozen=True, slots=True)
class Origin:
    """Where a value came from, as `condor_config_val -verbose` tells it."""

    place: str
    raw: str
    default: str | None


class Config:
    """Expanded values by name, in any letter case. A knob that is absent has stock's default."""

    def __init__(self, values: Mapping[str, str], origins: Mapping[str, Origin] | None = None) -> None:
        self._values = {name.upper(): (name, value.strip()) for name, value in values.items()}
        self._origins = {name.upper(): origin for name, origin in (origins or {}).items()}

    def items(self) -> Iterator[tuple[str, str]]:
        """Every value that was given, under the name as it was spelt."""
        return iter(self._values.values())

    def overridden(self, changes: Mapping[str, str]) -> "Config":
        return Config({**dict(self.items()), **changes}, self._origins)

    def origin(self, name: str) -> Origin | None:
        return self._origins.get(name.upper())

    def with_place(self, name: str | None, message: str) -> str:
        """`message`, followed by the file and line that set the knob."""
        origin = self.origin(name or "")
        return f"{message} ({origin.place})" if origin else message

    def is_from_site(self, name: str) -> bool:
        """Whether the site has set the knob to something, and not HTCondor itself."""
        origin = self.origin(name)
        is_built_in = origin is not None and (origin.place in _BUILT_IN or origin.raw == origin.default)
        return name.upper() in self._values and self.text(name) is not None and not is_built_in

    def text(self, name: str) -> str | None:
        """The value, or None if it is empty. Setting a knob to nothing removes its default."""
        given = self._values.get(name.upper())
        return (given[1] if given else DEFAULTS.get(name.upper())) or None

    def names(self, name: str) -> list[str]:
        """The entries of a list that commas or blanks separate."""
        return (self.text(name) or "").replace(",", " ").split()

    def expression(self, name: str) -> str | None:
        """The text of a ClassAd expression, on one line."""
        text = self.text(name)
        if text is None:
            return None
        if "\n" in text:
            text = _STRING_OR_COMMENT.sub(lambda found: found["kept"] or "", text)
            text = " ".join(filter(None, map(str.strip, text.split("\n"))))
        if problem := parse_error(text):
            raise ConfigError.of(name, text, f"not a ClassAd expression ({problem})")
        return text

    def fraction(self, name: str) -> Fraction | None:
        """A number, exactly as its decimal text says: 0.1 is 1/10."""
        text = self._scalar(name)
        number = None if text is None else _number(name, text, "not a number")
        if number and abs(number) > _LARGEST_REAL:
            raise ConfigError.of(name, text, "too large")
        return number

    def integer(self, name: str, minimum: int | None = None, *, default: int | None = None) -> int:
        """A whole number; as in stock, a real is truncated."""
        number = self.fraction(name)
        if number is None:
            return _required(name, default)
        if minimum is not None and int(number) < minimum:
            raise OutOfRange.of(name, self.text(name), f"must be at least {minimum}")
        if abs(number) > _LARGEST_INTEGER:
            raise ConfigError.of(name, self.text(name), "too large")
        return int(number)

    def boolean(self, name: str, default: bool | None = None) -> bool:
        text = self._scalar(name)
        if text is None:
            return _required(name, default)
        if text.lower() in _BOOLEANS:
            return _BOOLEANS[text.lower()]
        return _number(name, text, "not true or false") != 0

    def _scalar(self, name: str) -> str | None:
        """Numbers and booleans have no empty value, so one that is set to nothing keeps its default."""
        return self.text(name) or DEFAULTS.get(name.upper()) or None


class WatchedConfig(Config):
    """Notes which knobs are read, so that no list of them has to be kept in step with their readers."""

    def __init__(self, config: Config) -> None:
        super().__init__(dict(config.items()))
        self.read: dict[str, str] = {}
        """By each name in upper case, the spelling that was asked for."""

    def text(self, name: str) -> str | None:
        self.read.setdefault(name.upper(), name)
        return super().text(name)


def _required(name: str, default: _Value | None) -> _Value:
    if default is None:
        raise ConfigError(f"{name} is not set")
    return default


def _number(name: str, text: str, problem: str) -> Fraction:
    if _DECIMAL.fullmatch(text):
        return Fraction(text)
    value = None if parse_error(text) else evaluate(text, Ad(), now=int(time.time()))
    if isinstance(value, int):
        return Fraction(value)
    if isinstance(value, float) and math.isfinite(value):
        return Fraction(f"{value:.15g}")
    raise ConfigError.of(name, text, problem)
