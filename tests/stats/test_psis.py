import numpy as np
import pytest
from scipy import stats

from bayescv.stats import psis


@pytest.mark.parametrize("k", [0.2, 0.7, 1.2])
def test_k_recovers_a_pareto_tail(k):
    ratios = stats.genpareto(k).rvs((200, 4000), random_state=0)
    # One estimate has a standard deviation near 0.15, and shrinks a twentieth of the way to 0.5.
    assert psis.smooth(np.log(ratios))[1].mean() == pytest.approx(k + (0.5 - k) / 20, abs=0.04)


@pytest.mark.parametrize("seed", range(5))
def test_smoothing_ignores_level_order_and_neighbours(seed):
    rng = np.random.default_rng(seed)
    ratios, order = rng.normal(size=(6, 500)) * rng.uniform(0.1, 9, (6, 1)), rng.permutation(500)
    weights, k = psis.smooth(ratios)
    moved, moved_k = psis.smooth(ratios[2:3, order] - 900)
    np.testing.assert_allclose(moved[0], weights[2, order], atol=1e-8)
    assert moved_k[0] == pytest.approx(k[2])


def test_only_a_constant_row_escapes_an_undefined_k():
    ratios = np.zeros((4, 400))
    ratios[1, :100], ratios[2, 0], ratios[3] = 5, np.inf, -np.inf
    assert psis.smooth(ratios)[1].tolist() == [0, np.inf, np.inf, np.inf]
