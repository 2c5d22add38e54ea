"""Which attributes of a job the slots and the policy refer to.

These are the "significant attributes": a schedd must tell jobs apart by them, and send them with each request.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import filterfalse

from negotiator.matching.language.nested_ads import AD_OF_LITERALS
from negotiator.matching.language.references import Reference, Scope, summarize
from negotiator.matching.language.shapes import shape_of
from negotiator.matching.language.syntax import CURRENT_TIME
from protocol.ad import Ad
from protocol.layout import Layout

_IS_PLAIN = re.compile(rf'\{{|"[^"]*"\Z|(?:-?[0-9.]*|true|false|{AD_OF_LITERALS})\Z').match
"""Lists, nested ads of literals, and the literals that are quickest to tell."""
_ARE_PLAIN = re.compile(r'[-0-9.\0]*+|"[^"\0]*+(?:"\0"[^"\0]*+)*+"').fullmatch
"""Of texts joined by NUL: all are numbers, or all are strings."""
_ADS_AT_ONCE = 256


def external_references(expression: str) -> set[str]:
    """The attributes that a policy expression names, other than as `MY.x`."""
    return job_references({}, [expression])


class Formulas:
    """The attributes of ads that are no literals or lists.

    Ads of a layout that arrive together are read together, and their formulas stay until the last of them has gone.
    """

    def __init__(self) -> None:
        self._known: dict[int, tuple[Ad, frozenset[str]]] = {}

    def by_layout(self, ads: Iterable[Ad]) -> dict[Layout, set[str]]:
        earlier, self._known = self._known, {}
        arrivals = defaultdict(list)
        for ad in ads:
            if known := earlier.get(id(ad)):
                self._known[id(ad)] = known
            else:
                arrivals[ad.layout].append(ad)
        for alike in arrivals.values():
            formulas = frozenset().union(*map(_formulas_among, _by_attribute(alike)))
            self._known.update((id(ad), (ad, formulas)) for ad in alike)
        found = defaultdict[Layout, set[str]](set)
        for layout, formulas in {(ad.layout, formulas) for ad, formulas in self._known.values()}:
            found[layout] |= formulas
        return found


def _by_attribute(ads: Sequence[Ad]) -> Iterator[tuple[str, ...]]:
    for start in range(0, len(ads), _ADS_AT_ONCE):
        yield from zip(*(ad.texts for ad in ads[start : start + _ADS_AT_ONCE]), strict=True)


def _formulas_among(texts: tuple[str, ...]) -> Iterable[str]:
    if texts[0] is texts[-1] and texts.count(texts[0]) == len(texts):
        texts = texts[:1]
    return () if _ARE_PLAIN("\0".join(texts)) else filterfalse(_IS_PLAIN, set(texts))


def job_references(formulas: Mapping[Layout, set[str]], expressions: Iterable[str]) -> set[str]:
    """The job attributes that the slots' formulas or these slot-side expressions refer to."""
    knobs = set(expressions)
    found: set[Reference] = set()
    for layout, texts in formulas.items() or [(Ad().layout, set())]:
        references = {each for text in knobs.union(map(shape_of, texts)) for each in summarize(text).references}
        found.update(reference for reference in references if _is_external(reference, layout))
    return set({reference.name: reference.spelling for reference in sorted(found)}.values())


def _is_external(reference: Reference, layout: Layout) -> bool:
    if reference.scope is Scope.MY or reference.name == CURRENT_TIME:
        return False
    return reference.scope is not Scope.UNSCOPED or reference.name not in layout.positions
