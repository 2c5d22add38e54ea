"""`negotiator check-config`: what the daemon would make of a configuration, without starting it."""

import os
import re
from dataclasses import dataclass, field, replace
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.table import Column, Table

from negotiator.cli.terminal import NOT_MET, JsonOption, out, print_json
from negotiator.config.config import Config, ConfigError
from negotiator.config.loader import ConfigSource
from negotiator.config.review.groups import AMPLE_POOL
from negotiator.daemon.settings import Settings
from negotiator.insight.status import as_outline
from negotiator.planning.values.policy import Policy
from negotiator.shares.amounts import Amount, shown
from negotiator.shares.quotas import quotas
from protocol.errors import SettingError, SettingWarning
from protocol.security import Security

_USUAL_POOL_SIZE = 100


@dataclass(slots=True)
class Findings:
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    policy: Policy | None = None


def check_config(
    file: Annotated[
        Path | None, typer.Argument(exists=True, dir_okay=False, help="By default the pool's own configuration.")
    ] = None,
    local_name: Annotated[str | None, typer.Option(help="Check it as the negotiator with this -local-name.")] = None,
    pool_size: Annotated[
        int | None,
        typer.Option(min=0, help="The slot weight to divide. Without it, quotas are shown as parts of the pool."),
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
    policy = findings.policy
    groups = _groups(policy, pool_size) if policy else []
    trees = policy.class_groups.items() if policy else ()
    classes = {name: _groups(replace(policy, groups=each.tree), None) for name, each in trees if policy}
    if as_json:
        print_json({"errors": findings.errors, "warnings": findings.warnings, "groups": groups, "classes": classes})
    else:
        _show_groups("Group", groups, size_is_known=pool_size is not None)
        for name, own in classes.items():
            _show_groups(f"In class {name}", own, size_is_known=False, whole="class")
        _show(findings)
    if findings.errors:
        raise typer.Exit(NOT_MET)


def examine(config: Config) -> Findings:
    """Read the configuration as the daemon does. Each wrong knob is noted and left out, so that all are found."""
    errors = []
    of_security: list[SettingWarning] = []
    try:
        of_security = Security(config.text).settings.knobs.warnings
    except SettingError as error:
        errors.append(config.with_place(re.split(r"[ :]", str(error))[0], str(error)))
    while True:
        try:
            settings = Settings.read(config)
            return Findings(errors, settings.warnings(of_security), settings.policy)
        except ConfigError as error:
            errors.append(config.with_place(error.knob, str(error)))
            if not error.knob or not config.text(error.knob):
                return Findings(errors)
            config = config.overridden({error.knob: ""})


def _groups(policy: Policy, pool_size: int | None) -> list[dict[str, Any]]:
    tree = policy.groups
    effective = quotas(tree, _assumed_size(policy) if pool_size is None else pool_size, policy.oversubscribe)
    large, larger = (quotas(tree, size, policy.oversubscribe) for size in (AMPLE_POOL, 2 * AMPLE_POOL))
    return [
        {
            "name": group.name,
            "depth": len(tree.lineage(group)) - 1,
            "static_quota": None if group.static_quota is None else float(group.static_quota),
            "dynamic_quota": None if group.dynamic_quota is None else float(group.dynamic_quota),
            "quota": float(effective[group.name].subtree),
            "own_quota": float(effective[group.name].own),
            "quota_formula": _formula(large[group.name].subtree, larger[group.name].subtree),
            "own_quota_formula": _formula(large[group.name].own, larger[group.name].own),
            "accept_surplus": group.accept_surplus,
            "autoregroup": group.autoregroup,
        }
        for group in as_outline(tree)
    ]


def _assumed_size(policy: Policy) -> Amount:
    """For the numbers in the JSON: the fixed quotas' sum, and something for the dynamic quotas to divide."""
    top = policy.groups.children(policy.groups.root)
    fixed = sum((group.static_quota or 0 for group in top), Fraction(0))
    has_fractions = any(group.static_quota is None and group.dynamic_quota for group in top)
    return fixed + (_USUAL_POOL_SIZE if has_fractions or not fixed else 0)


def _formula(in_ample_pool: Fraction, in_twice_that: Fraction) -> str:
    """A quota for any pool that covers the fixed quotas, such as `25% of (pool - 40)`."""
    share = (in_twice_that - in_ample_pool) / AMPLE_POOL
    if not share:
        return shown(in_ample_pool)
    reserved = AMPLE_POOL - in_ample_pool / share
    base = f"pool - {shown(reserved)}" if reserved else "pool"
    return base if share == 1 else f"{shown(100 * share)}% of {f'({base})' if reserved else base}"


def _show_groups(title: str, groups: list[dict[str, Any]], size_is_known: bool, whole: str = "pool") -> None:
    if len(groups) > 1:
        figures = (Column(heading, justify="right") for heading in ("Configured", "Quota", "Own part"))
        table = Table(Column(title, overflow="fold"), *figures, "Surplus", "Regroup", box=None)
        for group in groups:
            table.add_row(
                "  " * group["depth"] + group["name"],
                _configured(group),
                *(
                    shown(group[key]) if size_is_known else group[f"{key}_formula"].replace("pool", whole)
                    for key in ("quota", "own_quota")
                ),
                *("yes" if group[key] else "no" for key in ("accept_surplus", "autoregroup")),
            )
        out.print(table, "")


def _show(findings: Findings) -> None:
    for label, messages in (("error", findings.errors), ("warning", findings.warnings)):
        for message in messages:
            out.print(f"{label}: {message}", soft_wrap=True)
    out.print(f"Errors: {len(findings.errors)}. Warnings: {len(findings.warnings)}.")


def _configured(group: dict[str, Any]) -> str:
    if group["static_quota"] is not None:
        return shown(group["static_quota"])
    return "" if group["dynamic_quota"] is None else f"{shown(100 * group['dynamic_quota'])}%"
