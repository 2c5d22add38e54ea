"""Function calls, and whatever else the engine does not compute itself: the ClassAd library evaluates them.

Many slots give a function the same input, so the library is asked once for each distinct input.
"""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from negotiator.matching.columnar.dependencies import Dependencies, Side
from negotiator.matching.columnar.problems import ProblemLog
from negotiator.matching.columnar.row_sets import SlotRow
from negotiator.matching.columnar.string_tests import string_test
from negotiator.matching.columnar.subexpressions import Subexpression
from negotiator.matching.columnar.vectors import ALL, Cells, Mask, Rows, Vector, distinct_rows
from negotiator.matching.language import library, usage
from negotiator.matching.language.library import Runner, Sources
from negotiator.matching.language.scalars import Compound, Scalar, Special, Value
from negotiator.matching.language.syntax import MAX_LENGTH, Form, Node
from negotiator.matching.single.evaluate import BATCH, EvaluationCache
from negotiator.matching.single.in_process import MAX_SAFE_LENGTH, is_safe_call
from negotiator.matching.single.sandbox import Abandoned
from negotiator.matching.single.sandbox_failures import SandboxFailures
from protocol.ad import Ad

Operand: TypeAlias = Vector | Compound
"""A Compound is a list of plain values that is the same on every row."""
Arguments: TypeAlias = tuple[Scalar, ...]

_FEW = 16
_VARYING = "x"


class Library:
    def __init__(self, now: int, cache: EvaluationCache, problems: ProblemLog, failures: SandboxFailures) -> None:
        self._now, self._cache, self._problems, self._failures = now, cache, problems, failures

    def on_values(self, node: Node, operands: Sequence[Operand], size: int, job: Ad) -> Vector:
        """`node`'s function or operator on the values of its operands; deferred where one is not a plain value."""
        codes, inputs = _distinct_inputs(operands, size)
        if node.label == "random":
            sources = [_source(node, values) for values in inputs]
            per_row = sources * size if codes is None else [sources[code] for code in codes.tolist()]
            return Cells.of([library.run(source) if source else Special.FAILED for source in per_row]).vector()
        varying = [at for at, operand in enumerate(operands) if _varies(operand)]
        if len(varying) == 1 and len(inputs) > _FEW:
            known = self._on_many(node, inputs, varying[0], job)
            others = iter(self._on_each(node, [i for i, each in zip(inputs, known, strict=True) if each is None], job))
            results = [next(others) if each is None else each for each in known]
        else:
            results = self._on_each(node, inputs, job)
        return Vector.constant(results[0]) if codes is None else Cells.of(results).take(codes).vector()

    def _on_each(self, node: Node, inputs: Sequence[Arguments], job: Ad) -> list[Scalar]:
        """One call of the library for each input, remembered from cycle to cycle."""
        sources = [_source(node, values) for values in inputs]
        usable = {source: operands for source, operands in zip(sources, inputs, strict=True) if source}

        def run(batch: Sequence[str], my: Sources, target: Sources) -> list[Scalar]:
            is_safe = all(len(source) <= MAX_SAFE_LENGTH and is_safe_call(node, usable[source]) for source in batch)
            return (library.run_each if is_safe else self._failures.runner(job))(batch, my, target)

        values = self._cache.constants(usable, run)
        return [values.get(source or "", Special.FAILED) for source in sources]

    def _on_many(self, node: Node, inputs: Sequence[Arguments], at: int, job: Ad) -> Sequence[Scalar | None]:
        """For inputs that differ only in argument `at`, such as a slot's name. None where `_on_each` must answer.

        One call of the library walks through hundreds of values, which is quicker than finding each in a cache.
        """
        values = [arguments[at] for arguments in inputs]
        longest = max((value for value in values if isinstance(value, str)), key=len, default="")
        before, after = inputs[0][:at], inputs[0][at + 1 :]
        if test := string_test(node.label, (*before, None, *after), len(longest)):
            return [test(value) if isinstance(value, str) else None for value in values]
        results: list[Scalar | None] = [None] * len(values)
        call, worst = _source(node, (*before, None, *after)), _source(node, (*before, longest, *after))
        if call is None or worst is None:
            return results
        is_safe = len(worst) <= MAX_SAFE_LENGTH and is_safe_call(node, (*before, longest, *after))
        is_safe &= node.label != "regexp" or at == 1  # The longest of many patterns need not be the slowest.
        run = library.run_each if is_safe else self._failures.runner(job)
        plain = [position for position, value in enumerate(values) if isinstance(value, str | int | float)]
        for positions in (plain[start : start + BATCH] for start in range(0, len(plain), BATCH)):
            answers = _walk(call, [values[position] for position in positions], run)
            for position, answer in zip(positions, answers, strict=False):
                results[position] = answer
        return results

    def value_of(self, part: Subexpression, job: Ad) -> Scalar:
        """The value of a sub-expression that is the same on every row."""
        return self._on_row(part, job, SlotRow(part.row_set, 0))

    def on_rows(self, part: Subexpression, job: Ad, found: Dependencies, where: Mask) -> Vector:
        """The sub-expression on whole rows, once for each distinct set of the texts that it reads."""
        row_set = part.row_set
        rows = np.arange(row_set.size) if where is ALL else np.flatnonzero(where)
        codings = row_set.codings(found.slot_names, found.walked)
        examples, codes = distinct_rows((coding[rows] for coding in codings), len(rows))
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


