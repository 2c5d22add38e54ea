"""Turns slot ads into columns: for one attribute, its text and its literal value on every slot.

A column is built when an expression first reads it. Slots whose ads did not change keep their cells from the last plan.
An attribute that only a few ads have needs no column: `Columns.rare` gives those ads' texts.
"""

import re
from collections import defaultdict
from collections.abc import Sequence, Set
from functools import cached_property
from itertools import filterfalse
from operator import getitem
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from negotiator.matching.columnar.vectors import (
    BOOLEAN,
    NONE,
    UNDEFINED,
    Cells,
    Mask,
    Part,
    Rows,
    Vector,
    factorize,
    fold_case,
    simplified,
)
from negotiator.matching.language.nested_ads import AdList, ad_list
from negotiator.matching.language.references import READS_NOTHING, Summary, summarize
from negotiator.matching.language.scalars import STRING, Compound, Special, literal_value, match_literal, unquote
from negotiator.matching.language.shapes import shape_of
from protocol.ad import Ad

Text: TypeAlias = str | AdList | None

_RARE = 16
"""An attribute is rare if at most one ad in this many has it."""


class Column:
    """One attribute's text on each row. Literals are decoded; formulas are left to `RowSet.grouping`."""

    def __init__(self, texts: NDArray[Any], cells: Cells, is_missing: NDArray[Any], is_formula: NDArray[Any]) -> None:
        self.texts, self.cells = texts, cells
        self._is_missing, self._is_formula = is_missing, is_formula
        self.missing: Mask = simplified(is_missing)
        self.formulas: Mask = simplified(is_formula)
        self._walk_codes: dict[frozenset[str], Rows] = {}

    @classmethod
    def of(cls, texts: Sequence[Text]) -> Self:
        codes, distinct = factorize(texts)
        values = [
            literal_value(text) if isinstance(text, str) else Compound() if text else Special.UNDEFINED
            for text in distinct
        ]
        return cls(
            np.array(distinct, object)[codes],
            Cells.of([Special.UNDEFINED if value is None else value for value in values]).take(codes),
            np.array([text is None for text in distinct], bool)[codes],
            np.array([value is None for value in values], bool)[codes],
        )

    def take(self, rows: Rows) -> Self:
        return type(self)(self.texts[rows], self.cells.take(rows), self._is_missing[rows], self._is_formula[rows])

    def assigned(self, rows: Rows, texts: Sequence[Text]) -> Self:
        """A copy in which `rows` have these texts, or all of them the only text."""
        cells, is_missing, is_formula = self.cells.copy(), self._is_missing.copy(), self._is_formula.copy()
        if len(texts) == 1 and isinstance(texts[0], str) and (value := literal_value(texts[0])) is not None:
            cells.put(rows, Vector.constant(value))
            is_missing[rows] = is_formula[rows] = False
        elif len(rows):
            update = self.of(texts if len(texts) == len(rows) else [*texts] * len(rows))
            cells.put(rows, update.literals)
            is_missing[rows], is_formula[rows] = update._is_missing, update._is_formula
        all_texts = self.texts.copy()
        all_texts[rows] = np.array(texts, object)
        return type(self)(all_texts, cells, is_missing, is_formula)

    @cached_property
    def literals(self) -> Vector:
        """Undefined where the attribute is missing or a formula."""
        return self.cells.vector()

    @cached_property
    def codes(self) -> Rows:
        """Equal for rows with equal texts."""
        return factorize(self.texts.tolist())[0]

    def codes_when_walked(self, names: Set[str]) -> Rows:
        """Like `codes`, but of a list's nested ads only these attributes count. Machines with like GPUs are equal."""
        fields = self._nested_fields & names
        if fields not in self._walk_codes:
            keys = [
                (len(text.ads), *map(text.fields.get, fields)) if isinstance(text, AdList) else text
                for text in self.texts.tolist()
            ]
            self._walk_codes[fields] = factorize(keys)[0]
        return self._walk_codes[fields]

    @cached_property
    def ad_lists(self) -> list[AdList]:
        compound = self.literals.compound
        return [] if compound is NONE else [text for text in self.texts.tolist() if isinstance(text, AdList)]

    @cached_property
    def _nested_fields(self) -> frozenset[str]:
        return frozenset().union(*(each.fields for each in self.ad_lists))

    def has_member(self, string: str) -> Vector | None:
        """`member(string, <this attribute>)`; None unless the attribute is a list of literals wherever it is there."""
        if self._rows_by_member is None:
            return None
        found = np.zeros(len(self.texts), bool)
        found[self._rows_by_member.get(fold_case(string), [])] = True
        return Vector.merged([Part(BOOLEAN, ~self.missing, found), Part(UNDEFINED, self.missing)])

    @cached_property
    def _rows_by_member(self) -> dict[str, list[int]] | None:
        rows = defaultdict(list)
        for row, text in enumerate(self.texts.tolist()):
            if text is not None:
                if not (isinstance(text, str) and text.startswith("{") and match_literal(text)):
                    return None
                for string in re.findall(STRING, fold_case(text)):
                    rows[unquote(string)].append(row)
        return dict(rows)

    @cached_property
    def shapes(self) -> dict[str, Rows]:
        """The rows of each shape of formula."""
        rows = np.flatnonzero(self._is_formula)
        codes, distinct = factorize(self.texts[rows].tolist())
        shape_codes, shapes = factorize([shape_of(text) for text in distinct])
        order = np.argsort(shape_codes[codes], kind="stable")
        ends = np.cumsum(np.bincount(shape_codes[codes]))
        return dict(sorted(zip(shapes, np.split(rows[order], ends), strict=False)))

    @cached_property
    def summaries(self) -> set[Summary]:
        return {summarize(shape) for shape in self.shapes} - {READS_NOTHING} if self.formulas is not NONE else set()


