import numpy as np
import pytest
from scipy import integrate, optimize, special, stats

from bayescv.stats import psis
from bayescv.stats.distributions.predictives import StudentT, crps_of_draws
from bayescv.stats.draws import Draws
from bayescv.stats.heldout import summarise
from bayescv.stats.mcmc import bridge
from bayescv.stats.mcmc.convergence import sampling_problem
from bayescv.stats.mcmc.montecarlo import standard_error
from bayescv.stats.patterns import collapse, response_lag, row_patterns
from bayescv.stats.stacking import pseudo_bma_plus, stacking
from bayescv.stats.uncertainty.differences import Sample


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


def test_mcse_counts_autocorrelation():
    rng = np.random.default_rng(0)
    sticky = np.repeat(rng.normal(size=(500, 400)), 10, axis=1)
    scores = summarise(Draws(sticky / 2))
    assert standard_error(scores.influence).mean() == pytest.approx(scores.elpd.std(), rel=0.12)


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


@pytest.mark.parametrize("seed", range(5))
def test_counts_and_clusters_equal_the_long_way(seed):
    rng = np.random.default_rng(seed)
    values, counts = rng.normal(size=12), rng.integers(1, 9, 12)
    long = np.repeat(values, counts)
    assert Sample(counts).total_se(values) == pytest.approx(np.sqrt(len(long)) * long.std(ddof=1))
    sums = values.reshape(4, 3).sum(axis=1)
    clustered = Sample(np.ones(12), np.repeat(np.arange(4), 3)).total_se(values)
    assert clustered == pytest.approx(2 * sums.std(ddof=1))


def test_overlapping_sums_get_a_wider_error():
    noise = np.random.default_rng(0).normal(size=20_003)
    windows = np.convolve(noise, np.ones(4), "valid")
    se = Sample(np.ones(len(windows)), overlap=3).total_se(windows)
    assert se == pytest.approx(4 * np.sqrt(len(windows)), rel=0.1)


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


def test_one_bad_parameter_among_many_is_found():
    draws = np.random.default_rng(0).normal(size=(4, 500, 300))
    assert sampling_problem(draws, 0) is None
    assert "diverged" in sampling_problem(draws, 10)
    shifted, stretched = draws.copy(), draws.copy()
    shifted[0, :, 123] += 1.5
    stretched[0, :, 45] *= 6
    assert "R-hat" in sampling_problem(shifted, 0)
    assert "R-hat" in sampling_problem(stretched, 0)


def test_identical_rows_collapse_in_order_of_appearance():
    patterns = row_patterns([np.array([[5, 1], [2, 1], [5, 1], [5, 2], [2, 1]])], 5)
    rows, totals = collapse(patterns, np.array([0, 1, 0.5, 1, 2]))
    assert (rows.tolist(), totals.tolist()) == ([1, 2, 3], [3, 0.5, 1])


def test_a_rescaled_lag_is_found_but_a_trend_is_not():
    y = np.random.default_rng(0).normal(size=50)
    assert response_lag(3 * np.roll(y, 2)[:, None] + 1, y) == 2
    assert response_lag(np.arange(50.0)[:, None], 2 * np.arange(50.0)) is None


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


def test_only_the_units_that_vary_tell_of_a_variance():
    values = np.r_[np.random.default_rng(0).normal(size=4000), np.zeros(50_000)]
    # The kurtosis of 4,000 normal values has a relative error of 2.6%.
    assert Sample(np.ones(len(values))).n_telling(values) == pytest.approx(4000, rel=0.1)
    counted = Sample(np.r_[np.ones(4000), 50_000]).n_telling(values[:4001])
    assert counted == pytest.approx(Sample(np.ones(len(values))).n_telling(values))
