import pytest

from negotiator.matching.single.cache import BoundedCache
from negotiator.matching.single.evaluate import EvaluationCache, evaluate
from protocol.ad import Ad


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("Both", "mine"),
        ("TARGET.Both", "theirs"),
        ("Theirs", 2),
        ("MY.Theirs", None),
        ("TARGET.Back", 1),
        ("time() - CurrentTime", 0),
        ("time()", 1000),
        ("[at = CurrentTime].at + sum(evalInEachContext(CurrentTime + n, {[n = 1]}))", 2001),
        ('stringListMember("b", "a,b")', True),
        ("{Mine, {2.5}, Nothing}", [1, [2.5], None]),
        ("TARGET.Pair", ["theirs", 1]),
        ('eval(strcat("The", "irs"))', 2),
        ("1 / 0", None),
        ("[a = 1]", None),
        ("relTime(5)", None),
    ],
)
def test_names_resolve_in_my_ad_and_then_in_the_target(expression, value):
    my = Ad.of(Mine=1, Both="mine")
    target = Ad.of(Theirs=2, Both="theirs").updated({"Back": "Mine", "Pair": "{Both, Mine}"})

    assert repr(evaluate(expression, my, target, now=1000)) == repr(value)


def test_equal_numbers_of_different_types_are_not_confused():
    values = [evaluate("x", Ad({"x": text})) for text in ("1", "1.0", "true")]

    assert list(map(type, values)) == [int, float, bool]


def test_bytes_that_are_not_utf8_pass_through_functions():
    ad = Ad.of(Name="caf\udce9 bar")

    assert evaluate("size(Name)", ad) == 8
    assert evaluate("toUpper(Name)", ad) == "CAF\udce9 BAR"
    assert evaluate("split(Name)", ad) == ["caf\udce9", "bar"]


def test_random_is_drawn_afresh():
    assert len({evaluate("Draw", Ad({"Draw": "random(1000000000)"})) for _ in range(5)}) > 1


def test_ads_that_agree_on_what_is_read_share_one_cache_entry():
    cache = EvaluationCache()

    for now, name in enumerate("abc"):
        assert cache.outcome("Cpus * 2", (Ad.of(Cpus=4, Name=name), Ad()), now).value == 8

    assert len(cache) == 1


def test_a_cache_stays_within_its_size_and_keeps_what_is_in_use():
    cache = BoundedCache(100, lambda key, entry: 1)
    cache.put("favourite", "kept")

    for key in range(1000):
        cache.put(key, "passing")
        assert cache.get("favourite") == "kept"
        assert len(cache) <= 100
