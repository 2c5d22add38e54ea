"""A ClassAd as it travels: attribute names and unevaluated expression text, in the wire's old syntax."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import compress
from typing import Self
from weakref import WeakValueDictionary

Value = str | bool | int | float | None | Sequence["Value"]

_INTEGER = re.compile(r"[-+]?[0-9]{1,19}")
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


class _Layout(dict[str, int]):
    """The position of each name, in lower case. Of two equal names the later wins."""

    def __init__(self, names: tuple[str, ...]) -> None:
        super().__init__({name.lower(): position for position, name in enumerate(names)})
        self.names = names


_layouts_in_use = WeakValueDictionary[tuple[str, ...], _Layout]()


@lru_cache(maxsize=64)
def _shared_layout(names: tuple[str, ...]) -> _Layout:
    """One for all ads of a shape. A live pool keeps bringing new shapes, so few outlive their ads."""
    return _layouts_in_use.get(names) or _layouts_in_use.setdefault(names, _Layout(names))


@lru_cache(maxsize=1024)
def _kept(names: tuple[str, ...], dropped: frozenset[str]) -> tuple[bool, ...]:
    return tuple(name.lower() not in dropped for name in names)


class Ad(Mapping[str, str]):
    """An immutable map from attribute name, in any letter case, to expression text."""

    __slots__ = ("names", "positions", "texts")

    def __init__(self, attributes: Mapping[str, str] | None = None) -> None:
        attributes = attributes or {}
        layout = _shared_layout(tuple(attributes))
        self.names = layout.names
        self.positions: dict[str, int] = layout
        self.texts = tuple(attributes.values())

    @classmethod
    def from_parts(cls, names: tuple[str, ...], texts: tuple[str, ...], share_layout: bool = True) -> Self:
        ad = cls.__new__(cls)
        layout = _shared_layout(names) if share_layout else _Layout(names)
        ad.names, ad.positions, ad.texts = layout.names, layout, texts
        return ad

    @classmethod
    def of(cls, values: Mapping[str, Value] | None = None, /, **more: Value) -> Self:
        """An ad of literals, from Python values."""
        return cls({name: literal(value) for name, value in {**(values or {}), **more}.items()})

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

    def string(self, name: str) -> str | None:
        """The attribute's value if it is a string literal."""
        text = self.text(name) or ""
        inside = text[1:-1]
        quoted = len(text) > 1 and text[0] == text[-1] == '"' and '"' not in inside.replace('\\"', "")
        return inside.replace('\\"', '"') if quoted else None

    def number(self, name: str) -> int | float | None:
        """The attribute's value if it is an integer or real literal."""
        text = self.text(name) or ""
        if _INTEGER.fullmatch(text):
            return int(text)
        return float(text) if _REAL.fullmatch(text) else None

    def integer(self, name: str) -> int | None:
        """The attribute's value if it is an integer literal."""
        text = self.text(name) or ""
        return int(text) if _INTEGER.fullmatch(text) else None

    def boolean(self, name: str) -> bool | None:
        """The attribute's value if it is a boolean literal."""
        return {"true": True, "false": False}.get((self.text(name) or "").lower())

    def updated(self, changes: Mapping[str, str]) -> Self:
        """A copy with these attributes set."""
        names, texts = list(self.names), list(self.texts)
        for name, text in changes.items():
            position = self.positions.get(name.lower())
            if position is None:
                names.append(name)
                texts.append(text)
            else:
                texts[position] = text
        return self.from_parts(tuple(names), tuple(texts))

    def without(self, names: Iterable[str]) -> Self:
        """This ad, less these attributes."""
        dropped = self.positions.keys() & map(str.lower, names)
        if not dropped:
            return self
        kept = _kept(self.names, frozenset(dropped))
        return self.from_parts(tuple(compress(self.names, kept)), tuple(compress(self.texts, kept)))
