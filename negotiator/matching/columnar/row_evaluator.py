"""Evaluates an expression on one slot, as if a few of the slot's amounts were different.

The planner asks this after each grant on a partitionable slot, with the cores, memory and disk that are left. A
sub-expression that reads no changed amount is picked from the engine's cached vectors. The others are nearly always
sums or comparisons of plain numbers; for anything else the answer is FAILED, and the caller asks the library.

This is a tuning, and changes no result. With it, planning the benchmark's `groups-10k` takes about 2.4 CPU seconds;
without it, about 7.
"""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from negotiator.matching.columnar.dependencies import Side
from negotiator.matching.columnar.engine import Engine
from negotiator.matching.columnar.row_sets import Group, RowSet
from negotiator.matching.columnar.subexpressions import Subexpression, SubexpressionCache
from negotiator.matching.columnar.vectors import ALL, NONE, Vector, both
from negotiator.matching.language.scalars import Scalar, Special, is_true, literal_value
from negotiator.matching.language.syntax import Expression, Form, ParseError, parse
from protocol.ad import Ad

_FAILED, _SLOT, _JOB, _OPERATOR = Special.FAILED, Side.SLOT, Side.JOB, Form.OPERATOR
_NUMBER = (int, float)
_MOST_STEPS, _DEEPEST = 500, 30
_EXACT = 2**53  # below it, Python's arithmetic is the library's
_ON_NUMBERS: dict[str, Callable[[Any, Any], bool | int | float]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}


Changes = Mapping[str, float]
"""New amounts, by lower-case attribute name."""
_Step = Callable[[int], Scalar]
"""Gives a sub-expression's value on a row."""


class RowEvaluator:
    """For one job, and changes to the attributes with these `names`. Stale once the table is assigned to."""

    def __init__(
        self, engine: Engine, parts: SubexpressionCache, part: Subexpression, job: Ad, names: Iterable[str]
    ) -> None:
        self._engine, self._parts, self._job = engine, parts, job
        self._changed = {(_SLOT, name) for name in names}
        self._values: dict[str, float] = {}
        self._steps = 0
        self._root = self._step(part, 0)

    def value(self, row: int, changes: Changes) -> Scalar:
        for amount in changes.values():
            if not -_EXACT < amount < _EXACT:
                return _FAILED
        self._values.update(changes)
        return self._root(row)

    def _step(self, part: Subexpression, depth: int) -> _Step:
        self._steps += 1
        if self._steps > _MOST_STEPS or depth > _DEEPEST:
            return _failed
        if vector := self._unchanged(part):
            return _picked(vector)
        if part.reference:
            return self._reference(part, part.search_order, depth + 1)
        sign = part.node.label if part.node.form is _OPERATOR else ""
        if part.is_conjunction:
            return self._all_hold(self._parts.terms(part), depth + 1)
        if sign in ("&&", "||"):
            return _junction([self._step(each, depth + 1) for each in self._parts.operands(part)], sign == "||")
        if sign in _ON_NUMBERS and len(operands := self._parts.operands(part)) == 2:
            return _on_numbers(sign, *(self._step(each, depth + 1) for each in operands))
        return _failed

    def _unchanged(self, part: Subexpression) -> Vector | None:
        if not self._changed.isdisjoint(part.reads):
            return None
        vector = self._engine.vector(part, self._job)
        return vector if self._changed.isdisjoint(part.reads) else None  # evaluating it may show that it reads more

    def _all_hold(self, terms: Iterable[Subexpression], depth: int) -> _Step:
        """The terms that no change touches become one mask."""
        holds, others = ALL, []
        for term in terms:
            if (vector := self._unchanged(term)) and vector.deferred is NONE:
                holds = both(holds, vector.truth)
            else:
                others.append(_picked(vector) if vector else self._step(term, depth))

        def step(row: int) -> Scalar:
            if holds is NONE or not (holds is ALL or holds[row]):
                return False
            for other in others:
                if (value := other(row)) is not True and not is_true(value):
                    return _FAILED if value is _FAILED else False
            return True

        return step

    def _reference(self, part: Subexpression, sides: Sequence[int], depth: int) -> _Step:
        name, values = part.name, self._values
        if not sides:
            return _failed
        if (sides[0], name) in self._changed:
            return _Amount(name, values)
        if sides[0] == _SLOT:
            return self._slot_attribute(part, sides[1:], depth)
        if (text := self._job.text(name)) is None:
            return self._reference(part, sides[1:], depth)
        if (value := literal_value(text)) is not None:
            return _Constant(value)
        return self._formula(part, parse(text), part.row_set, _JOB, depth)

    def _slot_attribute(self, part: Subexpression, further_sides: Sequence[int], depth: int) -> _Step:
        column = part.row_set.column(part.name)
        missing, formulas, literal = column.missing, column.formulas, column.literals.at
        otherwise = _failed if missing is NONE else self._reference(part, further_sides, depth)
        groups = [] if formulas is NONE else part.row_set.grouping(part.name, column, by_term=part.truth_only).groups
        formula = _by_group([(each, self._formula(part, each.parsed, each.row_set, _SLOT, depth)) for each in groups])

        def step(row: int) -> Scalar:
            if formulas is ALL or (formulas is not NONE and formulas[row]):
                return formula(row)
            return otherwise(row) if missing is ALL or (missing is not NONE and missing[row]) else literal(row)

        return step

    def _formula(
        self, part: Subexpression, parsed: Expression | ParseError, row_set: RowSet, side: Side, depth: int
    ) -> _Step:
        if isinstance(parsed, ParseError):
            return _failed
        return self._step(self._parts.part(parsed.root, row_set, side, part.truth_only), depth)


