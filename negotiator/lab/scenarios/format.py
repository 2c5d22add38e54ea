"""What a scenario file may say. docs/scenarios.md describes every key."""

import math
import random
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Discriminator, Field, PrivateAttr, Tag

from negotiator.lab.layout import Security, Timing

ALL = "all"


class Range(NamedTuple):
    low: float
    high: float

    def holds(self, value: float) -> bool:
        return self.low <= value <= self.high

    def __str__(self) -> str:
        if self.low == self.high:
            return f"{self.low:g}"
        if self.high == math.inf:
            return f"at least {self.low:g}"
        return f"{self.low:g} to {self.high:g}" if self.low else f"at most {self.high:g}"


def _range(value: Any) -> Range:
    bounds = value if isinstance(value, list) else [value, value]
    if len(bounds) != 2 or any(type(bound) not in (int, float) for bound in bounds) or not 0 <= bounds[0] <= bounds[1]:
        raise ValueError("should be a count, or [lowest, highest]")
    return Range(*bounds)


def _span(value: Any) -> Range:
    with suppress(ValueError):
        if (span := _range(value)).high < math.inf:
            return span
    raise ValueError("should be a number of seconds, or [lowest, highest]")


def _window(value: Any) -> Range:
    with suppress(ValueError):
        if (window := _span(value)).low < window.high:
            return window
    raise ValueError("should be [from, until], in seconds after the start of the first cycle")


def _dotted(table: Any, depth: int) -> Any:
    """TOML reads the unquoted name `group.user` as a table within a table: put it together again.

    The values keep `depth` levels of their own.
    """
    if not isinstance(table, dict):
        return table
    flat: dict[str, Any] = {}
    for name, value in table.items():
        if _depth(value) > depth:
            flat |= {f"{name}.{rest}": leaf for rest, leaf in _dotted(value, depth).items()}
        else:
            flat[name] = value
    return flat


def _depth(value: Any) -> int:
    return 1 + max(map(_depth, value.values())) if isinstance(value, dict) and value else 0


def _as_text(value: Any) -> Any:
    return str(value) if isinstance(value, int | float) else value


def _one_line(text: str) -> str:
    if "\n" in text or "\r" in text:
        raise ValueError("should be one line")
    return text


def _one_word(text: str) -> str:
    if text.split() != [text] or "@" in text or "" in text.split("."):
        raise ValueError("should be a name such as `alice` or `group.alice`, without blanks or `@`")
    return text


_UNQUOTED = BeforeValidator(lambda table: _dotted(table, 0))
Line = Annotated[str, AfterValidator(_one_line)]
Name = Annotated[str, AfterValidator(_one_word)]
Attribute = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Count = Annotated[int, Field(ge=1, le=100_000)]
Amount = Annotated[Range, BeforeValidator(_range)]
Amounts = Annotated[dict[str, Amount], _UNQUOTED]
"""By selector: `all`, the name of a batch, a submitter, or a group with all below it."""


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)


class SlotKind(Table):
    count: Count = 1
    cpus: Count = 1
    partitionable: bool = False
    startd: int = Field(default=1, ge=1, le=100)
    memory: int | None = Field(default=None, ge=1, le=10**9)
    gpus: int = Field(default=0, ge=0, le=1000)
    attributes: dict[Attribute, Annotated[Line, BeforeValidator(_as_text)]] = {}


class Account(Table):
    """What `condor_userprio` would have set before the first cycle."""

    factor: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    floor: int | None = Field(default=None, ge=0)
    ceiling: int | None = Field(default=None, ge=0)

    @property
    def attributes(self) -> dict[str, float]:
        """Those that are set, as the accountant names them."""
        settings = {"PriorityFactor": self.factor, "Floor": self.floor, "Ceiling": self.ceiling}
        return {name: value for name, value in settings.items() if value is not None}


class Conditions(Table):
    running: Amounts = {}
    started: Amounts = {}
    peak: Amounts = {}
    preempted: Amounts = {}
    overtaken: Amounts = {}
    mean_cores: Amounts = {}
    mean_wait: Amounts = {}
    first_wait: Amounts = {}
    longest_wait: Amounts = {}
    slots: Annotated[dict[str, list[str]], _UNQUOTED] = {}
    split: list[int] | None = None
    matches: Amount | None = None
    matched_by_cycle: Count | None = None
    passes: Count | None = None

    @property
    def is_empty(self) -> bool:
        return all(value in (None, {}) for _, value in self)

    def selectors(self) -> Iterator[tuple[str, str]]:
        """Each key with each selector under it."""
        return ((key, selector) for key, value in self if isinstance(value, dict) for selector in value)


class Pause(Conditions):
    """Lasts until all of its parts are true."""

    seconds: Seconds = 0
    cycles: int = Field(default=0, ge=0)


class Watch(Table):
    """How long the expectation must stay true after the last step, and how long any wait may take."""

    seconds: Seconds = 2
    cycles: int = Field(default=2, ge=0)
    timeout: Seconds = 60


class Timed(Table):
    at: Seconds = 0


