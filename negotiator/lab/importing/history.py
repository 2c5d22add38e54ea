"""The jobs of a history, with when they arrived, when they started and how long they ran."""

import math
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from negotiator.insight.jobs import account_of
from negotiator.lab.errors import LabError
from negotiator.lab.importing.omissions import Omissions
from negotiator.lab.scenarios.format import Arrival
from negotiator.lab.scenarios.table import request
from negotiator.matching.single.evaluate import evaluate
from negotiator.matching.single.own_value import own_value
from protocol.ad import Ad

_UNMATCHED = {7: "scheduler", 9: "grid", 11: "parallel", 12: "local"}
_SWF_COLUMNS = 18


def from_ads(ads: Iterable[Ad], run_time: str | None, omissions: Omissions) -> Iterator[Arrival]:
    """`run_time` is NEGOTIATOR_JOB_RUN_TIME. Times are still since the epoch."""
    seen, restarted = set(), 0
    for ad in ads:
        name = ad.string("GlobalJobId")
        try:
            if name and name in seen:
                raise ValueError("they are listed twice")
            yield _job(ad, run_time)
            restarted += (ad.integer("NumJobStarts") or 0) > 1
        except ValueError as error:
            omissions.jobs[str(error)] += 1
        seen.add(name)
    if restarted:
        omissions.notes.append(f"the earlier runs of {restarted} jobs that started more than once")
    omissions.notes.append("the jobs' Requirements, Rank and disk: a job fits every slot that is large enough")


def _job(ad: Ad, run_time: str | None) -> Arrival:
    def amount(expression: str | None) -> int | None:
        value = expression and (own_value(ad, expression) if expression.isalpha() else evaluate(expression, ad))
        return math.ceil(value) if isinstance(value, int | float) and 0 < value < 2**31 else None

    if universe := _UNMATCHED.get(ad.integer("JobUniverse") or 0):
        raise ValueError(f"they are of the {universe} universe")
    queued, start = ad.number("QDate"), ad.number("JobCurrentStartDate") or ad.number("JobStartDate")
    if not (queued and account_of(ad)):
        raise ValueError("their ads lack QDate or Owner")
    if not start:
        raise ValueError("they never started")
    end = ad.number("CompletionDate") or (ad.integer("JobStatus") != 2 and ad.number("EnteredCurrentStatus"))
    seconds = ad.number("LastRemoteWallClockTime") or (end - start if end else -1)
    if not 0 <= seconds < 10**9:
        raise ValueError("their ads do not say how long they ran")
    limits = evaluate("MY.ConcurrencyLimits", ad) if "ConcurrencyLimits" in ad else None
    # An expression may read the usage at the job's end, which the match knew nothing of.
    memory = amount("RequestMemory") if ad.number("RequestMemory") else amount("MemoryProvisioned")
    step = request(
        _plain_name(account_of(ad)),
        limits.lower() if isinstance(limits, str) else "",
        cpus=amount("RequestCpus"),
        memory=memory or amount("RequestMemory"),
        gpus=amount("RequestGPUs"),
        priority=ad.integer("JobPrio"),
        bound=amount(run_time),
    )
    queued = ad.number("JobMaterializeDate") or queued
    return Arrival(queued, step.submit, step, seconds, max(start, queued), amount("CpusProvisioned"))


def _plain_name(account: str) -> str:
    return re.sub(r"\.{2,}", ".", re.sub(r"\s", "_", account.partition("@")[0])).strip(".")


def from_swf(file: Path, with_memory: bool, omissions: Omissions) -> Iterator[Arrival]:
    """The Standard Workload Format. Columns beyond its 18 are ignored."""
    try:
        with file.open(encoding="utf-8-sig", errors="replace") as lines:
            for number, line in enumerate(lines, 1):
                if line.strip() and not line.lstrip().startswith((";", "#")):
                    yield from _swf_job(line.split(maxsplit=_SWF_COLUMNS), f"{file}:{number}", with_memory, omissions)
    except OSError as error:
        raise LabError(f"cannot read {file}: {error.strerror}") from None
    if not with_memory:
        omissions.notes.append("the jobs' memory, because --machines gives none")


def _swf_job(fields: list[str], place: str, with_memory: bool, omissions: Omissions) -> Iterator[Arrival]:
    try:
        _, queued, wait, seconds, given, _, _, asked, bound, kb_each, _, user = numbers = list(map(float, fields[:12]))
        if len(fields) < _SWF_COLUMNS or not all(abs(each) < 2**53 for each in numbers):
            raise ValueError
    except ValueError:
        omissions.malformed(place, f"the line should have {_SWF_COLUMNS} numbers, and is left out")
        return
    cpus = math.ceil(given if given > 0 else asked)
    if queued < 0 or not 0 <= seconds < 10**9 or cpus < 1:
        omissions.jobs["they never ran, or the trace does not say how"] += 1
        return
    memory = math.ceil(kb_each * cpus / 1024) if with_memory and kb_each > 0 else None
    try:
        step = request(
            f"user{max(0, int(user))}", cpus=cpus, memory=memory, bound=math.ceil(bound) if bound > 0 else None
        )
        yield Arrival(queued, step.submit, step, seconds, queued + wait if wait >= 0 else None)
    except ValueError as error:
        omissions.jobs[str(error)] += 1


def is_swf(file: Path) -> bool:
    """Its first line is a comment or starts with a number, which no ad's does."""
    try:
        with file.open(encoding="utf-8-sig", errors="replace") as stream:
            return re.match(r"\s*[;#0-9]", stream.read(4096)) is not None
    except OSError as error:
        raise LabError(f"cannot read {file}: {error.strerror}") from None
