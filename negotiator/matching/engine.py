"""Evaluates an expression for one job on every row of a frame, reusing each sub-expression's earlier results."""

from collections.abc import Hashable
from functools import lru_cache

import numpy as np

from negotiator.matching import functions, library, operators
from negotiator.matching.columns import Column, Frame, FrameRow
from negotiator.matching.evaluate import EvaluationCache
from negotiator.matching.memo import Memo, Site
from negotiator.matching.problems import MAX_PROBLEMS, ProblemLog
from negotiator.matching.reach import Side, reach
from negotiator.matching.references import (
    CLOCK_FUNCTIONS,
    CURRENT_TIME,
    SCOPED_FUNCTIONS,
    SEARCH_ORDER,
    Reference,
    reference_in,
)
from negotiator.matching.scalars import Scalar, Special, literal_value
from negotiator.matching.syntax import Form, Node, ParseError, library_source, parse
from negotiator.matching.vectors import ALL, NONE, Cells, Kind, Mask, Vector, both, distinct_rows, either, simplified
from protocol.ad import Ad

_MAX_DEPTH = 130  # sub-expressions and attributes inside one another; deeper rows are deferred
_MAX_EVAL_STRINGS = 256
_UNDEFINED, _ERROR, _DEFERRED = map(Vector.constant, (Special.UNDEFINED, Special.ERROR, Special.FAILED))
_TYPE_TESTS = {"isundefined": Kind.UNDEFINED, "iserror": Kind.ERROR}


