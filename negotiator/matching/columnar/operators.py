"""The ClassAd operators on vectors: comparisons, arithmetic, and logic with `undefined` and `error`.

Property tests hold each operator equal to the library's. A case that is left out here goes to the library.
"""

import numpy as np

from negotiator.matching.columnar.vectors import (
    ALL,
    BOOLEAN,
    COMPOUND,
    DEFERRED,
    ERROR,
    INTEGER,
    NONE,
    NUMERIC,
    REAL,
    STRING,
    UNDEFINED,
    Data,
    Mask,
    Part,
    Vector,
    both,
    either,
    fold_case,
    simplified,
)

_COMPARISONS = {
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
}
_ARITHMETIC = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "%": np.fmod}
_IDENTITY = ("=?=", "=!=")
_EQUALITY = ("==", "!=", *_IDENTITY)
_PLAIN = {*_COMPARISONS, *_ARITHMETIC, *_IDENTITY}
_INT64 = np.iinfo(np.int64)


def unary(operator: str, operand: Vector) -> Vector | None:
    """None if this operation on these types is left to the library."""
    if operator == "!":
        return _logical(_falsity(operand), operand.truth, operand.where(UNDEFINED), operand.deferred)
    if operator != "-" or operand.where(BOOLEAN, STRING, COMPOUND) is not NONE:
        return None
    return Vector(
        *(Part(kind, where, None if data is None else np.negative(data)) for kind, where, data in operand.parts)
    )


def binary(operator: str, left: Vector, right: Vector) -> Vector | None:
    """None if this operation on these types is left to the library."""
    if operator not in _PLAIN or left.compound is not NONE or right.compound is not NONE:
        return None
    parts: list[Part] = []
    for a in left.parts:
        for b in right.parts:
            where = both(a.where, b.where)
            if a.kind in NUMERIC and b.kind in NUMERIC and operator not in _IDENTITY:
                parts += _on_numbers(operator, where, a, b)
            elif a.kind is b.kind is STRING and operator not in _ARITHMETIC:
                if operator not in _EQUALITY or (a.data.ndim and b.data.ndim):
                    return None
                parts.append(Part(BOOLEAN, where, _compare_strings(operator, left, a.data, right, b.data)))
            else:
                parts.append(_on_others(operator, where, a, b))
    if len(parts) > 1:
        return Vector.merged(parts)
    return Vector.of_truth(simplified(parts[0].data)) if parts[0].kind is BOOLEAN else Vector(*parts)


def junction(operator: str, left: Vector, right: Vector) -> Vector:
    """`left && right` or `left || right`."""
    left_decides, left_passes = deciding(operator, left), deciding("||" if operator == "&&" else "&&", left)
    right_decides, right_passes = deciding(operator, right), deciding("||" if operator == "&&" else "&&", right)
    left_undefined = left.where(UNDEFINED)
    still_open = either(left_passes, left_undefined)
    decided = either(left_decides, both(still_open, right_decides))
    passed = both(left_passes, right_passes)
    undefined = either(both(still_open, right.where(UNDEFINED)), both(left_undefined, right_passes))
    deferred = NONE if right.deferred is NONE else both(~left_decides, right.deferred)
    true, false = (passed, decided) if operator == "&&" else (decided, passed)
    return _logical(true, false, undefined, either(left.deferred, deferred))


def deciding(operator: str, operand: Vector) -> Mask:
    """Where `operand` alone decides the result of && or ||."""
    return operand.truth if operator == "||" else _falsity(operand)


def conditional(condition: Vector, if_true: Vector, if_false: Vector) -> Vector:
    return Vector.merged(
        [
            *if_true.restricted(condition.truth),
            *if_false.restricted(_falsity(condition)),
            Part(UNDEFINED, condition.where(UNDEFINED)),
            Part(ERROR, condition.where(ERROR, STRING, COMPOUND)),
            Part(DEFERRED, condition.deferred),
        ]
    )


def replaced(vector: Vector, where: Mask, replacement: Vector) -> Vector:
    if where is ALL:
        return replacement
    return Vector.merged([*vector.restricted(~where), *replacement.restricted(where)])


def _falsity(vector: Vector) -> Mask:
    return both(vector.where(*NUMERIC), ~vector.truth)


def _logical(true: Mask, false: Mask, undefined: Mask, deferred: Mask) -> Vector:
    """Error wherever none of these holds."""
    known = either(true, false)
    return Vector.merged(
        [
            Part(BOOLEAN, known, true),
            Part(UNDEFINED, undefined),
            Part(DEFERRED, deferred),
            Part(ERROR, ~either(known, either(undefined, deferred))),
        ]
    )


def _compare_strings(operator: str, left: Vector, a: Data, right: Vector, b: Data) -> Mask:
    exact = operator in _IDENTITY
    if a.ndim:
        equal = left.equals_string(a, b.item(), exact=exact)
    elif b.ndim:
        equal = right.equals_string(b, a.item(), exact=exact)
    else:
        equal = np.bool_(a.item() == b.item() if exact else fold_case(a.item()) == fold_case(b.item()))
    return equal if operator in ("==", "=?=") else ~equal


def _on_numbers(operator: str, where: Mask, a: Part, b: Part) -> list[Part]:
    if compare := _COMPARISONS.get(operator):
        return [Part(BOOLEAN, where, compare(a.data, b.data))]
    kind = REAL if REAL in (a.kind, b.kind) else INTEGER
    if kind is INTEGER and operator in "+-*":
        left = a.data if a.kind is INTEGER else a.data.astype(np.int64)
        return [Part(INTEGER, where, _ARITHMETIC[operator](left, b.data))]
    with np.errstate(all="ignore"):
        if kind is INTEGER:
            result, error = _integer_division(operator, a.data, b.data), b.data == 0
        else:
            result = _ARITHMETIC[operator](a.data, b.data, dtype=np.float64)
            error = ALL if operator == "%" else result == np.inf  # the library lets -inf and NaN through
    if (error := simplified(error)) is NONE:
        return [Part(kind, where, result)]
    return [Part(kind, both(where, ~error), result), Part(ERROR, both(where, error))]


def _integer_division(operator: str, a: Data, b: Data) -> Data:
    remainder = np.fmod(a, b, dtype=np.int64)  # has the sign of the dividend, as in C
    if operator == "%":
        return remainder
    return np.where((a == _INT64.min) & (b == -1), _INT64.max, np.floor_divide(a - remainder, b))[()]


def _on_others(operator: str, where: Mask, a: Part, b: Part) -> Part:
    kinds = a.kind, b.kind
    if DEFERRED in kinds:
        return Part(DEFERRED, where)
    if operator in _IDENTITY:
        same = NONE if a.kind is not b.kind else ALL if a.data is None else np.equal(a.data, b.data)
        return Part(BOOLEAN, where, same if operator == "=?=" else ~same)
    return Part(UNDEFINED if UNDEFINED in kinds and ERROR not in kinds else ERROR, where)
