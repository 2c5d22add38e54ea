"""Answers as HTML. A page has no script, and loads nothing."""

from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined

from negotiator.insight import tables
from negotiator.insight.answers import Explanation, Status


def _why_link(**question: str) -> str:
    return "why?" + urlencode(question, errors="backslashreplace")


_ENVIRONMENT = Environment(
    loader=PackageLoader("negotiator.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_ENVIRONMENT.filters.update(printable=tables.printable, moment=tables.moment, holders=tables.holders_line)
_ENVIRONMENT.globals.update(why_link=_why_link)


def status_page(status: Status) -> str:
    return _ENVIRONMENT.get_template("status.html").render(status=status)


def why_page(explanation: Explanation) -> str:
    return _ENVIRONMENT.get_template("why.html").render(
        explanation=explanation,
        lines=tables.explanation_lines(explanation),
        tables=tables.explanation_tables(explanation),
    )


def notice_page(notice: str) -> str:
    return _ENVIRONMENT.get_template("notice.html").render(notice=notice)