class Engine:
    """Rows that defeat the analysis (a circle, great depth, a whole ad as a value) come out as deferred."""

    def __init__(self, now: int, cache: EvaluationCache, memo: Memo, problems: ProblemLog) -> None:
        self._now, self._cache, self._memo, self._problems = now, cache, memo, problems
        self._clock = Vector.constant(now)
        self._job = Ad()
        self.job_texts: dict[str, str] = {}
        self._open_attributes: set[tuple[Side, str]] = set()
        self._depth = 0
        # A result that rests on a random draw is never kept. One that rests on giving up is kept for one run only.
        self._draws = self._surrenders = 0
        self._this_run: dict[Hashable, Vector] = {}

    def select(self, job: Ad) -> None:
        if job is not self._job:
            self._job = job
            self.job_texts = {name: job.texts[position] for name, position in job.positions.items()}

    def run(self, expression: str, my: Side, frame: Frame, *, truth_only: bool) -> Vector:
        parsed = parse(expression)
        if isinstance(parsed, ParseError):
            self._problems.add(expression, str(parsed))
            return _ERROR
        self._this_run.clear()
        return self._visit(parsed.root, None, frame, my, truth_only)

    def _visit(self, node: Node, parent: Site | None, frame: Frame, side: Side, truth_only: bool) -> Vector:
        while node.form is Form.GROUP:
            node = node.children[0]
        if node.form is Form.LITERAL:
            return _literal(node.text)
        sites = frame.sites[side, truth_only]
        site = sites.get(node.text) or sites.setdefault(node.text, Site(frame, side, truth_only))
        key = self._memo.key(site, self.job_texts)
        vector = self._memo.get(key) or self._compute(node, site, key)
        if parent and not site.reads <= parent.reads:
            parent.note(site.reads)
        return vector

    def _compute(self, node: Node, site: Site, key: Hashable) -> Vector:
        if self._depth > _MAX_DEPTH or key in self._this_run:
            self._surrenders += 1
            return self._this_run.get(key, _DEFERRED)
        draws, surrenders, names = self._draws, self._surrenders, site.job_names
        self._depth += 1
        if reference := reference_in(node):
            vector = self._reference(reference, site)
        elif node.form is Form.OPERATOR:
            vector = self._operator(node, site)
        elif node.form is Form.CALL and node.label not in SCOPED_FUNCTIONS:
            vector = self._call(node, site)
        else:
            vector = self._in_context(node, site, ALL)
        self._depth -= 1
        if names is not site.job_names:
            key = self._memo.key(site, self.job_texts)
        if surrenders != self._surrenders:
            self._this_run[key] = vector
        elif draws == self._draws:
            self._memo.put(key, vector)
        return vector

    def _operand(self, node: Node, site: Site, truth_only: bool = False) -> Vector:
        return self._visit(node, site, site.frame, site.side, truth_only)

    def _reference(self, reference: Reference, site: Site) -> Vector:
        name, vector, missing = reference.name, _UNDEFINED, ALL
        for side in SEARCH_ORDER[site.side][reference.scope]:
            site.note([(side, name)])
            if side == Side.SLOT:
                column = site.frame.column(name)
                vector, missing = self._slot_attribute(name, column, site), column.missing
            elif name in self.job_texts:
                return operators.replaced(vector, missing, self._job_attribute(name, site))
            if missing is NONE:
                break
            if name == CURRENT_TIME:
                return operators.replaced(vector, missing, self._clock)
        return vector

    def _job_attribute(self, name: str, site: Site) -> Vector:
        text = self.job_texts[name]
        if (value := literal_value(text)) is not None:
            return Vector.constant(value)
        parsed = parse(text)
        if isinstance(parsed, ParseError):
            self._problems.add(name, str(parsed), job=self._job)
            return _ERROR
        return self._formula(parsed.root, (Side.JOB, name), site, site.frame)

    def _slot_attribute(self, name: str, column: Column, site: Site) -> Vector:
        if not column.has_formulas:
            return column.literals
        groups = site.frame.groups(name, column)
        vectors = []
        for group in groups:
            parsed = parse(group.template)
            if not isinstance(parsed, ParseError):
                vectors.append(self._formula(parsed.root, (Side.SLOT, name), site, group.frame))
            elif group.template != group.example:
                vectors.append(_DEFERRED)  # the fault may be the template's alone
            else:
                vectors.append(_ERROR)
                for row in group.frame.table_rows[:MAX_PROBLEMS].tolist():
                    self._problems.add(name, str(parsed), row=row)
        return site.frame.assemble(column, groups, vectors, truth_only=site.truth_only)

    def _formula(self, root: Node, attribute: tuple[Side, str], site: Site, frame: Frame) -> Vector:
        if attribute in self._open_attributes:
            self._surrenders += 1
            return _DEFERRED
        self._open_attributes.add(attribute)
        vector = self._visit(root, site, frame, attribute[0], site.truth_only)
        self._open_attributes.remove(attribute)
        return vector

    def _operator(self, node: Node, site: Site) -> Vector:
        operator = node.label
        if operator == "&&" and site.truth_only:
            return self._all_hold(node, site)
        if operator == "?":
            return self._conditional(node, site)
        vector = self._operand(node.children[0], site)
        if operator in ("&&", "||"):
            for child in node.children[1:]:
                if simplified(operators.deciding(operator, vector)) is ALL:
                    return Vector.of_truth(ALL if operator == "||" else NONE)
                vector = operators.junction(operator, vector, self._operand(child, site))
            return vector
        if operator == "?:":
            undefined = vector.where(Kind.UNDEFINED)
            if undefined is NONE:
                return vector
            return operators.replaced(vector, undefined, self._operand(node.children[1], site))
        operands = [vector] if len(node.children) == 1 else [vector, self._operand(node.children[1], site)]
        try:
            vector = operators.unary(operator, vector) if len(operands) == 1 else operators.binary(operator, *operands)
        except operators.NotPlainError:
            vector = functions.apply(node, operands, site.frame.size, self._cache)
        return self._settle_compounds(node, site, operands, vector)

    def _all_hold(self, node: Node, site: Site) -> Vector:
        possible, deferred = ALL, NONE
        for child in node.children:
            term = self._operand(child, site, truth_only=True)
            possible = both(possible, either(term.truth, term.deferred))
            deferred = either(deferred, term.deferred)
            if possible is NONE:
                break
        return Vector.of_truth(possible, both(possible, deferred))

    def _conditional(self, node: Node, site: Site) -> Vector:
        condition = self._operand(node.children[0], site)
        if condition.truth is ALL:
            return self._operand(node.children[1], site)
        false = simplified(operators.deciding("&&", condition))
        if false is ALL:
            return self._operand(node.children[2], site)
        if_true = _UNDEFINED if condition.truth is NONE else self._operand(node.children[1], site)
        if_false = _UNDEFINED if false is NONE else self._operand(node.children[2], site)
        return operators.conditional(condition, if_true, if_false)

    def _call(self, node: Node, site: Site) -> Vector:
        function, count = node.label, len(node.children)
        if function == "ifthenelse" and count == 3:
            return self._conditional(node, site)
        if function == "time" and count == 0:
            return self._clock
        if function in CLOCK_FUNCTIONS:
            return self._in_context(node, site, ALL)
        operands = [self._operand(child, site) for child in node.children]
        if function in _TYPE_TESTS and count == 1:
            return Vector.of_truth(operands[0].where(_TYPE_TESTS[function]), operands[0].deferred)
        if function == "eval":
            return self._eval(operands[0], site) if count == 1 else _DEFERRED
        if function == "random":
            self._draws += 1
            vector = functions.draw(node, operands, site.frame.size)
        else:
            vector = functions.apply(node, operands, site.frame.size, self._cache)
        return self._settle_compounds(node, site, operands, vector)

    def _eval(self, argument: Vector, site: Site) -> Vector:
        """eval() of a few distinct strings, such as strcat("slot", SlotID, "_State"), is analysed like the rest."""
        codes, values = argument.coding(site.frame.size)
        vector = _DEFERRED
        for code, value in enumerate(values[:_MAX_EVAL_STRINGS]):
            if isinstance(value, str) and "\\" not in value and not isinstance(parsed := parse(value), ParseError):
                vector = operators.replaced(vector, simplified(codes == code), self._operand(parsed.root, site))
        return vector

    def _settle_compounds(self, node: Node, site: Site, operands: list[Vector], vector: Vector) -> Vector:
        compound = NONE
        for operand in operands:
            compound = either(compound, operand.where(Kind.COMPOUND))
        if compound is NONE:
            return vector
        return operators.replaced(vector, compound, self._in_context(node, site, compound))

    def _in_context(self, node: Node, site: Site, where: Mask) -> Vector:
        """The library evaluates `node` on these rows, once for each distinct set of texts that it may read."""
        frame = site.frame
        found = reach(node.text, site.side, frame, self.job_texts)
        site.note([(Side.SLOT, name) for name in found.slot_names] + [(Side.JOB, name) for name in found.job_summaries])
        if found.random or found.opaque:
            return _DEFERRED
        rows = np.arange(frame.size) if where is ALL else np.flatnonzero(where)
        columns = (column for column in map(frame.column, found.slot_names) if column.missing is not ALL)
        examples, codes = distinct_rows((column.codes[rows] for column in columns), len(rows))
        values = [self._on_row(node.text, site.side, FrameRow(frame, row)) for row in rows[examples].tolist()]
        if len(values) == 1:
            return Vector.constant(values[0])
        cells = Cells(frame.size)
        cells.put(rows, Cells.of(values).take(codes).vector())
        return cells.vector()

    def _on_row(self, text: str, side: Side, slot: FrameRow) -> Scalar:
        outcome = self._cache.outcome(text, (slot, self._job) if side is Side.SLOT else (self._job, slot), self._now)
        self._problems.add_faults(outcome.faults, side, int(slot.frame.table_rows[slot.row]), self._job)
        # What a circle gives depends on where it is entered.
        return Special.FAILED if outcome.circular else outcome.value


@lru_cache(maxsize=4096)
def _literal(text: str) -> Vector:
    value = literal_value(text)
    return Vector.constant(library.run(library_source(text, 0)) if value is None else value)
