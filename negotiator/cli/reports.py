"""Shows scenario reports: as tables or JSON, and as an HTML file."""

from pathlib import Path
from typing import Annotated

import rich.box
import rich.table
import typer
from rich.text import Text

from negotiator.cli.terminal import NOT_MET, complain, out, print_json
from negotiator.insight.tables import printable
from negotiator.lab.errors import LabError
from negotiator.lab.scenarios.files import SHIPPED
from negotiator.lab.scenarios.page import render
from negotiator.lab.scenarios.report import Report, Table, overview

_STYLES = {True: "green", False: "bold red", None: ""}
_LABEL_COLUMNS = 24


def _in_existing_folder(file: Path | None) -> Path | None:
    if file and not file.parent.is_dir():
        raise typer.BadParameter(f"there is no folder {file.parent}")
    return file


HtmlOption = Annotated[
    Path | None,
    typer.Option(
        "--html",
        metavar="FILE",
        dir_okay=False,
        writable=True,
        callback=_in_existing_folder,
        help="Also write one self-contained report, with charts over time.",
    ),
]
ScenarioArgument = typer.Argument(metavar="SCENARIO", help=f"A TOML file, or a shipped one: {', '.join(SHIPPED)}.")


def conclude(reports: list[Report], *, as_json: bool, html: Path | None, as_list: bool = False) -> None:
    """Show the reports, and exit with a status that says whether our negotiator met every expectation."""
    if as_json:
        print_json([report.as_json() for report in reports] if as_list else reports[0].as_json())
    else:
        for report in reports:
            print_report(report)
        if as_list:
            print_table(overview(reports))
    if html:
        write_report(html, render(reports))
    if any(report.has_failed for report in reports):
        raise typer.Exit(NOT_MET)


def write_report(file: Path, html: str) -> None:
    try:
        file.write_text(html, encoding="utf-8")
    except OSError as error:
        raise LabError(f"cannot write {file}: {error.strerror}") from None
    complain(f"Wrote {file}")


def print_report(report: Report) -> None:
    out.rule(Text(printable(f"{report.scenario.name}, on {report.testbed}")), align="left")
    out.print(" ".join(report.scenario.description.split()))
    for table in report.tables():
        print_table(table)
    for note in report.notes:
        out.print(note, soft_wrap=True)


def print_table(table: Table) -> None:
    shown = rich.table.Table(box=rich.box.SIMPLE_HEAD)
    room = (out.width - _LABEL_COLUMNS) // max(1, len(table.headings) - 1)
    for number, heading in enumerate(table.headings):
        # Where room is short, the first heading wraps before any figures do.
        is_whole = number > 0 and all(len(row[number].text) <= room for row in table.rows)
        shown.add_column(heading, justify="right" if number else "left", overflow="fold", no_wrap=is_whole)
    for row in table.rows:
        shown.add_row(*(Text(printable(cell.text), _STYLES[cell.good]) for cell in row))
    out.print(shown)
