"""Jobs whose bounds fall between the same slots share a result, which must be each one's own."""

import random

import pytest

from negotiator.matching.columnar import operators
from negotiator.matching.table import SlotTable
from protocol.ad import Ad
from tests.negotiator.matching.naive import NaiveTable

NOW = 1_800_000_000
SIZES = ["0", "1", "7", "7.0", "7.5", "-3", "20", "40", "true", '"7"', "undefined", "Half * 2", 'real("NaN")']
SIZES += [str(2**53 + 1), 'real("INF")']
ODD_BOUNDS = ["0", "07", "7.25", "-2", "true", '"7"', "undefined", "Spare + 1", str(2**53), str(2**53 + 1)]


@pytest.mark.parametrize("sign", ["<", "<=", ">", ">=", "==", "!="])
@pytest.mark.parametrize(
    "form",
    [
        "TARGET.Want {} Size",
        "Size {} TARGET.Want",
        "TARGET.Want - 3 {} Size",
        "Size {} TARGET.Want + (TARGET.Spare ?: 2)",
        "TARGET.Want - TARGET.Want % 4 {} Size",
        "TARGET.Want - Half {} Size",
        "TARGET.Want - 0.5 {} Size",
        "TARGET.Want {} Size + TARGET.Spare",
        "TARGET.Want {} relTime(Half)",
    ],
)
def test_every_job_gets_what_the_library_gives_it(form, sign):
    rng, expression = random.Random(form), form.format(sign)
    slots = [Ad({"Size": size, "Half": str(n)}) for n, size in enumerate(SIZES)]
    table, naive = SlotTable(slots, NOW), NaiveTable(slots, NOW)
    wants = [*rng.sample(range(1, 50), 49), *ODD_BOUNDS, *range(1, 12)]

    for number, want in enumerate(wants):
        job = Ad({"Want": str(want), "Spare": rng.choice(["1", "5", "undefined"]) if number > 40 else "1"})
        if number == len(wants) - 6:
            for each in (table, naive):
                each.assign("Size", [0], "9")
        assert table.values(expression, job) == naive.values(expression, job), want


def test_a_thousand_bounds_between_two_slots_take_few_operations(monkeypatch):
    calls, binary = [], operators.binary
    monkeypatch.setattr(operators, "binary", lambda *arguments: calls.append(1) or binary(*arguments))
    table = SlotTable([Ad.of(Disk=10), Ad.of(Disk=5000)], NOW)

    results = {
        tuple(table.truths("TARGET.RequestDisk - 5 <= Disk", Ad.of(RequestDisk=size))) for size in range(100, 1100)
    }

    assert results == {(False, True)}
    assert len(calls) < 100