class Columns:
    """The attributes of these ads. A column is built when first read, from the `earlier` one where ads are the same."""

    def __init__(self, ads: Sequence[Ad], earlier: "Columns | None" = None) -> None:
        self.ads = ads
        self._layout_of_row, self._layouts = factorize([ad.layout for ad in ads])
        self._all_texts = [ad.texts or ("",) for ad in ads]
        self.names: set[str] = set().union(*(layout.positions for layout in self._layouts))
        self._built: dict[str, Column] = {}
        self._rare: dict[str, dict[int, str]] = {}
        self.nested_names: set[str] = set()
        """The attributes that are part of an `AdList` in some column that has been built."""
        row_of = {id(ad): row for row, ad in enumerate(earlier.ads)} if earlier else {}
        self._earlier_rows = np.array([row_of.get(id(ad), -1) for ad in ads], np.intp)
        self._new_rows = np.flatnonzero(self._earlier_rows < 0)
        self._earlier = dict(earlier._built) if earlier and len(self._new_rows) < len(ads) / 2 else {}

    def column(self, name: str) -> Column:
        column = self._built.get(name)
        if column is None:
            if earlier := self._earlier.pop(name, None):
                column = earlier.take(self._earlier_rows).assigned(self._new_rows, self._texts(name, self._new_rows))
            else:
                column = Column.of(self._texts(name, None))
            column = self._built[name] = self._with_ad_lists(column)
            self.nested_names.update(*(each.names for each in column.ad_lists))
        return column

    def rare(self, name: str) -> dict[int, str] | None:
        """The attribute's text by row; None if it is worth a column."""
        if name not in self.names:
            return {}
        rows = None if name in self._layouts[0].positions else self._holders[name]
        if rows is None or (len(rows) > 1 and (len(rows) * _RARE > len(self.ads) or self._is_list(name, rows[0]))):
            return None
        return self._rare.get(name) or self._rare.setdefault(name, {row: self.ads[row][name] for row in rows})

    def _is_list(self, name: str, row: int) -> bool:
        """Only a column can tell that machines have like GPUs, however few of the pool's machines have any."""
        return self.ads[row][name].startswith("{")

    @cached_property
    def _holders(self) -> dict[str, list[int]]:
        """The rows that have each attribute that the first ad lacks."""
        rows_of_layout: list[list[int]] = [[] for _ in self._layouts]
        for row, code in enumerate(self._layout_of_row.tolist()):
            rows_of_layout[code].append(row)
        holders, usual = defaultdict[str, list[int]](list), self._layouts[0].positions
        for layout, rows in zip(self._layouts, rows_of_layout, strict=True):
            for name in filterfalse(usual.__contains__, layout.positions):
                holders[name] += rows
        return holders

    def _with_ad_lists(self, column: Column) -> Column:
        if column.formulas is NONE:
            return column
        rows = np.flatnonzero(np.broadcast_to(column.formulas, len(self.ads)))
        lists = {
            row: found
            for row, text in zip(rows.tolist(), column.texts[rows].tolist(), strict=True)
            if text.startswith("{") and (found := ad_list(text, self.ads[row]))
        }
        return column.assigned(np.array([*lists]), [*lists.values()]) if lists else column

    def _texts(self, name: str, rows: Rows | None) -> list[str | None]:
        codes = self._layout_of_row if rows is None else self._layout_of_row[rows]
        positions = np.array([layout.positions.get(name, -1) for layout in self._layouts])[codes]
        of_rows = self._all_texts if rows is None else map(self._all_texts.__getitem__, rows.tolist())
        texts: list[str | None] = list(map(getitem, of_rows, positions.tolist()))
        for row in np.flatnonzero(positions < 0).tolist():
            texts[row] = None
        return texts
