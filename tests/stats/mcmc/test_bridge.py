"""Normalising constants by bridge sampling, against closed forms."""

import numpy as np
import pytest
from scipy import stats

from bayescv.stats.mcmc import bridge
from bayescv.stats.mcmc.montecarlo import standard_error


@pytest.mark.parametrize(("y", "sigma"), [(1.0, 1.0), (12.0, 1.0), (3.0, 0.01)])
def test_the_ladder_finds_a_normalising_constant_and_knows_its_error(y, sigma):
    rng = np.random.default_rng(0)

    def sample_at(weight):
        precision = 1 + weight / sigma**2
        theta = rng.normal(weight * y / sigma**2 / precision, precision**-0.5, 2000)
        return stats.norm.logpdf(y, theta, sigma)

    found = [bridge.climb(sample_at(0), sample_at(1), sample_at) for _ in range(40)]
    errors = np.array([value for value, _ in found]) - stats.norm.logpdf(y, 0, np.hypot(1, sigma))
    stated = np.mean([standard_error(influence) for _, influence in found])
    assert stated < 0.1
    assert abs(errors.mean()) < 4 * stated / np.sqrt(40)
    assert errors.std() == pytest.approx(stated, rel=0.4)


def test_bridge_takes_impossible_draws_and_unequal_counts():
    low = np.where(np.arange(4000) % 4 == 0, 0.0, -np.inf)
    assert bridge.bridge(low, np.zeros(1000))[0] == pytest.approx(np.log(0.25))
