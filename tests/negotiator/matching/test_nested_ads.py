"""GPUs as a startd advertises them, and other attributes that only a few slots have."""

import random

import pytest

from negotiator.matching.columnar.columns import Columns
from negotiator.matching.language import library
from negotiator.matching.single import sandbox
from negotiator.matching.table import Side, SlotTable, Tables
from protocol.ad import Ad
from tests.negotiator.matching.naive import NaiveTable

NOW = 1_800_000_000
ENOUGH = "countMatches(MY.RequireGPUs, TARGET.AvailableGPUs) >= RequestGPUs"
WITHIN_LIMITS = "TARGET.RequireGPUs is undefined || countMatches(TARGET.RequireGPUs, MY.AvailableGPUs) >= 1"
CARDS = ["Capability = 7.5; Mb = 16", "Capability = 8.0; Mb = 40", 'capability = 8.0; Mb = 80; Kind = "a; Mb = 1"']
ODD_CARDS = ["", "Mb = Memory", "Mb = 1; MB = 80;", "Memory = 9; Least = 0", "parent = 1", "my = 1", "Mb = {1}"]
WISHES = [
    *("Capability >= 8.0", "Capability >= Least && Mb >= 40", "Mb > Memory", "TARGET.Least < MY.Capability", "true"),
    *('Id != "GPU-3-0"', "Kind =?= undefined", "Mb == GPU_3_0.Mb", "AvailableGPUs[0].Mb == Mb", "size(self) > 3"),
    *("Id == AvailableGPUs[0].Id", "Missing"),
]
ASKED = [
    *("countMatches(RequireGPUs, AvailableGPUs)", "sum(evalInEachContext(MY.RequireGPUs, TARGET.AvailableGPUs))"),
    *("evalInEachContext((Mb), TARGET.AvailableGPUs)", "size(AvailableGPUs)", "AvailableGPUs[0].Id", "GPU_3_0.Mb"),
    *("AvailableGPUs =?= undefined", "string(AvailableGPUs)", 'member("a", AvailableGPUs)'),
]


def machine(number, cards, available=None, **more):
    names = [f"GPU_{number}_{n}" for n in range(len(cards))]
    ads = {name: f'[ Id = "GPU-{number}-{n}"; {cards[n]} ]' for n, name in enumerate(names)}
    listed = "{ " + ",".join(names if available is None else names[:available]) + " }"
    return Ad({"Requirements": WITHIN_LIMITS, "AvailableGPUs": listed, "Memory": "20"} | ads | more)


def machine_from(rng, number):
    if rng.random() < 0.15:
        return Ad({"Requirements": WITHIN_LIMITS, "Memory": "20"})
    cards = rng.choice([[rng.choice(CARDS)] * 2, rng.choices(CARDS, k=2), rng.choices(CARDS + ODD_CARDS, k=2)])
    number = rng.choice([number, number, 3])  # Cards that are declared by hand have the same names everywhere.
    more = rng.choice([{}] * 9 + [{"Memory": "50"}, {"Capability": "9"}, {f"GPU_{number}_1": "undefined"}])
    return machine(number, cards, rng.choice([None, None, 0, 1]), **more)


def job_from(rng):
    hiding = {"GPU_3_0": "[ Capability = 99; Mb = 99 ]"} if rng.random() < 0.15 else {}
    amounts = {"RequestGPUs": rng.choice("12"), "Least": rng.choice("78")}
    return Ad({"Requirements": ENOUGH, "RequireGPUs": rng.choice(WISHES)} | amounts | hiding)


@pytest.mark.parametrize("seed", range(25))
def test_generated_gpu_pools_get_the_library_s_answers_cycle_after_cycle(seed):
    rng, tables = random.Random(seed), Tables()
    slots = [machine_from(rng, number) for number in range(24)]

    for _ in range(2):
        table, oracle = tables(slots, NOW), NaiveTable(slots, NOW)
        for turn, job in enumerate(job_from(rng) for _ in range(6)):
            if turn == 4:
                name, text = rng.choice([("GPU_3_0", "[ Mb = 99 ]"), ("AvailableGPUs", "{ GPU_3_1 }"), ("Mb", "50")])
                for each in (table, oracle):
                    each.assign(name, [2, 3], text)
            assert table.matches(job).tolist() == oracle.matches(job).tolist(), dict(job)
            assert table.matches_one(job, 3, {"memory": 60}) == oracle.matches_one(job, 3, {"memory": 60})
            for asked in rng.sample(ASKED, 2):
                assert table.values(asked, job, my=Side.JOB) == oracle.values(asked, job, my=Side.JOB), asked
        slots = [machine_from(rng, row) if rng.random() < 0.2 else slot for row, slot in enumerate(slots)]


@pytest.fixture
def columns_built(monkeypatch):
    built, column = set(), Columns.column
    monkeypatch.setattr(Columns, "column", lambda self, name: built.add(name) or column(self, name))
    return built


@pytest.mark.parametrize("others", [0, 5000])
def test_machines_with_like_cards_are_evaluated_once_and_no_card_gets_a_column(monkeypatch, columns_built, others):
    calls = []
    monkeypatch.setattr(sandbox, "run_each", lambda *question: calls.append(question) or library.run_each(*question))
    pool = [Ad({"Requirements": "true"})] * others + [machine(n, [CARDS[n % 3]] * 8) for n in range(300)]
    job = Ad({"Requirements": ENOUGH, "RequireGPUs": "Mb >= 40", "RequestGPUs": "8"})

    assert SlotTable(pool, NOW).matches(job).sum() == 200
    assert len(calls) <= 8
    assert columns_built == {"requirements", "availablegpus"}


@pytest.mark.parametrize("start", ["Healthy_{n} && TARGET.Size < 2", "size({{Healthy_{n}}}) == 1 && Healthy_{n}"])
def test_an_attribute_that_one_slot_has_gets_no_column(columns_built, start):
    pool = [Ad({"Requirements": start.format(n=n), f"Healthy_{n}": str(n % 3 > 0)}) for n in range(200)]
    job = Ad({"Requirements": "true", "Size": "1"})

    assert SlotTable(pool, NOW).matches(job).tolist() == [n % 3 > 0 for n in range(200)]
    assert "healthy_7" in SlotTable(pool, NOW).reads("Requirements", job)
    assert columns_built <= {"requirements", "healthy_0"}
