"""Prometheus metrics. Labels come from fixed sets, the configuration or slot ads, never from what users submit."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric, SummaryMetricFamily
from prometheus_client.registry import Collector

from negotiator.insight.answers import Status
from negotiator.insight.machines import IDLE_CAUSES
from negotiator.insight.tables import printable
from negotiator.insight.trends import Figures
from negotiator.web.source import Totals

_GROUP_FIGURES = {
    "quota": "The group's quota, in slot weight.",
    "demand": "Slot weight that the group asked for and some slot matches.",
    "entitlement": "Slot weight that the group was entitled to.",
    "held": "Slot weight that the group held before the last cycle.",
    "granted": "Slot weight that the last cycle granted the group, less what it took.",
    "waiting_jobs": "The group's jobs that the last cycle left waiting.",
}


def render(totals: Totals, healthy: bool, status: Status | None, sums: Figures) -> bytes:
    families = [*_of_daemon(totals, healthy), *(_of_cycle(status) if status else ()), *_over_time(sums, status)]
    return generate_latest(_Collected(families))


@dataclass
class _Collected(Collector):
    families: list[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families


def _of_daemon(totals: Totals, healthy: bool) -> Iterator[Metric]:
    yield GaugeMetricFamily("negotiator_healthy", "1 while /healthz answers 200.", healthy)
    yield CounterMetricFamily("negotiator_cycles", "Cycles finished.", totals.cycles)
    yield CounterMetricFamily("negotiator_aborted_cycles", "Cycles aborted.", totals.aborted_cycles)
    yield CounterMetricFamily("negotiator_refills", "Plans made between cycles.", totals.refills)
    yield CounterMetricFamily("negotiator_matches", "Jobs given a slot.", totals.matches)
    seconds = CounterMetricFamily("negotiator_phase_seconds", "Time in each phase of a cycle.", labels=["phase"])
    for phase, spent in sorted(totals.seconds.items()):
        seconds.add_metric([phase], spent)
    yield seconds
    meaning = "From the arrival of a freed slot's ad at the collector until a refill matched it."
    yield SummaryMetricFamily(
        "negotiator_refill_delay_seconds", meaning, totals.refill_delays, totals.refill_delay_seconds
    )


def _over_time(sums: Figures, status: Status | None) -> Iterator[Metric]:
    groups = [each.name for each in status.groups] if status else []
    for figure, name, meaning, label, keys in [
        ("used", "group_used_core_seconds", "Slot weight that the group held, times seconds.", "group", groups),
        ("entitled", "group_entitled_core_seconds", "Its entitlement, times seconds.", "group", groups),
        ("idle", "idle_core_seconds", "Idle cores, times seconds.", "cause", list(IDLE_CAUSES)),
    ]:
        family = CounterMetricFamily(f"negotiator_{name}", meaning, labels=[label])
        for key in keys:
            family.add_metric([printable(key)], sums.get((figure, key), 0))
        yield family


def _of_cycle(status: Status) -> Iterator[Metric]:
    cycle = status.cycles[0]
    for name, meaning, value in [
        ("last_cycle_start_timestamp_seconds", "When the last cycle began.", cycle.started),
        ("last_cycle_duration_seconds", "How long the last cycle took.", cycle.seconds),
        ("last_cycle_matches", "Jobs that the last cycle gave a slot.", cycle.matches),
        ("failed_schedds", "Schedds with which a conversation failed in the last cycle.", len(cycle.failed_schedds)),
        ("slots", "Slot ads in the last cycle.", cycle.slots),
        ("pool_weight", "The slot weight that quotas divide.", status.pool_size),
        ("submitters", "Submitters with idle or running jobs.", len(status.submitters)),
        ("reservations", "Machines that are held for wide jobs.", len(status.reservations)),
        (
            "oldest_wait_seconds",
            "The age of the oldest waiting job that some slot matches.",
            status.oldest_wait_seconds,
        ),
    ]:
        yield GaugeMetricFamily(f"negotiator_{name}", meaning, value)
    yield _by("reason", "waiting_jobs", "Jobs that the last cycle left waiting.", status.waiting_by_reason)
    for figure, meaning in _GROUP_FIGURES.items():
        yield _by("group", f"group_{figure}", meaning, {each.name: getattr(each, figure) for each in status.groups})
    yield _by("cause", "idle_cores", "Cores that the last cycle left idle.", status.idle_cores_by_cause)
    yield _by("class", "class_size", "The slot weight of a class of slots.", {e.name: e.size for e in status.classes})
    for figure in ("entitlement", "held"):
        family = GaugeMetricFamily(
            f"negotiator_class_group_{figure}", _GROUP_FIGURES[figure], labels=["class", "group"]
        )
        for account in status.classes:
            for share in account.groups:
                family.add_metric([printable(account.name), printable(share.name)], getattr(share, figure))
        yield family
    limits = [each for each in status.limits if each.configured]
    yield _by("limit", "limit_capacity", "The size of a concurrency limit.", {e.name: e.capacity for e in limits})
    yield _by("limit", "limit_in_use", "Units in use of a concurrency limit.", {e.name: e.in_use for e in limits})


def _by(label: str, name: str, meaning: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"negotiator_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([printable(key)], value)
    return family
