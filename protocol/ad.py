"""A ClassAd as it travels: attribute names and unevaluated expression text, in the wire's old syntax."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import compress
from typing import Self

from protocol.layout import Layout, once_per_layout, shared_layout

Value = str | bool | int | float | None | Sequence["Value"]

_INTEGER = re.compile(r"[-+]?[0-9]{1,19}")
_BOOLEANS = {"true": True, "false": False}
_REAL = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")


def literal(value: Value) -> str:
    """`value` as expression text. The old syntax has one escape, for the quote."""
    if isinstance(value, str):
        return '"' + value.replace('"', '\\"') + '"'
    if value is None:
        return "undefined"
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int):
        return str(value)
    if isinstance(value, float):
        return repr(float(value)) if math.isfinite(value) else f'real("{value}")'
    return "{ " + ",".join(map(literal, value)) + " }"


def integer_in(text: str) -> int | None:
    """The value of an integer literal; None for any other text."""
    is_plain = text.isdecimal() and text.isascii() and len(text) < 20
    return int(text) if is_plain or _INTEGER.fullmatch(text) else None


def _string_in(text: str) -> str | None:
    """The value of a string literal; None for any other text."""
    if len(text) < 2 or text[0] != '"' or text[-1] != '"':
        return None
    inside = text[1:-1]
    if '"' not in inside:
        return inside
    return None if '"' in inside.replace('\\"', "") else inside.replace('\\"', '"')


class Ad(Mapping[str, str]):
    """An immutable map from attribute name, in any letter case, to expression text."""

    __slots__ = ("layout", "positions", "texts")

    def __init__(self, attributes: Mapping[str, str] | None = None) -> None:
        attributes = attributes or {}
        self.layout = shared_layout(tuple(attributes))
        self.positions = self.layout.positions
        self.texts = tuple(attributes.values())

    @classmethod
    def from_parts(cls, names: tuple[str, ...], texts: tuple[str, ...], share_layout: bool = True) -> Self:
        return cls.with_layout(shared_layout(names) if share_layout else Layout(names), texts)

    @classmethod
    def with_layout(cls, layout: Layout, texts: tuple[str, ...]) -> Self:
        ad = cls.__new__(cls)
        ad.layout, ad.positions, ad.texts = layout, layout.positions, texts
        return ad

    @classmethod
    def of(cls, values: Mapping[str, Value] | None = None, /, **more: Value) -> Self:
        """An ad of literals, from Python values."""
        return cls({name: literal(value) for name, value in {**(values or {}), **more}.items()})

    @property
    def names(self) -> tuple[str, ...]:
        return self.layout.names

    def __getitem__(self, name: str) -> str:
        return self.texts[self.positions[name.lower()]]

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name.lower() in self.positions

    def __iter__(self) -> Iterator[str]:
        return (self.names[position] for position in self.positions.values())

    def __len__(self) -> int:
        return len(self.positions)

    def __repr__(self) -> str:
        # Values stay out: an ad may hold a claim id.
        return f"<Ad {self.string('Name') or ''} of {len(self)} attributes>"

    def text(self, name: str) -> str | None:
        position = self.positions.get(name.lower())
        return None if position is None else self.texts[position]

    def pick(self, names: tuple[str, ...]) -> tuple[str | None, ...]:
        """The text of each of these."""
        texts, positions = self.texts, self.layout.derived.get(names) or _positions_of(self.layout, names)
        return tuple([None if position is None else texts[position] for position in positions])

    def string(self, name: str) -> str | None:
        """The attribute's value if it is a string literal."""
        position = self.positions.get(name.lower())
        return None if position is None else _string_in(self.texts[position])

    def number(self, name: str) -> int | float | None:
        """The attribute's value if it is an integer or real literal."""
        position = self.positions.get(name.lower())
        if position is None:
            return None
        integer = integer_in(text := self.texts[position])
        return float(text) if integer is None and _REAL.fullmatch(text) else integer

    def integer(self, name: str) -> int | None:
        """The attribute's value if it is an integer literal."""
        position = self.positions.get(name.lower())
        return None if position is None else integer_in(self.texts[position])

    def boolean(self, name: str) -> bool | None:
        """The attribute's value if it is a boolean literal."""
        position = self.positions.get(name.lower())
        return None if position is None else _BOOLEANS.get(self.texts[position].lower())

    def updated(self, changes: Mapping[str, str]) -> Self:
        """A copy with these attributes set."""
        longer, positions = _extended(self.layout, tuple(changes))
        if longer and positions is None:
            return self.with_layout(longer, self.texts + tuple(changes.values()))
        layout = longer or self.layout
        texts = [*self.texts, *[""] * (len(layout.names) - len(self.texts))]
        for position, text in zip(positions or (), changes.values(), strict=True):
            texts[position] = text
        return self.with_layout(layout, tuple(texts))

    def without(self, names: Iterable[str]) -> Self:
        """This ad, less these attributes."""
        dropped = self.positions.keys() & map(str.lower, names)
        if not dropped:
            return self
        layout, kept = _reduced(self.layout, frozenset(dropped))
        return self.with_layout(layout, tuple(compress(self.texts, kept)))


def each_without(ads: Sequence[Ad], names: Sequence[str]) -> Sequence[Ad]:
    """Quick where no ad has any of the names."""
    layouts = {ad.layout for ad in ads}
    is_found = any(name.lower() in layout.positions for layout in layouts for name in names)
    return [ad.without(names) for ad in ads] if is_found else ads


def _positions_of(layout: Layout, names: tuple[str, ...]) -> list[int | None]:
    return layout.keep(names, [layout.positions.get(name.lower()) for name in names])


@once_per_layout
def _extended(layout: Layout, names: tuple[str, ...]) -> tuple[Layout | None, list[int] | None]:
    """The layout that has these names too, unless that is this one; and their positions in it, unless all are new."""
    new = tuple(name for name in names if name.lower() not in layout.positions)
    longer = shared_layout(layout.names + new) if new else None
    return longer, None if new == names else [(longer or layout).positions[name.lower()] for name in names]


@once_per_layout
def _reduced(layout: Layout, dropped: frozenset[str]) -> tuple[Layout, list[bool]]:
    kept = [name.lower() not in dropped for name in layout.names]
    return shared_layout(tuple(compress(layout.names, kept))), kept
