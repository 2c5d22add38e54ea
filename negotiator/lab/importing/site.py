"""A site as a scenario: puts its parts together, replaces its names if asked to, and writes the two files."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from negotiator.config.knobs import PER_GROUP_PREFIXES
from negotiator.config.policy import CLASS_KNOB
from negotiator.lab.errors import LabError
from negotiator.lab.importing import policy
from negotiator.lab.importing.omissions import Omissions
from negotiator.lab.layout import MEMORY_PER_CPU
from negotiator.lab.scenarios.format import Arrival, SlotKind
from negotiator.lab.scenarios.table import MOST_JOBS, write_table
from negotiator.planning.values.limits import units

_PER_GROUP = re.compile(f"({'|'.join(PER_GROUP_PREFIXES)})(.+)", re.IGNORECASE)
_PER_LIMIT = re.compile(r"(.+)(_LIMIT)|(CONCURRENCY_LIMIT_DEFAULT_)(.+)", re.IGNORECASE)
_HOLD_NAMES = ("ACCOUNTANT_LOCAL_DOMAIN", "CLASSAD_USER_MAP", "NEGOTIATOR_CLASSAD_USER_MAP", "NEGOTIATOR_MATCH_EXPRS")
_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')


@dataclass(frozen=True)
class Site:
    slots: list[SlotKind]
    knobs: Mapping[str, str]
    jobs: list[Arrival]

    def write(self, file: Path) -> Path:
        """Gives the file that holds the jobs."""
        table = file.with_suffix(".jobs.csv")
        lines = [f"description = {_quoted(f'{len(self.jobs)} jobs of a real pool.')}", 'timing = "default"']
        lines += [f"jobs = {_quoted(table.name)}", 'config = """']
        lines += [_quoted(line)[1:-1] for line in policy.lines(self.knobs).splitlines()]
        lines += [
            '"""',
            "slots = [",
            *(f"    {_inline(kind.model_dump(exclude_defaults=True))}," for kind in self.slots),
            "]",
        ]
        try:
            write_table(table, self.jobs)
            file.write_text("\n".join([*lines, ""]), "utf-8")
        except OSError as error:
            raise LabError(f"cannot write {error.filename}: {error.strerror}") from None
        return table


def fitting(jobs: Iterable[Arrival], slots: list[SlotKind], omissions: Omissions) -> list[Arrival]:
    """In order, with times from the first arrival."""
    sizes = {(kind.cpus, kind.memory or kind.cpus * MEMORY_PER_CPU, kind.gpus) for kind in slots}
    kept = []
    for job in jobs:
        if any(c >= job.step.cpus and m >= (job.step.memory or 0) and g >= job.step.gpus for c, m, g in sizes):
            kept.append(job)
        else:
            omissions.jobs["no machine is large enough for them"] += 1
    if not 0 < len(kept) <= MOST_JOBS:
        reasons = "".join(f"\nLeft out: {line}" for line in omissions.lines())
        raise LabError(
            f"a scenario needs from 1 to {MOST_JOBS} jobs, and the history has {len(kept)} that ran{reasons}"
        )
    kept.sort(key=lambda job: (job.at, job.recorded_start or 0))
    first = kept[0].at
    return [
        job._replace(
            at=job.at - first, recorded_start=None if job.recorded_start is None else job.recorded_start - first
        )
        for job in kept
    ]


def limits_of(jobs: Iterable[Arrival]) -> set[str]:
    return {name for limits in {job.step.limits for job in jobs} for name in units(limits)}


def anonymized(site: Site, omissions: Omissions) -> Site:
    """Each part of a dotted name becomes a numbered word, so that groups and limits keep their trees."""
    words: dict[tuple[str, str], str] = {}

    def word(kind: str, name: str) -> str:
        if (kind, name.lower()) not in words:
            words[kind, name.lower()] = f"{kind}{len(words) + 1}"
        return words[kind, name.lower()]

    def dotted(kind: str, name: str) -> str:
        return ".".join(word(kind, part) for part in name.split("."))

    def strings(expression: str) -> str:
        return _STRING.sub(lambda found: f'"{word("text", found[0][1:-1])}"', expression)

    def knob(name: str) -> str:
        if found := CLASS_KNOB.fullmatch(name):
            return f"{word('text', found[1])}.{knob(found[2])}"
        if found := _PER_GROUP.fullmatch(name):
            return found[1] + dotted("group", found[2])
        if found := _PER_LIMIT.fullmatch(name):
            return dotted("limit", found[1]) + found[2] if found[1] else found[3] + dotted("limit", found[4])
        return name

    def job(each: Arrival) -> Arrival:
        group, _, user = each.submitter.rpartition(".")
        name = f"{dotted('group', group)}.{word('user', user)}" if group else word("user", user)
        limits = ",".join(f"{dotted('limit', n)}:{float(amount):g}" for n, amount in units(each.step.limits).items())
        return each._replace(submitter=name, step=each.step.model_copy(update={"submit": name, "limits": limits}))

    knobs = {}
    for name, value in site.knobs.items():
        if name.upper() == "GROUP_NAMES":
            knobs[name] = ", ".join(dotted("group", each) for each in value.replace(",", " ").split())
        elif name.upper() == "NEGOTIATOR_SLOT_CLASS" or not ('"' in value or name.upper().startswith(_HOLD_NAMES)):
            knobs[knob(name)] = strings(value)
        else:
            omissions.notes.append(f"the knob {name}, whose value may hold names")
    slots = [
        kind.model_copy(update={"attributes": {n: strings(t) for n, t in kind.attributes.items()}})
        for kind in site.slots
    ]
    return Site(slots, knobs, list(map(job, site.jobs)))


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _inline(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_inline(each)}" for key, each in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False)
