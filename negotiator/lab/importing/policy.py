"""The lines of a site's configuration that a simulation can follow."""

import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path

from negotiator.config.accounting import rules_from
from negotiator.config.config import Config, ConfigError, WatchedConfig
from negotiator.config.policy import policy_from
from negotiator.lab.importing.omissions import Omissions
from negotiator.lab.model.translation import MODELLED_KNOBS, SLOT_ATTRIBUTES, Translator
from negotiator.lab.releases import Release
from negotiator.matching.language.references import summarize

_ABOUT_A_MATCH = ("NEGOTIATOR_PRE_JOB_RANK", "NEGOTIATOR_POST_JOB_RANK", "PREEMPTION_REQUIREMENTS", "PREEMPTION_RANK")
_OF_STARTDS = ("START", "RANK", "STARTD_ATTRS")


def site_knobs(config: Config, limits: Collection[str]) -> dict[str, str]:
    """Those that the site has set. Other daemons' knobs end in _LIMIT too, so only these `limits` count."""
    watched = WatchedConfig(config)
    rules_from(watched, policy_from(watched).groups)
    names = watched.read | {name: name for name in sorted(MODELLED_KNOBS) if name not in _OF_STARTDS}
    return {
        name: " ".join((config.text(name) or "").split("\n"))
        for key, name in names.items()
        if config.is_from_site(name) and (not key.endswith("_LIMIT") or key.removesuffix("_LIMIT").lower() in limits)
    }


def attributes_of_machines(config: Config) -> list[str]:
    """Those that the policy reads, and that a modelled slot would lack."""
    policy = policy_from(config)
    texts = [policy.weighing.class_expression, policy.weighing.expression, policy.pool_size_constraint]
    texts += [*policy.weighing.by_class.values(), config.expression("NEGOTIATOR_SLOT_CONSTRAINT")]
    texts += [config.expression(knob) for knob in _ABOUT_A_MATCH if config.is_from_site(knob)]
    read = {each.spelling for text in texts if text for each in summarize(text).references}
    return sorted(name for name in read if name.lower() not in SLOT_ATTRIBUTES)


def playable(
    knobs: Mapping[str, str], attributes: Collection[str], release: Release, omissions: Omissions
) -> dict[str, str]:
    """Without the knobs that the simulator refuses."""
    kept = dict(knobs)
    while True:
        with tempfile.TemporaryDirectory(prefix="negotiator-import-") as folder:
            try:
                Translator(release, Path(folder), (), attributes, "default").configure(lines(kept))
                return kept
            except ConfigError as error:
                words = str(error).upper().replace(",", " ").replace(":", " ").split()
                if not (culprit := next((name for name in kept if name.upper() in words), None)):
                    raise
                del kept[culprit]
                omissions.notes.append(f"the knob {culprit}: {error}")


def lines(knobs: Mapping[str, str]) -> str:
    return "".join(f"{name} = {value}\n" for name, value in knobs.items())
