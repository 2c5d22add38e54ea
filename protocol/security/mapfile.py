"""HTCondor's map files: lines of `METHOD principal result`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from protocol.errors import SettingError
from protocol.security.knobs import Knobs

_QUOTED = r'"(?:[^"\\]|\\.)*"'
_WORD = re.compile(rf"{_QUOTED}|\S+")
_LINE = re.compile(rf"(\S+)\s+({_QUOTED}|/(?:[^/\\]|\\.)*/[iU]*(?=\s)|\S+)\s+({_QUOTED}|\S+)")


@dataclass(frozen=True, slots=True)
class _Rule:
    method: str
    principal: re.Pattern[str]
    result: str


def _unquoted(word: str) -> str:
    return re.sub(r'\\(["\\])', r"\1", word[1:-1]) if word.startswith('"') else word


def _principal(word: str, literal_keys: bool) -> re.Pattern[str]:
    if not literal_keys:
        return re.compile(_unquoted(word))
    if slashed := re.fullmatch("/(.*)/([iU]*)", word):
        return re.compile(slashed[1], re.IGNORECASE if "i" in slashed[2] else 0)
    return re.compile(rf"\A{re.escape(_unquoted(word))}\Z")


class MapFile:
    """The map in `source`, a file or the text itself, as the setting `knob` gave it.

    With `literal_keys` only a principal between slashes is a regular expression; without, every one is.
    """

    def __init__(self, knobs: Knobs, knob: str, source: Path | str, literal_keys: bool = True) -> None:
        self._knobs = knobs
        self._literal_keys = literal_keys
        try:
            self._rules = list(self._read(source, may_include=True))
        except (OSError, ValueError) as error:
            raise SettingError(f"{knob}: {error}") from None

    def _read(self, source: Path | str, may_include: bool) -> Iterator[_Rule]:
        text = source.read_text("utf-8-sig") if isinstance(source, Path) else source
        for number, line in enumerate(text.splitlines(), 1):
            place = f"{source}, line {number}" if isinstance(source, Path) else f"line {number}"
            words = _WORD.findall(line)
            if not words or words[0].startswith("#"):
                continue
            if may_include and words[0] == "@include" and len(words) > 1:
                target = (source.parent if isinstance(source, Path) else Path()) / _unquoted(words[1])
                for file in sorted(target.iterdir()) if target.is_dir() else [target]:
                    if file == target or not self._knobs.is_leftover(file.name):
                        yield from self._read(file, may_include=False)
            elif fields := _LINE.match(line.strip()):
                try:
                    yield _Rule(fields[1].upper(), _principal(fields[2], self._literal_keys), _unquoted(fields[3]))
                except re.error as error:
                    raise ValueError(f"{place}: {error}") from None
            else:
                raise ValueError(f"{place}: expected a method, a principal and a result")

    def map(self, method: str, principal: str) -> str | None:
        """The result of the first line that matches, with `\\1` and the like filled in."""
        matches = ((rule, rule.principal.search(principal)) for rule in self._rules if rule.method == method)
        return next((_filled(rule.result, found) for rule, found in matches if found), None)


def _filled(result: str, found: re.Match[str]) -> str:
    groups = dict(enumerate((found[0], *found.groups(""))))
    return re.sub(r"\\([0-9])", lambda reference: groups.get(int(reference[1]), reference[0]), result)
