"""Evaluates an expression for one job on every row of a frame, reusing each sub-expression's earlier results."""

from collections.abc import Hashable

from negotiator.matching.columnar import operators
from negotiator.matching.columnar.columns import Column
from negotiator.matching.columnar.dependencies import Side, reach
from negotiator.matching.columnar.functions import Library
from negotiator.matching.columnar.problems import MAX_PROBLEMS, ProblemLog
from negotiator.matching.columnar.row_sets import Frame, Group
from negotiator.matching.columnar.subexpressions import JobTexts, Memo, Site, plain_literal
from negotiator.matching.columnar.thresholds import key_by_place
from negotiator.matching.columnar.vectors import ALL, ERROR, NONE, UNDEFINED, Mask, Vector, both, either, simplified
from negotiator.matching.language.references import CLOCK_FUNCTIONS, SCOPED_FUNCTIONS
from negotiator.matching.language.scalars import Special
from negotiator.matching.language.syntax import CURRENT_TIME, Form, Node, ParseError, parse
from protocol.ad import Ad

_MAX_DEPTH = 80  # sub-expressions inside one another, an attribute counting twice: a third of Python's stack
_MAX_EVAL_STRINGS = 256
_COMPARISONS_BEFORE_SORTING = 32
_MOST_SORTED = 32  # each holds 8 bytes a row
_ALL_UNDEFINED, _ALL_ERROR, _ALL_DEFERRED = map(Vector.constant, (Special.UNDEFINED, Special.ERROR, Special.FAILED))
_TYPE_TESTS = {"isundefined": UNDEFINED, "iserror": ERROR}
_SLOT, _JOB = Side.SLOT, Side.JOB


