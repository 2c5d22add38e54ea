"""Function calls, and whatever else the engine does not compute itself: the ClassAd library evaluates them.

Many slots give a function the same input, so the library is asked once for each distinct input.
"""

from collections.abc import Iterable, Sequence
from typing import cast

import numpy as np

from negotiator.matching.columnar.dependencies import Side
from negotiator.matching.columnar.problems import ProblemLog
from negotiator.matching.columnar.row_sets import SlotRow
from negotiator.matching.columnar.subexpressions import Subexpression
from negotiator.matching.columnar.vectors import ALL, Cells, Mask, Rows, Vector, distinct_rows
from negotiator.matching.language import library
from negotiator.matching.language.library import Sources
from negotiator.matching.language.scalars import Compound, Scalar, Special
from negotiator.matching.language.syntax import MAX_LENGTH, Form, Node
from negotiator.matching.single.evaluate import EvaluationCache
from negotiator.matching.single.in_process import MAX_SAFE_LENGTH, is_safe_call
from negotiator.matching.single.sandbox_failures import SandboxFailures
from protocol.ad import Ad


class Library:
    def __init__(self, now: int, cache: EvaluationCache, problems: ProblemLog, failures: SandboxFailures) -> None:
        self._now, self._cache, self._problems, self._failures = now, cache, problems, failures

    def on_values(self, node: Node, operands: Sequence[Vector], size: int, job: Ad) -> Vector:
        """`node`'s function or operator on the values of its operands; deferred where one is not a plain value."""
        codes, inputs = _distinct_inputs(operands, size)
        sources = [_source(node, values) for values in inputs]
        if node.label == "random":
            per_row = sources * size if codes is None else [sources[code] for code in codes.tolist()]
            return Cells.of([library.run(source) if source else Special.FAILED for source in per_row]).vector()
        usable = {source: operands for source, operands in zip(sources, inputs, strict=True) if source}

        def run(batch: Sequence[str], my: Sources, target: Sources) -> list[Scalar]:
            is_safe = all(len(source) <= MAX_SAFE_LENGTH and is_safe_call(node, usable[source]) for source in batch)
            return (library.run_each if is_safe else self._failures.runner(job))(batch, my, target)

        values = self._cache.constants(usable, run)
        results = [values.get(source or "", Special.FAILED) for source in sources]
        return Vector.constant(results[0]) if codes is None else Cells.of(results).take(codes).vector()

    def on_rows(self, part: Subexpression, job: Ad, slot_names: Iterable[str], where: Mask) -> Vector:
        """The sub-expression on whole rows, once for each distinct set of texts under `slot_names`."""
        row_set = part.row_set
        rows = np.arange(row_set.size) if where is ALL else np.flatnonzero(where)
        columns = (column for column in map(row_set.column, slot_names) if column.missing is not ALL)
        examples, codes = distinct_rows((column.codes[rows] for column in columns), len(rows))
        values = [self._on_row(part, job, SlotRow(row_set, row)) for row in rows[examples].tolist()]
        if len(values) == 1:
            return Vector.constant(values[0])
        cells = Cells(row_set.size)
        cells.put(rows, Cells.of(values).take(codes).vector())
        return cells.vector()

    def _on_row(self, part: Subexpression, job: Ad, slot: SlotRow) -> Scalar:
        row, ads = int(slot.row_set.table_rows[slot.row]), (slot, job) if part.side is Side.SLOT else (job, slot)
        outcome = self._cache.outcome(part.node.text, ads, self._now, self._failures.runner(job, row))
        self._problems.add_faults(outcome.faults, part.side, row, job)
        # What a circle gives depends on where it is entered.
        return Special.FAILED if outcome.circular else outcome.value


def _distinct_inputs(operands: Sequence[Vector], size: int) -> tuple[Rows | None, list[tuple[Scalar, ...]]]:
    """The distinct tuples of operand values, and which of them each row has (None if there is just one)."""
    codings = {at: operand.coding(size) for at, operand in enumerate(operands) if not operand.is_constant}
    if not codings:
        return None, [tuple(operand.at(0) for operand in operands)]
    if len(codings) == 1:
        ((at, (codes, values)),) = codings.items()
        varying, count = {at: values}, len(values)
    else:
        examples, codes = distinct_rows((own for own, _ in codings.values()), size)
        varying = {at: np.array(values, object)[own[examples]].tolist() for at, (own, values) in codings.items()}
        count = len(examples)
    arguments = (varying.get(at) or [operand.at(0)] * count for at, operand in enumerate(operands))
    return codes, list(zip(*arguments, strict=True))


def _source(node: Node, values: Sequence[Scalar]) -> str | None:
    """None for what is no plain value, and for what is so long that a column of results could fill the memory."""
    if Special.FAILED in values or Compound in map(type, values):
        return None
    arguments = map(library.source_of, cast("Sequence[str]", values))
    if node.form is Form.CALL:
        source = f"{node.label}({','.join(arguments)})"
    else:
        source = (f"{node.label} " if len(values) == 1 else "") + f" {node.label} ".join(arguments)
    return source if len(source) <= MAX_LENGTH else None
