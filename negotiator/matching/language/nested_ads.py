"""Recognises, without the parser, how a startd advertises its GPUs and other devices.

Each device is a nested ad of literals under a name of its own, and one attribute lists the names:

    AvailableGPUs = { GPUs_GPU_1a,GPUs_GPU_2b }
    GPUs_GPU_1a = [ Id = "GPU-1a"; Capability = 8.0 ]

No two machines share those names, so the list is best taken as one value, together with the ads that it names.
"""

import re
from dataclasses import dataclass, field
from sys import intern

from negotiator.matching.language.scalars import PLAIN
from negotiator.matching.language.syntax import AD_NAMES, CURRENT_TIME, MAX_LENGTH
from protocol.ad import Ad

_RESERVED = frozenset({*AD_NAMES, CURRENT_TIME, "true", "false", "undefined", "error", "is", "isnt"})
_NAME = r"[A-Za-z_][A-Za-z0-9_]*+"
_FIELD = re.compile(rf" *+({_NAME}) *+= *+({PLAIN}) *+(?:;|(?=\]\Z))")
_LIST_OF_NAMES = re.compile(rf"\{{ *+({_NAME}(?: *+, *+{_NAME})*+) *+\}}")

AD_OF_LITERALS = rf"\[(?: *+{_NAME} *+= *+{PLAIN} *+(?:;|(?=\])))*+ *+\]"
_is_ad_of_literals = re.compile(AD_OF_LITERALS).fullmatch


@dataclass(frozen=True, slots=True)
class AdList:
    """An attribute that lists nested ads by name. Two are equal if their texts and those of their ads are."""

    text: str
    ads: tuple[str, ...]
    names: tuple[str, ...] = field(compare=False)
    """In lower case."""
    fields: dict[str, tuple[str | None, ...]] = field(compare=False)
    """By the lower-case name of an attribute of the nested ads, its text in each."""


def ad_list(text: str, holder: Ad) -> AdList | None:
    """None unless `text` is a list of names, and each names a nested ad of literals in `holder`."""
    listed = _LIST_OF_NAMES.fullmatch(text)
    if not listed or len(text) > MAX_LENGTH:
        return None
    names = tuple(listed[1].lower().replace(" ", "").split(","))
    ads = tuple(holder.text(name) or "" for name in names)
    if not all(map(_is_ad_of_literals, ads)) or max(map(len, ads)) > MAX_LENGTH:
        return None
    each = [{name.lower(): value for name, value in _FIELD.findall(ad, 1)} for ad in ads]
    fields = {intern(name): tuple(ad.get(name) for ad in each) for name in set().union(*each)}
    for name, texts in fields.items():
        if texts.count(texts[0]) == len(texts):  # Most are the same on all devices, and need be kept only once.
            fields[name] = texts[:1] * len(texts)
    return AdList(text, ads, names, fields) if _RESERVED.isdisjoint((*names, *fields)) else None
