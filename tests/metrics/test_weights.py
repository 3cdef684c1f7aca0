"""Sampling weights reach every fit and every score."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import clone
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import VotingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import mean_squared_error, roc_auc_score
from sklearn.model_selection import GridSearchCV, KFold, LeaveOneOut, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bayescv as bcv
from tests.support import (
    QUICK,
    assert_within_mcse,
    conjugate_draws,
    conjugate_model,
    each_left_out,
    point,
    regression,
)

X, Y = regression(40)
W = np.random.default_rng(1).gamma(1, 5, 40) * (np.arange(40) != 7)
HALVES = list(KFold(2).split(X))


@pytest.mark.parametrize("cv", [KFold(4), LeaveOneOut()])
def test_fits_and_scores_equal_scikit_learns(cv):
    models = {
        "ridge": (Ridge(9), "sample_weight"),
        "same path": (Ridge(90), "sample_weight"),
        "pipeline": (make_pipeline(StandardScaler(), Ridge(9)), "ridge__sample_weight"),
    }
    if isinstance(cv, KFold):
        models["search"] = GridSearchCV(Ridge(), {"alpha": [3, 300]}, cv=2), "sample_weight"
        models["vote"] = VotingRegressor([("a", Ridge()), ("b", Ridge(50))]), "sample_weight"
    given = {label: model for label, (model, _) in models.items()}
    ours = cv if isinstance(cv, KFold) else bcv.LOO()
    table = bcv.compare(given, X, Y, cv=ours, sample_weight=W).table
    for label, (model, keyword) in models.items():
        predicted = cross_val_predict(model, X, Y, cv=cv, params={keyword: W})
        squares, mse = (predicted - Y) ** 2, mean_squared_error(Y, predicted, sample_weight=W)
        error = np.sqrt(40 / 39 * np.sum((W * (squares - mse)) ** 2)) / W.sum()
        assert table.loc[label, ["mse", "mse_se"]].iloc[0].tolist() == pytest.approx([mse, error])


def test_auc_and_scorers_are_weighted():
    labels, model, areas = Y > 0, LogisticRegression(), []
    for train, test in HALVES:
        margins = clone(model).fit(X[train], labels[train], W[train]).decision_function(X[test])
        areas.append(roc_auc_score(labels[test], margins, sample_weight=W[test]))
    options = {"cv": HALVES, "sample_weight": W, "metrics": ["roc_auc", "roc_auc_ovr"]}
    row = bcv.compare({"m": model}, X, labels, **options).table.iloc[0]
    assert [row.roc_auc, row.roc_auc_ovr] == pytest.approx([np.mean(areas)] * 2)


def exact(splits, weights):
    elpd = np.empty(40)
    for train, test in splits:
        covariance = np.linalg.inv((X[train].T * weights[train]) @ X[train] + np.eye(3) / 9)
        mean = X[test] @ covariance @ (X[train].T * weights[train]) @ Y[train]
        spread = np.sqrt(1 + (X[test] @ covariance * X[test]).sum(axis=1))
        elpd[test] = stats.norm.logpdf(Y[test], mean, spread)
    return elpd


def test_bayesian_models_take_weights_that_average_one(tmp_path):
    models = {"m": conjugate_model(X, Y), "rebuilt": bcv.Rebuild(conjugate_model)}
    schemes = {"loo": bcv.LOO(), "folds": HALVES}
    result = bcv.compare(models, X, Y, cv=schemes, sample_weight=W, sampler=QUICK)
    for scheme, splits in {"loo": each_left_out(40), "folds": HALVES}.items():
        for model in models:
            values = point(result, model, scheme)
            assert_within_mcse(values, exact(splits, W / W.mean()))
            assert result.table.elpd[model, scheme] == pytest.approx(
                values.elpd.values @ W / W.mean()
            )
    pd.testing.assert_frame_equal(bcv.load(result.save(tmp_path / "r.nc")).table, result.table)


def test_built_in_estimators_take_weights():
    linear, ridge = bcv.BayesianLinear(3).fit(X, Y, W), Ridge(3).fit(X, Y, W)
    np.testing.assert_allclose(linear.predict(X), ridge.predict(X))
    glm = bcv.BayesianGLM(prior_scale=50, sampler=QUICK).fit(X, Y, W)
    # Each slope's deviation is about 0.17.
    np.testing.assert_allclose(
        glm.coef_, Ridge(1e-6).fit(X, Y, W).coef_, atol=4 * 0.17 / np.sqrt(400)
    )
    residuals = Y - cross_val_predict(Ridge(), X, Y, cv=HALVES, params={"sample_weight": W})
    noisy = bcv.WithNoise(Ridge(), HALVES).fit(X, Y, sample_weight=W)
    assert noisy.scale_**2 == pytest.approx(np.average(residuals**2, weights=W))


def test_select_chooses_by_the_weighted_score():
    y, weights = np.tile([0, 0, 0, 9.0], 10), np.tile([1, 1, 1, 50], 10)
    guess = {str(c): DummyRegressor(strategy="constant", constant=c) for c in (0, 9)}
    for given, choice in [(None, "0"), (weights, "9")]:
        result = bcv.compare({"m": bcv.Select(guess)}, X, y, cv=2, sample_weight=given)
        assert set(result.choices.choice) == {choice}


def test_what_cannot_take_weights_is_refused(no_sampling):
    labelled = pd.Series(Y, np.arange(40) + 5)
    for model, y, weights, message in [
        (
            make_pipeline(StandardScaler(), KNeighborsRegressor()),
            Y,
            W,
            "KNeighborsRegressor cannot",
        ),
        (bcv.WithNoise(KNeighborsRegressor()), Y, W, "KNeighborsRegressor cannot"),
        (conjugate_draws(X, Y), Y, W, "stored draws cannot take"),
        (conjugate_model(X, Y), Y, W[1:], "39 values for 40 rows"),
        (Ridge(), Y, -W, "none negative"),
        (Ridge(), labelled, labelled.abs()[::-1], "different order"),
    ]:
        with pytest.raises(bcv.InputError, match=message):
            bcv.compare({"m": model}, X, y, sample_weight=weights)