class Engine:
    """Rows that defeat the analysis (a circle, great depth, a whole ad as a value) come out as deferred."""

    def __init__(self, now: int, library: Library, memo: Memo, problems: ProblemLog) -> None:
        self._library, self._memo, self._problems = library, memo, problems
        self._clock = Vector.constant(now)
        self._vectors, self._job = memo.vectors, JobTexts(Ad())
        self._open_attributes: set[tuple[Side, str]] = set()
        self._depth = self._sorted = 0
        # A result that rests on a random draw is never kept. One that rests on giving up is kept for one run only.
        self._draws = self._surrenders = 0
        self._this_run: dict[Hashable, Vector] = {}

    def run(self, expression: str, job: Ad, my: Side, frame: Frame, *, truth_only: bool) -> Vector:
        site = frame.sites.get((expression, my, truth_only))
        if site is None:
            parsed = parse(expression)
            if isinstance(parsed, ParseError):
                self._problems.add(expression, str(parsed))
                return _ALL_ERROR
            site = self._memo.site(parsed.root, frame, my, truth_only)
        return self.vector(site, job)

    def vector(self, site: Site, job: Ad) -> Vector:
        if job is not self._job.ad:
            self._job = JobTexts(job)
        self._this_run.clear()
        return self._value(site, site)

    def _value(self, site: Site, reader: Site) -> Vector:
        vector = plain_literal(self._job[site.name]) if site.starts_in_job else site.literal
        if vector is None:
            key = site.key(self._job) if site.job_key else site.version
            vector = self._vectors.get_if_young(key) or self._vectors.get_if_old(key) or self._compute(site, key)
        if reader.noted.get(site.serial) != len(site.reads):
            self._memo.note(reader, site.reads)
            reader.noted[site.serial] = len(site.reads)
        return vector

    def _compute(self, site: Site, key: Hashable) -> Vector:
        if self._depth > _MAX_DEPTH or (self._this_run and key in self._this_run):
            self._surrenders += 1
            return self._this_run.get(key, _ALL_DEFERRED)
        draws, surrenders, version = self._draws, self._surrenders, site.version
        steps = 2 if site.reference else 1
        self._depth += steps
        if site.is_conjunction:
            vector = self._all_hold(site)
        elif site.reference:
            vector = self._reference(site)
        elif site.node.form is Form.OPERATOR:
            vector = self._operator(site)
        elif site.node.form is Form.CALL and site.node.label not in SCOPED_FUNCTIONS:
            vector = self._call(site)
        else:
            vector = self._in_context(site, ALL)
        self._depth -= steps
        if version is not site.version:
            key = site.key(self._job)
        if surrenders != self._surrenders:
            self._this_run[key] = vector
        elif draws == self._draws:
            self._vectors.put(key, vector)
            if site.is_comparison:
                self._note_comparison(site)
        return vector

    def _note_comparison(self, site: Site) -> None:
        """One that job after job computes anew is worth sorting the slots' side of."""
        site.comparisons += 1
        if site.comparisons == _COMPARISONS_BEFORE_SORTING and self._sorted < _MOST_SORTED:
            self._sorted += 1
            if key := key_by_place(site, lambda operand: self._value(operand, site), self._job):
                site.job_key, site.version = key, object()

    def _all_hold(self, site: Site) -> Vector:
        possible, deferred = ALL, NONE
        for operand in self._memo.terms(site):
            term = self._value(operand, site)
            if term.deferred is not NONE:
                possible, deferred = both(possible, either(term.truth, term.deferred)), either(deferred, term.deferred)
            elif term.truth is NONE:
                return Vector.of_truth(NONE)
            elif term.truth is not ALL:
                possible = term.truth if possible is ALL else possible & term.truth
        return Vector.of_truth(possible, both(possible, deferred))

    def _reference(self, site: Site) -> Vector:
        name, vector, missing = site.name, _ALL_UNDEFINED, ALL
        for side in site.search_order:
            if (side, name) not in site.reads:
                self._memo.note(site, {(side, name)})
            if side == _SLOT:
                column = site.frame.column(name)
                vector, missing = self._slot_attribute(site, column), column.missing
            elif (text := self._job[name]) is not None:
                return operators.replaced(vector, missing, plain_literal(text) or self._job_formula(site, text))
            if missing is NONE:
                break
            if name == CURRENT_TIME:
                return operators.replaced(vector, missing, self._clock)
        return vector

    def _job_formula(self, site: Site, text: str) -> Vector:
        parsed = parse(text)
        if isinstance(parsed, ParseError):
            self._problems.add(site.name, str(parsed), job=self._job.ad)
            return _ALL_ERROR
        return self._formula(site, parsed.root, site.frame, _JOB)

    def _slot_attribute(self, site: Site, column: Column) -> Vector:
        if column.formulas is NONE:
            return column.literals
        grouping = site.frame.grouping(site.name, column, by_term=site.truth_only)
        return grouping.assemble([self._slot_formula(site, group) for group in grouping.groups])

    def _slot_formula(self, site: Site, group: Group) -> Vector:
        if not isinstance(group.parsed, ParseError):
            return self._formula(site, group.parsed.root, group.frame, _SLOT)
        if group.template != group.example:
            return _ALL_DEFERRED  # the fault may be the template's alone
        for row in group.frame.table_rows[:MAX_PROBLEMS].tolist():
            self._problems.add(site.name, str(group.parsed), row=row)
        return _ALL_ERROR

    def _formula(self, site: Site, root: Node, frame: Frame, side: Side) -> Vector:
        attribute = side, site.name
        if attribute in self._open_attributes:
            self._surrenders += 1
            return _ALL_DEFERRED
        self._open_attributes.add(attribute)
        vector = self._value(self._memo.site(root, frame, side, site.truth_only), site)
        self._open_attributes.remove(attribute)
        return vector

    def _operator(self, site: Site) -> Vector:
        operator, operands = site.node.label, site.operands or self._memo.operands(site)
        if operator == "?":
            return self._conditional(site, *operands)
        left = self._value(operands[0], site)
        if operator in ("&&", "||"):
            for operand in operands[1:]:
                if simplified(operators.deciding(operator, left)) is ALL:
                    return Vector.of_truth(ALL if operator == "||" else NONE)
                left = operators.junction(operator, left, self._value(operand, site))
            return left
        if operator == "?:":
            undefined = left.where(UNDEFINED)
            return left if undefined is NONE else operators.replaced(left, undefined, self._value(operands[1], site))
        if len(operands) == 1:
            return operators.unary(operator, left) or self._applied(site, [left])
        right = self._value(operands[1], site)
        return operators.binary(operator, left, right) or self._applied(site, [left, right])

    def _conditional(self, site: Site, test: Site, if_true: Site, if_false: Site) -> Vector:
        condition = self._value(test, site)
        if condition.truth is ALL:
            return self._value(if_true, site)
        false = simplified(operators.deciding("&&", condition))
        if false is ALL:
            return self._value(if_false, site)
        return operators.conditional(
            condition,
            _ALL_UNDEFINED if condition.truth is NONE else self._value(if_true, site),
            _ALL_UNDEFINED if false is NONE else self._value(if_false, site),
        )

    def _call(self, site: Site) -> Vector:
        function, operands = site.node.label, self._memo.operands(site)
        if function == "ifthenelse" and len(operands) == 3:
            return self._conditional(site, *operands)
        if function == "time" and not operands:
            return self._clock
        if function in CLOCK_FUNCTIONS:
            return self._in_context(site, ALL)
        arguments = [self._value(operand, site) for operand in operands]
        if function in _TYPE_TESTS and len(arguments) == 1:
            return Vector.of_truth(arguments[0].where(_TYPE_TESTS[function]), arguments[0].deferred)
        if function == "eval":
            return self._eval(site, arguments[0]) if len(arguments) == 1 else _ALL_DEFERRED
        self._draws += function == "random"
        return self._applied(site, arguments)

    def _eval(self, site: Site, argument: Vector) -> Vector:
        """eval() of a few distinct strings, such as strcat("slot", SlotID, "_State"), is analysed like the rest."""
        codes, values = argument.coding(site.frame.size)
        vector = _ALL_DEFERRED
        for code, value in enumerate(values[:_MAX_EVAL_STRINGS]):
            if isinstance(value, str) and "\\" not in value and not isinstance(parsed := parse(value), ParseError):
                evaluated = self._value(self._memo.site(parsed.root, site.frame, site.side), site)
                vector = operators.replaced(vector, simplified(codes == code), evaluated)
        return vector

    def _applied(self, site: Site, operands: list[Vector]) -> Vector:
        compound = NONE
        for operand in operands:
            compound = either(compound, operand.compound)
        if compound is ALL:
            return self._in_context(site, ALL)
        vector = self._library.on_values(site.node, operands, site.frame.size, self._job.ad)
        return vector if compound is NONE else operators.replaced(vector, compound, self._in_context(site, compound))

    def _in_context(self, site: Site, where: Mask) -> Vector:
        found = reach(site.node.text, site.side, site.frame, self._job.ad)
        self._memo.note(site, {(_SLOT, name) for name in found.slot_names} | {(_JOB, n) for n in found.job_names})
        if found.random or found.opaque:
            return _ALL_DEFERRED
        return self._library.on_rows(site, self._job.ad, found.slot_names, where)
