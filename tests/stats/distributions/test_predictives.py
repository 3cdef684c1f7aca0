"""Densities and the CRPS, against their definitions."""

import numpy as np
import pytest
from scipy import integrate, stats

from bayescv.stats.distributions.predictives import StudentT, crps_of_draws


@pytest.mark.parametrize("df", [None, 3.0, 30.0])
def test_density_and_crps_equal_their_definitions(df):
    ours = StudentT(np.array([1.0]), np.array([2.0]), df)
    theirs, y = stats.norm(1, 2) if df is None else stats.t(df, 1, 2), np.array([2.5])
    below = integrate.quad(lambda x: theirs.cdf(x) ** 2, -np.inf, 2.5)[0]
    crps = below + integrate.quad(lambda x: theirs.sf(x) ** 2, 2.5, np.inf)[0]
    assert ours.logpdf(y) == pytest.approx(theirs.logpdf(y))
    assert ours.crps(y) == pytest.approx(crps)


def test_crps_of_weighted_draws_equals_the_double_sum():
    rng = np.random.default_rng(0)
    errors, weights = rng.poisson(3, 50) - 2.0, rng.dirichlet(np.ones(50))
    direct = weights @ np.abs(errors) - weights @ np.abs(errors[:, None] - errors) @ weights / 2
    assert crps_of_draws(errors[None], weights[None])[0] == pytest.approx(direct)
