"""The sets of slots that an expression is evaluated on, and how slots with different formulas are split into sets.

An attribute such as START may hold another formula on each slot. Slots whose formulas differ only in their literals
(one "shape") form a `Group`, and the engine evaluates the group's formula once, on the group's own `RowSet`.
"""

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any

import numpy as np

from negotiator.matching.columnar.columns import Column, Columns
from negotiator.matching.columnar.vectors import ALL, NONE, Mask, Rows, Vector, both, either, factorize, simplified
from negotiator.matching.language.nested_ads import AdList
from negotiator.matching.language.references import READS_NOTHING, Summary, summarize
from negotiator.matching.language.shapes import split_terms, template_of
from negotiator.matching.language.syntax import Expression, Node, parse
from protocol.ad import Ad

_ABSENT = Column.of([None])
_SMALL_GROUP = 64
"""A group is small if it has at most one in this many of its parent's rows."""


class Group:
    """Rows whose texts for one attribute, or for one term of it, have one shape."""

    def __init__(self, parent: "RowSet", name: str, rows: Rows, texts: Sequence[str]) -> None:
        codes, distinct = factorize(texts)
        self.rows, self.example = rows, min(distinct)
        self.template, parameters = template_of(distinct, name)
        self.parsed = parse(self.template)
        self.row_set = parent
        if parameters or len(rows) < parent.size:
            columns = {parameter: Column.of(values).take(codes) for parameter, values in parameters.items()}
            self.row_set = _SomeRows(parent, rows, columns)
        self._parent_size = parent.size
        self._last_spread: tuple[Mask, Mask] = ALL, ALL

    def position(self, parent_row: int) -> int | None:
        if len(self.rows) == self._parent_size:
            return parent_row
        position = int(self.rows.searchsorted(parent_row))
        return position if position < len(self.rows) and self.rows[position] == parent_row else None

    def spread(self, mask: Mask) -> Mask:
        """A mask of the group's rows as one of the parent's, set on all other rows."""
        if mask is ALL or len(self.rows) == self._parent_size:
            return mask
        if mask is not self._last_spread[0]:
            spread = np.ones(self._parent_size, bool)
            spread[self.rows] = mask
            self._last_spread = mask, spread
        return self._last_spread[1]


class ByShape:
    """A column's formulas, with each row in one group."""

    def __init__(self, row_set: "RowSet", name: str, column: Column) -> None:
        self.column = column
        self.groups = [Group(row_set, name, rows, column.texts[rows].tolist()) for rows in column.shapes.values()]

    def assemble(self, vectors: Sequence[Vector]) -> Vector:
        """The column's values, given each group's."""
        if len(self.groups[0].rows) == len(self.column.texts):
            return vectors[0]
        cells = self.column.cells.copy()
        for group, vector in zip(self.groups, vectors, strict=True):
            cells.put(group.rows, vector)
        return cells.vector()


