"""The penalty that the evidence picks, against direct optimisation and refits."""

import numpy as np
import pytest
from scipy import optimize, stats
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bayescv as bcv
from tests.support import each_left_out, finding, point, regression

TUNED = bcv.BayesianLinear("evidence")


def log_evidence(X, y, alpha, weights=None):
    """Integrate out the intercept and sigma, from the covariance of all the rows."""
    noise = np.ones(len(y)) if weights is None else weights.mean() / weights
    covariance, ones = np.diag(noise) + X @ X.T / alpha, np.ones(len(y))
    level, along = np.linalg.solve(covariance, np.column_stack([ones, y])).T
    squares = y @ along - (y @ level) ** 2 / level.sum()
    determinant = np.linalg.slogdet(covariance)[1] + np.log(level.sum())
    return -(determinant + (len(y) - 1) * np.log(squares)) / 2


def cases(seed):
    rng = np.random.default_rng(seed)
    X, y = regression(25, 4, seed)
    wide = rng.normal(size=(20, 60))
    return {
        "plain": (X, y),
        "wide": (wide, wide[:, :5].sum(axis=1) + rng.normal(size=20)),
        "wide with no noise": (wide, wide @ rng.normal(size=60)),
        "wide with twins": (wide[np.r_[:20, 0, 1]], rng.normal(size=22)),
        "noise": (X, rng.normal(size=25)),
        "two peaks": (X * [1e3, 1, 1e-1, 1e-2], X @ [0.6, 0, 0.3, 0.9] + rng.normal(size=25)),
        "a lone level": (np.column_stack([X, np.arange(25) == 3]), y),
        "constant columns": (np.ones((25, 2)), y),
    }


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("name", cases(0))
def test_no_other_penalty_has_more_evidence(name, is_weighted):
    for seed in range(4):
        X, y = cases(seed)[name]
        weights = np.random.default_rng(seed).uniform(0.2, 3, len(y)) if is_weighted else None
        alpha = TUNED.fit(X, y, weights).alpha_
        grid = [log_evidence(X, y, other, weights) for other in np.geomspace(1e-5, 1e12, 150)]
        assert log_evidence(X, y, max(alpha, 1e-6), weights) > max(grid) - 1e-4


@pytest.mark.parametrize(("x_unit", "y_unit"), [(1, 1), (1e-60, 1e60), (1e60, 1), (1e-9, 1e-60)])
def test_the_penalty_is_the_optimum_on_any_scale(x_unit, y_unit):
    X, y = regression(30, 3)
    best = optimize.minimize_scalar(lambda log: -log_evidence(X, y, np.exp(log)), bounds=(-6, 6))
    fit = TUNED.fit((X + 100) * x_unit, y * y_unit)
    assert fit.alpha_ == pytest.approx(np.exp(best.x) * x_unit**2, rel=1e-3, abs=0)
    fixed = bcv.BayesianLinear(fit.alpha_).fit((X + 100) * x_unit, y * y_unit)
    np.testing.assert_allclose(fit.coef_, fixed.coef_)


def test_features_that_explain_nothing_get_an_infinite_penalty():
    X, y = regression(30, 3)
    design = np.column_stack([np.ones(30), X])
    y = y - 0.99 * design @ np.linalg.lstsq(design, y)[0]
    fit = TUNED.fit(X, y)
    assert (fit.alpha_, np.abs(fit.coef_).max()) == (np.inf, 0)
    spread = stats.t(29, scale=y.std(ddof=1) * np.sqrt(1 + 1 / 30)).std()
    np.testing.assert_allclose(fit.predict(X[:1], return_std=True), [[y.mean()], [spread]])


@pytest.mark.parametrize("name", [*cases(0), "exact", "outlier"])
def test_loo_equals_a_refit_for_each_row_with_its_own_penalty(name):
    X, y = cases(1).get(name, cases(1)["plain"])
    y = (
        X @ np.ones(4)
        if name == "exact"
        else y + 1e6 * (np.arange(len(y)) == 2) * (name == "outlier")
    )
    schemes = {"loo": bcv.LOO(), "refits": each_left_out(len(y))}
    result = bcv.compare({"m": TUNED}, X, y, cv=schemes)
    ours, refits = (point(result, cv=cv) for cv in schemes)
    for field in ("elpd", "prediction"):
        np.testing.assert_allclose(ours[field], refits[field], rtol=1e-6, atol=1e-6)
    if name not in ("exact", "outlier", "wide with twins"):
        assert result.table.n_fits["m", "loo"] <= 1


def test_a_tuned_penalty_has_no_waic_and_serves_pipelines_forecasts_and_effects():
    X, y = regression(30, 2)
    X[:, 1] = X[:, 1] > 0
    result = bcv.compare({"m": make_pipeline(StandardScaler(), TUNED)}, X, y)
    assert finding(result, "not_computed").cv == "waic"
    fixed = bcv.BayesianLinear(result.fits["m"][-1].alpha_)
    twin = bcv.compare({"m": make_pipeline(StandardScaler(), fixed)}, X, y, cv=2)
    np.testing.assert_allclose(result.effect(1)["diff"], twin.effect(1)["diff"])
    models = {"m": TUNED, "fixed": bcv.BayesianLinear(TUNED.fit(X[:27], y[:27]).alpha_)}
    ahead = bcv.compare(models, X, y, cv=bcv.LFO(27, 3)).table.elpd
    assert ahead.iloc[0] == pytest.approx(ahead.iloc[1])


def test_another_word_is_refused():
    with pytest.raises(bcv.InputError, match="or 'evidence'"):
        bcv.BayesianLinear("auto").fit(*regression())
