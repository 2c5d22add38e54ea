"""Reads ads from the output of `-long` or `-json`, and from a schedd's history files, one ad at a time."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import TextIO

from negotiator.lab.errors import LabError
from negotiator.lab.importing.omissions import Omissions
from protocol.ad import Ad, literal

LONGEST_AD = 16 << 20
_ATTRIBUTE = re.compile(r"\s*([A-Za-z_][\w.]*|'[^']*')\s*=\s*(\S.*)")
_BETWEEN_ADS = re.compile(r"[\s,\[\]]*")
_CHUNK = 1 << 18


def read_ads(file: Path, omissions: Omissions) -> Iterator[Ad]:
    """An ad that is malformed or cut off is noted and left out."""
    try:
        with file.open(encoding="utf-8-sig", errors="replace") as stream:
            lines = enumerate(iter(lambda: stream.readline(LONGEST_AD), ""), 1)
            number, first = next((each for each in lines if each[1].strip()), (0, ""))
            if first.lstrip().startswith(("[", "{")):
                yield from _from_json(first, number, stream, file, omissions)
            else:
                yield from _from_lines(chain([(number, first)], lines), file, omissions)
    except OSError as error:
        raise LabError(f"cannot read {file}: {error.strerror}") from None


def _from_lines(lines: Iterator[tuple[int, str]], file: Path, omissions: Omissions) -> Iterator[Ad]:
    """A blank line ends an ad, and so does the line of stars that follows each in a history file."""
    attributes: dict[str, str] = {}
    is_sound, size, number, line = True, 0, 0, ""
    in_every_ad: set[str] | None = None
    for number, line in lines:
        if not line.strip() or line.startswith(("***", "-- ")):
            if attributes and is_sound:
                in_every_ad = set(attributes) if in_every_ad is None else in_every_ad.intersection(attributes)
                yield Ad(attributes)
            attributes, is_sound, size = {}, True, 0
        elif (size := size + len(line)) > LONGEST_AD:
            raise LabError(f"{file}:{number}: an ad may have {LONGEST_AD} characters at most")
        elif found := _ATTRIBUTE.match(line):
            if attributes.get(found[1], found[2].rstrip()) != found[2].rstrip() and found[1] in ("GlobalJobId", "Name"):
                omissions.malformed(f"{file}:{number}", "an ad was cut off, and cannot be told from the next")
                is_sound = False
            attributes[found[1]] = found[2].rstrip()
        else:
            omissions.malformed(
                f"{file}:{number}", f"`{line.strip()[:40]}` is no `Name = value`, so its ad is left out"
            )
            is_sound = False
    if (
        attributes
        and is_sound
        and (in_every_ad or set()) <= attributes.keys()
        and (line.endswith("\n") or line[-1] == '"' or not in_every_ad)
    ):
        yield Ad(attributes)
    elif attributes and is_sound:
        omissions.malformed(f"{file}:{number}", "the file ends in the middle of an ad, which is left out")


def _from_json(text: str, line: int, stream: TextIO, file: Path, omissions: Omissions) -> Iterator[Ad]:
    decoder, at, has_more = json.JSONDecoder(strict=False), 0, True
    while has_more or at < len(text):
        start = found.end() if (found := _BETWEEN_ADS.match(text, at)) else at
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            following = text.find("\n{", start + 1)
            if following < 0 and has_more:
                if len(text) - start > LONGEST_AD:
                    raise LabError(f"{file}:{line}: an ad may have {LONGEST_AD} characters at most") from None
                more = stream.read(max(_CHUNK, len(text) - at))
                text, at, has_more = text[at:] + more, 0, bool(more)
                continue
            if start < len(text):
                place = line + text.count("\n", at, getattr(error, "pos", start))
                problem = "the ad is not JSON" if following >= 0 else "the file ends in the middle of an ad"
                omissions.malformed(f"{file}:{place}", f"{problem}, and is left out")
            value, end = None, following if following >= 0 else len(text)
        line, at = line + text.count("\n", at, end), end
        if isinstance(value, dict):
            yield Ad({name: written for name, each in value.items() if (written := _as_expression(each))})


def _as_expression(value: object) -> str | None:
    if isinstance(value, str) and value.startswith("/Expr(") and value.endswith(")/"):
        return value[6:-2]
    return literal(value) if isinstance(value, str | int | float) else None
