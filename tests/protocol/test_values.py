import pytest
from hypothesis import given
from hypothesis import strategies as st

from protocol import limits
from protocol.ad import Ad
from protocol.errors import Malformed, TooLarge, Truncated
from protocol.values import AdList, NoTrailer, Reader, encode

texts = st.binary(max_size=20).map(lambda data: data.replace(b"\0", b"").decode(errors="surrogateescape").strip())
ads = st.dictionaries(st.text("abc%_", min_size=1, max_size=5), texts, max_size=8).map(Ad)
both_forms = pytest.mark.parametrize("counted", [False, True])


def test_strings_gain_a_length_once_the_stream_is_encrypted():
    assert encode([-2, "ab", None], counted=False).hex() == "fffffffffffffffe" + "616200" + "ad"
    assert encode(["ab", None], counted=True).hex() == "0000000000000003616200" + "0000000000000001ad"


@both_forms
def test_values_read_back(counted):
    reader = Reader(encode([7, 0.1, "é", None, b"raw", NoTrailer(Ad.of(A=1)), Ad()], counted), counted, bulk=True)

    assert [reader.integer(), reader.real(), reader.string(), reader.string()] == [7, pytest.approx(0.1), "é", ""]
    assert [reader.raw(3), reader.ad(trailer=False), reader.ad(), reader.remaining] == [b"raw", Ad.of(A=1), Ad(), 0]


@given(ads, st.booleans(), st.booleans())
def test_ads_read_back(ad, counted, bulk):
    reader = Reader(encode([ad, 5], counted), counted, bulk)

    assert (reader.ad(), reader.integer()) == (ad, 5)


@given(st.lists(ads, max_size=6), st.booleans())
def test_an_ad_reads_back_whatever_came_before_it(sent, counted):
    reader = Reader(encode(sent, counted), counted, bulk=True)

    assert [list(reader.ad().items()) for _ in sent] == [list(ad.items()) for ad in sent]


@both_forms
def test_ads_with_as_many_lines_may_have_other_names(counted):
    sent = [Ad.of(A=1, B=2), Ad.of(B=2, A=1), Ad.of(A=1, BB=2), Ad.of(a=1, B="B = 2"), Ad.of(A=1, B=2)]
    reader = Reader(encode(sent, counted), counted, bulk=True)

    assert [list(reader.ad().items()) for _ in sent] == [list(ad.items()) for ad in sent]


@both_forms
def test_a_secret_marker_and_type_names_are_passed_over(counted):
    reader = Reader(encode([2, "A=1", "ZKM", 'ClaimId = "x"', "Machine", "Job"], counted), counted, bulk=True)

    assert (reader.ad(), reader.remaining) == (Ad.of(A=1, ClaimId="x"), 0)


@both_forms
def test_ads_share_the_lines_that_they_have_in_common(counted):
    data = encode([Ad.of(Name="a", OpSys="LINUX"), Ad.of(Name="b", OpSys="LINUX")], counted)
    reader = Reader(data, counted, bulk=True)

    first, second = reader.ad(), reader.ad()

    assert first["OpSys"] is second["OpSys"] and first.positions is second.positions


@both_forms
@pytest.mark.parametrize("step", [997, 4096, 10**7])
def test_a_list_of_ads_may_be_cut_anywhere(counted, step):
    sent = [Ad.of(Name=f"slot{n}", Filler="x" * (n * 7919 % 70_000)) for n in range(30)]
    data = encode([*(value for ad in sent for value in (1, ad)), 0], counted)
    reply = AdList(counted)

    batches = [reply.feed(data[at : at + step], at + step >= len(data)) for at in range(0, len(data), step)]

    assert [ad for batch in batches for ad in batch] == sent


@both_forms
def test_a_message_cut_short_is_an_error_wherever_the_cut_is(counted):
    data = encode([1, Ad.of(A=1, B="b"), 0], counted)
    for length in range(len(data)):
        with pytest.raises(Truncated):
            AdList(counted).feed(data[:length], last=True)


@pytest.mark.parametrize(
    ("values", "error"),
    [([-1], Malformed), ([1, "no sign", "", ""], Malformed), ([1, -5], Malformed), ([2**62], TooLarge)],
)
def test_a_bad_ad_is_refused(values, error):
    with pytest.raises(error):
        Reader(encode(values, True), True, bulk=True).ad()


@pytest.mark.parametrize("bulk", [False, True])
def test_a_null_string_is_not_the_start_of_a_name(bulk):
    with pytest.raises(Malformed):
        Reader(encode([1, None, "A = 1", "", ""], False), False, bulk).ad()


def test_text_cannot_smuggle_in_another_attribute():
    with pytest.raises(Malformed):
        encode([Ad.of(Name="a\0Admin = true")], counted=False)


def test_an_endless_ad_is_refused():
    reply = AdList(counted=False)
    reply.feed(encode([1, 1], False), last=False)
    with pytest.raises(TooLarge):
        for _ in range(2 * limits.MESSAGE_BYTES // limits.MIB + 1):
            reply.feed(b"x" * limits.MIB, last=False)
