"""The attribute names that ads of one shape share, and what has been worked out from them."""

from collections.abc import Callable, Hashable
from functools import lru_cache, wraps
from typing import Any, TypeVar, TypeVarTuple
from weakref import WeakValueDictionary

_MOST_DERIVED = 32
_Arguments = TypeVarTuple("_Arguments")
_Result = TypeVar("_Result")


class Layout:
    __slots__ = ("__weakref__", "derived", "names", "positions")

    def __init__(self, names: tuple[str, ...]) -> None:
        self.names = names
        self.positions = {name.lower(): position for position, name in enumerate(names)}
        """By name in lower case. Of two equal names the later wins."""
        self.derived: dict[Hashable, Any] = {}

    def keep(self, key: Hashable, result: _Result) -> _Result:
        if len(self.derived) >= _MOST_DERIVED:
            self.derived.clear()
        self.derived[key] = result
        return result


_in_use = WeakValueDictionary[tuple[str, ...], Layout]()


@lru_cache(maxsize=64)
def shared_layout(names: tuple[str, ...]) -> Layout:
    """One for all ads of a shape. A live pool keeps bringing new shapes, so few outlive their ads."""
    return _in_use.get(names) or _in_use.setdefault(names, Layout(names))


def once_per_layout(derive: Callable[[Layout, *_Arguments], _Result]) -> Callable[[Layout, *_Arguments], _Result]:
    """Keeps results on the layout, so that they go when it does."""

    @wraps(derive)
    def remembered(layout: Layout, /, *arguments: *_Arguments) -> _Result:
        result: _Result | None = layout.derived.get(key := (derive, arguments))
        return layout.keep(key, derive(layout, *arguments)) if result is None else result

    return remembered
