"""Reports as one self-contained HTML page, with charts over time."""

from collections.abc import Mapping

from jinja2 import ChoiceLoader, PackageLoader

from negotiator.lab.scenarios.outcome import Outcome
from negotiator.lab.scenarios.report import Report, overview
from negotiator.web.charts import Chart, Line
from negotiator.web.pages import TEMPLATES

MOST_LINES = 8


def render(reports: list[Report]) -> str:
    templates = TEMPLATES.overlay(loader=ChoiceLoader([PackageLoader(__name__, "."), PackageLoader("negotiator.web")]))
    return templates.get_template("page.html").render(
        sections=[(report, charts(report)) for report in reports], overview=overview(reports)
    )


def charts(report: Report) -> list[Chart]:
    """One for each side, all on the same scales. Of many submitters: everyone together, and then the largest."""
    *_, last = report.sides.values()
    names = report.scenario.submitters
    if len(names) <= MOST_LINES:
        return _side_by_side(report, {name: [name] for name in names}, "")
    largest = sorted(names, key=lambda name: -last.submitters[name].core_hours)[: MOST_LINES // 2]
    return [
        *_side_by_side(report, {"everyone": names}, ": all cores"),
        *_side_by_side(report, {name: [name] for name in largest}, ": the largest submitters"),
    ]


def _side_by_side(report: Report, series: Mapping[str, list[str]], what: str) -> list[Chart]:
    lines = {
        side: [_line(name, own, outcome) for name, own in series.items()] for side, outcome in report.sides.items()
    }
    top = max(1, *(value for own in lines.values() for line in own for value in (*line.values, *line.target)))
    end = max(1, *(outcome.history[-1].seconds for outcome in report.sides.values()))
    return [
        Chart(side + what, [each.seconds for each in outcome.history], lines[side], end, "since the start", top)
        for side, outcome in report.sides.items()
    ]


def _line(name: str, submitters: list[str], outcome: Outcome) -> Line:
    running = [sum(sample.running_cores[each] for each in submitters) for sample in outcome.history]
    return Line(name, running, [sum(sample.entitled_cores[each] for each in submitters) for sample in outcome.history])
