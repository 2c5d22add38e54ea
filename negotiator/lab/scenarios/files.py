"""Finds and reads scenario files. Every mistake is reported with its file and key."""

import difflib
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from negotiator.lab.errors import LabError
from negotiator.lab.scenarios.format import (
    Conditions,
    Remove,
    Reprioritize,
    Scenario,
    Submit,
    SwitchNegotiator,
    Table,
    Wait,
    selects,
)
from negotiator.lab.scenarios.table import MOST_JOBS, read_table

SHIPPED = ("refused-claim", "zero-share", "group-quota", "job-priority", "extra-spin", "wide-jobs")
SHIPPED_FOLDER = Path(__file__).with_name("shipped")
LARGEST_FILE = 1 << 20


def find_scenario(name: str) -> Scenario:
    """A shipped scenario by its name, or any other by its path."""
    if name.lower() in SHIPPED:
        return read_scenario(SHIPPED_FOLDER / f"{name.lower()}.toml")
    if not Path(name).exists():
        raise LabError(f"{name} is neither a file nor one of the shipped scenarios: {', '.join(SHIPPED)}")
    return read_scenario(Path(name))


def read_scenario(file: Path) -> Scenario:
    try:
        with file.open(encoding="utf-8-sig") as stream:
            text = stream.read(LARGEST_FILE + 1)
        if len(text) > LARGEST_FILE:
            raise LabError(f"{file}: a scenario may have {LARGEST_FILE} characters at most")
        scenario = Scenario.model_validate({"file": file} | _tables(text))
        if scenario.jobs:
            scenario = scenario.with_table(read_table(file.parent / scenario.jobs))
        mistakes = list(_cross_check(scenario))
    except ValidationError as invalid:
        mistakes = [_describe(error) for error in invalid.errors()]
    except OSError as error:
        mistakes = [str(error.strerror)]
    except UnicodeDecodeError:
        mistakes = ["not UTF-8 text"]
    except RecursionError:
        mistakes = ["nested too deeply"]
    except tomllib.TOMLDecodeError as error:
        mistakes = [f"not TOML: {error}"]
    except OverflowError:
        mistakes = ["a whole number is too large: TOML allows 64 bits"]
    if mistakes:
        raise LabError("\n".join(f"{file}: {mistake}" for mistake in mistakes))
    return scenario


def _tables(text: str) -> dict[str, Any]:
    try:
        tables = tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        raise
    except ValueError:  # Python refuses to convert thousands of digits.
        raise OverflowError from None
    _require_64_bits(tables)
    return tables


def _require_64_bits(value: object) -> None:
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        raise OverflowError
    for part in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        _require_64_bits(part)


def _describe(error: ErrorDetails) -> str:
    """Such as `step[2].count: should be a valid integer`. Entries count from 1."""
    path = list(error["loc"])
    if path[0] == "step":
        del path[2:3]  # The kind of step, which pydantic puts after its number.
    key = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in path if part != "[key]")
    if error["type"] == "extra_forbidden":
        similar = difflib.get_close_matches(str(path[-1]).lower(), set(_keys(Table)) - {path[-1]}, n=1, cutoff=0.7)
        problem = f"unknown key; did you mean `{similar[0]}`?" if similar else "unknown key"
    elif error["type"] == "missing":
        problem = "is missing"
    else:
        problem = error["msg"].removeprefix("Value error, ").removeprefix("Input ")
    return f"{key[1:]}: {problem}"


def _keys(table: type[Table]) -> Iterator[str]:
    yield from table.model_fields
    for subclass in table.__subclasses__():
        yield from _keys(subclass)


def _cross_check(scenario: Scenario) -> Iterator[str]:
    """Mistakes that no single value shows: a name that stands for nothing would make a check pass or hang."""
    if not 0 < len(scenario.table) + sum(step.count * step.submitters for step in scenario.submissions) <= MOST_JOBS:
        yield f"step: a scenario must submit between 1 and {MOST_JOBS} jobs"
        return
    submitted: set[tuple[str, str | None]] = {(job.submitter, None) for job in scenario.table}
    dags: set[tuple[str, str | None]] = set()
    negotiator = "on"

    def unknown(key: str, selector: str) -> Iterator[str]:
        if not any(selects(selector, *batch) for batch in submitted):
            yield f"{key}: no batch, submitter or group is named `{selector}` by then"

    def changeable(key: str, selector: str) -> Iterator[str]:
        yield from unknown(key, selector)
        if any(selects(selector, *batch) for batch in dags):
            yield f"{key}: `{selector}` includes a DAG, whose jobs only DAGMan changes"

    def unknown_in(prefix: str, conditions: Conditions) -> Iterator[str]:
        for key, selector in conditions.selectors():
            yield from unknown(f"{prefix}.{key}", selector)

    for number, step in enumerate(scenario.step, 1):
        match step:
            case Submit():
                submitted |= {(user, step.name) for user in step.users}
                dags |= {(user, step.name) for user in step.users if step.dag}
                if step.dag and step.per_hour:
                    yield f"step[{number}].per_hour: a DAG's nodes all arrive at once"
                if step.dag and step.schedd != 1:
                    yield f"step[{number}].schedd: a DAG runs on the first schedd"
            case SwitchNegotiator():
                if step.negotiator == negotiator:
                    yield f"step[{number}].negotiator: it is {negotiator} already"
                negotiator = step.negotiator
            case Wait():
                if negotiator == "off" and step.wait.cycles:
                    yield f"step[{number}].wait.cycles: the negotiator is off"
                yield from unknown_in(f"step[{number}].wait", step.wait)
            case Remove():
                yield from changeable(f"step[{number}].remove", step.remove)
            case Reprioritize():
                yield from changeable(f"step[{number}].reprioritize", step.reprioritize)
    if negotiator == "off":
        yield 'step: a last `negotiator = "on"` is missing'
    yield from unknown_in("expect", scenario.expect)
    for name in sorted(scenario.accounts.keys() - scenario.submitters):
        yield f"accounts.{name}: no step submits as `{name}`"
