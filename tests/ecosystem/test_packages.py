"""Models from packages that bayescv does not depend on. CI installs them, and never skips these."""

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats
from sklearn.model_selection import KFold

import bayescv as bcv
from tests.support import QUICK, assert_within_mcse, built, package, point

pytestmark = pytest.mark.slow
RNG = np.random.default_rng(0)
X = RNG.uniform(-2, 2, (60, 2))
Y = 2 * np.tanh(X[:, 0]) + X[:, 1] + RNG.normal(0, 1, 60)
FOLDS = list(KFold(2).split(X))


def forest(X, y):
    def define():
        mean = package("pymc_bart").BART("mean", pm.Data("X", X), y, m=20)
        pm.Normal("y", mean, pm.HalfNormal("sigma"), observed=y, shape=mean.shape)

    return built(define)


def by_hand(train, test):
    with forest(X[train], Y[train]):
        draws = pm.sample(2000, tune=500, chains=1, random_seed=0, quiet=True)
        pm.set_data({"X": X[test]})
        new = pm.sample_posterior_predictive(
            draws, var_names=["mean"], sample_vars=["mean"], random_seed=0, progressbar=False
        )
    means, sigma = new["posterior_predictive"]["mean"].values[0], draws["posterior"]["sigma"].values
    terms = stats.norm.logpdf(Y[test], means, sigma.T)
    return special.logsumexp(terms, axis=0) - np.log(len(terms)), means.mean(axis=0)


def test_barts_folds_equal_a_loop_by_hand_and_never_see_held_out_rows():
    sampler, (train, test) = {"draws": 1000, "chains": 2}, FOLDS[0]
    moved = np.where(np.isin(np.arange(60), test), Y + 50, Y)
    ours = point(bcv.compare({"m": forest(X, Y)}, cv=FOLDS, sampler=sampler, n_jobs=1))
    other = point(bcv.compare({"m": forest(X, moved)}, cv=[(train, test)], sampler=sampler))
    np.testing.assert_allclose(other.prediction[test], ours.prediction[test], atol=1e-6)
    elpd, mean = np.concatenate([by_hand(*fold) for fold in FOLDS], axis=1)
    # Trees mix slowly. From seed to seed, a row's ELPD varies by 0.15 and its prediction by 0.1.
    np.testing.assert_allclose(ours.elpd, elpd, atol=5 * 0.15)
    np.testing.assert_allclose(ours.prediction, mean, atol=5 * 0.1)
    assert ours.elpd.sum() == pytest.approx(elpd.sum(), abs=3 * 0.15 * np.sqrt(60))


def test_trees_whose_rows_are_not_the_observed_ones_are_refused():
    def define():
        mean = package("pymc_bart").BART("mean", X, Y, m=5)
        pm.Normal("y", mean[::-1], observed=Y[::-1])

    with pytest.raises(bcv.InputError, match="one row of X and Y for each observed row"):
        bcv.compare({"m": built(define)})


def test_a_marginalised_mixture_equals_quadrature():
    def define():
        is_high = pm.Bernoulli("is_high", 0.4, shape=20)
        pm.Normal("y", pm.Normal("shift", 0, 2) + 3 * is_high, observed=Y[:20])

    model = package("pymc_extras").marginalize(built(define), ["is_high"])
    values = point(bcv.compare({"m": model}, cv=bcv.LOO(), sampler=QUICK))
    shift = np.linspace(-8, 8, 800)[:, None]
    terms = np.log(0.6 * stats.norm.pdf(Y[:20], shift) + 0.4 * stats.norm.pdf(Y[:20], shift + 3))
    whole = terms.sum(axis=1, keepdims=True) + stats.norm.logpdf(shift, 0, 2)
    assert_within_mcse(values, special.logsumexp(whole) - special.logsumexp(whole - terms, axis=0))
    mean = special.softmax(whole - terms, axis=0).T @ (shift[:, 0] + 1.2)
    # The mean is simulated, from a mixture whose deviation is 1.8.
    np.testing.assert_allclose(values.prediction, mean, atol=4 * 1.8 / np.sqrt(700))
