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
_CLASSES = {"alpha": "a-zA-Z", "digit": "0-9", "alnum": "a-zA-Z0-9", "lower": "a-z", "upper": "A-Z"}
_CLASSES |= {"xdigit": "0-9a-fA-F", "space": r"\s", "blank": r" \t", "word": r"\w"}
_SPELLINGS = {"(?<": "(?P<", r"\z": r"\Z"}


@dataclass(frozen=True, slots=True)
class _Rule:
    method: str
    principal: re.Pattern[str]
    result: str


def _unquoted(word: str) -> str:
    return re.sub(r'\\(["\\])', r"\1", word[1:-1]) if word.startswith('"') else word


def _in_pythons_syntax(pattern: str) -> str:
    """Stock's patterns are PCRE's, whose named groups and classes such as `[:alpha:]` Python would misread."""

    def respelt(found: re.Match[str]) -> str:
        if found[1] and found[1] not in _CLASSES:
            raise re.error(f"the class {found[0]} is not supported")
        return _CLASSES[found[1]] if found[1] else _SPELLINGS.get(found[0], found[0])

    return re.sub(r"\\.|\[:(\^?\w+):\]|\(\?<(?=\w)", respelt, pattern)


def _stock_accepts(pattern: str) -> bool:
    import classad2  # Slow to load, and only a faulty map needs it.

    try:
        # As bytes, because classad2 crashes on a string that is not UTF-8.
        ad = classad2.ClassAd({"Pattern": pattern.encode(errors="surrogateescape")})
        return isinstance(classad2.ExprTree('regexp(Pattern, "")').eval(ad), bool)
    except (classad2.ClassAdException, ValueError):
        return False


class MapFile:
    """The map in `source`, a file or the text itself, as the setting `knob` gave it.

    With `literal_keys` only a principal between slashes is a regular expression; without, every one is.
    With `by_prefix` none is: a principal stands for every name that begins with it, and the longest wins.
    As in stock, a file or a line that cannot be read maps nobody; `knobs` is given a warning for each.
    """

    def __init__(
        self, knobs: Knobs, knob: str, source: Path | str, literal_keys: bool = True, by_prefix: bool = False
    ) -> None:
        self._knobs, self._knob = knobs, knob
        self._literal_keys, self._by_prefix = literal_keys, by_prefix
        self._rules = list(self._read(source, may_include=True))
        if by_prefix:
            self._rules.sort(key=lambda rule: -len(rule.principal.pattern))

    def _read(self, source: Path | str, may_include: bool) -> Iterator[_Rule]:
        try:
            text = source.read_text("utf-8-sig", "surrogateescape") if isinstance(source, Path) else source
        except (OSError, ValueError) as error:
            return self._pass_over(str(source), getattr(error, "strerror", str(error)))
        for number, line in enumerate(text.split("\n"), 1):
            place = f"{source}, line {number}" if isinstance(source, Path) else f"line {number}"
            words = _WORD.findall(line)
            if not words or words[0].startswith("#"):
                continue
            if may_include and words[0] == "@include" and len(words) > 1:
                folder = source.parent if isinstance(source, Path) else Path()
                for file in self._included(folder / _unquoted(words[1])):
                    yield from self._read(file, may_include=False)
            elif fields := _LINE.match(line.strip()):
                if principal := self._principal(fields[2], place):
                    yield _Rule(fields[1].upper(), principal, _unquoted(fields[3]))
            else:
                self._pass_over(place, "expected a method, a principal and a result")

    def _included(self, target: Path) -> list[Path]:
        try:
            return sorted(file for file in target.iterdir() if not self._knobs.is_leftover(file.name))
        except (OSError, ValueError):
            return [target]

    def _principal(self, word: str, place: str) -> re.Pattern[str] | None:
        if self._by_prefix:
            return re.compile(rf"\A{re.escape(_unquoted(word))}")
        slashed = re.fullmatch("/(.*)/([iU]*)", word) if self._literal_keys else None
        if self._literal_keys and not slashed:
            return re.compile(rf"\A{re.escape(_unquoted(word))}\Z")
        pattern = slashed[1] if slashed else _unquoted(word)
        try:
            return re.compile(_in_pythons_syntax(pattern), re.IGNORECASE if slashed and "i" in slashed[2] else 0)
        except (re.error, OverflowError, RecursionError) as error:
            if _stock_accepts(pattern):
                # Without this line, a later and more generous one could apply to the same principal.
                raise SettingError(f"{self._knob}: {place}: this negotiator cannot read the pattern: {error}") from None
            self._pass_over(place, str(error))
            return None

    def _pass_over(self, place: str, problem: str) -> None:
        self._knobs.warn(self._knob, f"{self._knob}: {place} is passed over and maps nobody: {problem}")

    def map(self, method: str, principal: str) -> str | None:
        """The result of the first line that matches, with `\\1` and the like filled in."""
        matches = ((rule, rule.principal.search(principal)) for rule in self._rules if rule.method == method)
        return next((_filled(rule.result, found) for rule, found in matches if found), None)


def _filled(result: str, found: re.Match[str]) -> str:
    groups = dict(enumerate((found[0], *found.groups(""))))
    return re.sub(r"\\([0-9])", lambda reference: groups.get(int(reference[1]), reference[0]), result)
