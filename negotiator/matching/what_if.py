"""One row of a result, as if a few of the slot's attributes were different: a partitionable slot cut down.

What does not read a changed attribute is picked from the remembered vectors. What does is nearly always a sum or a
comparison of plain numbers; for anything else the answer is FAILED, and the caller asks the library.
"""

import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from negotiator.matching.engine import Engine
from negotiator.matching.reach import Side
from negotiator.matching.scalars import Scalar, Special, is_true, literal_value
from negotiator.matching.sites import Memo, Site
from negotiator.matching.syntax import Form, ParseError, parse
from negotiator.matching.vectors import Vector
from protocol.ad import Ad

_FAILED, _SLOT, _JOB, _OPERATOR = Special.FAILED, Side.SLOT, Side.JOB, Form.OPERATOR
_NUMBER = (int, float)
_MOST_FORMULAS = 20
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


class WhatIf:
    """For one job, and changes to the attributes with these lower-case `names`. Stale once the table is assigned to."""

    def __init__(self, engine: Engine, memo: Memo, job: Ad, names: Iterable[str]) -> None:
        self._engine, self._memo, self._job = engine, memo, job
        self._changed = {(_SLOT, name) for name in names}
        self._unaffected: dict[Site, Vector | Scalar | None] = {}
        self._changes: dict[str, Scalar | None] = {}
        self._formulas = 0

    def value(self, site: Site, row: int, changes: Mapping[str, str]) -> Scalar:
        self._changes = {name: literal_value(text) for name, text in changes.items()}
        self._formulas = 0
        return self._value(site, row)

    def _value(self, site: Site, row: int) -> Scalar:
        try:
            known = self._unaffected[site]
        except KeyError:
            known = self._unaffected[site] = self._if_unaffected(site)
        if known is not None:
            return known.at(row) if isinstance(known, Vector) else known
        if site.reference:
            return self._reference(site, row)
        if site.node.form is not _OPERATOR:
            return _FAILED
        sign, operands = site.node.label, site.operands or self._memo.operands(site)
        if sign in ("&&", "||"):
            return self._junction(operands, row, decisive=sign == "||", truth_only=site.is_conjunction)
        if len(operands) == 2 and sign in _ON_NUMBERS:
            a, b = self._value(operands[0], row), self._value(operands[1], row)
            if isinstance(a, _NUMBER) and isinstance(b, _NUMBER):
                result = _ON_NUMBERS[sign](a, b)
                if abs(a) < _EXACT and abs(b) < _EXACT and abs(result) < _EXACT:
                    return result
        return _FAILED

    def _if_unaffected(self, site: Site) -> Vector | Scalar | None:
        if not self._changed.isdisjoint(site.reads):
            return None
        vector = self._engine.vector(site, self._job)
        if not self._changed.isdisjoint(site.reads):  # evaluating it has shown that it reads more
            return None
        return vector.at(0) if vector.is_constant else vector

    def _junction(self, operands: list[Site], row: int, *, decisive: bool, truth_only: bool) -> Scalar:
        for operand in operands:
            value = self._value(operand, row)
            if value is decisive:
                return value
            if type(value) is not bool:
                if value is _FAILED or not truth_only:
                    return _FAILED
                if not is_true(value):
                    return False
        return not decisive

    def _reference(self, site: Site, row: int) -> Scalar:
        name = site.name
        for side in site.search_order:
            if side != _SLOT:
                text = self._job.text(name)
            elif name in self._changes:
                return _FAILED if (changed := self._changes[name]) is None else changed
            else:
                text = site.frame.column(name).texts[row]
            if text is None:
                continue
            if (value := literal_value(text)) is not None:
                return value
            self._formulas += 1
            if self._formulas > _MOST_FORMULAS:
                return _FAILED
            return self._slot_formula(site, row) if side == _SLOT else self._job_formula(site, text, row)
        return _FAILED

    def _job_formula(self, site: Site, text: str, row: int) -> Scalar:
        parsed = parse(text)
        if isinstance(parsed, ParseError):
            return _FAILED
        return self._value(self._memo.site(parsed.root, site.frame, _JOB, site.truth_only), row)

    def _slot_formula(self, site: Site, row: int) -> Scalar:
        """The row is in one group, or in one for each term that must hold."""
        value: Scalar = _FAILED
        for group in site.frame.grouping(site.name, site.frame.column(site.name), by_term=site.truth_only).groups:
            if (position := group.position(row)) is not None:
                if isinstance(group.parsed, ParseError):
                    return _FAILED
                value = self._value(self._memo.site(group.parsed.root, group.frame, _SLOT, site.truth_only), position)
                if not is_true(value):
                    break
        return value
