import pytest

from fuzz.targets import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_each_fuzz_target_holds_for_every_prefix_of_its_seeds(name):
    target = TARGETS[name]
    for seed in target.seeds:
        for length in range(len(seed) + 1):
            target.check(seed[:length])
