"""Many units from one mixture, against closed forms."""

from dataclasses import replace

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats
from sklearn.model_selection import KFold

import bayescv as bcv
from bayescv.estimation.repairs import mixing
from bayescv.models.pymc import adapter
from tests.support import (
    NUTS,
    assert_within_mcse,
    codes,
    conditional,
    conjugate_covariance,
    conjugate_model,
    each_left_out,
    exact_scores,
    finding,
    normal_glm_scores,
    point,
    regression,
    with_outlier,
)


def wide(n=20, p=40, seed=0):
    """More features than rows, so that most rows are in doubt."""
    rng = np.random.default_rng(seed)
    X = rng.normal(0, 0.6 / np.sqrt(p), (n, p))
    return X, rng.multivariate_normal(np.zeros(n), conjugate_covariance(X))


X, Y = wide()
COVARIANCE, ROWS = conjugate_covariance(X), each_left_out(20)
EXACT, MEAN, PIT = exact_scores(COVARIANCE, Y, ROWS)


@pytest.fixture(scope="module")
def runs():
    model = conjugate_model(X, Y)
    return [bcv.compare({"m": model}, cv=bcv.LOO(), seed=seed, sampler=NUTS) for seed in range(5)]


def test_a_few_fits_repair_the_density_the_mean_and_the_pit(runs):
    for result in runs:
        row, values = result.table.iloc[0], point(result)
        assert row.n_refit >= 15
        assert row.n_fits <= 4
        assert_within_mcse(values, EXACT)
        # A held-out mean has a posterior deviation of about 1.3, and about 400 effective draws.
        # A shared refit accepts a row with as few as 100.
        errors = values.prediction.values - MEAN
        assert np.sqrt(np.mean(np.square(errors))) < 2 * 1.3 / 20
        assert np.abs(errors).max() < 4 * 1.3 / 10
        np.testing.assert_allclose(values.pit, PIT, atol=4 * 0.35 / 10)
        assert (values.pareto_k.values[values.flagged] > 0.7).all()
        assert "high_pareto_k" in codes(result)


def test_the_stated_error_is_the_real_one(runs):
    ratios = [(point(run).elpd - EXACT) / point(run).elpd_mcse for run in runs]
    assert 0.65 < np.sqrt(np.mean(np.square(ratios))) < 1.35
    for run in runs:
        assert run.table.elpd.item() == pytest.approx(
            EXACT.sum(), abs=4 * run.table.elpd_mcse.item()
        )


def test_each_gives_every_unit_a_refit_of_its_own():
    result = bcv.compare({"m": conjugate_model(X, Y)}, cv=bcv.LOO(refit="each"), sampler=NUTS)
    assert result.table.n_fits.item() > result.table.n_refit.item() >= 15
    assert_within_mcse(point(result), EXACT)


def test_distant_outliers_fall_through_to_refits_of_their_own():
    design, y = with_outlier()
    y[:2] += [150, -150]
    schemes = {"loo": bcv.LOO(max_refits=3), "each": bcv.LOO(max_refits=3, refit="each")}
    result = bcv.compare({"m": conjugate_model(design, y)}, cv=schemes, sampler=NUTS)
    values, exact = point(result, cv="loo"), exact_scores(conjugate_covariance(design), y, ROWS)[0]
    assert_within_mcse(values, np.where(values.source == "refit", exact, np.nan))
    assert (values.source[:2] == "refit").all()
    # A unit's own refit has the same seed under either setting.
    np.testing.assert_array_equal(values.elpd[:2], point(result, cv="each").elpd[:2])


@pytest.mark.parametrize("joint", [False, True])
def test_groups(joint):
    groups = np.arange(20) % 10
    splits = [(np.flatnonzero(groups != g), np.flatnonzero(groups == g)) for g in range(10)]
    result = bcv.compare(
        {"m": conjugate_model(X, Y)}, groups=groups, cv=bcv.LOO(joint=joint), sampler=NUTS
    )
    values = point(result)
    assert result.table.n_fits.item() <= 6
    if joint:
        exact = [conditional(COVARIANCE, Y, *split).logpdf(Y[split[1]]) for split in splits]
        errors = abs(np.bincount(groups, values.elpd) - exact)
        assert (errors < 4.5 * values.elpd_mcse[:10] + 0.01).all()
    else:
        assert_within_mcse(values, exact_scores(COVARIANCE, Y, splits)[0])


def test_the_rows_of_a_fold_share_their_repairs():
    y, folds = 5 * Y, list(KFold(2).split(X))
    schemes = {"shared": folds, "each": bcv.Folds(folds, refit="each")}
    result = bcv.compare({"m": conjugate_model(X, y)}, cv=schemes, sampler=NUTS)
    for cv in schemes:
        assert_within_mcse(point(result, cv=cv), exact_scores(COVARIANCE, y, folds)[0])
    assert 2 < result.table.n_fits["m", "shared"] < result.table.n_fits["m", "each"]


