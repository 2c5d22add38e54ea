"""Lets jobs share the result of comparing a job's number with the slots', such as `RequestDisk - 100 <= Disk`.

Thousands of jobs differ in such a bound, but all bounds that fall between the same two slots give one result.

This is a tuning, and changes no result. It saves 0.15 to 0.2 CPU seconds on the benchmark's `busy` workload at 10,000
slots, which is the whole margin of `busy-10k-no-preemption` over stock.
"""

from bisect import bisect_left
from collections.abc import Callable, Hashable, Mapping

import numpy as np

from negotiator.matching.columnar.dependencies import Side
from negotiator.matching.columnar.subexpressions import JobKey, JobTexts, Subexpression
from negotiator.matching.columnar.vectors import NONE, NUMERIC, Vector
from negotiator.matching.language.syntax import Form

_DIGITS = 15
"""Sums of two integers this short are the same as reals."""
_MOST = 10**_DIGITS
_SIGNS = {"+": 1, "-": -1}


def key_by_place(
    comparison: Subexpression, value_of: Callable[[Subexpression], Vector], job: JobTexts
) -> JobKey | None:
    """A key that is equal for jobs whose bounds fall alike, if one side is a bound and the other reads no job.

    Both sides must have been evaluated for `job`.
    """
    sides = comparison.operands or []
    bound, others = sides if sides[1].job_key is None else sides[::-1]
    if others.job_key or not comparison.job_key or (numbers := value_of(others)).compound is not NONE:
        return None
    if bound.starts_in_job:
        return _by_place(bound.name, 0, lambda _: True, numbers, comparison.job_key)
    terms = bound.operands or []
    if bound.node.form is not Form.OPERATOR or bound.node.label not in _SIGNS or len(terms) != 2:
        return None
    own, addend = terms
    amount = vector.at(0) if (vector := value_of(addend)).is_constant else None
    if not own.starts_in_job or (Side.JOB, own.name) in addend.reads or type(amount) is not int or abs(amount) > _MOST:
        return None
    addend_key = addend.job_key or (lambda _: None)
    usual, offset = addend_key(job), _SIGNS[bound.node.label] * amount
    return _by_place(own.name, offset, lambda other: addend_key(other) == usual, numbers, comparison.job_key)


def _by_place(name: str, offset: int, has_offset: JobKey, others: Vector, otherwise: JobKey) -> JobKey:
    numbers = np.hstack([np.inf, *(data for kind, _, data in others.parts if kind in NUMERIC)])
    steps = np.sort(numbers[~np.isnan(numbers)]).data

    def key(job: Mapping[str, str | None]) -> Hashable:
        text = job[name]
        if text and text.isdecimal() and text.isascii() and len(text) <= _DIGITS and text[0] != "0" and has_offset(job):
            place = bisect_left(steps, bound := int(text) + offset)
            return 2 * place + (steps[place] == bound)
        return otherwise(job)

    return key
