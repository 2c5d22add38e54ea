"""`negotiator check-config`: what the daemon would make of a configuration, without starting it."""

import os
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.table import Column, Table

from negotiator.cli.daemon_log import divert_warnings
from negotiator.cli.terminal import NOT_MET, JsonOption, out, print_json
from negotiator.config.config import Config, ConfigError
from negotiator.config.loader import ConfigSource
from negotiator.config.review import warnings_about
from negotiator.daemon.settings import Settings
from negotiator.insight.status import as_outline
from negotiator.planning.values.policy import Policy
from negotiator.shares.amounts import shown
from negotiator.shares.quotas import quotas
from protocol.errors import SettingError
from protocol.security import Security

_USUAL_POOL_SIZE = 100


@dataclass(slots=True)
class Findings:
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    policy: Policy | None = None

    def warn(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)


def check_config(
    file: Annotated[
        Path | None, typer.Argument(exists=True, dir_okay=False, help="By default the pool's own configuration.")
    ] = None,
    local_name: Annotated[str | None, typer.Option(help="Check it as the negotiator with this -local-name.")] = None,
    pool_size: Annotated[
        int | None,
        typer.Option(min=0, help="The slot weight to divide. By default the fixed quotas' sum, or 100 without any."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Check every knob and expression, and show the group tree with its quotas. Exits with 1 on errors."""
    if file:
        os.environ["CONDOR_CONFIG"] = str(file)
    try:
        findings = examine(ConfigSource.find(local_name).load())
    except ConfigError as error:
        findings = Findings([str(error)])
    groups = _groups(findings.policy, pool_size) if findings.policy else []
    if as_json:
        print_json({"errors": findings.errors, "warnings": findings.warnings, "groups": groups})
    else:
        _show(findings, groups)
    if findings.errors:
        raise typer.Exit(NOT_MET)


def examine(config: Config) -> Findings:
    """Read the configuration as the daemon does. Each wrong knob is noted and left out, so that all are found."""
    findings = Findings()
    divert_warnings(findings.warn)
    try:
        Security(config.text)
    except SettingError as error:
        findings.errors.append(str(error))
    while findings.policy is None:
        try:
            findings.policy = Settings.read(config).policy
        except ConfigError as error:
            origin = config.origin(error.knob or "")
            findings.errors.append(f"{error} ({origin.place})" if origin else str(error))
            if not error.knob or not config.text(error.knob):
                return findings
            config = config.overridden({error.knob: ""})
    findings.warnings += warnings_about(config, findings.policy.groups)
    return findings


def _groups(policy: Policy, pool_size: int | None) -> list[dict[str, Any]]:
    tree = policy.groups
    fixed = sum(group.static_quota or 0 for group in tree.children(tree.root))
    size = Fraction(fixed or _USUAL_POOL_SIZE if pool_size is None else pool_size)
    effective = quotas(tree, size, policy.oversubscribe)
    return [
        {
            "name": group.name,
            "depth": len(tree.lineage(group)) - 1,
            "static_quota": None if group.static_quota is None else float(group.static_quota),
            "dynamic_quota": None if group.dynamic_quota is None else float(group.dynamic_quota),
            "quota": float(effective[group.name].subtree),
            "own_quota": float(effective[group.name].own),
            "accept_surplus": group.accept_surplus,
            "autoregroup": group.autoregroup,
        }
        for group in as_outline(tree)
    ]


def _show(findings: Findings, groups: list[dict[str, Any]]) -> None:
    if len(groups) > 1:
        figures = (Column(heading, justify="right") for heading in ("Configured", "Quota", "Own part"))
        table = Table(Column("Group", overflow="fold"), *figures, "Surplus", "Regroup", box=None)
        for group in groups:
            table.add_row(
                "  " * group["depth"] + group["name"],
                _configured(group),
                *(shown(group[key]) for key in ("quota", "own_quota")),
                *("yes" if group[key] else "no" for key in ("accept_surplus", "autoregroup")),
            )
        out.print(table, "")
    for label, messages in (("error", findings.errors), ("warning", findings.warnings)):
        for message in messages:
            out.print(f"{label}: {message}", soft_wrap=True)
    out.print(f"Errors: {len(findings.errors)}. Warnings: {len(findings.warnings)}.")


def _configured(group: dict[str, Any]) -> str:
    if group["static_quota"] is not None:
        return shown(group["static_quota"])
    return "" if group["dynamic_quota"] is None else f"{shown(100 * group['dynamic_quota'])}%"
