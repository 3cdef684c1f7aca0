"""What must hold for every kind of model, each against its own exact answer."""

import bambi as bmb
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import DotProduct
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import bayescv as bcv
from tests.support import (
    QUICK,
    assert_within_mcse,
    conjugate_covariance,
    conjugate_draws,
    conjugate_model,
    each_left_out,
    exact_scores,
    normal_glm_scores,
    point,
    regression,
)

N = 30
X, Y = regression(N, 2)
DESIGN = np.column_stack([np.ones(N), X])
DATA = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": Y}, index=[f"r{i}" for i in range(N)])
SCHEMES = {"kfold": KFold(3), "loo": bcv.LOO(), "waic": bcv.WAIC(), "lfo": bcv.LFO(25)}
SPLITS = {
    "kfold": list(KFold(3).split(X)),
    "loo": each_left_out(N),
    "lfo": [(np.arange(t), np.array([t])) for t in range(25, N)],
}
STRETCHED = bcv.Transform(lambda y: 2 * y, lambda z: z / 2)


def conjugate(splits):
    return exact_scores(conjugate_covariance(DESIGN), Y, splits)


def stretched(splits):
    return exact_scores(conjugate_covariance(DESIGN) / 4, Y, splits)


def by_hand(predictive):
    def scores(splits):
        found = np.full((3, N), np.nan)
        for train, test in splits:
            given = predictive(train, test)
            found[:, test] = given.logpdf(Y[test]), given.mean(), given.cdf(Y[test])
        return found

    return scores


def student(train, test):
    covariance = np.linalg.inv(DESIGN[train].T @ DESIGN[train] + np.diag([0, 1, 1]))
    beta, df = covariance @ DESIGN[train].T @ Y[train], len(train) - 1
    variance = Y[train] @ (Y[train] - DESIGN[train] @ beta) / df
    inflation = 1 + (DESIGN[test] @ covariance * DESIGN[test]).sum(axis=1)
    return stats.t(df, DESIGN[test] @ beta, np.sqrt(variance * inflation))


def ridge_with_noise(train, test):
    residuals = Y[train] - cross_val_predict(Ridge(), X[train], Y[train], cv=2)
    mean = Ridge().fit(X[train], Y[train]).predict(X[test])
    return stats.norm(mean, np.sqrt(np.mean(residuals**2)))


def process():
    """The conjugate regression, as a Gaussian process."""
    return GaussianProcessRegressor(9 * DotProduct(1), alpha=1, optimizer=None)


def bambi_model():
    priors = {name: bmb.Prior("Normal", mu=0, sigma=3) for name in ("Intercept", "a", "b")}
    return bmb.Model("y ~ a + b", DATA, priors=priors | {"sigma": 1.0}, center_predictors=False)


def refittable():
    return bcv.Bayes(
        conjugate_draws(DESIGN, Y), refit=lambda w, seed: conjugate_draws(DESIGN, Y, w, seed)
    )


def selected():
    return bcv.Select({"only": process()}, cv=2, metric="elpd")


# How to make each kind, its exact scores, and the schemes that it must support.
KINDS = {
    "estimator": (process, conjugate, SPLITS),
    "search": (lambda: GridSearchCV(process(), {"alpha": [1]}, cv=2), conjugate, SPLITS),
    "noise": (lambda: bcv.WithNoise(Ridge(), KFold(2)), by_hand(ridge_with_noise), SPLITS),
    "select": (selected, conjugate, SPLITS),
    "piped select": (lambda: make_pipeline(FunctionTransformer(), selected()), conjugate, SPLITS),
    "linear": (bcv.BayesianLinear, by_hand(student), SCHEMES),
    "glm": (bcv.BayesianGLM, lambda splits: normal_glm_scores(X, Y, splits), SCHEMES),
    "pymc": (lambda: conjugate_model(DESIGN, Y), conjugate, SCHEMES),
    "pymc with draws": (
        lambda: bcv.Bayes(conjugate_model(DESIGN, Y), conjugate_draws(DESIGN, Y)),
        conjugate,
        SCHEMES,
    ),
    "transformed": (
        lambda: bcv.Bayes(conjugate_model(DESIGN, 2 * Y), transform=STRETCHED),
        stretched,
        SCHEMES,
    ),
    "bambi": (bambi_model, conjugate, SCHEMES),
    "stored": (lambda: conjugate_draws(DESIGN, Y), conjugate, {"loo", "waic"}),
    "refittable": (refittable, conjugate, SCHEMES),
}


@pytest.mark.parametrize("kind", KINDS)
def test_conformance(kind, tmp_path):
    make, exact, supported = KINDS[kind]

    def run(**options):
        models = {"m": make(), "other": bcv.BayesianLinear()}
        return bcv.compare(models, X, DATA.y, cv=SCHEMES, metrics="crps", sampler=QUICK, **options)

    result = run(cache=tmp_path)
    table = result.table
    assert set(table.loc["m"].index) == set(supported)
    absent = {f.cv for f in result.findings if f.code == "not_computed"}
    assert absent == set(SCHEMES) - set(supported)
    assert list(result.pointwise.obs.values) == list(DATA.index)
    for cv in SPLITS.keys() & supported:
        values, (elpd, mean, pit) = point(result, cv=cv), exact(SPLITS[cv])
        assert table.elpd["m", cv] == pytest.approx(values.elpd.sum())
        # Over 400 effective draws, a mean or a PIT has at most this Monte Carlo error.
        error = 1 / np.sqrt(400) if table.elpd_mcse["m", cv] > 0 else 1e-9
        assert_within_mcse(values, elpd, floor=error / 5)
        np.testing.assert_allclose(values.prediction, mean, atol=3 * error)
        np.testing.assert_allclose(values.pit, pit, atol=1.5 * error)
        assert 0 < table.crps["m", cv] < table.rmse["m", cv]
    if "waic" in supported:
        # WAIC differs from leave-one-out by about the square of each row's penalty.
        values = point(result, cv="waic")
        assert_within_mcse(values, exact(SPLITS["loo"])[0], floor=0.02 + values.p_eff.values**2)
    assert result.weights("loo").sum() == pytest.approx(1)
    assert hasattr(result.fits["m"], "predict") or "posterior" in result.fits["m"].children

    n_entries = len(list(tmp_path.iterdir()))
    for again in (run(cache=tmp_path), run(n_jobs=1)):
        pd.testing.assert_frame_equal(again.table, table, check_exact=True)
    assert len(list(tmp_path.iterdir())) == n_entries
