"""Shows the daemon's answers on a terminal. Only a table's last column wraps, so that names stay whole."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence

from rich.cells import cell_len

from negotiator.cli.terminal import out
from negotiator.insight.tables import Table

_GAP = "  "
_NARROWEST_WRAP = 30


def print_tables(tables: Iterable[Table]) -> None:
    for table in tables:
        headings, *rows = _lines(table)
        out.print(f"\n{table.title}", style="bold", soft_wrap=True)
        out.print(headings, style="underline", soft_wrap=True)
        out.out("\n".join(rows))


def _lines(table: Table) -> Iterator[str]:
    rows: list[Sequence[str]] = [table.headings, *table.rows]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    indent = sum(widths[:-1]) + len(_GAP) * (len(widths) - 1)
    room = out.width - indent
    for row in rows:
        *cells, last = map(_padded, row, widths, table.numeric)
        if out.is_terminal and _NARROWEST_WRAP <= room < cell_len(last.rstrip()):
            last = ("\n" + " " * indent).join(textwrap.wrap(last, room))
        yield _GAP.join([*cells, last]).rstrip()


def _padded(text: str, width: int, is_number: bool) -> str:
    padding = " " * (width - cell_len(text))
    return padding + text if is_number else text + padding