def test_a_transformed_response():
    model = bcv.Bayes(conjugate_model(X, Y), transform="log")
    result = bcv.compare({"m": model}, cv=bcv.LOO(), sampler=NUTS)
    assert result.table.n_fits.item() <= 4
    assert_within_mcse(point(result), EXACT - Y)


def test_priors_that_follow_the_training_rows():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(20, 10))
    y = 1000 * (features.sum(axis=1) / 3 + rng.standard_t(3, 20))
    result = bcv.compare({"m": bcv.BayesianGLM()}, features, y, cv=bcv.LOO(), sampler=NUTS)
    assert result.table.n_fits.item() < result.table.n_refit.item()
    assert_within_mcse(point(result), normal_glm_scores(features, y, ROWS)[0])


def test_stacked_variables_with_repeated_rows():
    counts = {"a": np.r_[np.ones(8), 25, 25, 30], "b": np.r_[np.full(6, 2), 28]}
    with pm.Model() as model:
        for name, y in counts.items():
            pm.Poisson(name, pm.Gamma(f"rate {name}", 1, 1), observed=y)
    result = bcv.compare({"m": bcv.Bayes(model, var_name=["a", "b"])}, cv=bcv.LOO(), sampler=NUTS)
    exact = [
        stats.nbinom.logpmf(y, 1 + y.sum() - y, len(y) / (len(y) + 1)) for y in counts.values()
    ]
    assert_within_mcse(point(result), np.concatenate(exact))
    assert result.table.n_fits.item() <= 4


@pytest.mark.slow
def test_a_row_that_limits_the_support_is_flagged_and_refitted_alone():
    y = np.r_[np.linspace(0.1, 1, 8), 1.6, 3.0]
    with pm.Model() as model:
        pm.Uniform("y", 0, pm.LogNormal("top", 0, 1, initval=6), observed=y)
    values = point(bcv.compare({"m": model}, cv=bcv.LOO(), sampler=NUTS))
    assert values.pareto_k[-1] == np.inf
    assert values.source.values.tolist() == ["psis"] * 9 + ["refit"]

    def log_evidence(rows):
        # A normal integral over the logarithm of the upper end.
        return len(rows) ** 2 / 2 + special.log_ndtr(-np.log(rows.max()) - len(rows))

    assert_within_mcse(
        values, np.array([log_evidence(y) - log_evidence(y[t]) for t, _ in each_left_out(10)])
    )


@pytest.mark.parametrize("seed", range(4))
def test_an_outlier_that_alone_sets_the_noise_does_not_strand_the_chains(seed):
    features, y = regression(12, 1, noise=0.5)
    y[0] += 20
    values = point(
        bcv.compare({"m": bcv.BayesianGLM()}, features, y, cv=bcv.LOO(), seed=seed, sampler=NUTS)
    )
    assert_within_mcse(values, normal_glm_scores(features, y, each_left_out(12))[0])


@pytest.mark.parametrize("bias", [0.0, 0.4])
def test_a_common_bias_of_shared_refits_is_caught_by_single_ones(bias, monkeypatch):
    def biased(rounds, pool, errors, scored=mixing._Rounds._scored):
        found = scored(rounds, pool, errors)
        values = {unit: replace(one, elpd=one.elpd + bias) for unit, one in found.values.items()}
        return replace(found, values=values)

    monkeypatch.setattr(mixing._Rounds, "_scored", biased)
    # The model is normal, so that the answer is known, and only claims to have heavy tails.
    monkeypatch.setattr(adapter, "is_log_concave", lambda model, rv: rv in model.observed_RVs)
    result = bcv.compare({"m": conjugate_model(X, Y)}, cv=bcv.LOO(), sampler=NUTS)
    row = result.table.iloc[0]
    assert row.n_fits > 5
    assert_within_mcse(point(result), EXACT)
    assert row.elpd == pytest.approx(EXACT.sum(), abs=4 * row.elpd_mcse)


def test_shared_refits_that_the_budget_cannot_check_stay_unrepaired(monkeypatch):
    monkeypatch.setattr(adapter, "is_log_concave", lambda model, rv: rv in model.observed_RVs)
    result = bcv.compare({"m": conjugate_model(X, Y)}, cv=bcv.LOO(), sampler=NUTS, max_fits=2)
    assert result.table.n_unrepaired.item() == result.table.n_flagged.item() > 0
    assert "max_fits" in finding(result, "unrepaired").message
