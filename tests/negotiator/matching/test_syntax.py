import pytest

from negotiator.matching.language.syntax import MAX_DEPTH, MAX_LENGTH, MAX_NESTING, parse_error
from negotiator.matching.single.evaluate import evaluate
from negotiator.matching.table import SlotTable
from protocol.ad import Ad


def nested(depth):
    return "".join(f"ifThenElse(x == {n}, {n}, " for n in range(depth)) + "-1" + ")" * depth


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1 + 2 * 3", 7),
        ("10 - 2 - 3", 5),
        ("5 -1", 4),
        ("1 < 2 == true", True),
        ("true || false && false", True),
        ("false ? 1 : false ? 2 : 3", 3),
        ("undefined ?: -2", -2),
        ("5 ? : 2 * 3", 15),
        ("1 IS 1.0", False),
        ('"a" "b"', "ab"),
        (r'size("a\n")', 3),
        (r'strcat("say \"hi\"", "!")', 'say "hi"!'),
        (r'"" + 1 =?= error ? "C:\dir" : "C:\"', r"C:\dir"),
        ('false ? "" : "C:\\"', "C:\\"),
        ("[a = 1; b = a + 1].b", 2),
        ("{1, 2}[1]", 2),
        ("1 /* one */ +\r\n\t2 // two", 3),
        ("'odd name'", 9),
        ("mY.X + x", 8),
    ],
)
def test_old_syntax_means_the_same_on_one_ad_and_on_a_table(text, value):
    ad = Ad.of({"x": 4, "odd name": 9})

    assert parse_error(text) is None
    assert repr(evaluate(text, ad)) == repr(value)
    assert repr(SlotTable([ad], 0).values(text, None)) == repr([value])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "ends too soon"),
        ("1 +", "ends too soon"),
        ("(1", "ends too soon"),
        ("a b", "unexpected 'b' at character 3"),
        ("a = 1", "unexpected '=' at character 3"),
        ("1; b = 2", "unexpected ';' at character 2"),
        ("1] + [2", "unexpected ']' at character 2"),
        ('"open', "unexpected '\"' at character 1"),
        ('"a\0b"', "unexpected '\"' at character 1"),
        ('1 "secret"', "unexpected string at character 3"),
        ("x \N{EN DASH} 1", r"unexpected '\u2013' at character 3"),
        ("010", "not valid ClassAd syntax"),
    ],
)
def test_a_fault_is_named_with_its_place(text, message):
    assert parse_error(text) == message
    assert evaluate(text, Ad()) is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (nested(MAX_NESTING + 1), "nested more than 100 deep"),
        ("(" * 40_000 + "1" + ")" * 40_000, "nested more than 100 deep"),
        ("x ? 1 : " * 5000 + "0", "nested more than 100 deep"),
        ("!" * 50_000 + "x", "more than 390 operators deep"),
        ("x" + " + x" * 5000, "more than 390 operators deep"),
        ("x" + " || x" * 5000, "more than 390 operators deep"),
        ("x" + ".x" * 5000, "more than 390 operators deep"),
        ("x" + " " * MAX_LENGTH, "longer than 100,000 characters"),
    ],
    ids=lambda text: text[:12],
)
def test_an_expression_past_a_limit_is_refused(text, message):
    assert parse_error(text) == message


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (nested(MAX_NESTING), 98),
        ("x" + " + x" * (MAX_DEPTH - 1), 98 * MAX_DEPTH),
        (" || ".join(f"x == {n}" for n in range(MAX_DEPTH - 2)), True),
        ("0 || 1 && 1 | 0 ^ 1 & 1 == 1 < 1 << 1 + 1 * (" * 30 + "1" + ")" * 30, None),
    ],
    ids=["nested", "sum", "alternatives", "every precedence"],
)
def test_an_expression_at_a_limit_is_evaluated(text, value):
    ad = Ad.of(x=98)

    assert parse_error(text) is None
    assert evaluate(text, ad) == value
    assert SlotTable([ad, ad.updated({"x": "99"})], 0).values(text, None)[0] == value


def test_nesting_that_uses_every_precedence_is_refused_rather_than_overflowing_the_stack():
    assert parse_error("0 || 1 && 1 | 0 ^ 1 & 1 == 1 < 1 << 1 + 1 * (" * 100 + "1" + ")" * 100)