def _failed(row: int) -> Scalar:
    return _FAILED


class _Constant:
    def __init__(self, value: Scalar) -> None:
        self.value = value

    def __call__(self, row: int) -> Scalar:
        return self.value


class _Amount:
    """A changed attribute."""

    def __init__(self, name: str, values: Mapping[str, float]) -> None:
        self.name, self.values = name, values

    def __call__(self, row: int) -> Scalar:
        return self.values[self.name]


def _picked(vector: Vector) -> _Step:
    return _Constant(vector.at(0)) if vector.is_constant else vector.at


def _on_numbers(sign: str, left: _Step, right: _Step) -> _Step:
    if isinstance(left, _Constant) and isinstance(right, _Amount) and sign in _MIRRORED:
        return _on_numbers(_MIRRORED[sign], right, left)
    operation = _ON_NUMBERS[sign]
    if isinstance(left, _Amount) and isinstance(right, _Constant) and sign in _MIRRORED:
        name, values, bound = left.name, left.values, right.value
        if isinstance(bound, _NUMBER) and abs(bound) < _EXACT:
            return lambda row: operation(values[name], bound)

    def step(row: int) -> Scalar:
        a, b = left(row), right(row)
        if isinstance(a, _NUMBER) and isinstance(b, _NUMBER) and abs(a) < _EXACT and abs(b) < _EXACT:
            result = operation(a, b)
            if abs(result) < _EXACT:
                return result
        return _FAILED

    return step


def _junction(operands: list[_Step], decisive: bool) -> _Step:
    def step(row: int) -> Scalar:
        for operand in operands:
            value = operand(row)
            if value is decisive:
                return value
            if type(value) is not bool:
                return _FAILED
        return not decisive

    return step


def _by_group(groups: list[tuple[Group, _Step]]) -> _Step:
    """A row is in one group, or in one for each term that must hold."""

    def step(row: int) -> Scalar:
        value: Scalar = _FAILED
        for group, formula in groups:
            if (position := group.position(row)) is not None and not is_true(value := formula(position)):
                break
        return value

    return step
