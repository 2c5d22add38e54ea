"""A shadow run's report in words, tables and charts."""

from collections.abc import Mapping

from negotiator.insight.tables import Table, moment
from negotiator.planning.values.wording import span
from negotiator.shares.groups import ROOT
from negotiator.survey.shadow import MeanShare, ShadowReport
from negotiator.web.charts import Chart, Line
from negotiator.web.pages import MOST_CHARTS, TEMPLATES, use_chart


def summary(report: ShadowReport) -> list[str]:
    failed = f" {report.failed_snapshots} more could not be taken." if report.failed_snapshots else ""
    return [
        f"{'Promises were broken' if report.found else 'Nothing was found'} in the pool of {report.negotiator}.",
        f"It was watched for {span(report.seconds)} from {moment(report.started)}, "
        f"in {report.snapshots} snapshots.{failed}",
        f"Caps broken: {len(report.caps_broken)}.",
        f"Core-hours that stood idle while a waiting job could have used them: {report.idle_core_hours:.2f}. "
        f"For longer than a cycle: {report.long_idle_core_hours:.2f}.",
        f"Jobs that overtook a more urgent job of their submitter: {report.overtaking_jobs}.",
    ]


def tables(report: ShadowReport) -> list[Table]:
    caps = ((each.name, each.cap, each.peak, span(each.seconds)) for each in report.caps_broken)
    idle = ((each.slot, each.submitter, each.job, span(each.seconds)) for each in report.long_idle_slots)
    jobs = (
        (moment(each.time), each.submitter, each.job, each.more_urgent_job, each.slot) for each in report.overtakings
    )
    found = [
        Table.of("Caps that were broken", ["Cap", "Size", "Peak", "For"], caps),
        Table.of("Slots that stood idle for longer than a cycle", ["Slot", "Submitter", "Waiting job", "For"], idle),
        Table.of("Jobs that overtook", ["Started", "Submitter", "Job", "More urgent job", "Slot"], jobs),
        _means("Groups", report.groups),
        _means("Submitters", report.submitters),
        *(_means(f"Class {name}", shares) for name, shares in report.classes.items()),
    ]
    return [table for table in found if table.rows]


def page(report: ShadowReport) -> str:
    series = report.history
    idle = [
        Line("all", series.of_one("idle", "usable")),
        Line("for longer than a cycle", series.of_one("idle", "long")),
    ]
    charts = [
        use_chart(series, ROOT, "The whole pool"),
        Chart("Idle cores that a waiting job could use", series.times, idle, series.end),
    ]
    for label, shares in (("Group", report.groups), ("Submitter", report.submitters)):
        names = [name for name in shares if name != ROOT and name in series.means.get("used", ())]
        names.sort(key=lambda name: -abs(shares[name].mean_cores - shares[name].mean_entitled_cores))
        charts += [use_chart(series, name, f"{label} {name}") for name in sorted(names[:MOST_CHARTS])]
    return TEMPLATES.get_template("shadow.html").render(lines=summary(report), charts=charts, tables=tables(report))


def _means(title: str, shares: Mapping[str, MeanShare]) -> Table:
    rows = (
        ("All" if name == ROOT else name, each.mean_cores, each.mean_entitled_cores) for name, each in shares.items()
    )
    return Table.of(title, ["Name", "Mean cores", "Mean entitlement"], rows)
