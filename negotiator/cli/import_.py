"""`negotiator import`: a scenario of a real pool."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from negotiator.cli.terminal import JsonOption, ReleaseOption, out, print_json, progress
from negotiator.config.config import Config
from negotiator.config.fallbacks import read_with_fallbacks
from negotiator.config.loader import ConfigSource
from negotiator.config.policy import policy_from
from negotiator.lab.errors import LabError
from negotiator.lab.importing import history, machines, policy
from negotiator.lab.importing.ad_files import read_ads
from negotiator.lab.importing.omissions import Omissions
from negotiator.lab.importing.site import Site, anonymized, fitting, limits_of
from negotiator.lab.progress import Progress
from negotiator.lab.releases import find_release
from negotiator.lab.scenarios.format import Arrival


def _file(flag: str, meaning: str) -> object:
    return typer.Option(flag, metavar="FILE", exists=True, dir_okay=False, help=meaning)


def import_(
    histories: Annotated[
        list[Path],
        _file(
            "--history", "From `condor_history -long` or `-json`, a schedd's history file, or an SWF trace. Repeatable."
        ),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", dir_okay=False, help="Such as site.toml.")],
    slots: Annotated[Path | None, _file("--slots", "From `condor_status -long` or `-json`.")] = None,
    sizes: Annotated[
        list[str] | None,
        typer.Option("--machines", metavar="COUNTxCORES[xMB]", help="In place of --slots, or beside it. Repeatable."),
    ] = None,
    config_file: Annotated[
        Path | None, _file("--config", "The central manager's condor_config, for the policy.")
    ] = None,
    anonymize: Annotated[
        bool, typer.Option("--anonymize", help="Replace the names of users, groups and limits.")
    ] = False,
    htcondor: ReleaseOption = None,
    as_json: JsonOption = False,
) -> None:
    """Make a scenario of a real pool's machines, policy and job history, for `negotiator simulate`.

    The jobs go into a table beside the scenario. It says what was left out, and why. Exits with 2 if it could not.
    """
    if not (slots or sizes):
        raise typer.BadParameter("give the machines, with --slots or --machines")
    if any(
        each and each.resolve() in (output.resolve(), output.with_suffix(".jobs.csv").resolve())
        for each in (*histories, slots, config_file)
    ):
        raise typer.BadParameter(f"--output {output} would overwrite a file that is read")
    omissions, kinds = Omissions(), list(map(machines.from_flag, sizes or ()))
    with progress() as tell:
        release = find_release(htcondor, tell) if config_file else None
        config = Config({})
        if release:
            os.environ["CONDOR_CONFIG"] = str(config_file)
            config = read_with_fallbacks(ConfigSource(release.prefix / "bin/condor_config_val").load(), _checked)[0]
        if slots:
            kinds += machines.from_slot_ads(
                read_ads(slots, omissions), policy.attributes_of_machines(config), omissions
            )
        if not kinds:
            raise LabError("\n".join([f"{slots} describes no slot", *omissions.lines()[:-1]]))
        with_memory = any(kind.memory for kind in kinds)
        jobs = fitting(_counted(_jobs(histories, config, with_memory, omissions), tell), kinds, omissions)
        knobs = policy.site_knobs(config, limits_of(jobs))
        attributes = {name for kind in kinds for name in kind.attributes}
        site = Site(kinds, policy.playable(knobs, attributes, release, omissions) if release else {}, jobs)
        table = (anonymized(site, omissions) if anonymize else site).write(output)
    left_out = list(dict.fromkeys(omissions.lines()))
    cores, submitters = sum(kind.count * kind.cpus for kind in kinds), len({job.submitter for job in jobs})
    if as_json:
        counts = {"jobs": len(jobs), "submitters": submitters, "cores": cores}
        return print_json({"file": str(output), "table": str(table), **counts, "left_out": left_out})
    out.print(
        f"Wrote {output} and {table}: {len(jobs)} jobs of {submitters} submitters, on {cores} cores.", soft_wrap=True
    )
    for line in left_out:
        out.print(f"Left out: {line}", soft_wrap=True)
    return None


def _checked(config: Config) -> Config:
    policy.site_knobs(config, ())
    return config


def _jobs(files: list[Path], config: Config, with_memory: bool, omissions: Omissions) -> Iterator[Arrival]:
    traces = [file for file in files if history.is_swf(file)]
    for file in traces:
        yield from history.from_swf(file, with_memory, omissions)
    if others := [file for file in files if file not in traces]:
        ads = (ad for file in others for ad in read_ads(file, omissions))
        yield from history.from_ads(ads, policy_from(config).reserving.run_time, omissions)


def _counted(jobs: Iterator[Arrival], tell: Progress) -> Iterator[Arrival]:
    for number, job in enumerate(jobs):
        if not number % 1000:
            tell(f"Reading the history: {number} jobs")
        yield job
