"""`negotiator simulate`: a scenario on a pool in memory."""

import gc
import re
from typing import Annotated

import typer

from negotiator.cli.reports import HtmlOption, ScenarioArgument, conclude
from negotiator.cli.terminal import JsonOption, ReleaseOption, progress
from negotiator.lab.releases import find_release
from negotiator.lab.scenarios import simulated
from negotiator.lab.scenarios.files import find_scenario

MOST_CYCLES = 1_000_000

_ALLOCATIONS_PER_COLLECTION = 200_000
"""Each full collection visits every job. At Python's own rate, the benchmarks' week takes 475 s in place of 322."""


def simulate(
    scenario: Annotated[str, ScenarioArgument],
    cycles: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=1,
            max=MOST_CYCLES,
            help="End after this many cycles, or after the last step if that is later. By default, end as `ab` does.",
        ),
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KNOB=VALUE", help="Add a line to the configuration. May be given many times."),
    ] = None,
    step: Annotated[
        int | None,
        typer.Option(
            metavar="SECONDS", min=1, max=86400, help="Plan at most this often. By default 1, or more for a large run."
        ),
    ] = None,
    as_json: JsonOption = False,
    html: HtmlOption = None,
    htcondor: ReleaseOption = None,
) -> None:
    """Run a scenario through the real planner and accountant, on a pool in memory with a clock of its own.

    Cycles are NEGOTIATOR_INTERVAL apart: with 300 in the scenario's `config`, 288 of them make a day. No daemon is
    started; HTCondor's tools only read the configuration and the submit commands.

    A scenario from `negotiator import` shows what really happened beside what this negotiator would have done.

    Exits with 0 if the expectation was met or there is none, 1 if it was not, and 2 if it could not be simulated.
    """
    chosen = find_scenario(scenario)
    if odd := [each for each in settings or () if not re.fullmatch(r"\s*[\w.]+\s*=.*", each)]:
        raise typer.BadParameter(f"--set {odd[0]}: write KNOB=VALUE, on one line")
    chosen = chosen.model_copy(update={"config": "\n".join([chosen.config, *(settings or ())])})
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    with progress() as tell:
        report = simulated.simulate(chosen, find_release(htcondor, tell), cycles, tell, step)
    conclude([report], as_json=as_json, html=html)
