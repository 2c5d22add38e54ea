"""Evaluates one expression on one pair of ads, and caches the answer from one cycle to the next.

The library is given only the attributes that the expression can read. Their texts are the cache's key.
"""

import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple, Protocol

from negotiator.matching.language import dialect, library
from negotiator.matching.language.library import Runner
from negotiator.matching.language.references import READS_NOTHING, Read, Summary, follow, summarize
from negotiator.matching.language.scalars import Compound, Scalar, Special, Value, literal_value, to_python
from negotiator.matching.language.syntax import CURRENT_TIME, SCOPE_NAMES, library_source, parse_error
from negotiator.matching.single import sandbox
from negotiator.matching.single.cache import BoundedCache
from negotiator.matching.single.in_process import is_safe_in_process
from negotiator.matching.single.sandbox import Abandoned, NotTried
from protocol.ad import Ad

BOTH_REQUIREMENTS = "MY.Requirements && TARGET.Requirements"

_ENTRY_BYTES = 300
BATCH = 256  # A trip to the sandbox costs as much as several calls there.
_NO_AD = Ad()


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
        serial = dialect.serial
        outcomes = {source: self._outcomes.get((serial, source)) for source in sources}
        unknown = [source for source, outcome in outcomes.items() if outcome is None]
        for batch in (unknown[start : start + BATCH] for start in range(0, len(unknown), BATCH)):
            with suppress(Abandoned):
                for source, outcome in zip(batch, map(Outcome, run(batch, {}, {})), strict=True):
                    outcomes[source] = outcome
                    self._outcomes.put((serial, source), outcome)
        return {source: outcome.value for source, outcome in outcomes.items() if outcome}

    def outcome(
        self, expression: str, ads: tuple[Attributes, Attributes], now: int, sandboxed: Runner = sandbox.run_each
    ) -> Outcome:
        """`ads` are MY and TARGET."""
        excerpt = _Excerpt(expression, ads)
        key = dialect.serial, expression, now if excerpt.timed else None, *excerpt.texts, *excerpt.texts.values()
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


def _entry_bytes(key: tuple[object, ...], outcome: Outcome) -> int:
    return _ENTRY_BYTES + sum(map(sys.getsizeof, (*key, outcome.value)))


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
        self.texts: dict[Read, str] = {}
        self._links: list[tuple[Read, Read]] = []  # from one formula to another that it reads
        self.timed = self.random = self.opaque = False
        for summary in follow(expression, 0, self._look_up):
            self.timed |= summary.timed
            self.random |= summary.random
            self.opaque |= summary.opaque

    def _look_up(self, reader: Read, read: Read) -> tuple[Iterable[Summary], bool]:
        text = self._ads[read[0]].text(read[1])
        if text is None:
            return (), False
        self.texts[read] = text
        if (summary := summarize(text)) is READS_NOTHING:
            return (), True
        self._links.append((reader, read))
        return (summary,), True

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
        texts = {CURRENT_TIME: str(now)} if (self.timed or self.opaque) and not dialect.current.strict else {}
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
