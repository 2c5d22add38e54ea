"""SlotTable's answers the slow way, from the library on whole ads: the oracle that tests compare it with."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache

import classad2
import numpy as np
from numpy.typing import NDArray

from negotiator.matching.columnar.columns import Columns
from negotiator.matching.language import dialect, library
from negotiator.matching.language.scalars import Value, is_true, match_literal, to_number, to_python
from negotiator.matching.language.shapes import shape_of
from negotiator.matching.language.syntax import library_source
from negotiator.matching.table import Changes, Clause, EvaluationCache, Problem, Rows, Side, SlotTable, terms
from protocol.ad import Ad


class NaiveTable(SlotTable):
    """It inherits only `reads`, which is a matter of structure, and finds no problems."""

    def __init__(self, ads: Sequence[Ad] | Columns, now: int, cache: EvaluationCache | None = None) -> None:
        super().__init__(ads, now, cache)
        self._slots = list(self._ads)

    @property
    def problems(self) -> list[Problem]:
        return []

    def assign(self, name: str, rows: Rows | Sequence[int] | None, texts: str | Sequence[str]) -> None:
        super().assign(name, rows, texts)
        for at, row in enumerate(self._each(rows)):
            self._slots[row] = self._slots[row].updated({name: texts if isinstance(texts, str) else texts[at]})

    def matches(self, job: Ad, rows: Rows | None = None) -> NDArray[np.bool_]:
        return np.array([self.matches_one(job, row) for row in self._each(rows)], bool)

    def truths(
        self, expression: str, job: Ad | None, rows: Rows | None = None, *, my: Side = Side.SLOT
    ) -> NDArray[np.bool_]:
        return np.array([is_true(value) for value in self.values(expression, job, rows, my=my)], bool)

    def numbers(
        self, expression: str, job: Ad | None, rows: Rows | None = None, *, my: Side = Side.SLOT
    ) -> NDArray[np.float64]:
        return np.array([to_number(value) for value in self.values(expression, job, rows, my=my)], float)

    def values(self, expression: str, job: Ad | None, rows: Rows | None = None, *, my: Side = Side.SLOT) -> list[Value]:
        return [self.value(expression, job, row, my=my) for row in self._each(rows)]

    def value(
        self,
        expression: str,
        job: Ad | None,
        row: int,
        *,
        my: Side = Side.SLOT,
        changes: Changes | None = None,
    ) -> Value:
        ads = self._slot(row, changes), self._job(job or Ad())
        return to_python(library.run(library_source(expression, self._now), ads[my], ads[1 - my]))

    def matches_one(self, job: Ad, row: int, changes: Changes | None = None) -> bool:
        try:
            return bool(self._job(job).symmetricMatch(self._slot(row, changes)))
        except (classad2.ClassAdException, UnicodeDecodeError):
            return False

    def explain(self, job: Ad) -> list[Clause]:
        left, clauses = set(self._each(None)), []
        for term in terms(job.text("Requirements")):
            left = {row for row in left if is_true(self.value(term, job, row, my=Side.JOB))}
            clauses.append(Clause(Side.JOB, term, len(left)))
        shapes: defaultdict[str, dict[int, str]] = defaultdict(dict)
        for row, slot in enumerate(self._slots):
            if (text := slot.text("Requirements")) is not None and not match_literal(text):
                shapes[shape_of(text)][row] = text
        for _, texts in sorted(shapes.items()):
            for at, wording in enumerate(terms(min(texts.values()))):
                left -= {row for row, text in texts.items() if not is_true(self.value(terms(text)[at], job, row))}
                clauses.append(Clause(Side.SLOT, wording, len(left)))
        if refusing := {row for row in left if not is_true(self.value("MY.Requirements", job, row))}:
            clauses.append(Clause(Side.SLOT, "Requirements", len(left - refusing)))
        return clauses

    def _each(self, rows: Rows | Sequence[int] | None) -> Iterable[int]:
        return range(len(self._slots)) if rows is None else map(int, rows)

    def _slot(self, row: int, changes: Changes | None) -> library.ParsedAd:
        slot = self._slots[row].updated(Ad.of(changes)) if changes else self._slots[row]
        return _whole_ad(Side.SLOT, slot.names, slot.texts, self._now, dialect.current.strict)

    def _job(self, job: Ad) -> library.ParsedAd:
        return _whole_ad(Side.JOB, job.names, job.texts, self._now, dialect.current.strict)


@lru_cache(maxsize=2048)
def _whole_ad(side: Side, names: tuple[str, ...], texts: tuple[str, ...], now: int, strict: bool) -> library.ParsedAd:
    """`side` keeps equal ads apart: the library cannot match one object with itself."""
    sources = (library_source(text, now) for text in texts)
    return library.parse_ad([*([] if strict else [("CurrentTime", str(now))]), *zip(names, sources, strict=True)])
