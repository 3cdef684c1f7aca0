"""Model weights, against a line search and the conditions for an optimum."""

import numpy as np
import pytest
from scipy import optimize, special

from bayescv.stats.stacking import pseudo_bma_plus, stacking


@pytest.mark.parametrize("seed", range(5))
def test_stacking_equals_a_line_search(seed):
    elpd = np.random.default_rng(seed).normal(size=(40, 2))
    elpd[0, 0] = -np.inf
    best = optimize.minimize_scalar(
        lambda w: -special.logsumexp(elpd, b=[w, 1 - w], axis=1).sum(), bounds=(0, 1)
    )
    assert stacking(elpd - 900, np.ones(40))[0] == pytest.approx(best.x, abs=1e-4)


def test_pseudo_bma_plus_is_near_its_normal_limit():
    rng = np.random.default_rng(0)
    gaps = rng.normal(0.01, 0.2, 400)
    limit = special.expit(rng.normal(gaps.sum(), 20 * gaps.std(), 100_000)).mean()
    found = pseudo_bma_plus(np.column_stack([gaps, 0 * gaps]), np.ones(400), rng)
    assert found[0] == pytest.approx(limit, abs=0.04)


@pytest.mark.parametrize("seed", range(20))
def test_stacking_is_optimal_for_many_similar_models_and_treats_twins_alike(seed):
    rng = np.random.default_rng(seed)
    elpd = rng.normal(size=(80, 4)) @ rng.normal(size=(4, 150)) * 10 ** rng.uniform(-5, 2)
    elpd[rng.random(elpd.shape) < 0.05 * (seed % 2)] = -np.inf
    elpd, counts = np.hstack([elpd, elpd]), rng.integers(1, 1000, 80)
    weights, density = stacking(elpd, counts), np.exp(elpd - elpd.max(axis=1, keepdims=True))
    # Moving weight to any one model must not raise the score.
    slopes = counts / (density @ weights) @ density / counts.sum()
    assert slopes.max() < 1 + 1e-9
    assert (weights.min() >= 0, weights.sum()) == (True, pytest.approx(1))
    np.testing.assert_allclose(weights[:150], weights[150:], atol=1e-4)
