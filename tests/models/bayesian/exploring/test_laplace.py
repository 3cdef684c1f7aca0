"""Many rows and few parameters, against closed forms, quadrature and NUTS."""

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats
from sklearn.model_selection import KFold

import bayescv as bcv
from tests.support import NUTS, assert_within_mcse, codes, conjugate_model, point, regression

N = 6000
X, Y = regression(N, 2)


def exact_scores(X, y, splits):
    """Each row's density and mean under `conjugate_model`."""
    elpd, mean = np.empty((2, len(y)))
    for train, test in splits:
        spread = np.linalg.inv(X[train].T @ X[train] + np.eye(2) / 9)
        mean[test] = X[test] @ spread @ X[train].T @ y[train]
        variance = 1 + ((X[test] @ spread) * X[test]).sum(axis=1)
        elpd[test] = stats.norm.logpdf(y[test], mean[test], np.sqrt(variance))
    return elpd, mean


def exact_loo(X, y):
    spread = np.linalg.inv(X.T @ X + np.eye(2) / 9)
    left = 1 - ((X @ spread) * X).sum(axis=1)
    return stats.norm.logpdf((y - X @ spread @ X.T @ y) / left, 0, left**-0.5)


def test_the_default_schemes_need_no_nuts(no_sampling, tmp_path):
    folds = list(KFold(10).split(X))
    cv = {"kfold": folds, "loo": bcv.LOO(), "waic": bcv.WAIC()}
    result = bcv.compare({"m": conjugate_model(X, Y)}, cv=cv)
    (elpd, mean), loo = exact_scores(X, Y, folds), exact_loo(X, Y)
    assert result.table.n_fits.tolist() == [1, 0, 0]
    assert "laplace" in codes(result)
    for name, exact in (("kfold", elpd), ("loo", loo), ("waic", loo)):
        row = result.table.loc["m", name]
        assert row.elpd == pytest.approx(exact.sum(), abs=4.5 * row.elpd_mcse)
        assert row.elpd_mcse < 0.3
        assert_within_mcse(point(result, cv=name), exact)
    np.testing.assert_allclose(point(result, cv="kfold").prediction, mean, atol=0.02)
    assert result.fits["m"]["posterior"]["beta"].shape == (4, 1000, 2)
    assert "Laplace" in result.report(tmp_path / "report.md").read_text()


def test_nuts_can_be_asked_for():
    result = bcv.compare({"m": conjugate_model(X, Y)}, cv=bcv.WAIC(), sampler=NUTS)
    assert "laplace" not in codes(result)
    assert "energy" in result.fits["m"]["sample_stats"]


def test_influential_rows_get_all_the_draws_and_their_repairs():
    design, y = X.copy(), Y.copy()
    design[:2], y[:2] = [[25, 0], [0, 150]], [27, 55]
    result = bcv.compare({"m": conjugate_model(design, y)}, cv=bcv.LOO())
    values = point(result)
    assert "laplace" in codes(result)
    assert values.source[1] == "refit"
    assert values.elpd_mcse.max() < 0.05
    assert_within_mcse(values, exact_loo(design, y))


def test_an_estimator_with_unscaled_features_and_weights(no_sampling):
    features, weights = 1e5 + X * [1e-2, 1e4], np.random.default_rng(1).uniform(0.5, 1.5, N)
    models = {"m": bcv.BayesianGLM(), "closed": bcv.BayesianLinear(1e-6)}
    table = bcv.compare(models, features, Y, cv=7, sample_weight=weights).table
    # With this many rows the priors do not matter.
    assert table.mse.iloc[0] == pytest.approx(table.mse.iloc[1], rel=1e-3)


@pytest.mark.parametrize("n_events", [0, 3, 12, 60])
@pytest.mark.slow
def test_rare_events_fall_back_or_are_right(n_events):
    y, grid = np.arange(N) < n_events, np.linspace(-30, -3, 1000)
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=pm.Normal("level", 0, 5) + X[:, 0] / 1e6, observed=y)
    result = bcv.compare({"m": model}, cv=bcv.WAIC())
    terms = n_events * special.log_expit(grid) + (N - n_events) * special.log_expit(-grid)
    weights = special.softmax(terms + stats.norm.logpdf(grid, 0, 5))
    mean, draws = weights @ grid, result.fits["m"]["posterior"]["level"].values
    spread = np.sqrt(weights @ (grid - mean) ** 2)
    assert draws.mean() == pytest.approx(mean, abs=4 * spread / np.sqrt(800))
    assert draws.std() == pytest.approx(spread, rel=4 * 1.2 / np.sqrt(800))
    assert "laplace" in codes(result) or n_events < 60


def test_a_hierarchy_with_a_small_scale_falls_back():
    with pm.Model() as model:
        effects = pm.HalfNormal("scale", 0.1) * pm.Normal("z", shape=8)
        pm.Normal("y", effects[np.arange(N) % 8], 1.5, observed=Y)
    sampler = {"draws": 250, "tune": 200, "chains": 2}
    assert "laplace" not in codes(bcv.compare({"m": model}, cv=bcv.WAIC(), sampler=sampler))


def test_a_second_mode_is_noticed():
    with pm.Model() as model:
        root = pm.Normal("root", 0, 3, initval=1)
        # Two rows pull equally towards the two signs.
        sides = np.r_[1, -1, np.zeros(N - 2)]
        pm.Normal(
            "y",
            root**2 * X[:, 0] * (sides == 0) + root * sides,
            1,
            observed=Y * (sides == 0) + sides**2,
        )
    sampler = {"draws": 250, "tune": 200, "chains": 2}
    assert "laplace" not in codes(bcv.compare({"m": model}, cv=bcv.WAIC(), sampler=sampler))
