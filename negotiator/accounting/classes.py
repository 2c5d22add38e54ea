"""Each submitter's decayed usage in each class of slots.

It is one attribute of the submitter's own record, which stock loads and ignores. Losing it resets only these figures.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from urllib.parse import parse_qsl, urlencode

from negotiator.accounting.rules import BEST_PRIORITY
from negotiator.accounting.table import CUSTOMER, Table, is_storable
from negotiator.shares.amounts import Amount

ATTRIBUTE = "SlotClassUsage"
_Key = tuple[str, str]
"""A submitter and a class."""


class ClassUsage:
    def __init__(self, table: Table) -> None:
        self._table = table
        self._held: dict[_Key, float] = {}
        self._used: dict[_Key, float] = defaultdict(float)
        """Weight times seconds since the last decay."""
        self._counted = 0.0
        self._by_class: dict[str, dict[str, float]] | None = None

    def by_class(self) -> dict[str, dict[str, float]]:
        """Real priorities, by class and submitter, as of the last decay. The best priority is left out."""
        if self._by_class is None:
            self._by_class = {}
            for submitter in self._table.names(CUSTOMER):
                for name, priority in self._stored(submitter).items():
                    self._by_class.setdefault(name, {})[submitter] = priority
        return self._by_class

    def recount(self, held: Iterable[tuple[str, str, Amount]], now: float) -> None:
        """Submitter, class and weight of all that is held from now on."""
        self._count_until(now)
        self._held = defaultdict(float)
        for submitter, name, weight in held:
            self._held[submitter, name] += float(weight)

    def shift(self, seconds: int) -> None:
        self._counted += seconds

    def decay(self, elapsed: int, half_life: float, now: float) -> None:
        """By the formula of the pool-wide priority."""
        if elapsed <= 0:
            return
        self._count_until(now)
        used, self._used, self._by_class = self._used, defaultdict(float), None
        kept = 0.5 ** (elapsed / half_life)
        after: dict[str, dict[str, float]] = defaultdict(dict)
        for submitter in self._table.names(CUSTOMER):
            after[submitter].update((name, kept * priority) for name, priority in self._stored(submitter).items())
        for (submitter, name), seconds in used.items():
            after[submitter][name] = after[submitter].get(name, kept * BEST_PRIORITY) + (1 - kept) * seconds / elapsed
        for submitter, priorities in after.items():
            if priorities and is_storable(submitter):
                above_best = {name: each for name, each in sorted(priorities.items()) if each > BEST_PRIORITY}
                text = urlencode(above_best, errors="replace")
                self._table.assign_texts(CUSTOMER + submitter, {ATTRIBUTE: f'"{text}"'})

    def _count_until(self, now: float) -> None:
        seconds, self._counted = max(0, now - self._counted), now
        for key, weight in self._held.items():
            self._used[key] += weight * seconds

    def _stored(self, submitter: str) -> dict[str, float]:
        text, found = self._table.records[CUSTOMER + submitter].get(ATTRIBUTE), {}
        for name, number in parse_qsl(text.strip('"')) if text else ():
            with suppress(ValueError):
                if BEST_PRIORITY < float(number) < math.inf:
                    found[name] = float(number)
        return found
