"""`negotiator ab`: one scenario on two identical pools."""

from pathlib import Path
from typing import Annotated

import typer

from negotiator.cli.reports import HtmlOption, ScenarioArgument, conclude
from negotiator.cli.terminal import JsonOption, ReleaseOption, complain, progress
from negotiator.lab.errors import LabError
from negotiator.lab.releases import find_release
from negotiator.lab.scenarios.containers import DEFAULT_IMAGE, ContainerPools
from negotiator.lab.scenarios.files import SHIPPED, find_scenario
from negotiator.lab.scenarios.live import LocalPools
from negotiator.lab.scenarios.runner import compare


def ab(
    scenario: Annotated[str | None, ScenarioArgument] = None,
    every: Annotated[bool, typer.Option("--all", help="Run every shipped scenario.")] = False,
    as_json: JsonOption = False,
    html: HtmlOption = None,
    htcondor: ReleaseOption = None,
    containers: Annotated[
        bool, typer.Option("--containers", help="Give each host a Docker container, with the image's two negotiators.")
    ] = False,
    image: Annotated[
        str | None, typer.Option(metavar="NAME", help=f"The image for --containers. By default `{DEFAULT_IMAGE}`.")
    ] = None,
    logs: Annotated[
        Path | None, typer.Option(metavar="FOLDER", file_okay=False, help="Keep each pool's logs under this folder.")
    ] = None,
) -> None:
    """Run a scenario on two identical real pools, stock's negotiator and ours, and show them side by side.

    Exits with 0 if ours met the expectation, 1 if it did not, and 2 if the scenario could not be run.
    """
    if every == (scenario is not None):
        raise typer.BadParameter("name one scenario, or give --all")
    if htcondor if containers else image:
        raise typer.BadParameter("--image goes with --containers, and --htcondor without")
    scenarios = [find_scenario(name) for name in (SHIPPED if scenario is None else [scenario])]
    reports = []
    with progress() as tell:
        pools = (
            ContainerPools(image or DEFAULT_IMAGE, logs)
            if containers
            else LocalPools(find_release(htcondor, tell), logs)
        )
        for chosen in scenarios:
            if pools.major >= chosen.oldest_release:
                reports.append(compare(chosen, pools, ("stock", "ours"), tell))
                continue
            unfit = f"{chosen.name} needs HTCondor {chosen.oldest_release} or newer, and this is {pools.name}"
            if not every:
                raise LabError(unfit)
            complain(f"Not run: {unfit}")
    conclude(reports, as_json=as_json, html=html, as_list=every)
