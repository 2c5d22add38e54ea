"""Shows the daemon's answers on a terminal."""

from collections.abc import Iterable

import rich.box
import rich.table
from rich.text import Text

from negotiator.cli.terminal import out
from negotiator.insight.tables import Table

_WIDTH_OFF_TERMINAL = 200
"""So that a name stays on one line for `grep`."""


def print_tables(tables: Iterable[Table]) -> None:
    if not out.is_terminal:
        out.width = _WIDTH_OFF_TERMINAL
    for table in tables:
        shown = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for heading, numeric in zip(table.headings, table.numeric, strict=True):
            shown.add_column(heading, justify="right" if numeric else "left", no_wrap=numeric, overflow="fold")
        for row in table.rows:
            shown.add_row(*map(Text, row))
        out.print(f"\n{table.title}", style="bold")
        out.print(shown)
