"""What all commands share: results go to standard output, progress and complaints to standard error."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.text import Text

from negotiator.insight.tables import printable
from negotiator.lab.progress import Progress

NOT_MET = 1
COULD_NOT_RUN = 2


class _PlainConsole(Console):
    """Text from a pool or a file is shown as text: neither as markup nor as commands to the terminal."""

    def render_str(self, text: str, **options: Any) -> Text:
        return super().render_str("\n".join(map(printable, text.split("\n"))), **options)


out = _PlainConsole(markup=False, emoji=False, highlight=False)
err = _PlainConsole(markup=False, emoji=False, highlight=False, stderr=True)

JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON in place of tables.")]
ReleaseOption = Annotated[
    str | None,
    typer.Option(
        "--htcondor",
        metavar="RELEASE",
        help="The folder of an HTCondor installation, or Debian's `trixie` (23.9) or `sid` (the newest) to unpack. "
        "By default $NEGOTIATOR_HTCONDOR, then what is installed, then `sid`.",
    ),
]
PoolOption = Annotated[
    str | None,
    typer.Option("--pool", "-pool", metavar="HOST[:PORT]", help="The pool's collector. By default COLLECTOR_HOST."),
]
NegotiatorOption = Annotated[
    str | None,
    typer.Option("--negotiator", "-negotiator", metavar="NAME", help="Which negotiator, if the pool has several."),
]
TimeoutOption = Annotated[float, typer.Option(min=1, metavar="SECONDS", help="How long a daemon may stay silent.")]
USUAL_TIMEOUT = 120.0


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def complain(message: str) -> None:
    err.print(message, soft_wrap=True)


def warn(message: str) -> None:
    complain(printable(f"warning: {message}"))


@contextmanager
def progress() -> Iterator[Progress]:
    """A spinner on a terminal. Elsewhere a line for each new activity; what follows its colon is detail."""
    told: set[str] = set()

    def tell(activity: str) -> None:
        headline = activity.partition(": ")[0]
        if err.is_terminal:
            status.update(Text(printable(activity)))
        elif headline not in told:
            told.add(headline)
            complain(headline)

    with err.status("") as status:
        yield tell
