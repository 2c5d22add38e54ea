"""`SlotTable`: the planner's one way to ask which slots match a job, or what an expression gives on each slot.

A table holds the slot ads of one plan, one slot to a row, and owns every cache that lasts as long as that plan. It asks
the columnar engine first, and the ClassAd library for each row that the engine defers.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from negotiator.matching.columnar.columns import Columns
from negotiator.matching.columnar.dependencies import Reads, Side
from negotiator.matching.columnar.engine import Engine
from negotiator.matching.columnar.functions import Library
from negotiator.matching.columnar.problems import Problem, ProblemLog
from negotiator.matching.columnar.row_evaluator import Changes, RowEvaluator
from negotiator.matching.columnar.row_sets import AllRows
from negotiator.matching.columnar.subexpressions import Subexpression, SubexpressionCache
from negotiator.matching.columnar.vectors import NONE, Mask, Rows, Vector, both, either
from negotiator.matching.language.scalars import Compound, Special, Value, is_true, match_literal, to_number, to_python
from negotiator.matching.language.syntax import ParseError, conjuncts, parse
from negotiator.matching.single.cache import BoundedCache
from negotiator.matching.single.evaluate import BOTH_REQUIREMENTS, EvaluationCache
from negotiator.matching.single.sandbox_failures import SandboxFailures
from protocol.ad import Ad, literal

__all__ = ["Changes", "Clause", "EvaluationCache", "Problem", "Rows", "Side", "SlotTable", "Tables"]

_REQUIREMENTS = "MY.Requirements"
_NO_JOB = Ad()
_CACHE_BYTES, _CACHE_BYTES_PER_ROW = 6 << 20, 2048
_MOST_ROW_EVALUATORS = 512


@dataclass(frozen=True, slots=True)
class Clause:
    """One term of a side's Requirements, and how many slots satisfy it and all the terms before it."""

    side: Side
    text: str
    remaining: int


