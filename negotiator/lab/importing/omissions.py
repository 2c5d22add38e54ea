"""What an import has left out, and why."""

from collections import Counter

_MOST_PLACES = 10


class Omissions:
    def __init__(self) -> None:
        self.jobs = Counter[str]()
        """By reason."""
        self.notes: list[str] = []
        self._malformed = 0

    def malformed(self, place: str, problem: str) -> None:
        """`place` is a file and a line."""
        self._malformed += 1
        if self._malformed <= _MOST_PLACES:
            self.notes.append(f"{place}: {problem}")

    def lines(self) -> list[str]:
        more = [f"{self._malformed - _MOST_PLACES} more malformed places"] * (self._malformed > _MOST_PLACES)
        return [*(f"{count} jobs: {reason}" for reason, count in self.jobs.most_common()), *self.notes, *more]