class ByTerm:
    """A column's formulas, where only their truth matters, with each row in one group for each of its conjuncts.

    A pool may word START in hundreds of ways, but from few terms.
    """

    def __init__(self, row_set: "RowSet", name: str, column: Column) -> None:
        self.column = column
        members: defaultdict[tuple[str, int], dict[int, str]] = defaultdict(dict)
        for shape, rows in column.shapes.items():
            texts = column.texts[rows].tolist()
            distinct = list(dict.fromkeys(texts))
            seen: Counter[str] = Counter()
            for term, variants in split_terms(shape, distinct) if len(column.shapes) > 1 else [(shape, distinct)]:
                seen[term] += 1
                variant_of = dict(zip(distinct, variants, strict=True))
                members[term, seen[term]].update(zip(rows.tolist(), map(variant_of.get, texts, texts), strict=True))
        self.groups = [
            Group(row_set, name, np.array(sorted(texts)), [texts[row] for row in sorted(texts)])
            for texts in members.values()
        ]
        self._otherwise = simplified(either(column.literals.truth, column.formulas))

    def assemble(self, vectors: Sequence[Vector]) -> Vector:
        """A vector with the column's truth, given each group's."""
        if len(vectors) == 1 and len(self.groups[0].rows) == len(self.column.texts):
            return vectors[0]
        possible, settled = self._otherwise, ALL
        size, refused = len(self.column.texts), []
        for group, vector in zip(self.groups, vectors, strict=True):
            holds = either(vector.truth, vector.deferred)
            if vector.deferred is not NONE:
                settled = both(settled, group.spread(~vector.deferred))
            if len(group.rows) * _SMALL_GROUP > size:
                possible = both(possible, group.spread(holds))
            elif holds is not ALL:  # There may be as many small groups as slots, so each must cost only its own rows.
                refused.append(group.rows if holds is NONE else group.rows[~holds])
        if refused:
            possible = np.full(size, possible)
            possible[np.concatenate(refused)] = False
        return Vector.of_truth(possible, both(possible, ~settled))


class RowSet(ABC):
    """Some of a table's rows, numbered from 0."""

    def __init__(self, table_rows: Rows) -> None:
        self.table_rows = table_rows
        self.size = len(table_rows)
        self.subexpressions: dict[Hashable, Any] = {}  # the evaluator's notes, which live as long as these rows
        self._groupings: dict[tuple[str, bool], ByShape | ByTerm] = {}

    @abstractmethod
    def column(self, name: str) -> Column: ...

    @abstractmethod
    def names(self) -> set[str]:
        """Of the attributes that some row may have, in lower case."""

    @abstractmethod
    def rare(self, name: str) -> Mapping[int, str] | None:
        """If few slots have the attribute, its text by row. This costs only those slots, and a column costs all."""

    @abstractmethod
    def text(self, name: str, row: int) -> str | None: ...

    @abstractmethod
    def hides_nested_ads(self, job: Ad) -> bool:
        """Whether an attribute of the job, or an assignment, takes the place of an ad that is part of an `AdList`."""

    def has(self, name: str) -> bool:
        """Whether any row has the attribute."""
        texts = self.rare(name)
        return self.column(name).missing is not ALL if texts is None else bool(texts)

    def summaries(self, name: str) -> set[Summary]:
        """Of the formulas that the attribute holds on any row."""
        texts = self.rare(name)
        return self.column(name).summaries if texts is None else set(map(summarize, texts.values())) - {READS_NOTHING}

    def codings(self, names: Set[str], walked: Set[str]) -> Iterator[Rows]:
        """Rows with equal codes in all of these look the same to an expression that reads only `names`."""
        rare_texts: defaultdict[int, list[str]] = defaultdict(list)
        for name in names:
            if (texts := self.rare(name)) is None:
                yield self.column(name).codes_when_walked(names) if name in walked else self.column(name).codes
            else:
                for row, text in texts.items():
                    rare_texts[row] += name, text
        if rare_texts:
            codes = np.zeros(self.size, np.intp)
            codes[[*rare_texts]] = 1 + factorize([*map(tuple, rare_texts.values())])[0]
            yield codes

    def grouping(self, name: str, column: Column, *, by_term: bool) -> ByShape | ByTerm:
        known = self._groupings.get((name, by_term))
        if known is None or known.column is not column:
            known = self._groupings[name, by_term] = (ByTerm if by_term else ByShape)(self, name, column)
        return known

    def common_terms(self, name: str) -> list[tuple[Node, "RowSet"]]:
        """The terms of an attribute, each with the rows to evaluate it on; none unless all rows have them all."""
        column = self.column(name)
        groups = self.grouping(name, column, by_term=True).groups if column.formulas is ALL else []
        terms = [(g.parsed.root, g.row_set) for g in groups if isinstance(g.parsed, Expression)]
        return terms if len(terms) == len(groups) and all(len(g.rows) == self.size for g in groups) else []

    def release(self) -> None:
        """Breaks the reference cycles, so that the arrays need not wait for the garbage collector."""
        groupings, self._groupings, self.subexpressions = self._groupings, {}, {}
        for grouping in groupings.values():
            for group in grouping.groups:
                group.row_set.release()


