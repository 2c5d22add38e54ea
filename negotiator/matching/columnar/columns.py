"""Turns slot ads into columns: for one attribute, its text and its literal value on every slot.

A column is built when an expression first reads it. Slots whose ads did not change keep their cells from the last plan.
"""

from collections.abc import Sequence
from functools import cached_property
from operator import getitem
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from negotiator.matching.columnar.vectors import NONE, Cells, Mask, Rows, Vector, factorize, simplified
from negotiator.matching.language.references import READS_NOTHING, Summary, summarize
from negotiator.matching.language.scalars import Special, literal_value
from negotiator.matching.language.shapes import shape_of
from protocol.ad import Ad


class Column:
    """One attribute's text on each row. Literals are decoded; formulas are left to `RowSet.grouping`."""

    def __init__(self, texts: NDArray[Any], cells: Cells, is_missing: NDArray[Any], is_formula: NDArray[Any]) -> None:
        self.texts, self.cells = texts, cells
        self._is_missing, self._is_formula = is_missing, is_formula
        self.missing: Mask = simplified(is_missing)
        self.formulas: Mask = simplified(is_formula)

    @classmethod
    def of(cls, texts: Sequence[str | None]) -> Self:
        codes, distinct = factorize(texts)
        values = [Special.UNDEFINED if text is None else literal_value(text) for text in distinct]
        return cls(
            np.array(distinct, object)[codes],
            Cells.of([Special.UNDEFINED if value is None else value for value in values]).take(codes),
            np.array([text is None for text in distinct], bool)[codes],
            np.array([value is None for value in values], bool)[codes],
        )

    def take(self, rows: Rows) -> Self:
        return type(self)(self.texts[rows], self.cells.take(rows), self._is_missing[rows], self._is_formula[rows])

    def assigned(self, rows: Rows, texts: Sequence[str | None]) -> Self:
        """A copy in which `rows` have these texts, or all of them the only text."""
        cells, is_missing, is_formula = self.cells.copy(), self._is_missing.copy(), self._is_formula.copy()
        if len(texts) == 1 and texts[0] and (value := literal_value(texts[0])) is not None:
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
            self._built[name] = column
        return column

    def _texts(self, name: str, rows: Rows | None) -> list[str | None]:
        codes = self._layout_of_row if rows is None else self._layout_of_row[rows]
        positions = np.array([layout.positions.get(name, -1) for layout in self._layouts])[codes]
        of_rows = self._all_texts if rows is None else map(self._all_texts.__getitem__, rows.tolist())
        texts: list[str | None] = list(map(getitem, of_rows, positions.tolist()))
        for row in np.flatnonzero(positions < 0).tolist():
            texts[row] = None
        return texts
