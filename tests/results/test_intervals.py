"""Each row's held-out interval, against closed forms and by its coverage."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold

import bayescv as bcv
from bayescv.stats.distributions.predictives import Counts
from bayescv.stats.intervals import quantiles_of_draws
from tests.support import (
    NUTS,
    built,
    conditional,
    conjugate_covariance,
    conjugate_model,
    each_left_out,
    point,
    refittable,
    regression,
    with_outlier,
)

X, Y = with_outlier()
FOLDS, ROWS = list(KFold(4).split(X)), each_left_out(20)
ORIGINS = [(np.arange(t), np.array([t])) for t in range(8, 20)]
# Four errors of a 5% quantile from 500 effective replicates, in standard deviations.
ERROR = 4 * 0.095


def assert_exact(values, covariance, y, splits, to_model=np.asarray):
    for train, test in splits:
        given = conditional(covariance, y, train, test)
        margins = stats.norm(given.mean, np.sqrt(np.diag(given.cov)))
        ends = to_model([values.interval_low[test], values.interval_high[test]])
        assert (abs(ends - margins.interval(0.9)) < ERROR * margins.std()).all()


@pytest.mark.parametrize(
    ("cv", "splits", "sampler"),
    [
        (bcv.LOO(), ROWS, None),
        (bcv.LOO(), ROWS, NUTS),
        (FOLDS, FOLDS, None),
        (bcv.LFO(8), ORIGINS, None),
    ],
)
def test_repaired_rows_have_the_interval_of_their_own_training_set(cv, splits, sampler):
    values = point(bcv.compare({"m": conjugate_model(X, Y)}, cv=cv, sampler=sampler))
    assert values.source[-1] == "refit"
    assert_exact(values, conjugate_covariance(X), Y, splits)


def test_stored_draws_and_a_transform():
    covariance, model = conjugate_covariance(X), bcv.Bayes(conjugate_model(X, Y), transform="log")
    assert_exact(point(bcv.compare({"m": refittable(X, Y)}, cv=bcv.LOO())), covariance, Y, ROWS)
    assert_exact(point(bcv.compare({"m": model}, cv=bcv.LOO())), covariance, Y, ROWS, np.log)


def test_a_glm_scored_on_one_row_has_an_interval_and_a_crps():
    features, y = regression(100, 1, 0)
    model, split = bcv.BayesianGLM(random_state=0), [(np.arange(99), np.array([99]))]
    values = point(bcv.compare({"m": model}, features, y, cv=split, metrics="crps")).isel(obs=99)
    (mean,), (std,) = model.fit(features[:99], y[:99]).predict(features[99:], return_std=True)
    ends = [values.interval_low, values.interval_high]
    assert ends == pytest.approx(stats.norm(mean, std).interval(0.9), abs=ERROR * std)
    z = (y[99] - mean) / std
    crps = std * (z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - 1 / np.sqrt(np.pi))
    assert values.crps.item() == pytest.approx(crps, abs=0.1 * std)


def test_integrated_groups():
    groups = np.arange(20) // 4
    model = built(lambda: pm.Normal("y", pm.Normal("own", 0, 4, shape=5)[groups], 1, observed=Y))
    values = point(bcv.compare({"m": model}, groups=groups, cv=bcv.LOO()))
    splits = [(np.flatnonzero(groups != g), np.flatnonzero(groups == g)) for g in range(5)]
    assert (values.source == "integrated").all()
    assert_exact(values, 16 * (groups[:, None] == groups) + np.eye(20), Y, splits)


def test_widths_stand_beside_coverage_and_survive_a_file(tmp_path):
    features, y = regression(2000, 2, noise=3)
    weights = np.random.default_rng(0).uniform(0.5, 2, 2000)
    models = {"m": bcv.BayesianLinear(), "glm": bcv.BayesianGLM(), "point": Ridge()}
    result = bcv.compare(models, features, y, cv=2, sample_weight=weights)
    table = bcv.load(result.save(tmp_path / "result.nc")).calibration()
    for level in (50, 80, 90, 95):
        exact = np.diff(stats.norm(0, 3).interval(level / 100))[0]
        np.testing.assert_allclose(table[f"width_{level}"], exact, rtol=4 / np.sqrt(2 * 2000))
    values = point(result)
    inside = (values.interval_low < y) & (y < values.interval_high)
    assert np.average(inside, weights=weights) == pytest.approx(table.coverage_90["m"])
    assert f"hold {table.coverage_90['m']:.0%}" in result.plot.intervals("m").get_title("left")
    with pytest.raises(bcv.InputError, match="no held-out intervals"):
        result.plot.intervals("point")


@pytest.mark.parametrize("seed", range(5))
def test_quantiles_of_counts_and_of_weighted_draws(seed):
    rng, chances = np.random.default_rng(seed), np.array([0.025, 0.5, 0.9])
    mu, alpha = np.r_[0, rng.gamma(1, 20, 5000)], rng.uniform(0.5, 50)
    exact = stats.nbinom.ppf(chances, alpha, alpha / (alpha + mu[:, None]))
    np.testing.assert_array_equal(Counts(mu, alpha).quantiles(chances), exact)
    np.testing.assert_array_equal(
        Counts(mu).quantiles(chances), stats.poisson.ppf(chances, mu[:, None])
    )
    values = rng.poisson(5, (6, 101)).astype(float)
    for weights in (np.ones((6, 101)), rng.random((6, 101))):
        exact = np.quantile(values, chances, axis=1, weights=weights, method="inverted_cdf").T
        padded = np.c_[np.full(6, np.nan), values], np.c_[np.ones(6), weights]
        np.testing.assert_array_equal(quantiles_of_draws(*padded, chances), exact)
