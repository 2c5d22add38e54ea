import time

import pytest

from benchmarks import over_time, soak
from benchmarks.results import summary, verdict
from benchmarks.slots import SlotMaker
from benchmarks.workloads import BUSY, GROUPS, UNTIDY
from negotiator.lab.scenarios.files import read_scenario
from negotiator.matching.table import SlotTable
from protocol.ad import Ad
from tests.negotiator.matching.naive import NaiveTable

STOCK = {"cpu_s": 100, "wall_s": 110, "matches": 1000}


@pytest.mark.parametrize(
    ("ours", "expected"),
    [
        ({"cpu_s": 10, "wall_s": 110, "matches": 900}, "10.0x, target 10x met"),
        ({"cpu_s": 20, "wall_s": 30, "matches": 1000}, "5.0x, target 10x missed (CPU)"),
        ({"cpu_s": 1, "wall_s": 111, "matches": 899}, "100.0x, target 10x missed (matches, wall)"),
        ({}, ""),
    ],
)
def test_speed_bought_with_fewer_matches_or_a_longer_wait_misses_the_target(ours, expected):
    assert verdict(STOCK, ours, target=10) == expected


@pytest.mark.parametrize(
    ("stock_busy", "cores", "expected"),
    [
        (24, (16.5, 6.5), "met"),
        (20, (14.5, 6), "met"),
        (24, (16, 6), "missed (busy cores)"),
        (24, (18.2, 5.8), "missed (share of small)"),
    ],
)
def test_a_row_over_time_needs_stock_s_busy_cores_and_fair_shares(stock_busy, cores, expected):
    due = {"big": 17, "small": 7}
    shares = {
        name: {"mean_cores": held, "mean_entitled_cores": due[name]} for name, held in zip(due, cores, strict=True)
    }
    ours = {"mean_busy_cores": sum(cores), "mean_entitled_cores": 24, "submitters": shares, "checks": []}

    assert over_time.verdict({"mean_busy_cores": stock_busy}, ours) == expected


@pytest.mark.parametrize("name", over_time.FILES)
def test_every_row_over_time_is_a_scenario_at_default_timing(name):
    assert read_scenario(over_time.FILES[name]).timing == "default"


def test_repeated_runs_give_medians_but_the_slowest_answer_of_all():
    runs = [{"cpu_s": cpu, "slowest_answer_s": wait} for cpu, wait in [(9, 0.1), (4, 2.0), (5, 0.2)]]

    assert summary(runs) == {"cpu_s": 5, "slowest_answer_s": 2.0, "runs": 3, "least_cpu_s": 4, "most_cpu_s": 9}


@pytest.mark.parametrize("workload", [BUSY, GROUPS, UNTIDY], ids=["busy", "groups", "untidy"])
def test_the_column_matcher_agrees_with_the_library_on_the_benchmark_s_slots(workload):
    now = int(time.time())
    slots = [public for public, _ in SlotMaker(workload, 9618, "$CondorVersion: 25.14.1 $", now).ads(120)]
    table, oracle = SlotTable(slots, now), NaiveTable(slots, now)
    wish = {"Requirements": 'TARGET.Microarch >= "x86_64-v3" && TARGET.Memory >= RequestMemory'}

    for size, project in enumerate(["astro", "bio", "hep"], 1):
        needs = {"RequestCpus": 1, "RequestMemory": 2000 * size, "RequestDisk": 2_000_000 * size}
        job = Ad.of(needs, MaxRuntime=50_000 * size, ProjectName=project).updated(wish)
        matching, cut = table.matches(job), {"cpus": 1, "memory": 4000, "disk": 5000000}

        assert 0 < matching.sum() < len(slots)
        assert matching.tolist() == oracle.matches(job).tolist()
        assert table.numbers("Rank", job).tolist() == oracle.numbers("Rank", job).tolist()
        assert all(table.matches_one(job, row, cut) == oracle.matches_one(job, row, cut) for row in range(len(slots)))


def test_a_short_soak_of_the_modelled_pool_passes_every_plan_check_and_leaves_no_usage(tmp_path):
    result = soak.modelled(100, tmp_path)

    assert (result.faults, len(result.samples)) == ([], 10)


@pytest.mark.parametrize(("mebibytes", "passes"), [((30, 40, 41, 41), True), ((30, 40, 42, 44), False)])
def test_a_soak_fails_if_memory_still_grows_in_its_second_half(mebibytes, passes):
    assert soak.Soak([soak.Sample(each, 10, 100) for each in mebibytes]).report() is passes
