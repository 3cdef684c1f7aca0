"""A unit's own parameters integrated out, against closed forms."""

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats
from sklearn.model_selection import GroupKFold

import bayescv as bcv
from bayescv.stats.distributions.predictives import StudentT
from bayescv.stats.quadrature import Peak, scatter
from tests.support import NUTS, assert_within_mcse, conditional, each_left_out, exact_scores, point

GROUPS = np.random.default_rng(0).permutation(np.repeat(np.arange(12), np.arange(12) // 2 + 2))
X = np.random.default_rng(1).normal(size=len(GROUPS))
COVARIANCE = (9 + 4 * (GROUPS[:, None] == GROUPS)) * (1 + np.outer(X, X)) + np.eye(len(X))
Y = np.random.default_rng(2).multivariate_normal(np.zeros(len(X)), COVARIANCE)
BY_GROUP = [(np.flatnonzero(g != GROUPS), np.flatnonzero(g == GROUPS)) for g in range(12)]


@pytest.fixture(scope="module")
def lines():
    with pm.Model() as model:
        own = pm.Normal("own", pm.Normal("shared", 0, 3, shape=2), 2, shape=(12, 2))
        pm.Normal("y", own[GROUPS, 0] + own[GROUPS, 1] * X, 1, observed=Y)
    return model


def test_varying_intercepts_and_slopes_take_one_fit(lines):
    result = bcv.compare({"m": lines}, groups=GROUPS, cv=bcv.LOO(), metrics="crps")
    values, (elpd, mean, pit) = point(result), exact_scores(COVARIANCE, Y, BY_GROUP)
    assert (result.table.n_fits.item(), result.table.n_refit.item()) == (1, 0)
    assert (values.source == "integrated").all()
    assert values.flagged.any()
    assert_within_mcse(values, elpd)
    assert abs(values.elpd - elpd).max() < 0.15
    np.testing.assert_allclose(values.prediction, mean, atol=0.15)
    np.testing.assert_allclose(values.pit, pit, atol=0.03)
    spread = np.empty(len(Y))
    for train, test in BY_GROUP:
        spread[test] = np.sqrt(np.diag(conditional(COVARIANCE, Y, train, test).cov))
    np.testing.assert_allclose(values.crps, StudentT(mean, spread).crps(Y), rtol=0.1)


def test_joint_densities_and_folds_of_groups(lines):
    folds = list(GroupKFold(3).split(X, groups=GROUPS))
    schemes = {"joint": bcv.LOO(joint=True), "folds": folds}
    result = bcv.compare({"m": lines}, groups=GROUPS, cv=schemes, sampler=NUTS)
    exact = [conditional(COVARIANCE, Y, *split).logpdf(Y[split[1]]) for split in BY_GROUP]
    np.testing.assert_allclose(
        np.bincount(GROUPS, point(result, cv="joint").elpd), exact, atol=0.15
    )
    assert_within_mcse(point(result, cv="folds"), exact_scores(COVARIANCE, Y, folds)[0])
    assert result.table.n_fits.tolist() == [1, 3]


def test_the_users_draws_need_no_fit_at_all(lines, request):
    draws = bcv.compare({"m": lines}, cv=bcv.WAIC()).fits["m"]
    request.getfixturevalue("no_sampling")
    result = bcv.compare({"m": bcv.Bayes(lines, draws)}, groups=GROUPS, cv=bcv.LOO(), max_fits=0)
    assert_within_mcse(point(result), exact_scores(COVARIANCE, Y, BY_GROUP)[0])


def test_a_rate_for_each_count_gives_the_negative_binomial():
    y = np.r_[np.random.default_rng(0).negative_binomial(2, 0.02, 38), 0, 400]
    with pm.Model() as model:
        level = pm.Normal("level", 4, 1)
        pm.Poisson("y", pm.Gamma("rate", 2, 2 / pm.math.exp(level), shape=40), observed=y)
    result = bcv.compare({"m": model}, cv=bcv.LOO())
    levels = np.linspace(3, 6, 2000)[:, None]
    terms = stats.nbinom.logpmf(y, 2, 2 / (2 + np.exp(levels)))
    others = stats.norm.logpdf(levels, 4) + terms.sum(axis=1, keepdims=True) - terms
    weights, values = special.softmax(others, axis=0), point(result)
    assert result.table.n_fits.item() == 1
    assert_within_mcse(values, special.logsumexp(terms, b=weights, axis=0))
    np.testing.assert_allclose(values.prediction, np.exp(levels[:, 0]) @ weights, rtol=0.02)


@pytest.mark.slow
def test_forecasts_with_an_effect_for_each_row():
    covariance = 9 + 10 * np.eye(30)
    y = np.random.default_rng(0).multivariate_normal(np.zeros(30), covariance)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("own", pm.Normal("mu", 0, 3), 3, shape=30), 1, observed=y)
    result = bcv.compare({"m": model}, cv=bcv.LFO(15))
    splits = [(np.arange(row), np.array([row])) for row in range(15, 30)]
    assert_within_mcse(point(result), exact_scores(covariance, y, splits)[0])
    assert result.table.n_fits.item() <= 3


def test_correlated_effects_are_not_integrated_one_by_one():
    kernel = 4 * 0.6 ** abs(np.arange(16)[:, None] - np.arange(16))
    y = np.random.default_rng(0).multivariate_normal(np.zeros(16), kernel + np.eye(16))
    with pm.Model() as model:
        pm.Normal("y", pm.MvNormal("f", np.zeros(16), kernel), 1, observed=y)
    values = point(bcv.compare({"m": model}, cv=bcv.LOO()))
    assert "integrated" not in values.source
    assert "refit" in values.source
    assert_within_mcse(values, exact_scores(kernel + np.eye(16), y, each_left_out(16))[0])


def test_an_integrand_with_two_peaks_is_scored_right():
    y = np.random.default_rng(0).normal(size=12) ** 2 + 1
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("z", shape=12) ** 2, 0.5, observed=y)
    values, z = point(bcv.compare({"m": model}, cv=bcv.LOO())), np.linspace(-6, 6, 4000)[:, None]
    weights = special.softmax(stats.norm.logpdf(z))
    assert_within_mcse(
        values, special.logsumexp(stats.norm.logpdf(y, z**2, 0.5), b=weights, axis=0)
    )


