"""Which attributes of a job the slots refer to."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import filterfalse

from negotiator.matching.references import Reference, Scope, summarize
from negotiator.matching.shapes import shape_of
from negotiator.matching.syntax import CURRENT_TIME
from protocol.ad import Ad

_IS_PLAIN = re.compile(r'\{|"[^"]*"\Z|[0-9.]*\Z').match
"""Lists, and the literals that are quickest to tell."""


def external_references(expression: str, ad: Ad) -> set[str]:
    """The attributes that `expression`, evaluated in `ad`, looks for in the other ad of a match."""
    spellings: dict[str, str] = {}
    followed: set[str] = set()
    pending = [expression]
    while pending:
        for reference in summarize(pending.pop()).references:
            if _is_external(reference, ad):
                spellings.setdefault(reference.name, reference.spelling)
            if reference.scope is not Scope.TARGET and reference.name in ad and reference.name not in followed:
                followed.add(reference.name)
                pending.append(ad[reference.name])
    return set(spellings.values())


def job_references(slots: Iterable[Ad], expressions: Iterable[str]) -> set[str]:
    """The job attributes that some slot's attributes (lists excepted) or these slot-side expressions refer to."""
    knobs = set(expressions)
    layouts: defaultdict[int, list[Ad]] = defaultdict(list)
    for slot in slots:
        layouts[id(slot.positions)].append(slot)
    found: set[Reference] = set()
    for alike in layouts.values() or [[Ad()]]:
        texts = set().union(*(slot.texts for slot in alike))
        shapes = set(map(shape_of, filterfalse(_IS_PLAIN, filterfalse(str.isdecimal, texts))))
        references = {reference for text in shapes | knobs for reference in summarize(text).references}
        found.update(reference for reference in references if _is_external(reference, alike[0]))
    return set({reference.name: reference.spelling for reference in sorted(found)}.values())


def _is_external(reference: Reference, ad: Ad) -> bool:
    if reference.scope is Scope.MY or reference.name == CURRENT_TIME:
        return False
    return reference.scope is not Scope.UNSCOPED or reference.name not in ad
