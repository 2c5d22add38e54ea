"""What an expression may read, for one job, on any row of a frame."""

from dataclasses import dataclass, field
from enum import IntEnum

from negotiator.matching.columns import Frame
from negotiator.matching.references import READS_NOTHING, SEARCH_ORDER, Scope, Summary, summarize
from protocol.ad import Ad


class Side(IntEnum):
    SLOT = 0
    JOB = 1


@dataclass(slots=True)
class Reach:
    slot_names: set[str] = field(default_factory=set)
    job_summaries: dict[str, Summary | None] = field(default_factory=dict)  # None where the job lacks the name
    random: bool = False
    opaque: bool = False

    def holds_for(self, job: Ad) -> bool:
        """Whether the same walk with `job` would find the same."""
        return all(_summary(job, name) is summary for name, summary in self.job_summaries.items())


def reach(expression: str, my: Side, frame: Frame, job: Ad) -> Reach:
    """Names that an ad lacks count as read: it may gain them."""
    found = Reach()
    pending = [(int(my), summarize(expression), False)]
    seen = set(pending)
    for reader, summary, reader_anywhere in pending:
        found.random |= summary.random
        found.opaque |= summary.opaque
        for scope, name, _ in summary.references:
            anywhere = reader_anywhere or scope is Scope.ANY
            for side in SEARCH_ORDER[reader][Scope.ANY if anywhere else scope]:
                if side == Side.SLOT:
                    found.slot_names.add(name)
                    inner = frame.column(name).summaries
                else:
                    own = found.job_summaries[name] = _summary(job, name)
                    inner = {own or READS_NOTHING}
                fresh = {(side, each, anywhere) for each in inner} - seen
                seen |= fresh
                pending += fresh
                if side == Side.JOB and name in job and not anywhere:
                    break
    return found


def _summary(job: Ad, name: str) -> Summary | None:
    text = job.text(name)
    return None if text is None else summarize(text)
