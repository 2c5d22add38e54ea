"""Answers as HTML. A page has no script, and loads nothing."""

from collections.abc import Sequence
from dataclasses import replace
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined

from negotiator.insight import tables
from negotiator.insight.answers import Explanation, MachineUse, Status
from negotiator.insight.machines import IDLE_CAUSES
from negotiator.insight.trends import Series
from negotiator.planning.values.wording import span
from negotiator.shares.groups import ROOT
from negotiator.web.charts import Chart, Line


def _why_link(**question: str) -> str:
    return "why?" + urlencode(question, errors="backslashreplace")


MOST_SUBMITTERS, MOST_MACHINES, MOST_CHARTS = 200, 500, 12
_HOUR = 3600
_STARVED_PART, _STARVED_AFTER_SECONDS = 0.5, 60

TEMPLATES = Environment(
    loader=PackageLoader("negotiator.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters.update(printable=tables.printable, moment=tables.moment, holders=tables.holders_line, span=span)
TEMPLATES.filters.update(clock=lambda time: tables.moment(time).split()[1])
TEMPLATES.globals.update(why_link=_why_link)


def status_page(status: Status, series: Series, name: str) -> str:
    """Only the submitters, and the charts of the groups, whose names contain `name`."""
    submitters = [each for each in status.submitters if name.strip().lower() in each.name.lower()]
    lacking = sorted(submitters, key=lambda each: -abs(each.entitlement - each.held - each.granted) - each.held / 1e6)
    means = {
        g.name: (series.mean("used", g.name, _HOUR), series.mean("entitled", g.name, _HOUR)) for g in status.groups
    }
    groups = [each.name for each in status.groups[1:] if name.strip().lower() in each.name.lower()]
    charted = set(sorted(groups, key=lambda group: means[group][0] - means[group][1])[:MOST_CHARTS])
    waiting = (
        each.name for each in status.groups[1:] if each.waiting_jobs and sum(series.seconds) >= _STARVED_AFTER_SECONDS
    )
    classes = [
        replace(each, submitters=[e for e in each.submitters if name.strip().lower() in e.name.lower()][:20])
        for each in status.classes
    ]
    further = [tables.reservations_table(status.reservations), *map(tables.class_table, classes)]
    return TEMPLATES.get_template("status.html").render(
        status=status,
        name=tables.printable(name),
        submitters=sorted(lacking[:MOST_SUBMITTERS], key=lambda each: each.name),
        matching=len(submitters),
        mean_use=means[ROOT][0] if series.times else None,
        starved={g: means[g] for g in waiting if means[g][0] < _STARVED_PART * means[g][1] and means[g][1] >= 1},
        pool_charts=_pool_charts(series, status.pool_size) if series.times else [],
        group_charts=[
            use_chart(series, group, f"Group {group}") for group in groups if group in charted and series.times
        ],
        tables=[table for table in further if table.rows],
    )


def use_chart(series: Series, name: str, title: str, least_top: float = 1) -> Chart:
    line = Line("", series.of_one("used", name), series.of_one("entitled", name))
    return Chart(title, series.times, [line], series.end, least_top=least_top)


def _pool_charts(series: Series, pool_size: float) -> list[Chart]:
    causes = [Line(text, series.of_one("idle", cause)) for cause, text in IDLE_CAUSES.items()]
    minutes = [seconds / 60 for seconds in series.of_one("waiting", "oldest_seconds")]
    return [
        use_chart(series, ROOT, "The whole pool", max(1, pool_size)),
        Chart("Idle cores, by cause", series.times, [line for line in causes if any(line.values)], series.end),
        Chart("Waiting jobs", series.times, [Line("", series.of_one("waiting", "jobs"))], series.end),
        Chart("Oldest wait, in minutes", series.times, [Line("", minutes)], series.end),
    ]


def machines_page(machines: Sequence[MachineUse], name: str) -> str:
    wanted = name.strip().lower()
    found = [each for each in machines if wanted in each.name.lower() or wanted == each.slot_class]
    return TEMPLATES.get_template("machines.html").render(
        machines=found[:MOST_MACHINES], matching=len(found), name=tables.printable(name)
    )


def why_page(explanation: Explanation) -> str:
    return TEMPLATES.get_template("why.html").render(
        explanation=explanation,
        headline=tables.headline(explanation),
        lines=tables.summary_lines(explanation),
        tables=tables.explanation_tables(explanation),
    )


def notice_page(notice: str) -> str:
    return TEMPLATES.get_template("notice.html").render(notice=notice)
