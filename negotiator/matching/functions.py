"""Whatever is not a plain operator goes to the library, once for each distinct input."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from negotiator.matching import library
from negotiator.matching.evaluate import EvaluationCache
from negotiator.matching.scalars import Compound, Scalar, Special
from negotiator.matching.syntax import Form, Node
from negotiator.matching.vectors import Cells, Rows, Vector, distinct_rows


def apply(node: Node, operands: Sequence[Vector], size: int, cache: EvaluationCache) -> Vector:
    """`node`'s function or operator on the values of its operands.

    Rows where an operand is compound come out as compound: the caller must ask the library about those.
    """
    codes, inputs = _distinct_inputs(operands, size)
    results = [_without_library(values) or cache.constant(_source(node, values)) for values in inputs]
    return Vector.constant(results[0]) if codes is None else Cells.of(results).take(codes).vector()


def draw(node: Node, operands: Sequence[Vector], size: int) -> Vector:
    """As `apply`, for random(): a fresh value for every row."""
    codes, inputs = _distinct_inputs(operands, size)
    calls = [_without_library(values) or _source(node, values) for values in inputs]
    per_row = calls * size if codes is None else [calls[code] for code in codes.tolist()]
    return Cells.of([library.run(call) if isinstance(call, str) else call for call in per_row]).vector()


def _distinct_inputs(operands: Sequence[Vector], size: int) -> tuple[Rows | None, list[tuple[Scalar, ...]]]:
    """The distinct tuples of operand values, and which of them each row has (None if there is just one)."""
    codings = {at: operand.coding(size) for at, operand in enumerate(operands) if not operand.is_constant}
    if not codings:
        return None, [tuple(operand.first_value() for operand in operands)]
    if len(codings) == 1:
        ((at, (codes, values)),) = codings.items()
        varying, count = {at: values}, len(values)
    else:
        examples, codes = distinct_rows((own for own, _ in codings.values()), size)
        varying = {at: np.array(values, object)[own[examples]].tolist() for at, (own, values) in codings.items()}
        count = len(examples)
    arguments = (varying.get(at) or [operand.first_value()] * count for at, operand in enumerate(operands))
    return codes, list(zip(*arguments, strict=True))


def _without_library(values: Sequence[Scalar]) -> Special | Compound | None:
    if Special.FAILED in values:
        return Special.FAILED
    return next((value for value in values if isinstance(value, Compound)), None)


def _source(node: Node, values: Sequence[Scalar]) -> str:
    arguments = map(library.source_of, cast("Sequence[str]", values))
    if node.form is Form.CALL:
        return f"{node.label}({','.join(arguments)})"
    return (f"{node.label} " if len(values) == 1 else "") + f" {node.label} ".join(arguments)
