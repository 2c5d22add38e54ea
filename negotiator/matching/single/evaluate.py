"""One expression on one pair of ads. The library sees only the attributes that the expression can read."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple, Protocol, TypeAlias

from negotiator.matching.language import library
from negotiator.matching.language.library import Runner
from negotiator.matching.language.references import READS_NOTHING, SEARCH_ORDER, Scope, summarize
from negotiator.matching.language.scalars import Compound, Scalar, Special, Value, literal_value, to_python
from negotiator.matching.language.syntax import CURRENT_TIME, SCOPE_NAMES, library_source, parse_error
from negotiator.matching.single import sandbox
from negotiator.matching.single.cache import BoundedCache
from negotiator.matching.single.in_process import is_safe_in_process
from negotiator.matching.single.sandbox import Abandoned, NotTried
from protocol.ad import Ad

BOTH_REQUIREMENTS = "MY.Requirements && TARGET.Requirements"

_ENTRY_BYTES = 300
_BATCH = 256  # A trip to the sandbox costs as much as several calls there.
_NO_AD = Ad()

# An attribute that was read: its side (0 is MY), its name, and whether it may be evaluated in a foreign scope.
Read: TypeAlias = tuple[int, str, bool]


class Attributes(Protocol):
    """As much of `Ad` as evaluation needs."""

    def text(self, name: str, /) -> str | None: ...

    def __iter__(self) -> Iterator[str]: ...


class Fault(NamedTuple):
    in_target: bool | None  # None if neither ad alone is to blame
    attribute: str
    message: str


class Outcome(NamedTuple):
    value: Scalar
    faults: tuple[Fault, ...] = ()
    circular: bool = False


class EvaluationCache:
    """The library's answers, keyed by all that they depend on, so that they stay good from cycle to cycle."""

    def __init__(self, capacity_bytes: int = 64 << 20) -> None:
        self._outcomes: BoundedCache[Outcome] = BoundedCache(capacity_bytes, _entry_bytes)

    def __len__(self) -> int:
        return len(self._outcomes)

    def constants(self, sources: Iterable[str], run: Runner) -> dict[str, Scalar]:
        """The values of expressions, in the library's syntax, that read nothing. Abandoned ones are left out."""
        outcomes = {source: self._outcomes.get(source) for source in sources}
        unknown = [source for source, outcome in outcomes.items() if outcome is None]
        for batch in (unknown[start : start + _BATCH] for start in range(0, len(unknown), _BATCH)):
            with suppress(Abandoned):
                for source, outcome in zip(batch, map(Outcome, run(batch, {}, {})), strict=True):
                    outcomes[source] = outcome
                    self._outcomes.put(source, outcome)
        return {source: outcome.value for source, outcome in outcomes.items() if outcome}

    def outcome(
        self, expression: str, ads: tuple[Attributes, Attributes], now: int, sandboxed: Runner = sandbox.run_each
    ) -> Outcome:
        """`ads` are MY and TARGET."""
        excerpt = _Excerpt(expression, ads)
        key = expression, now if excerpt.timed else None, *excerpt.texts, *excerpt.texts.values()
        lasts = not (excerpt.random or excerpt.opaque)
        if lasts and (outcome := self._outcomes.get(key)):
            return outcome
        try:
            outcome = excerpt.evaluate(now, sandboxed)
        except Abandoned as error:
            outcome = Outcome(Special.FAILED, (Fault(None, expression, str(error)),))
            lasts &= not isinstance(error, NotTried)
        if lasts:
            self._outcomes.put(key, outcome)
        return outcome


def _entry_bytes(key: str | tuple[object, ...], outcome: Outcome) -> int:
    parts = (*key, outcome.value) if isinstance(key, tuple) else (key, outcome.value)
    return _ENTRY_BYTES + sum(map(sys.getsizeof, parts))


_shared_cache = EvaluationCache(16 << 20)


def evaluate(expression: str, my: Ad, target: Ad | None = None, now: int = 0) -> Value:
    """The value of `expression` with `time()` stopped at `now`; None if it is undefined or an error."""
    value = literal_value(expression)
    if value is None or isinstance(value, Compound):
        value = _shared_cache.outcome(expression, (my, _NO_AD if target is None else target), now).value
    return to_python(value)


class _Excerpt:
    """The attributes of two ads that an expression can reach."""

    __slots__ = ("_ads", "_expression", "_links", "opaque", "random", "texts", "timed")

    def __init__(self, expression: str, ads: tuple[Attributes, Attributes]) -> None:
        self._expression, self._ads = expression, ads
        self.timed = self.random = self.opaque = False
        self.texts: dict[Read, str] = {}
        self._links: list[tuple[Read, Read]] = []  # from one formula to another that it reads
        pending = [((0, "", False), summarize(expression))]
        for reader, summary in pending:
            self.timed |= summary.timed
            self.random |= summary.random
            self.opaque |= summary.opaque
            search_order = SEARCH_ORDER[reader[0]]
            for scope, name, _ in summary.references:
                anywhere = reader[2] or scope is Scope.ANY
                for side in search_order[Scope.ANY if anywhere else scope]:
                    text = ads[side].text(name)
                    if text is None:
                        continue
                    read = side, name, anywhere
                    if (inner := summarize(text)) is not READS_NOTHING:
                        self._links.append((reader, read))
                        if read not in self.texts:
                            pending.append((read, inner))
                    self.texts[read] = text
                    if not anywhere:
                        break

    def evaluate(self, now: int, sandboxed: Runner) -> Outcome:
        my, target = self._attributes(0, now), self._attributes(1, now)
        run = library.run_each if is_safe_in_process(self._expression, my, target) else sandboxed
        (value,) = run([library_source(self._expression, now)], _sources(my, now), _sources(target, now))
        faults = [
            Fault(bool(side), name, message)
            for (side, name, _), text in self.texts.items()
            if summarize(text) is READS_NOTHING and (message := parse_error(text))
        ]
        cycle = self._cycle()
        faults += [Fault(bool(side), name, "refers to itself") for side, name, anywhere in cycle[:1] if not anywhere]
        if value is Special.FAILED:
            faults.append(Fault(None, self._expression, "cannot be evaluated"))
        return Outcome(value, tuple(faults), bool(cycle))

    def _attributes(self, side: int, now: int) -> dict[str, str]:
        texts = {CURRENT_TIME: str(now)} if self.timed or self.opaque else {}
        if self.opaque:
            ad = self._ads[side]
            return texts | {name.lower(): ad.text(name) or "" for name in ad if name.lower() not in SCOPE_NAMES}
        return texts | {read[1]: text for read, text in self.texts.items() if read[0] == side}

    def _cycle(self) -> list[Read]:
        if len({read for _, read in self._links}) == len(self._links):
            return []  # no formula is reached twice
        graph: TopologicalSorter[Read] = TopologicalSorter()
        for reader, read in self._links:
            graph.add(reader, read)
        try:
            graph.prepare()
        except CycleError as error:
            return sorted(error.args[1])
        return []


def _sources(texts: dict[str, str], now: int) -> dict[str, str]:
    return {name: library_source(text, now) for name, text in texts.items()}


def is_match(job: Ad, slot: Ad, now: int) -> bool:
    return evaluate(BOTH_REQUIREMENTS, job, slot, now) is True
