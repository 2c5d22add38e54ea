"""Finds concurrency limits whose value shuts out every job that needs them."""

from collections.abc import Iterator

from negotiator.config.accounting import LEADING_NUMBER
from negotiator.config.config import Config
from negotiator.config.review.spelling import suggestion, unexplained_names
from negotiator.matching.language.syntax import parse_error
from negotiator.planning.values.policy import Capacities
from protocol.errors import SettingWarning

_OF_OTHER_DAEMONS = ("CGROUP_", "DETECTED_", "ARC_GAHP_")


def warnings(config: Config, capacities: Capacities) -> Iterator[SettingWarning]:
    for knob in unexplained_names(config):
        if not knob.upper().endswith("_LIMIT") or knob.upper().startswith(_OF_OTHER_DAEMONS):
            continue
        limit, text = knob.lower().removesuffix("_limit"), config.text(knob) or ""
        effect = f"so no job that needs the concurrency limit {limit} can start"
        if limit in capacities.unreadable and not _is_policy(text):
            number = LEADING_NUMBER.match(text.strip('"').replace(",", ""))
            advice = suggestion(f"{knob} = {number[0]}") if number else "; write it in digits"
            yield SettingWarning(knob, f"{knob} = {text}: not a number, {effect}{advice}")
        elif capacities.of(limit) < 0:
            yield SettingWarning(knob, f"{knob} = {text}: below 0, {effect}; for no limit, remove the line")


def _is_policy(text: str) -> bool:
    """Such as `MEMORY_LIMIT = 2 * RequestMemory`, which is for some other daemon."""
    return not parse_error(text) and not text.strip('"').isalnum()