class AllRows(RowSet):
    """Every row, with what has been assigned laid over the ads' own columns."""

    def __init__(self, columns: Columns) -> None:
        super().__init__(np.arange(len(columns.ads)))
        self._columns = columns
        self._overlaid: dict[str, Column] = {}
        self._absent = _ABSENT.take(np.zeros(self.size, np.intp))
        self.assigned: dict[str, str] = {}  # lower-case name to spelling

    def names(self) -> set[str]:
        return self._columns.names | self.assigned.keys()

    def column(self, name: str) -> Column:
        return self._overlaid.get(name) or (self._columns.column(name) if name in self._columns.names else self._absent)

    def rare(self, name: str) -> Mapping[int, str] | None:
        return None if name in self._overlaid else self._columns.rare(name)

    def text(self, name: str, row: int) -> str | None:
        if name not in self._overlaid:
            return self._columns.ads[row].text(name)
        text: str | AdList | None = self._overlaid[name].texts[row]
        return text.text if isinstance(text, AdList) else text

    def hides_nested_ads(self, job: Ad) -> bool:
        nested = self._columns.nested_names
        return bool(nested) and not (nested.isdisjoint(job.positions) and nested.isdisjoint(self._overlaid))

    def assign(self, spelling: str, rows: Rows, texts: Sequence[str]) -> None:
        name = spelling.lower()
        self._overlaid[name] = self.column(name).assigned(rows, texts)
        self.assigned[name] = spelling


class _SomeRows(RowSet):
    def __init__(self, parent: RowSet, rows: Rows, parameters: Mapping[str, Column]) -> None:
        super().__init__(parent.table_rows[rows])
        self._parent, self._rows, self._parameters = parent, rows, parameters
        self._taken: dict[str, tuple[Column, Column]] = {}
        self._of_rare: dict[str, Column] = {}

    def names(self) -> set[str]:
        return self._parent.names() | self._parameters.keys()

    def column(self, name: str) -> Column:
        if name in self._parameters:
            return self._parameters[name]
        if (texts := self.rare(name)) is not None:
            if name not in self._of_rare:
                absent = _ABSENT.take(np.zeros(self.size, np.intp))
                self._of_rare[name] = absent.assigned(np.array([*texts]), [*texts.values()]) if texts else absent
            return self._of_rare[name]
        source, taken = self._parent.column(name), self._taken.get(name)
        if taken is None or taken[0] is not source:
            taken = self._taken[name] = source, source.take(self._rows)
        return taken[1]

    def rare(self, name: str) -> Mapping[int, str] | None:
        texts = None if name in self._parameters else self._parent.rare(name)
        if not texts:
            return texts
        if len(texts) > self.size:
            return {at: texts[row] for at, row in enumerate(self._rows.tolist()) if row in texts}
        places = zip(self._rows.searchsorted([*texts]).tolist(), texts.items(), strict=True)
        return {at: text for at, (row, text) in places if at < self.size and self._rows[at] == row}

    def text(self, name: str, row: int) -> str | None:
        column = self._parameters.get(name)
        return column.texts[row] if column else self._parent.text(name, self._rows[row])

    def hides_nested_ads(self, job: Ad) -> bool:
        return self._parent.hides_nested_ads(job)


@dataclass(frozen=True, slots=True)
class SlotRow:
    """One row's attributes, with assignments and a template's parameters."""

    row_set: RowSet
    row: int

    def text(self, name: str) -> str | None:
        return self.row_set.text(name, self.row)

    def __iter__(self) -> Iterator[str]:
        return (name for name in self.row_set.names() if self.text(name) is not None)
