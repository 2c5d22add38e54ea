"""Comparisons, arithmetic and three-valued logic on vectors. Property tests hold them equal to the library's."""

from collections.abc import Iterator

import numpy as np

from negotiator.matching.vectors import ALL, NONE, NUMERIC, Data, Kind, Mask, Part, Vector, both, either, fold_case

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
_INT64 = np.iinfo(np.int64)


class NotPlainError(Exception):
    """This operation on these types is left to the library."""


def unary(operator: str, operand: Vector) -> Vector:
    if operator == "!":
        return _logical(_falsity(operand), operand.truth, operand.where(Kind.UNDEFINED), operand.deferred)
    if operator != "-" or operand.where(Kind.BOOLEAN, Kind.STRING) is not NONE:
        raise NotPlainError
    return Vector(
        *(Part(kind, where, data if data is None else np.negative(data)) for kind, where, data in operand.parts)
    )


def binary(operator: str, left: Vector, right: Vector) -> Vector:
    """Rows where an operand is compound come out as compound: the caller must ask the library about those."""
    if operator not in _COMPARISONS and operator not in _ARITHMETIC and operator not in _IDENTITY:
        raise NotPlainError
    parts: list[Part] = []
    for a in left.parts:
        for b in right.parts:
            where, higher = both(a.where, b.where), max(a.kind, b.kind)
            if higher >= Kind.COMPOUND:
                parts.append(Part(higher, where))
            elif a.kind is b.kind is Kind.STRING and operator not in _ARITHMETIC:
                parts.append(Part(Kind.BOOLEAN, where, _compare_strings(operator, left, a.data, right, b.data)))
            elif operator in _IDENTITY:
                same = NONE if a.kind is not b.kind else ALL if a.data is None else np.equal(a.data, b.data)
                parts.append(Part(Kind.BOOLEAN, where, same if operator == "=?=" else ~same))
            elif a.kind not in NUMERIC or b.kind not in NUMERIC:
                is_undefined = Kind.UNDEFINED in (a.kind, b.kind) and Kind.ERROR not in (a.kind, b.kind)
                parts.append(Part(Kind.UNDEFINED if is_undefined else Kind.ERROR, where))
            elif operator in _COMPARISONS:
                parts.append(Part(Kind.BOOLEAN, where, _COMPARISONS[operator](a.data, b.data)))
            else:
                with np.errstate(all="ignore"):
                    calculate = _real_arithmetic if higher is Kind.REAL else _integer_arithmetic
                    parts.extend(calculate(operator, where, a.data, b.data))
    return Vector(*parts) if len(parts) == 1 else Vector.merged(parts)


def junction(operator: str, left: Vector, right: Vector) -> Vector:
    """`left && right` or `left || right`."""
    left_decides, left_passes = deciding(operator, left), deciding("||" if operator == "&&" else "&&", left)
    right_decides, right_passes = deciding(operator, right), deciding("||" if operator == "&&" else "&&", right)
    left_undefined = left.where(Kind.UNDEFINED)
    still_open = either(left_passes, left_undefined)
    decided = either(left_decides, both(still_open, right_decides))
    passed = both(left_passes, right_passes)
    undefined = either(both(still_open, right.where(Kind.UNDEFINED)), both(left_undefined, right_passes))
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
            Part(Kind.UNDEFINED, condition.where(Kind.UNDEFINED)),
            Part(Kind.ERROR, condition.where(Kind.ERROR, Kind.STRING, Kind.COMPOUND)),
            Part(Kind.DEFERRED, condition.deferred),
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
            Part(Kind.BOOLEAN, known, true),
            Part(Kind.UNDEFINED, undefined),
            Part(Kind.DEFERRED, deferred),
            Part(Kind.ERROR, ~either(known, either(undefined, deferred))),
        ]
    )


def _compare_strings(operator: str, left: Vector, a: Data, right: Vector, b: Data) -> Mask:
    if operator not in ("==", "!=", *_IDENTITY) or (a.ndim and b.ndim):
        raise NotPlainError
    exact = operator in _IDENTITY
    if a.ndim:
        equal = left.equals_string(a, b.item(), exact=exact)
    elif b.ndim:
        equal = right.equals_string(b, a.item(), exact=exact)
    else:
        equal = np.bool_(a.item() == b.item() if exact else fold_case(a.item()) == fold_case(b.item()))
    return equal if operator in ("==", "=?=") else ~equal


def _integer_arithmetic(operator: str, where: Mask, a: Data, b: Data) -> Iterator[Part]:
    if operator not in "/%":
        yield Part(Kind.INTEGER, where, _ARITHMETIC[operator](a, b, dtype=np.int64))
        return
    result = np.fmod(a, b, dtype=np.int64)  # has the sign of the dividend, as in C
    if operator == "/":
        result = np.where((a == _INT64.min) & (b == -1), _INT64.max, np.floor_divide(a - result, b))[()]
    yield Part(Kind.INTEGER, both(where, b != 0), result)
    yield Part(Kind.ERROR, both(where, b == 0))


def _real_arithmetic(operator: str, where: Mask, a: Data, b: Data) -> Iterator[Part]:
    result = _ARITHMETIC[operator](a, b, dtype=np.float64)
    error = ALL if operator == "%" else result == np.inf  # the library lets -inf and NaN through
    yield Part(Kind.REAL, both(where, ~error), result)
    yield Part(Kind.ERROR, both(where, error))
