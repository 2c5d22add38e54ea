"""Evaluates an expression for one job on many slots at once, by walking its syntax tree with a vector for each node.

The engine owns the order of evaluation and the reuse of results: a sub-expression is computed once for all the jobs
that agree on the attributes that it reads. Operators are in `operators`, and functions in `functions`.
"""

from collections.abc import Hashable

from negotiator.matching.columnar import operators
from negotiator.matching.columnar.columns import Column
from negotiator.matching.columnar.dependencies import Side, dependencies
from negotiator.matching.columnar.functions import Library, Operand
from negotiator.matching.columnar.problems import MAX_PROBLEMS, ProblemLog
from negotiator.matching.columnar.row_sets import Group, RowSet
from negotiator.matching.columnar.subexpressions import JobTexts, Subexpression, SubexpressionCache, plain_literal
from negotiator.matching.columnar.thresholds import key_by_place
from negotiator.matching.columnar.vectors import ALL, ERROR, NONE, UNDEFINED, Mask, Vector, both, either, simplified
from negotiator.matching.language import dialect
from negotiator.matching.language.references import CLOCK_FUNCTIONS, SCOPED_FUNCTIONS
from negotiator.matching.language.scalars import Compound, Special
from negotiator.matching.language.syntax import CURRENT_TIME, Form, Node, ParseError, is_plain_list, parse
from protocol.ad import Ad

_MAX_DEPTH = 80  # sub-expressions inside one another, an attribute counting twice: a third of Python's stack
_MAX_EVAL_STRINGS = 256
_COMPARISONS_BEFORE_SORTING = 32
_MOST_SORTED = 32  # each holds 8 bytes a row
_ALL_UNDEFINED, _ALL_ERROR, _ALL_DEFERRED = map(Vector.constant, (Special.UNDEFINED, Special.ERROR, Special.FAILED))
_TYPE_TESTS = {"isundefined": UNDEFINED, "iserror": ERROR}
_LIST_TESTS = ("member", "identicalmember", "regexpmember")
_SLOT, _JOB = Side.SLOT, Side.JOB


