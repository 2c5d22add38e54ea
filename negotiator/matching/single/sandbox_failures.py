"""Counts how often each user's and each machine's expressions have ended the sandbox during one plan.

Each such end costs up to a second, so a user or machine that keeps causing them loses the sandbox for that plan.
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from functools import partial

from negotiator.matching.language.library import Runner, Sources
from negotiator.matching.language.scalars import Scalar
from negotiator.matching.single import sandbox
from negotiator.matching.single.sandbox import Abandoned, NotTried
from protocol.ad import Ad

# Nothing says which of two ads is to blame. With the lower limit on a pair, one odd party shuts out nobody else.
MOST_OF_A_PAIR = 3
MOST_OF_ONE = 12


class SandboxFailures:
    def __init__(self, slots: Sequence[Ad]) -> None:
        self._slots = slots
        self._counts: Counter[Hashable] = Counter()

    def runner(self, job: Ad, row: int | None = None) -> Runner:
        return partial(self._run, job, row)

    def _run(self, job: Ad, row: int | None, sources: Sequence[str], my: Sources, target: Sources) -> list[Scalar]:
        owner = job.text("Owner")
        machine = None if row is None else self._slots[row].text("StartdIpAddr") or row
        limits = {(owner, machine): MOST_OF_A_PAIR} | {one: MOST_OF_ONE for one in (owner, machine) if one is not None}
        if any(self._counts[party] >= most for party, most in limits.items()):
            raise NotTried("is not evaluated, because too many expressions of this user or machine have failed")
        try:
            return sandbox.run_each(sources, my, target)
        except Abandoned:
            self._counts.update(limits.keys())
            raise
