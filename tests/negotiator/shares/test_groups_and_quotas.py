from fractions import Fraction

import pytest

from negotiator.shares.groups import ROOT, Group, GroupTree
from negotiator.shares.quotas import Quota, quotas

TREE = GroupTree(Group(name) for name in ["Physics", "physics.HEP", "bio.lab"])


@pytest.mark.parametrize(
    ("submitter", "group"),
    [
        ("PHYSICS.hep.ann@site.org", "physics.HEP"),
        ("physics.hep.first.last@site.org", "physics.HEP"),
        ("physics.other.ann@site.org", "Physics"),
        ("physics@site.org", ROOT),
        ("physics.ann@example.org@site.org", "Physics"),
        ("bio.lab.ann@site.org", ROOT),
        ("12345", ROOT),
    ],
)
def test_a_submitter_belongs_to_the_deepest_listed_group(submitter, group):
    assert TREE.group_of(submitter).name == group


def test_a_group_without_its_parent_is_left_out():
    assert ([group.name for group in TREE], TREE.orphans) == ([ROOT, "Physics", "physics.HEP"], ["bio.lab"])


def test_dynamic_quotas_divide_what_static_ones_leave():
    half = Fraction(1, 2)
    tree = GroupTree([Group("a", Fraction(4)), Group("b", dynamic_quota=half), Group("b.x", dynamic_quota=half)])

    assert quotas(tree, 10, oversubscribe=True) == {
        ROOT: Quota(subtree=10, own=3),
        "a": Quota(4, 4),
        "b": Quota(3, 1.5),
        "b.x": Quota(1.5, 1.5),
    }