class Engine:
    """Rows that defeat the analysis (a circle, great depth, a whole ad as a value) come out as deferred."""

    def __init__(self, now: int, library: Library, parts: SubexpressionCache, problems: ProblemLog) -> None:
        self._library, self._parts, self._problems = library, parts, problems
        self._clock = Vector.constant(now)
        self._vectors, self._job = parts.vectors, JobTexts(Ad())
        self._open_attributes: set[tuple[Side, str]] = set()
        self._depth = self._sorted = 0
        # A result that rests on a random draw is never kept. One that rests on giving up is kept for one run only.
        self._draws = self._surrenders = 0
        self._this_run: dict[Hashable, Vector] = {}

    def run(self, expression: str, job: Ad, my: Side, row_set: RowSet, *, truth_only: bool) -> Vector:
        part = row_set.subexpressions.get((expression, my, truth_only))
        if part is None:
            parsed = parse(expression)
            if isinstance(parsed, ParseError):
                self._problems.add(expression, str(parsed))
                return _ALL_ERROR
            part = self._parts.part(parsed.root, row_set, my, truth_only)
        return self.vector(part, job)

    def vector(self, part: Subexpression, job: Ad) -> Vector:
        if part.row_set.hides_nested_ads(job):
            return _ALL_DEFERRED
        if job is not self._job.ad:
            self._job = JobTexts(job)
        self._this_run.clear()
        return self._value(part, part)

    def _value(self, part: Subexpression, reader: Subexpression) -> Vector:
        vector = plain_literal(self._job[part.name]) if part.starts_in_job else part.literal
        if vector is None:
            key = part.key(self._job) if part.job_key else part.version
            vector = self._vectors.get_if_young(key) or self._vectors.get_if_old(key) or self._compute(part, key)
        if reader.noted.get(part.serial) != len(part.reads):
            self._parts.note(reader, part.reads)
            reader.noted[part.serial] = len(part.reads)
        return vector

    def _compute(self, part: Subexpression, key: Hashable) -> Vector:
        if self._depth > _MAX_DEPTH or (self._this_run and key in self._this_run):
            self._surrenders += 1
            return self._this_run.get(key, _ALL_DEFERRED)
        draws, surrenders, version = self._draws, self._surrenders, part.version
        steps = 2 if part.reference else 1
        self._depth += steps
        if part.is_conjunction:
            vector = self._all_hold(part)
        elif part.reference:
            vector = self._reference(part)
        elif part.node.form is Form.OPERATOR:
            vector = self._operator(part)
        elif part.node.form is Form.CALL and part.node.label not in SCOPED_FUNCTIONS:
            vector = self._call(part)
        else:
            vector = self._in_context(part, ALL)
        self._depth -= steps
        if version is not part.version:
            key = part.key(self._job)
        if surrenders != self._surrenders:
            self._this_run[key] = vector
        elif draws == self._draws:
            self._vectors.put(key, vector)
            if part.is_comparison:
                self._note_comparison(part)
        return vector

    def _note_comparison(self, part: Subexpression) -> None:
        """One that job after job computes anew is worth sorting the slots' side of."""
        part.comparisons += 1
        if part.comparisons == _COMPARISONS_BEFORE_SORTING and self._sorted < _MOST_SORTED:
            self._sorted += 1
            if key := key_by_place(part, lambda operand: self._value(operand, part), self._job):
                part.job_key, part.version = key, object()

    def _all_hold(self, part: Subexpression) -> Vector:
        possible, deferred = ALL, NONE
        for operand in self._parts.terms(part):
            term = self._value(operand, part)
            if term.deferred is not NONE:
                possible, deferred = both(possible, either(term.truth, term.deferred)), either(deferred, term.deferred)
            elif term.truth is NONE:
                return Vector.of_truth(NONE)
            elif term.truth is not ALL:
                possible = term.truth if possible is ALL else possible & term.truth
        return Vector.of_truth(possible, both(possible, deferred))

    def _reference(self, part: Subexpression) -> Vector:
        name, vector, missing = part.name, _ALL_UNDEFINED, ALL
        for side in part.search_order:
            if (side, name) not in part.reads:
                self._parts.note(part, {(side, name)})
            if side == _SLOT:
                column = part.row_set.column(name)
                vector, missing = self._slot_attribute(part, column), column.missing
            elif (text := self._job[name]) is not None:
                return operators.replaced(vector, missing, plain_literal(text) or self._job_formula(part, text))
            if missing is NONE:
                break
            if name == CURRENT_TIME and not dialect.current.strict:
                return operators.replaced(vector, missing, self._clock)
        return vector

    def _job_formula(self, part: Subexpression, text: str) -> Vector:
        parsed = parse(text)
        if isinstance(parsed, ParseError):
            self._problems.add(part.name, str(parsed), job=self._job.ad)
            return _ALL_ERROR
        return self._formula(part, parsed.root, part.row_set, _JOB)

    def _slot_attribute(self, part: Subexpression, column: Column) -> Vector:
        if column.formulas is NONE:
            return column.literals
        grouping = part.row_set.grouping(part.name, column, by_term=part.truth_only)
        return grouping.assemble([self._slot_formula(part, group) for group in grouping.groups])

    def _slot_formula(self, part: Subexpression, group: Group) -> Vector:
        if not isinstance(group.parsed, ParseError):
            return self._formula(part, group.parsed.root, group.row_set, _SLOT)
        if group.template != group.example:
            return _ALL_DEFERRED  # the fault may be the template's alone
        for row in group.row_set.table_rows[:MAX_PROBLEMS].tolist():
            self._problems.add(part.name, str(group.parsed), row=row)
        return _ALL_ERROR

    def _formula(self, part: Subexpression, root: Node, row_set: RowSet, side: Side) -> Vector:
        attribute = side, part.name
        if attribute in self._open_attributes:
            self._surrenders += 1
            return _ALL_DEFERRED
        self._open_attributes.add(attribute)
        vector = self._value(self._parts.part(root, row_set, side, part.truth_only), part)
        self._open_attributes.remove(attribute)
        return vector

    def _operator(self, part: Subexpression) -> Vector:
        operator, operands = part.node.label, part.operands or self._parts.operands(part)
        if operator == "?":
            return self._conditional(part, *operands)
        left = self._value(operands[0], part)
        if operator in ("&&", "||"):
            for operand in operands[1:]:
                if simplified(operators.deciding(operator, left)) is ALL:
                    return Vector.of_truth(ALL if operator == "||" else NONE)
                left = operators.junction(operator, left, self._value(operand, part))
            return left
        if operator == "?:":
            undefined = left.where(UNDEFINED)
            return left if undefined is NONE else operators.replaced(left, undefined, self._value(operands[1], part))
        if len(operands) == 1:
            return operators.unary(operator, left) or self._applied(part, [left])
        right = self._value(operands[1], part)
        return operators.binary(operator, left, right) or self._applied(part, [left, right])

    def _conditional(
        self, part: Subexpression, test: Subexpression, if_true: Subexpression, if_false: Subexpression
    ) -> Vector:
        condition = self._value(test, part)
        if condition.truth is ALL:
            return self._value(if_true, part)
        false = simplified(operators.deciding("&&", condition))
        if false is ALL:
            return self._value(if_false, part)
        return operators.conditional(
            condition,
            _ALL_UNDEFINED if condition.truth is NONE else self._value(if_true, part),
            _ALL_UNDEFINED if false is NONE else self._value(if_false, part),
        )

    def _call(self, part: Subexpression) -> Vector:
        function, operands = part.node.label, self._parts.operands(part)
        if function == "ifthenelse" and len(operands) == 3:
            return self._conditional(part, *operands)
        if function == "time" and not operands:
            return self._clock
        if function in CLOCK_FUNCTIONS:
            return self._in_context(part, ALL)
        arguments = [self._value(operand, part) for operand in operands]
        if function in _TYPE_TESTS and len(arguments) == 1:
            return Vector.of_truth(arguments[0].where(_TYPE_TESTS[function]), arguments[0].deferred)
        if function == "eval":
            return self._eval(part, arguments[0]) if len(arguments) == 1 else _ALL_DEFERRED
        self._draws += function == "random"
        return self._applied(part, arguments)

    def _eval(self, part: Subexpression, argument: Vector) -> Vector:
        """eval() of a few distinct strings, such as strcat("slot", SlotID, "_State"), is analysed like the rest."""
        codes, values = argument.coding(part.row_set.size)
        vector = _ALL_DEFERRED
        for code, value in enumerate(values[:_MAX_EVAL_STRINGS]):
            if isinstance(value, str) and "\\" not in value and not isinstance(parsed := parse(value), ParseError):
                evaluated = self._value(self._parts.part(parsed.root, part.row_set, part.side), part)
                vector = operators.replaced(vector, simplified(codes == code), evaluated)
        return vector

    def _applied(self, part: Subexpression, vectors: list[Vector]) -> Vector:
        operands: list[Operand] = [*vectors]
        if part.node.label in _LIST_TESTS and len(vectors) > 1 and vectors[1].compound is not NONE:
            listed = self._parts.operands(part)[1]
            if vectors[0].compound is NONE and not vectors[0].is_constant:
                operands[1] = self._list_of_job(listed) or vectors[1]
            elif (
                part.node.label == "member"
                and len(vectors) == 2
                and (found := self._in_slots_lists(vectors[0], listed))
            ):
                return found
        compound = NONE
        for operand in operands:
            compound = either(compound, operand.compound) if isinstance(operand, Vector) else compound
        if compound is ALL:
            return self._in_context(part, ALL)
        vector = self._library.on_values(part.node, operands, part.row_set.size, self._job.ad)
        return vector if compound is NONE else operators.replaced(vector, compound, self._in_context(part, compound))

    def _list_of_job(self, part: Subexpression) -> Compound | None:
        """The value of a list of strings and integers that is written out, or made by split(), and reads no slot."""
        parsed = parse(self._job[part.name] or "") if part.reference else parse(part.node.text)
        if isinstance(parsed, ParseError) or not is_plain_list(parsed.root):
            return None
        found = dependencies(part.node.text, part.side, part.row_set, self._job.ad)
        if found.random or found.opaque or any(part.row_set.has(name) for name in found.slot_names):
            return None
        value = self._library.value_of(part, self._job.ad)
        items = value.value if isinstance(value, Compound) else None
        return Compound(items) if isinstance(items, list) and all(isinstance(i, str | int) for i in items) else None

    def _in_slots_lists(self, item: Vector, listed: Subexpression) -> Vector | None:
        """member() of one string in an attribute that is a list of literals, or missing, on each slot."""
        if listed.search_order != (_SLOT,) and not (listed.search_order and self._job[listed.name] is None):
            return None
        string = item.at(0) if item.is_constant else None
        return listed.row_set.column(listed.name).has_member(string) if isinstance(string, str) else None

    def _in_context(self, part: Subexpression, where: Mask) -> Vector:
        found = dependencies(part.node.text, part.side, part.row_set, self._job.ad)
        self._parts.note(part, {(_SLOT, name) for name in found.slot_names} | {(_JOB, n) for n in found.job_names})
        if found.random or found.opaque:
            return _ALL_DEFERRED
        if part.row_set.hides_nested_ads(self._job.ad):
            self._surrenders += 1
            return _ALL_DEFERRED
        return self._library.on_rows(part, self._job.ad, found, where)
