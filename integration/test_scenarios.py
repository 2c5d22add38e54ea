"""Every scenario file, under our negotiator, on each release that it allows."""

from pathlib import Path

import pytest

from negotiator.lab.debian import SUITES
from negotiator.lab.releases import find_release
from negotiator.lab.scenarios.files import SHIPPED, find_scenario, read_scenario
from negotiator.lab.scenarios.live import LocalPools
from negotiator.lab.scenarios.runner import play

TRIXIE_MAJOR = 23
SCENARIOS = [*map(find_scenario, SHIPPED), *map(read_scenario, sorted(Path(__file__).parent.glob("scenarios/*.toml")))]
CASES = [
    pytest.param(scenario, suite, id=f"{scenario.name}-{suite}")
    for scenario in SCENARIOS
    for suite in SUITES
    if suite != "trixie" or scenario.oldest_release <= TRIXIE_MAJOR
]


@pytest.mark.parametrize(("scenario", "suite"), CASES)
def test_our_negotiator_meets_the_expectation(scenario, suite, tmp_path):
    with LocalPools(find_release(suite), logs=tmp_path).testbed(scenario, "ours") as testbed:
        outcome = play(scenario, testbed, patience=3)

    missed = [f"{c.what}: expected {c.expected}, observed {c.observed}" for c in outcome.checks if not c.met]
    assert not missed, f"{'; '.join(missed)}. The logs are in {tmp_path}"
