"""`negotiator replay`: a recorded cycle, planned again offline."""

import re
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from negotiator.cli.answers import print_tables
from negotiator.cli.terminal import NOT_MET, JsonOption, out, print_json, progress, warn
from negotiator.insight.recording import reader
from negotiator.insight.recording import replay as replaying
from negotiator.insight.recording.format import MOST_BYTES, Match
from negotiator.insight.recording.reader import Recording, RecordingError
from negotiator.insight.recording.replay import Comparison, Replay
from negotiator.insight.tables import Cell, Table, moment, printable

_MOST_ROWS = 30
_SETTING = re.compile(r"\s*(?:NEGOTIATOR\.)?([^\s=]+)\s*=(.*)", re.IGNORECASE | re.DOTALL)
_VERDICTS = {
    True: "The recorded knobs give the live plan.",
    False: "The recorded knobs do NOT give the live plan: an expression is random, or the release or the file differs.",
    None: "It was recorded by queries, so there is no live plan to compare with.",
}


def replay(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="From `negotiator record`.")],
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KNOB=VALUE", help="Plan with this knob changed. May be given many times."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Plan a recorded cycle again, offline, and show what changed knobs would change. It needs no pool.

    Exits with 1 if, without --set, the plan is not the live one; with 2 if the file or a knob cannot be used.
    """
    changes = _changes(settings or [])
    try:
        with progress() as tell:
            tell("Reading the recording")
            recording = _load(file)
            tell("Planning")
            result = replaying.replay(recording, changes)
    except RecordingError as error:
        raise RecordingError(f"{file}: {error}") from None
    for warning in result.warnings:
        warn(warning)
    if as_json:
        print_json(asdict(result))
    else:
        _show(result)
    if result.reproduces_live_plan is False and not changes:
        raise typer.Exit(NOT_MET)


def _changes(settings: list[str]) -> dict[str, str]:
    """Of two settings of one knob the later wins, as in a configuration file."""
    changes = {}
    for setting in settings:
        if not (found := _SETTING.fullmatch(setting)):
            raise typer.BadParameter(f"{setting!r} is not KNOB=VALUE", param_hint="--set")
        changes[found[1].upper()] = found[1], found[2].strip()
    return dict(changes.values())


def _load(file: Path) -> Recording:
    """A pipe has no size to look at first."""
    data = bytearray()
    with file.open("rb") as opened:
        while piece := opened.read(1 << 20):
            data += piece
            if max(len(data), file.stat().st_size) > MOST_BYTES:
                raise RecordingError(f"it is larger than {MOST_BYTES:,} bytes")
    return reader.read(data)


def _show(result: Replay) -> None:
    lines = [f"The cycle of {moment(result.time)}. {_VERDICTS[result.reproduces_live_plan]}"]
    lines += [f"{each.knob} = {each.value} (recorded: {each.recorded or 'not set'})" for each in result.changes]
    differences = f", of which {len(result.gained)} are new; {len(result.lost)} are lost"
    differs = result.changes or result.gained or result.lost
    lines.append(f"Matches: {len(result.matches)}{differences if differs else ''}.")
    for line in lines:
        out.print(printable(line), soft_wrap=True)
    headings = ["Submitter", "Entitled", "Matches", "Granted", "Bound by"]
    tables = [Table.of("Submitters", headings, map(_compared, result.submitters))]
    listed = {"New matches": result.gained, "Lost matches": result.lost} if differs else {"Matches": result.matches}
    tables += [_match_table(title, matches) for title, matches in listed.items()]
    print_tables(table for table in tables if table.rows)


def _compared(comparison: Comparison) -> list[Cell]:
    def figure(before: Cell, after: Cell) -> Cell:
        return after if before == after else f"{printable(before)} -> {printable(after)}"

    before, after = asdict(comparison.before).values(), asdict(comparison.after).values()
    return [comparison.submitter, *map(figure, before, after)]


def _match_table(title: str, matches: list[Match]) -> Table:
    more = f" (the first {_MOST_ROWS} of {len(matches)}; --json has all)" if len(matches) > _MOST_ROWS else ""
    rows = ((e.submitter, e.schedd, e.job, e.slot, e.weight, ", ".join(e.evicted)) for e in matches[:_MOST_ROWS])
    return Table.of(title + more, ["Submitter", "Schedd", "Run of job", "Slot", "Weight", "Evicts"], rows)
