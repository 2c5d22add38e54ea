"""Property tests draw the same examples on every run, and a busy machine does not fail them."""

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

from negotiator.matching.language import dialect

settings.register_profile("repeatable", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow])
settings.load_profile("repeatable")

# Hypothesis also draws the constants of whatever source is loaded, which depends on what other tests have run.
providers._get_local_constants = lambda: providers._local_constants


@pytest.fixture(autouse=True)
def default_dialect():
    """The ClassAd library keeps its settings for the whole process."""
    dialect.use(dialect.Dialect())
