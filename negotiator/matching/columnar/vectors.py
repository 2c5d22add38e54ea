"""`Vector`: one ClassAd value for each slot, held in one numpy array for each type that occurs.

Wherever an array is expected, a numpy scalar may stand for the same value on every row. That holds for masks too.
"""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from enum import IntEnum
from itertools import count
from typing import Any, NamedTuple, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from negotiator.matching.language.scalars import Compound, Scalar, Special

Rows: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = Any  # a boolean array, ALL or NONE
Data: TypeAlias = Any  # an array or a scalar of the kind's type

ALL: Mask = np.True_
NONE: Mask = np.False_

_Item = TypeVar("_Item", bound=Hashable)
_OVERHEAD_BYTES = 600
_UPPER_CASE = re.compile("[A-Z]+")


class Kind(IntEnum):
    UNDEFINED = 0
    ERROR = 1
    BOOLEAN = 2
    INTEGER = 3
    REAL = 4
    STRING = 5
    COMPOUND = 6  # the library must evaluate whatever operates on it
    DEFERRED = 7  # the library must evaluate the whole expression, from the top, for this row


# Reaching a member through its enum is slow, and these are used on every operation.
UNDEFINED, ERROR, BOOLEAN, INTEGER, REAL, STRING, COMPOUND, DEFERRED = Kind
NUMERIC = (BOOLEAN, INTEGER, REAL)
_DTYPES: dict[Kind, Any] = {BOOLEAN: np.bool_, INTEGER: np.int64, REAL: np.float64, STRING: object}
_KIND_OF_TYPE = {bool: BOOLEAN, int: INTEGER, float: REAL, str: STRING, Compound: COMPOUND}
_KIND_OF_SPECIAL = {Special.UNDEFINED: UNDEFINED, Special.ERROR: ERROR, Special.FAILED: DEFERRED}
_PLACEHOLDERS: dict[Kind, Scalar] = {kind: special for special, kind in _KIND_OF_SPECIAL.items()}
_PLACEHOLDERS[COMPOUND] = Compound()


def both(a: Mask, b: Mask) -> Mask:
    if a is ALL or b is NONE:
        return b
    return a if b is ALL or a is NONE else a & b


def either(a: Mask, b: Mask) -> Mask:
    if a is NONE or b is ALL:
        return b
    return a if b is NONE or a is ALL else a | b


def simplified(mask: Mask) -> Mask:
    """ALL or NONE in place of an array that says the same."""
    if mask is ALL or mask is NONE or not mask.size:
        return mask
    # argmin and argmax stop at the first exception, and most masks have an early one.
    if mask.argmin():
        return mask
    return ALL if mask[0] else mask if mask.argmax() else NONE


def factorize(items: Sequence[_Item]) -> tuple[Rows, list[_Item]]:
    """A code for each item, and the distinct items that the codes stand for."""
    code_of = defaultdict[_Item, int](count().__next__)
    return np.fromiter(map(code_of.__getitem__, items), np.intp, len(items)), list(code_of)


def distinct_rows(codings: Iterable[Rows], size: int) -> tuple[Rows, Rows]:
    """One row for each combination of codes, and for every row the number of its combination."""
    examples, combined = np.zeros(min(size, 1), np.intp), np.zeros(size, np.intp)
    for codes in codings:
        _, examples, combined = np.unique(codes * len(examples) + combined, return_index=True, return_inverse=True)
    return examples, combined


def fold_case(string: str) -> str:
    """ClassAds ignore the case of ASCII letters only."""
    return string.lower() if string.isascii() else _UPPER_CASE.sub(lambda found: found[0].lower(), string)


def _kind_of(scalar: Scalar) -> Kind:
    return _KIND_OF_SPECIAL[scalar] if isinstance(scalar, Special) else _KIND_OF_TYPE[type(scalar)]


class Part(NamedTuple):
    kind: Kind
    where: Mask
    data: Data = None  # meaningless outside `where`