def _walk(call: str, values: Sequence[Scalar], run: Runner) -> list[Scalar | None]:
    """The call's result on each value. None where a list cannot carry it: undefined, error, a list, or an interval."""
    ads = ",".join([f"[{_VARYING}={_argument(value)}]" for value in values])
    try:
        (answer,) = run([f"evalInEachContext(({call}), each)"], {"each": f"{{{ads}}}"}, {})
    except Abandoned:
        return [Special.FAILED] * len(values)
    results = answer.value if isinstance(answer, Compound) and isinstance(answer.value, list) else []
    return [result if isinstance(result, str | int) else None for result in results]


def _varies(operand: Operand) -> bool:
    return isinstance(operand, Vector) and not operand.is_constant


def _distinct_inputs(operands: Sequence[Operand], size: int) -> tuple[Rows | None, list[Arguments]]:
    """The distinct tuples of operand values, and which of them each row has (None if there is just one)."""
    firsts = tuple(operand.at(0) if isinstance(operand, Vector) else operand for operand in operands)
    codings = {at: each.coding(size) for at, each in enumerate(operands) if isinstance(each, Vector) and _varies(each)}
    if not codings:
        return None, [firsts]
    if len(codings) == 1:
        ((at, (codes, values)),) = codings.items()
        varying, count = {at: values}, len(values)
    else:
        examples, codes = distinct_rows((own for own, _ in codings.values()), size)
        varying = {at: np.array(values, object)[own[examples]].tolist() for at, (own, values) in codings.items()}
        count = len(examples)
    arguments = (varying.get(at) or [first] * count for at, first in enumerate(firsts))
    return codes, list(zip(*arguments, strict=True))


def _source(node: Node, values: Sequence[Scalar | None]) -> str | None:
    """None for what is no plain value, and for what is so long that a column of results could fill the memory."""
    if Special.FAILED in values or Compound() in values:
        return None
    arguments = map(_argument, values)
    if node.label in usage.LISTS and values:
        source = usage.call_source(node.label, *arguments)
    elif node.form is Form.CALL:
        source = f"{node.label}({','.join(arguments)})"
    else:
        source = (f"{node.label} " if len(values) == 1 else "") + f" {node.label} ".join(arguments)
    return source if len(source) <= MAX_LENGTH else None


def _argument(value: Scalar | Value) -> str:
    if isinstance(value, Compound):
        return _argument(value.value)
    if isinstance(value, list):
        return "{" + ",".join(map(_argument, value)) + "}"
    return _VARYING if value is None else library.source_of(value)
