"""Affine maps between densities whose constants are known."""

import numpy as np
import pytest
from scipy import special

from bayescv.stats.heldout import log_mean_exp
from bayescv.stats.mcmc.convergence import have_one_distribution
from bayescv.stats.mcmc.transport import Affine, Cloud, efficiency, resampled


def normal(centre, root):
    precision = np.linalg.inv(root.T @ root)

    def surface(points):
        gradients = (centre - points) @ precision
        return ((points - centre) * gradients).sum(axis=-1) / 2, gradients

    return surface


def log_gamma(shape, rate):
    return lambda x: ((shape * x - rate * np.exp(x)).sum(axis=-1), shape - rate * np.exp(x))


@pytest.mark.parametrize("seed", range(10))
def test_one_normal_is_carried_onto_another_exactly(seed):
    rng = np.random.default_rng(seed)
    size, scales = rng.integers(1, 12), 10.0 ** rng.uniform(-3, 3)
    roots = (rng.normal(size=(2, size, size)) + 4 * np.eye(size)) * scales
    roots[1] *= 10.0 ** rng.uniform(-1, 1, size)
    centres = rng.normal(0, 100, (2, size)) * scales
    draws = centres[0] + rng.normal(size=(500, size)) @ roots[0]
    cloud, back = Cloud.of_draws(draws, normal(centres[0], roots[0]))
    affine, _ = cloud.map_onto(target := normal(centres[1], roots[1]), back)
    volumes = np.linalg.slogdet(roots)[1]
    np.testing.assert_allclose(cloud.log_ratios(target, affine), np.diff(volumes)[0], atol=1e-5)


@pytest.mark.parametrize(("shape", "rate"), [(8, 1), (30, 500), (400, 0.01)])
def test_weights_correct_what_the_map_misses_of_a_skewed_density(shape, rate):
    draws = np.log(np.random.default_rng(0).gamma(15, 1, (4000, 2)))
    cloud, back = Cloud.of_draws(draws, log_gamma(15, 1))
    with np.errstate(all="ignore"):
        affine, _ = cloud.map_onto(log_gamma(shape, rate), back)
    ratios = cloud.log_ratios(log_gamma(shape, rate), affine)
    exact = 2 * (special.gammaln(shape) - shape * np.log(rate) - special.gammaln(15))
    error = np.sqrt((1 / efficiency(ratios) - 1) / 4000)
    assert log_mean_exp(ratios) == pytest.approx(exact, abs=4 * error)
    moved = np.exp(affine(cloud.points)[resampled(ratios, 4000)]) * rate
    np.testing.assert_allclose(moved.mean(axis=0), shape, atol=4 * np.sqrt(shape / 3000))


def test_a_map_does_not_flatter_the_draws_that_it_moves():
    # With this many skewed parameters, the draws that a map is fitted on land too high.
    errors = []
    for seed in range(8):
        draws = np.log(np.random.default_rng(seed).gamma(6, 1, (800, 40)))
        cloud, back = Cloud.of_draws(draws, log_gamma(6, 1))
        affine, _ = cloud.map_onto(log_gamma(12, 1), back)
        exact = 40 * (special.gammaln(12) - special.gammaln(6))
        errors.append(log_mean_exp(cloud.log_ratios(log_gamma(12, 1), affine)) - exact)
    assert abs(np.mean(errors)) < 5 * np.std(errors, ddof=1) / np.sqrt(8)


def test_no_map_settles_on_a_density_that_is_flat_in_one_direction():
    def flat(points):
        return -(points[:, 0] ** 2) / 2, -points * [1, 0]

    with np.errstate(all="ignore"):
        found = Cloud.standard_normal(500, 2, 0).map_onto(flat, Affine(np.zeros(2), np.eye(2)))
    assert found is None


def test_weights_are_worth_nothing_if_they_are_invalid_or_heavy_tailed():
    rng = np.random.default_rng(0)
    assert efficiency(np.full(4000, -np.inf)) == 0
    assert efficiency(np.log(rng.pareto(0.8, 4000))) == 0
    # These have a high Pareto k too, but on no scale that matters.
    assert efficiency(1e-9 * rng.pareto(1, 4000)) == pytest.approx(1)


@pytest.mark.parametrize("seed", range(5))
def test_draws_are_told_apart_by_a_shift_a_stretch_or_one_stray_chain(seed):
    first, second = np.random.default_rng(seed).standard_t(8, (2, 4000, 30))
    assert have_one_distribution(first, second)
    column = np.arange(30) == 3
    for other in (
        second + 0.4 * column,
        second * (1 + 0.5 * column),
        second + 4 * column * (np.arange(4000) < 1000)[:, None],
    ):
        assert not have_one_distribution(first, other)