class Vector:
    """Parts of different kinds that together cover every row once."""

    __slots__ = ("_coding", "_string_indexes", "compound", "deferred", "nbytes", "parts", "truth")

    def __init__(self, *parts: Part) -> None:
        self.parts = parts
        self.truth = self.compound = self.deferred = NONE  # truth: where it is true, or a number other than zero
        self.nbytes = _OVERHEAD_BYTES
        for kind, where, data in parts:
            self.nbytes += where.nbytes if data is None else where.nbytes + data.nbytes
            if kind in NUMERIC:
                self.truth = either(self.truth, both(where, data if kind is BOOLEAN else data != 0))
            elif kind is COMPOUND:
                self.compound = where
            elif kind is DEFERRED:
                self.deferred = where
        self.truth = simplified(self.truth)
        self._coding: tuple[Rows, list[Scalar]] | None = None
        self._string_indexes: dict[bool, tuple[Rows, dict[str, int]]] = {}

    @classmethod
    def constant(cls, scalar: Scalar) -> Self:
        kind = _kind_of(scalar)
        if kind is STRING:
            return cls(Part(kind, ALL, np.array(scalar, object)))
        return cls(Part(kind, ALL, _DTYPES[kind](scalar) if kind in _DTYPES else None))

    @classmethod
    def merged(cls, parts: Iterable[Part]) -> Self:
        """From disjoint parts, which may be empty or of the same kind."""
        by_kind: dict[Kind, Part] = {}
        for kind, where, data in parts:
            where = simplified(where)
            if where is NONE:
                continue
            if earlier := by_kind.get(kind):
                data = None if data is None else np.where(where, data, earlier.data)
                where = simplified(either(where, earlier.where))
            by_kind[kind] = Part(kind, where, data)
        return cls(*by_kind.values())

    @staticmethod
    def of_truth(true: Mask, deferred: Mask = NONE) -> "Vector":
        if deferred is NONE:
            return _TRUE if true is ALL else _FALSE if true is NONE else Vector(Part(BOOLEAN, ALL, true))
        return Vector.merged([Part(BOOLEAN, ~deferred, true), Part(DEFERRED, deferred)])

    @property
    def is_constant(self) -> bool:
        return len(self.parts) == 1 and (self.parts[0].data is None or self.parts[0].data.ndim == 0)

    def where(self, *kinds: Kind) -> Mask:
        mask = NONE
        for part in self.parts:
            if part.kind in kinds:
                mask = either(mask, part.where)
        return mask

    def restricted(self, mask: Mask) -> list[Part]:
        return [Part(kind, both(where, mask), data) for kind, where, data in self.parts]

    def numbers(self, size: int, rows: Rows | None) -> NDArray[np.float64]:
        numbers = np.full(size if rows is None else len(rows), np.nan)
        for kind, where, data in self.parts:
            if kind in NUMERIC:
                if rows is not None:
                    where, data = where[rows] if where.ndim else where, data[rows] if data.ndim else data
                np.copyto(numbers, data, where=True if where is ALL else where)
        return numbers

    def coding(self, size: int) -> tuple[Rows, list[Scalar]]:
        """A code for each row, and the distinct values. Compound and deferred rows get placeholders."""
        if self._coding is None or len(self._coding[0]) != size:
            codes = np.empty(size, np.intp)
            values: list[Scalar] = []
            for part in self.parts:
                rows = slice(None) if part.where is ALL else part.where
                part_codes, distinct = _coding(part, rows)
                codes[rows] = part_codes + len(values)
                values += distinct
            self._coding = codes, values
        return self._coding

    def at(self, row: int) -> Scalar:
        """A compound or deferred row gives a placeholder."""
        for kind, where, data in self.parts:
            if where is ALL or where[row]:
                value: Scalar = _PLACEHOLDERS[kind] if data is None else data.item(row if data.ndim else 0)
                return value
        raise IndexError(row)

    def equals_string(self, data: Data, string: str, *, exact: bool) -> Mask:
        """Where `data`, this vector's strings, equal `string`."""
        if exact not in self._string_indexes:
            codes, distinct = factorize(data.tolist())
            keys = distinct if exact else [fold_case(item or "") for item in distinct]
            key_codes, distinct_keys = factorize(keys)
            self._string_indexes[exact] = key_codes[codes], {key: code for code, key in enumerate(distinct_keys)}
        codes, code_of = self._string_indexes[exact]
        code = code_of.get(string if exact else fold_case(string))
        return NONE if code is None else codes == code


_TRUE, _FALSE = Vector.constant(True), Vector.constant(False)


def _coding(part: Part, rows: Mask) -> tuple[Any, list[Scalar]]:
    if part.data is None:
        return 0, [_PLACEHOLDERS[part.kind]]
    if part.data.ndim == 0:
        return 0, [part.data.item()]
    data = part.data[rows]
    if part.kind is STRING:
        return factorize(data.tolist())
    # By bit pattern, so that -0.0 stays apart from 0.0.
    distinct, codes = np.unique(data.view(np.int64) if part.kind is REAL else data, return_inverse=True)
    return codes, distinct.view(data.dtype).tolist()


class Cells:
    """Values that can be written row by row, and then read as a vector."""

    def __init__(self, size: int) -> None:
        self._kinds = np.zeros(size, np.int8)
        self._data: dict[Kind, Data] = {UNDEFINED: None}

    @classmethod
    def of(cls, scalars: Sequence[Scalar]) -> Self:
        cells = cls(len(scalars))
        kinds = [_KIND_OF_TYPE.get(type(scalar)) or _kind_of(scalar) for scalar in scalars]
        cells._kinds[:] = kinds
        for kind in set(kinds):
            if (data := cells._array(kind)) is not None:
                data[cells._kinds == int(kind)] = [s for s, k in zip(scalars, kinds, strict=True) if k is kind]
        return cells

    def take(self, rows: Rows) -> Self:
        taken = type(self)(0)
        taken._kinds = self._kinds[rows]
        taken._data = {kind: None if data is None else data[rows] for kind, data in self._data.items()}
        return taken

    def copy(self) -> Self:
        copied = type(self)(0)
        copied._kinds = self._kinds.copy()
        copied._data = {kind: None if data is None else data.copy() for kind, data in self._data.items()}
        return copied

    def put(self, rows: Rows, vector: Vector) -> None:
        """Writes `vector`, which has one value for each of `rows`."""
        for kind, where, data in vector.parts:
            self._kinds[rows if where is ALL else rows[where]] = int(kind)
            if (array := self._array(kind)) is not None:
                array[rows] = data

    def vector(self) -> Vector:
        return Vector.merged(Part(kind, self._kinds == int(kind), data) for kind, data in sorted(self._data.items()))

    def _array(self, kind: Kind) -> Data:
        if kind not in self._data:
            self._data[kind] = np.zeros(len(self._kinds), _DTYPES[kind]) if kind in _DTYPES else None
        return self._data[kind]
