"""Finds knobs and macros whose names are misspelt, so that nothing reads them."""

import re
from collections.abc import Iterator

from negotiator.config.config import Config
from negotiator.config.knobs import DEFAULTS, PER_GROUP_PREFIXES
from negotiator.config.policy import CLASS_KNOB
from negotiator.config.review.spelling import nearest, suggestion, unexplained_names
from negotiator.shares.groups import GroupTree
from protocol.errors import SettingWarning

_PER_GROUP = re.compile(f"({'|'.join(PER_GROUP_PREFIXES)})(.+)", re.IGNORECASE)
_MACRO_WITHOUT_DEFAULT = re.compile(r"\$\(([\w.]+)\)")
_KNOWN = [knob for knob in DEFAULTS if "<" not in knob]
_KNOB_SIMILARITY = 0.92
_GROUP_SIMILARITY = 0.65


def warnings(config: Config, groups: GroupTree) -> Iterator[SettingWarning]:
    listed = {name.lower(): name for name in config.names("GROUP_NAMES")}
    per_group = [prefix + group for group in listed.values() for prefix in PER_GROUP_PREFIXES]
    by_form = {form(knob): knob for form in (_letters, _words) for knob in [*per_group, *_KNOWN]}
    for name in unexplained_names(config):
        in_class = CLASS_KNOB.fullmatch(name) if config.text("NEGOTIATOR_SLOT_CLASS") else None
        found = _PER_GROUP.fullmatch(in_class[2] if in_class else name)
        if name.upper() in DEFAULTS or (found and found[2].lower() in listed):
            continue
        meant = by_form.get(_letters(name)) or by_form.get(_words(name))
        if found:
            if not meant and (group := nearest(found[2], listed.values(), _GROUP_SIMILARITY)):
                meant = found[1] + group
            meant = f"{in_class[1]}.{meant}" if meant and in_class else meant
            meant = meant if meant and not config.text(meant) else None
            yield SettingWarning(name, f"{name} is ignored: GROUP_NAMES has no group {found[2]}{suggestion(meant)}")
        elif meant := meant or _near_miss(name, groups):
            yield SettingWarning(name, f"{name} is no knob of the negotiator{suggestion(meant)}")
    yield from _undefined_macros(config)
    for name in config.names("NEGOTIATOR_MATCH_EXPRS"):
        if not config.text(name):
            yield SettingWarning("NEGOTIATOR_MATCH_EXPRS", f"NEGOTIATOR_MATCH_EXPRS names {name}, which is not defined")


def _letters(name: str) -> str:
    """The same for `GROUP_QUOTAred` and `GROUP_QUOTA_red`."""
    return re.sub(r"[._]", "", name.upper())


def _words(name: str) -> str:
    """The same for `GROUP_DYNAMIC_QUOTA_red` and `GROUP_QUOTA_DYNAMIC_red`."""
    return " ".join(sorted(re.split(r"[._]", name.upper())))


def _near_miss(name: str, groups: GroupTree) -> str | None:
    upper = name.upper()
    if upper.startswith("CONCURRENCY_LIMIT_DEFAULT_"):
        return None
    endings = [group.name for group in groups if upper.endswith(group.name.upper())]
    meant = nearest(name, _KNOWN + [start + end for start in PER_GROUP_PREFIXES for end in endings], _KNOB_SIMILARITY)
    if meant:  # With a prefix and a dot, it is the same knob for another daemon.
        return None if upper.endswith(f".{meant.upper()}") else meant
    limit = re.fullmatch(r"CONCURRENCY_LIMITS?_(.+)", name, re.IGNORECASE)
    return limit and f"{limit[1]}_LIMIT"


def _undefined_macros(config: Config) -> Iterator[SettingWarning]:
    """Sites leave macros undefined on purpose, so only one that is nearly a defined name counts."""
    defined = {name.upper(): name for name, _ in config.items()}
    for knob in defined.values():
        origin = config.origin(knob)
        if origin and (knob.upper() in DEFAULTS or _PER_GROUP.fullmatch(knob)):
            for macro in _MACRO_WITHOUT_DEFAULT.findall(origin.raw):
                others = (name for name in defined.values() if name != knob and not _PER_GROUP.fullmatch(name))
                if macro.upper() not in defined and (meant := nearest(macro, others, 0.9)):
                    yield SettingWarning(knob, f"{knob} uses $({macro}), which is not defined{suggestion(meant)}")