LEVELS, EFFECTS = np.linspace(-3, 3, 301), np.arange(-30, 30, 0.02)


def by_grid(prior, log_lik, groups, weights=1.0):
    """Leave out each group, where a level N(0, 2) plus an effect from `prior` is its mean."""
    kernel = 0.02 * prior.pdf(EFFECTS - LEVELS[:, None])
    of_groups = np.eye(groups.max() + 1)[groups].T @ (log_lik.T * weights).T
    fitted = np.log(kernel @ np.exp(of_groups.T))
    others = stats.norm.logpdf(LEVELS, 0, 2)[:, None] + fitted.sum(axis=1, keepdims=True) - fitted
    return np.log(
        (special.softmax(others, axis=0)[:, groups] * (kernel @ np.exp(log_lik.T))).sum(0)
    )


def assert_total_within_mcse(result, exact):
    assert_within_mcse(point(result), exact)
    row = result.table.iloc[0]
    assert row.elpd == pytest.approx(exact.sum(), abs=4.5 * row.elpd_mcse + 0.05)
    assert row.elpd_mcse < 0.3


def test_cauchy_effects_are_integrated_and_have_no_mean():
    y = np.r_[np.random.default_rng(0).normal(0, 0.6, 28), 7, -9]
    with pm.Model() as model:
        pm.Normal("y", pm.Cauchy("own", pm.Normal("level", 0, 2), 0.4, shape=30), 0.5, observed=y)
    result = bcv.compare({"m": model}, cv=bcv.LOO())
    log_lik = stats.norm.logpdf(y[:, None], EFFECTS, 0.5)
    assert_total_within_mcse(result, by_grid(stats.cauchy(0, 0.4), log_lik, np.arange(30)))
    assert (point(result).source == "integrated").sum() >= 26
    assert np.isnan(result.table.mse.item())


def test_weighted_counts_with_a_laplace_effect_for_each_group():
    rng, groups = np.random.default_rng(0), np.arange(16).repeat(2)
    y, weights = rng.poisson(np.exp(1.5 + rng.laplace(0, 0.4, 16))[groups]), np.tile([0.5, 1.5], 16)
    with pm.Model() as model:
        own = pm.Normal("level", 0, 2) + 0.4 * pm.Laplace("own", 0, 1, shape=16)
        pm.Poisson("y", pm.math.exp(own[groups]), observed=y)
    result = bcv.compare({"m": model}, groups=groups, sample_weight=weights, cv=bcv.LOO())
    log_lik = stats.poisson.logpmf(y[:, None], np.exp(EFFECTS))
    assert_within_mcse(point(result), by_grid(stats.laplace(0, 0.4), log_lik, groups, weights))
    assert (point(result).source == "integrated").mean() > 0.8
    assert np.isfinite(result.table.mse.item())


def test_a_lattice_through_a_draw_gives_an_unbiased_reciprocal():
    # The lattice is far too coarse for this integrand, whose integral is 1.
    rng, integrand = np.random.default_rng(0), stats.norm(3, 0.3)
    peak = Peak(np.zeros((1, 20_000, 1)), np.ones((1, 20_000, 1, 1)))
    drawn = integrand.rvs((1, 20_000, 1), random_state=rng)
    sums = sum(
        integrand.pdf(points[..., 0]) * np.exp(log_volume)
        for points, log_volume in scatter([peak, Peak(peak.centre - 1, peak.axes)], rng, drawn)
    )
    assert np.log(sums).std() > 0.3
    # A sum near 0 is seldom drawn, so the bound is wider than the sample's own error.
    assert np.mean(1 / sums) == pytest.approx(1, abs=0.15)
