"""The cache of the engine's results: one entry for each sub-expression and each kind of job.

This module owns the cache's keys, and decides which entries an assignment to a slot attribute makes stale.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import count
from operator import itemgetter
from weakref import WeakSet

from negotiator.matching.columnar.dependencies import Side
from negotiator.matching.columnar.row_sets import RowSet
from negotiator.matching.columnar.vectors import Vector
from negotiator.matching.language import dialect, library
from negotiator.matching.language.references import SEARCH_ORDER, reference_in
from negotiator.matching.language.scalars import literal_value
from negotiator.matching.language.syntax import Form, Node, conjuncts, library_source
from negotiator.matching.single.cache import BoundedCache
from protocol.ad import Ad

JobKey = Callable[[Mapping[str, str | None]], Hashable]

_MOST_OPENED = 4
_serials = count()


class Subexpression:
    """One sub-expression, of one side, on one set of rows, with every attribute that it has been seen to read.

    Its result is remembered under its version and the job's texts for those attributes. Assigning a slot attribute
    that it reads gives it a new version, and so does finding that it reads one more job attribute.
    """

    def __init__(self, node: Node, row_set: RowSet, side: Side, truth_only: bool) -> None:
        self.node, self.row_set, self.side = node, row_set, side
        self.truth_only = truth_only  # any vector with the right truth will do
        self.reference = reference = reference_in(node)
        self.name = reference.name if reference else ""
        self.search_order = SEARCH_ORDER[side][reference.scope] if reference else ()
        if dialect.current.strict:
            self.search_order = self.search_order[:1]
        self.reads = {(searched, self.name) for searched in self.search_order[:1]}
        self.starts_in_job = (Side.JOB, self.name) in self.reads
        self.job_key: JobKey | None = None
        self.version = object()
        self.comparisons = 0  # computed since it was renewed
        self.literal = _literal(node.text) if node.form is Form.LITERAL else None
        self.is_conjunction = truth_only and node.form is Form.OPERATOR and node.label == "&&"
        self.is_comparison = node.form is Form.OPERATOR and node.label in ("<", "<=", ">", ">=", "==", "!=")
        self.operands: list[Subexpression] | None = None
        self.terms: tuple[object, list[Subexpression]] = None, []  # with the version that they were found for
        self.serial = next(_serials)
        self.noted: dict[int, int] = {}  # by an operand's serial, how many of its reads are in `reads`

    def key(self, job: Mapping[str, str | None]) -> Hashable:
        return self.version if self.job_key is None else (self.version, self.job_key(job))

    def renew(self) -> None:
        names = [name for side, name in self.reads if side == Side.JOB]
        self.job_key = itemgetter(*names) if names else None
        self.version, self.comparisons = object(), 0


class JobTexts(dict[str, str | None]):
    """A job's texts by lower-case name, None for those it lacks."""

    __slots__ = ("ad",)

    def __init__(self, ad: Ad) -> None:
        self.ad = ad

    def __missing__(self, name: str) -> str | None:
        position = self.ad.positions.get(name)
        text = self[name] = None if position is None else self.ad.texts[position]
        return text


class SubexpressionCache:
    def __init__(self, capacity_bytes: int) -> None:
        self.vectors: BoundedCache[Vector] = BoundedCache(capacity_bytes, lambda _, vector: vector.nbytes)
        self._readers: defaultdict[str, WeakSet[Subexpression]] = defaultdict(WeakSet)  # by slot attribute

    def part(self, node: Node, row_set: RowSet, side: Side, truth_only: bool = False) -> Subexpression:
        """Equal sub-expressions share one object, whichever expression they are part of."""
        key = node.text, side, truth_only
        part: Subexpression | None = row_set.subexpressions.get(key)
        if part is None:
            if node.form is Form.GROUP:
                part = self.part(node.children[0], row_set, side, truth_only)
            else:
                part = Subexpression(node, row_set, side, truth_only)
                self._watch(part, part.reads)
            row_set.subexpressions[key] = part
        return part

    def operands(self, part: Subexpression) -> list[Subexpression]:
        if part.operands is None:
            nodes = conjuncts(part.node) if part.is_conjunction else part.node.children
            part.operands = [self.part(node, part.row_set, part.side, part.is_conjunction) for node in nodes]
        return part.operands

    def terms(self, part: Subexpression) -> list[Subexpression]:
        """A conjunction's operands, but for an attribute that has the same terms on every row, those terms."""
        if part.terms[0] is not part.version:
            terms = list(self._opened(self.operands(part), part, set()))
            part.terms = part.version, terms
        return part.terms[1]

    def _opened(
        self, operands: Iterable[Subexpression], reader: Subexpression, names: set[str]
    ) -> Iterator[Subexpression]:
        for operand in operands:
            may_open = operand.search_order[:1] == (Side.SLOT,) and operand.name not in names
            formulas = operand.row_set.common_terms(operand.name) if may_open and len(names) < _MOST_OPENED else None
            if not formulas:
                yield operand
                continue
            names.add(operand.name)
            self.note(reader, operand.reads)
            for root, row_set in formulas:
                yield from self._opened(
                    (self.part(n, row_set, Side.SLOT, True) for n in conjuncts(root)), reader, names
                )

    def note(self, part: Subexpression, reads: set[tuple[int, str]]) -> None:
        if fresh := reads - part.reads:
            part.reads |= fresh
            self._watch(part, fresh)

    def forget_readers(self, slot_name: str) -> None:
        for part in self._readers[slot_name]:
            part.renew()

    def _watch(self, part: Subexpression, fresh: Iterable[tuple[int, str]]) -> None:
        for side, name in fresh:
            if side == Side.SLOT:
                self._readers[name].add(part)
            else:
                part.renew()


@lru_cache(maxsize=1024)
def plain_literal(text: str | None) -> Vector | None:
    value = None if text is None else literal_value(text)
    return None if value is None else Vector.constant(value)


def _literal(text: str) -> Vector:
    return plain_literal(text) or Vector.constant(library.run(library_source(text, 0)))