class SlotTable:
    """Rows are positions in `ads`. Results align with `rows`, a sorted index array; None means every row.

    `numbers` and `truths` return read-only arrays. While nothing that the expression reads has changed, they
    usually return the very same array for the same `rows` object, which must therefore never be modified.
    """

    def __init__(self, ads: Sequence[Ad] | Columns, now: int, cache: EvaluationCache | None = None) -> None:
        self._columns = columns = ads if isinstance(ads, Columns) else Columns(ads)
        self._ads, self._now = columns.ads, now
        self._cache = EvaluationCache() if cache is None else cache
        self._row_set = AllRows(columns)
        self._problems = ProblemLog(self._ads)
        capacity = _CACHE_BYTES + _CACHE_BYTES_PER_ROW * len(self._ads)
        self._parts = SubexpressionCache(capacity)
        self._failures = SandboxFailures(self._ads)
        library = Library(now, self._cache, self._problems, self._failures)
        self._engine = Engine(now, library, self._parts, self._problems)
        self._results: BoundedCache[tuple[Rows | None, NDArray[Any]]] = BoundedCache(capacity // 2, _result_bytes)
        self._reads = Reads(self._row_set)
        self._row_evaluators: BoundedCache[RowEvaluator] = BoundedCache(_MOST_ROW_EVALUATORS, lambda _, __: 1)

    def __del__(self) -> None:
        self._row_set.release()

    def __len__(self) -> int:
        return len(self._ads)

    def taken(self, rows: Iterable[int], changed: Callable[[Ad], Ad] = lambda ad: ad) -> Self:
        """A table of these rows, without the assignments."""
        return type(self)(Columns([changed(self._ads[row]) for row in rows], self._columns), self._now, self._cache)

    @property
    def problems(self) -> list[Problem]:
        """The faults met so far in the attributes that were read."""
        return list(self._problems)

    def assign(self, name: str, rows: Rows | Sequence[int] | None, texts: str | Sequence[str]) -> None:
        """Sets an attribute on these rows, to one text or to one each."""
        rows = self._row_set.table_rows if rows is None else np.asarray(rows, np.intp)
        if not isinstance(texts, str) and len(texts) != len(rows):
            raise ValueError(f"{len(texts)} texts for {len(rows)} rows")
        if len(rows):
            texts = [texts] if isinstance(texts, str) else texts
            self._row_set.assign(name, rows, texts)
            self._parts.forget_readers(name.lower())
            self._row_evaluators.clear()
            if not all(map(match_literal, texts)):
                self._reads = Reads(self._row_set)

    def matches(self, job: Ad, rows: Rows | None = None) -> NDArray[np.bool_]:
        """Where the job's Requirements and the slot's both hold."""
        vector = self._run(BOTH_REQUIREMENTS, job, Side.JOB, truth_only=True)
        result = self._spread(vector.truth, rows)
        for at, row in self._positions(vector.deferred, rows):
            result[at] = self._from_library(BOTH_REQUIREMENTS, job, row, Side.JOB, {}) is True
        return result

    def truths(
        self, expression: str, job: Ad | None, rows: Rows | None = None, *, my: Side = Side.SLOT
    ) -> NDArray[np.bool_]:
        """Where the value is true, or a number other than zero."""
        return self._converted(is_true, expression, job, rows, my)

    def numbers(
        self, expression: str, job: Ad | None, rows: Rows | None = None, *, my: Side = Side.SLOT
    ) -> NDArray[np.float64]:
        """Booleans count as 0 and 1; whatever is not a number is NaN."""
        return self._converted(to_number, expression, job, rows, my)

    def values(self, expression: str, job: Ad | None, rows: Rows | None = None, *, my: Side = Side.SLOT) -> list[Value]:
        vector = self._run(expression, job, my, truth_only=False)
        codes, scalars = vector.coding(len(self))
        distinct = list(map(to_python, scalars))
        result = [distinct[code] for code in (codes if rows is None else codes[rows]).tolist()]
        for at, row in self._positions(either(vector.compound, vector.deferred), rows):
            result[at] = self._from_library(expression, job, row, my, {})
        return result

    def value(
        self,
        expression: str,
        job: Ad | None,
        row: int,
        *,
        my: Side = Side.SLOT,
        changes: Changes | None = None,
    ) -> Value:
        """The value on one slot, as if it had these `changes`."""
        return self._one(expression, _NO_JOB if job is None else job, row, my, changes, truth_only=False)

    def matches_one(self, job: Ad, row: int, changes: Changes | None = None) -> bool:
        return self._one(BOTH_REQUIREMENTS, job, row, Side.JOB, changes, truth_only=True) is True

    def reads(self, expression: str, job: Ad | None, *, my: Side = Side.SLOT) -> frozenset[str]:
        """The lower-case names, in either ad, that evaluating `expression` may look up on any row."""
        names = self._reads.of(expression, my, job := _NO_JOB if job is None else job)
        return names.union(job.positions) if self._row_set.hides_nested_ads(job) else names

    def explain(self, job: Ad) -> list[Clause]:
        """The terms of the job's Requirements, then those of the slots', each with the slots left after it.

        Slots whose Requirements differ only in their literals share clauses, worded as on one of them.
        """
        left = np.ones(len(self), bool)
        clauses = []
        for term in terms(job.text("Requirements")):
            left &= self.truths(term, job, my=Side.JOB)
            clauses.append(Clause(Side.JOB, term, int(np.count_nonzero(left))))
        column = self._row_set.column("requirements")
        for group in self._row_set.grouping("requirements", column, by_term=False).groups:
            for at, (wording, term) in enumerate(zip(terms(group.example), terms(group.template), strict=False)):
                vector = self._engine.run(term, job, Side.SLOT, group.row_set, truth_only=True)
                holds = np.full(len(group.rows), vector.truth)
                for position in np.flatnonzero(both(left[group.rows], vector.deferred)).tolist():
                    row = group.rows[position]
                    holds[position] = all(is_true(self.value(t, job, row)) for t in terms(column.texts[row])[at:][:1])
                left[group.rows] &= holds
                clauses.append(Clause(Side.SLOT, wording, int(np.count_nonzero(left))))
        left &= self.truths(_REQUIREMENTS, job)
        if (remaining := int(np.count_nonzero(left))) < clauses[-1].remaining:
            clauses.append(Clause(Side.SLOT, "Requirements", remaining))  # a plain `false`, or none at all
        return clauses

    def _run(self, expression: str, job: Ad | None, my: Side, *, truth_only: bool) -> Vector:
        if not self._ads:
            return Vector.of_truth(NONE)
        return self._engine.run(expression, _NO_JOB if job is None else job, my, self._row_set, truth_only=truth_only)

    def _one(self, expression: str, job: Ad, row: int, my: Side, changes: Changes | None, *, truth_only: bool) -> Value:
        changes = changes or {}
        # Only an expression that has been asked of every row is worth computing for every row.
        if part := self._row_set.subexpressions.get((expression, my, truth_only)):
            value = self._row_evaluator(part, job, changes).value(row, changes)
            if value is not Special.FAILED and not isinstance(value, Compound):
                return to_python(value)
        return self._from_library(expression, job, row, my, changes)

    def _row_evaluator(self, part: Subexpression, job: Ad, names: Iterable[str]) -> RowEvaluator:
        key = part, id(job), *names  # A RowEvaluator holds its job, which keeps the id from being reused.
        evaluator = self._row_evaluators.get(key)
        if evaluator is None:
            evaluator = RowEvaluator(self._engine, self._parts, part, job, names)
            self._row_evaluators.put(key, evaluator)
        return evaluator

    def _from_library(self, expression: str, job: Ad | None, row: int, my: Side, changes: Changes) -> Value:
        slot, job = _SlotView(self._ads[row], self._row_set, row, changes), _NO_JOB if job is None else job
        ads = (slot, job) if my is Side.SLOT else (job, slot)
        outcome = self._cache.outcome(expression, ads, self._now, self._failures.runner(job, row))
        self._problems.add_faults(outcome.faults, my, int(row), job)
        return to_python(outcome.value)

    def _converted(
        self, convert: Callable[[Value], float], expression: str, job: Ad | None, rows: Rows | None, my: Side
    ) -> NDArray[Any]:
        vector = self._run(expression, job, my, truth_only=convert is is_true)
        key = vector, convert, id(rows)
        if known := self._results.get(key):
            return known[1]
        result = self._spread(vector.truth, rows) if convert is is_true else vector.numbers(len(self), rows)
        for at, row in self._positions(vector.deferred, rows):
            result[at] = convert(self._from_library(expression, job, row, my, {}))
        result.flags.writeable = False
        if vector.deferred is NONE:
            # Holding `rows` keeps its id from being reused.
            self._results.put(key, (rows, result))
        return result

    def _spread(self, mask: Mask, rows: Rows | None) -> NDArray[Any]:
        """A new array of the mask's values on `rows`."""
        if mask.ndim == 0:
            return (np.ones if mask else np.zeros)(len(self._ads if rows is None else rows), bool)
        result: NDArray[Any] = mask.copy() if rows is None else mask[rows]
        return result

    def _positions(self, mask: Mask, rows: Rows | None) -> Iterable[tuple[int, int]]:
        """Each position in `rows` at which the mask is set, with its row."""
        if mask is NONE:
            return ()
        positions = np.flatnonzero(self._spread(mask, rows))
        return zip(positions.tolist(), (positions if rows is None else rows[positions]).tolist(), strict=True)


class Tables:
    """Makes one cycle's table after another, each with what still holds of the work done for the last."""

    def __init__(self) -> None:
        self._cache = EvaluationCache()
        self._columns: Columns | None = None

    def __call__(self, ads: Sequence[Ad], now: int) -> SlotTable:
        self._columns = Columns(ads, self._columns)
        return SlotTable(self._columns, now, self._cache)


def _result_bytes(key: tuple[Vector, object, int], entry: tuple[Rows | None, NDArray[Any]]) -> int:
    return key[0].nbytes + sum(array.nbytes for array in entry if array is not None)


def terms(requirements: str | None) -> list[str]:
    """The top-level conjuncts of a Requirements expression."""
    if requirements is None:
        return ["undefined"]
    parsed = parse(requirements)
    return [requirements] if isinstance(parsed, ParseError) else [term.text for term in conjuncts(parsed.root)]


class _SlotView:
    """A slot's ad with assignments and changes laid over it, without copying it."""

    __slots__ = ("_ad", "_changes", "_row", "_row_set")

    def __init__(self, ad: Ad, row_set: AllRows, row: int, changes: Changes) -> None:
        self._ad, self._row_set, self._row, self._changes = ad, row_set, row, changes

    def text(self, name: str) -> str | None:
        if name in self._changes:
            return literal(self._changes[name])
        return self._row_set.text(name, self._row)

    def __iter__(self) -> Iterator[str]:
        names = {*self._ad.positions, *self._row_set.assigned, *self._changes}
        return (name for name in names if self.text(name) is not None)
