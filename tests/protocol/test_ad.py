import weakref

import pytest
from hypothesis import given
from hypothesis import strategies as st

from protocol.ad import Ad
from protocol.private import without_private


@given(st.text('ab"\\\n '))
def test_any_string_reads_back(text):
    assert Ad.of(Value=text).string("value") == text


@pytest.mark.parametrize("text", ['"a" + "b"', '"', "a", '"a', "", "1"])
def test_only_a_string_literal_is_a_string(text):
    assert Ad({"Value": text}).string("Value") is None


def test_of_two_equal_names_the_later_wins_and_both_are_dropped():
    ad = Ad.from_parts(("Cpus", "Name", "CPUS"), ("1", '"a"', "2"))

    assert (ad.integer("cpus"), len(ad)) == (2, 2)
    assert ad.without(["cpus"]).names == ("Name",)


def test_an_update_leaves_the_original_alone():
    ad = Ad.of(Cpus=1)

    assert dict(ad.updated({"CPUS": "2", "Gpus": "3"})) == {"Cpus": "2", "Gpus": "3"}
    assert dict(ad) == {"Cpus": "1"}


def test_secrets_are_left_out_in_any_letter_case():
    ad = Ad.of(Name="a", CLAIMID="s", Capability="s", childClaimIds=["s"], _Condor_PrivKey="s")

    assert list(without_private(ad)) == ["Name"]


def test_ads_of_one_shape_share_a_layout_that_does_not_outlive_them():
    def pass_other_shapes():
        for number in range(1000):
            Ad.of({f"Other{number}": 1})

    first = Ad.of(Rare=1)
    pass_other_shapes()
    assert Ad.of(Rare=2).layout is first.layout

    layout = weakref.ref(first.layout)
    del first
    pass_other_shapes()
    assert layout() is None
