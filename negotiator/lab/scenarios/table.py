"""The table of jobs beside a scenario: a CSV file with one job to a row."""

import csv
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import dropwhile
from pathlib import Path

from pydantic import ValidationError

from negotiator.lab.errors import LabError
from negotiator.lab.scenarios.format import Arrival, Submit

MOST_JOBS = 1_000_000
_LATEST = 10**9
_REQUIRED = ("submitter", "arrival", "seconds")
_WHOLE_NUMBERS = ("cpus", "memory", "gpus", "priority", "bound")
COLUMNS = (*_REQUIRED, *_WHOLE_NUMBERS, "limits", "recorded_start", "recorded_cpus")


def write_table(file: Path, jobs: Iterable[Arrival]) -> None:
    with file.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(COLUMNS)
        for job in jobs:
            asked = (getattr(job.step, name) for name in (*_WHOLE_NUMBERS, "limits"))
            row = (job.submitter, job.at, job.seconds, *asked, job.recorded_start, job.recorded_cpus)
            writer.writerow(f"{each:.15g}" if isinstance(each, float) else each for each in row)


def read_table(file: Path) -> list[Arrival]:
    try:
        with file.open(encoding="utf-8-sig", newline="") as stream:
            return list(_jobs(stream, file))
    except OSError as error:
        raise LabError(f"{file}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise LabError(f"{file}: not UTF-8 text") from None
    except csv.Error as error:
        raise LabError(f"{file}: {error}") from None


@lru_cache(maxsize=65536)
def request(submitter: str, limits: str = "", **sizes: int | None) -> Submit:
    """Jobs that ask for the same share one. Raises ValueError with the name of a wrong value."""
    try:
        return Submit.model_validate(
            {"submit": submitter, "limits": limits, **{k: v for k, v in sizes.items() if v is not None}}
        )
    except ValidationError as invalid:
        error = invalid.errors()[0]
        name = "submitter" if error["loc"][0] == "submit" else error["loc"][0]
        raise ValueError(f"{name} {error['msg'].removeprefix('Value error, ').removeprefix('Input ')}") from None


def _jobs(lines: Iterator[str], file: Path) -> Iterator[Arrival]:
    numbered = dropwhile(lambda each: "submitter" not in each[1].lower(), enumerate(lines, 1))
    first, header = next(numbered, (0, ""))
    separator = found[0] if (found := re.search(r"[,;\t|]", header)) else ","
    names = [
        re.sub(r"[\s-]+", "_", name.strip().lower()) for name in next(csv.reader([header], delimiter=separator), [])
    ]
    if missing := [name for name in _REQUIRED if name not in names]:
        raise LabError(f"{file}: no header line names the column `{missing[0]}`")
    if odd := [name for name in names if name and (name not in COLUMNS or names.count(name) > 1)]:
        raise LabError(f"{file}:{first}: the column `{odd[0]}` is unknown or repeated; there are {', '.join(COLUMNS)}")
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for cells in rows:
        if rows.line_num > MOST_JOBS:
            raise LabError(f"{file}: a table may have {MOST_JOBS} lines at most")
        if any(map(str.strip, cells)):
            try:
                if any(map(str.strip, cells[len(names) :])):
                    raise ValueError("there are more values than columns")
                yield _job({name: cell.strip() for name, cell in zip(names, cells, strict=False)})
            except ValueError as error:
                raise LabError(f"{file}:{first + rows.line_num}: {error}") from None


def _job(row: Mapping[str, str]) -> Arrival:
    def number(name: str, least: float = 0) -> float | None:
        try:
            value = float(row[name]) if row.get(name) else None
        except ValueError:
            value = math.nan
        if value is not None and not least <= value <= 1e12:
            raise ValueError(f"{name} is `{row[name][:40]}`, and should be a number such as 1500 or 2.5")
        return value

    def whole(name: str) -> int | None:
        if (value := number(name, -1e12 if name == "priority" else 0)) is not None and value % 1:
            raise ValueError(f"{name} is `{row[name]}`, and should be a whole number")
        return None if value is None else int(value)

    if row.get("submitter", "").lower() in ("total", "totals"):
        raise ValueError("this looks like a row of totals, and every row should be a job")
    at, seconds = number("arrival"), number("seconds")
    if at is None or seconds is None or max(at, seconds) > _LATEST:
        raise ValueError(f"arrival and seconds should be from 0 to {_LATEST}")
    step = request(row.get("submitter", ""), row.get("limits", ""), **{name: whole(name) for name in _WHOLE_NUMBERS})
    return Arrival(at, step.submit, step, seconds, number("recorded_start"), whole("recorded_cpus"))
