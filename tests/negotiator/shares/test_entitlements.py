from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from negotiator.shares.amounts import exact, shown
from negotiator.shares.carries import LIFETIME, MOST_JOBS, Carry, carried
from negotiator.shares.entitlements import Party, ShareNode, entitlements, priority_weights

ROOT = Party("group", "root")
amounts = st.fractions(0, 50, max_denominator=20)


def divide(total, *siblings):
    root = ShareNode(ROOT, weight=1)
    for number, sibling in enumerate(siblings):
        root.adopt(ShareNode(Party("submitter", str(number)), **{"weight": 1, "wanted": 100} | sibling))
    result = entitlements(root, total)
    return [result[child.party] for child in root.children]


@pytest.mark.parametrize(
    ("total", "siblings", "expected"),
    [
        (10, [{}, {}, {}], [Fraction(10, 3)] * 3),
        (13, [{"weight": 5}, {"weight": 3}], [Fraction(65, 8), Fraction(39, 8)]),
        (10, [{"wanted": 1}, {}, {"cap": 2}], [1, 7, 2]),
        (10, [{"floor": 8}, {}], [8, 2]),
        (10, [{"floor": 2}, {}], [5, 5]),
        (6, [{"floor": 8}, {"floor": 4}], [4, 2]),
        (10, [{"wanted": 4}, {"weight": 0}, {"weight": 0}], [4, 3, 3]),
        (10, [{"quota": 8, "precedence": 2}, {"quota": 8, "precedence": 1}], [2, 8]),
        (0, [{}, {}], [0, 0]),
    ],
)
def test_an_amount_is_divided(total, siblings, expected):
    assert divide(total, *siblings) == expected


siblings = st.fixed_dictionaries(
    {"weight": amounts, "wanted": amounts},
    optional={"cap": amounts, "floor": amounts, "quota": amounts, "precedence": st.sampled_from([0, 1])},
)


@given(amounts, st.lists(siblings, min_size=1, max_size=6))
def test_parts_add_up_exactly_and_stay_within_demand_and_cap(total, siblings):
    parts = divide(total, *siblings)

    most = [min(each["wanted"], each.get("cap", each["wanted"])) for each in siblings]
    assert sum(parts) == min(total, sum(most))
    assert all(0 <= part <= limit for part, limit in zip(parts, most, strict=True))


def test_a_thousand_priorities_keep_denominators_small():
    weights = priority_weights([0.5 + number / 997 for number in range(1000)])

    assert max(part.denominator for part in divide(1000, *({"weight": each} for each in weights))) < 10**17


def test_evaluated_numbers_are_read_to_fifteen_digits():
    assert [exact(value) for value in (3 * 0.1, 2.0, True, float("nan"), "1")] == [Fraction(3, 10), 2, 1, None, None]
    assert [shown(value) for value in (100, Fraction(65, 8), Fraction(1, 30000), 0)] == [
        "100",
        "8.125",
        "3.33e-05",
        "0",
    ]


def test_a_carry_adds_up_by_the_second_is_clamped_and_expires():
    carries = carried({ROOT: Carry(Fraction(1, 4), 0)}, {ROOT: Fraction(1, 2)}, job_weight=2, now=10)

    assert [carries[ROOT].at(now).owed for now in (10, 40, 70)] == [Fraction(1, 4), Fraction(1, 2), Fraction(3, 4)]
    assert carried({ROOT: Carry(10**6, 10)}, {ROOT: 1}, 2, 20)[ROOT].owed == 2 * MOST_JOBS
    assert carried(carries, {ROOT: 0}, 2, 10 + LIFETIME) == {}