class Submit(Timed):
    submit: Name
    submitters: Count = 1
    name: Name | None = None
    count: Count = 1
    seconds: Annotated[Range, BeforeValidator(_span)] = Range(86400, 86400)
    dag: bool = False
    per_hour: float | None = Field(default=None, ge=0.001, allow_inf_nan=False)
    cpus: Count = 1
    memory: int | None = Field(default=None, ge=1, le=10**12)
    gpus: int = Field(default=0, ge=0, le=1000)
    bound: int | None = Field(default=None, ge=1, lt=2**31)
    priority: int = 0
    limits: Line = ""
    rank: Line = ""
    requirements: Line = ""
    schedd: Count = 1
    commands: Annotated[dict[Name, Annotated[Line, BeforeValidator(_as_text)]], _UNQUOTED] = {}

    @property
    def all_commands(self) -> dict[str, object]:
        optional = {"request_memory": self.memory, "request_gpus": self.gpus, "allowed_job_duration": self.bound}
        return {
            "request_cpus": self.cpus,
            **{name: value for name, value in optional.items() if value},
            "priority": self.priority,
            "concurrency_limits": self.limits,
            "rank": self.rank,
            "requirements": self.requirements,
            **self.commands,
        }

    def lengths(self, seed: str) -> list[float]:
        """How long each job of one batch runs."""
        if self.seconds.low == self.seconds.high:
            return [self.seconds.low] * self.count
        draw = random.Random(seed).uniform
        return [round(draw(*self.seconds), 2) for _ in range(self.count)]

    @property
    def users(self) -> list[str]:
        """With several `submitters`, `submit` is the stem of their names."""
        if self.submitters == 1:
            return [self.submit]
        return [f"{self.submit}{number:0{len(str(self.submitters))}}" for number in range(1, self.submitters + 1)]


class Reprioritize(Timed):
    reprioritize: str
    priority: int


class Remove(Timed):
    remove: str


class Reconfigure(Timed):
    config: str


class SwitchNegotiator(Timed):
    negotiator: Literal["off", "on"]


class Wait(Timed):
    wait: Pause


STEP_KEYS = ("submit", "reprioritize", "remove", "config", "negotiator", "wait")


def _step_key(step: Any) -> str | None:
    return next((key for key in STEP_KEYS if key in step), None) if isinstance(step, dict) else None


Step = Annotated[
    Annotated[Submit, Tag("submit")]
    | Annotated[Reprioritize, Tag("reprioritize")]
    | Annotated[Remove, Tag("remove")]
    | Annotated[Reconfigure, Tag("config")]
    | Annotated[SwitchNegotiator, Tag("negotiator")]
    | Annotated[Wait, Tag("wait")],
    Discriminator(
        _step_key, custom_error_type="step", custom_error_message=f"needs one of the keys {', '.join(STEP_KEYS)}"
    ),
]


class Arrival(NamedTuple):
    """One job that comes at its own time, whatever the steps are doing."""

    at: float
    submitter: str
    step: Submit
    """What it asks for."""
    seconds: float
    recorded_start: float | None = None
    recorded_cpus: int | None = None


class Scenario(Table):
    file: Path
    description: str = ""
    oldest_release: int = 0
    config: str = ""
    security: Security = "fs"
    timing: Timing = "short"
    seed: int = 0
    measure: Annotated[Range, BeforeValidator(_window)] | None = None
    slots: list[SlotKind] = Field(min_length=1)
    accounts: Annotated[dict[Name, Account], BeforeValidator(lambda table: _dotted(table, 1))] = {}
    step: list[Step] = []
    jobs: str | None = None
    """The name of a table of jobs, beside the file."""
    _table: Sequence[Arrival] = PrivateAttr(default=())
    watch: Watch = Watch()
    expect: Conditions = Conditions()

    @property
    def name(self) -> str:
        return self.file.stem

    @property
    def submissions(self) -> list[Submit]:
        return [step for step in self.step if isinstance(step, Submit)]

    @property
    def submitters(self) -> list[str]:
        of_steps = [user for step in self.submissions for user in step.users]
        return list(dict.fromkeys([*of_steps, *sorted({each.submitter for each in self._table})]))

    @property
    def table(self) -> Sequence[Arrival]:
        return self._table

    def with_table(self, table: Sequence[Arrival]) -> "Scenario":
        copy = self.model_copy()
        copy._table = table
        return copy

    def arrivals(self) -> list[Arrival]:
        """The table's jobs and those of the steps that have a rate, in order of time."""
        arrivals = list(self._table)
        for number, step in enumerate(self.step, 1):
            if isinstance(step, Submit) and step.per_hour:
                for user in step.users:
                    seed = f"{self.seed} {number} {user}"
                    gap, at = random.Random(f"{seed} arrivals").expovariate, step.at
                    for seconds in step.lengths(seed):
                        at += gap(step.per_hour / 3600)
                        arrivals.append(Arrival(at, user, step, seconds))
        return sorted(arrivals, key=lambda each: each.at)

    @property
    def schedds(self) -> int:
        return max((step.schedd for step in self.submissions), default=1)

    @property
    def cores(self) -> int:
        return sum(kind.count * kind.cpus for kind in self.slots)


def selects(selector: str, submitter: str, batch_name: str | None = None) -> bool:
    """Whether jobs of this submitter, in a batch of this name, are among those that `selector` names."""
    wanted = selector.lower()
    return wanted in (ALL, (batch_name or ALL).lower()) or f"{submitter.lower()}.".startswith(f"{wanted}.")
