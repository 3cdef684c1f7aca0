"""Sampling weights reach every fit and every score."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import mean_squared_error, roc_auc_score
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    LeaveOneOut,
    PredefinedSplit,
    cross_val_predict,
)
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bayescv as bcv
from bayescv.models.protocol import Fit, Model
from bayescv.stats.pointwise import Pointwise
from tests.support import (
    QUICK,
    assert_within_mcse,
    conjugate_draws,
    conjugate_model,
    each_left_out,
    finding,
    point,
    regression,
)

X, Y = regression(40)
GIVEN = np.random.default_rng(1).gamma(1, 5, 40)
W = GIVEN / GIVEN.mean()
HALVES = list(KFold(2).split(X))


@pytest.mark.parametrize("cv", [KFold(4), LeaveOneOut()])
def test_fits_and_scores_equal_scikit_learns(cv):
    models = {
        "ridge": (Ridge(9), "sample_weight"),
        "same path": (Ridge(90), "sample_weight"),
        "pipeline": (make_pipeline(StandardScaler(), Ridge(9)), "ridge__sample_weight"),
    }
    given = {label: model for label, (model, _) in models.items()}
    ours = cv if isinstance(cv, KFold) else bcv.LOO()
    table = bcv.compare(given, X, Y, cv=ours, sample_weight=GIVEN).table
    for label, (model, keyword) in models.items():
        predicted = cross_val_predict(model, X, Y, cv=cv, params={keyword: W})
        squares, mse = (predicted - Y) ** 2, mean_squared_error(Y, predicted, sample_weight=W)
        error = np.sqrt(40 / 39 * np.sum((W * (squares - mse)) ** 2)) / W.sum()
        assert table.loc[label, ["mse", "mse_se"]].iloc[0].tolist() == pytest.approx([mse, error])


def test_auc_and_scorers_weigh_rows_and_folds():
    labels, model, areas = Y > 0, LogisticRegression(), []
    for train, test in HALVES:
        margins = clone(model).fit(X[train], labels[train], W[train]).decision_function(X[test])
        areas.append(roc_auc_score(labels[test], margins, sample_weight=W[test]))
    options = {"cv": HALVES, "sample_weight": GIVEN, "metrics": ["roc_auc", "roc_auc_ovr"]}
    row = bcv.compare({"m": model}, X, labels, **options).table.iloc[0]
    expected = np.average(areas, weights=[W[test].sum() for _, test in HALVES])
    assert [row.roc_auc, row.roc_auc_ovr] == pytest.approx([expected] * 2)


def test_a_row_of_weight_zero_is_no_row_but_keeps_its_place():
    labels, weights = np.where(np.arange(40) < 3, 2, Y > 0), GIVEN * (np.arange(40) >= 3)
    features, folds = np.where(weights[:, None] > 0, X, np.nan), np.arange(40) % 4
    options = {"models": {"m": LogisticRegression()}, "metrics": "roc_auc"}
    whole = bcv.compare(
        X=features, y=labels, cv=PredefinedSplit(folds), sample_weight=weights, **options
    )
    cut = bcv.compare(
        X=X[3:], y=labels[3:], cv=PredefinedSplit(folds[3:]), sample_weight=weights[3:], **options
    )
    pd.testing.assert_frame_equal(whole.table, cut.table)
    assert finding(whole, "zero_weight").rows == (0, 1, 2)
    np.testing.assert_array_equal(point(whole).elpd, np.r_[[np.nan] * 3, point(cut).elpd])


def test_calibration_is_that_of_the_weighted_rows(tmp_path):
    rng = np.random.default_rng(0)
    features, is_heavy = rng.normal(size=(4000, 1)), rng.random(4000) < 0.25
    y = features[:, 0] + rng.normal(0, np.where(is_heavy, 1, 5))
    weights = np.where(is_heavy, rng.uniform(1e4, 3e4, 4000), 1)
    result = bcv.compare({"m": bcv.BayesianLinear()}, features, y, cv=2, sample_weight=weights)
    row = result.calibration().iloc[0]
    assert row.coverage_80 == pytest.approx(0.8, abs=4 * np.sqrt(0.16 / 900))
    assert row.uniformity_p > 1e-4
    assert np.abs(result.plot.calibration().lines[-1].get_ydata()).max() < 2.2 / np.sqrt(900)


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
    result = bcv.compare(models, X, Y, cv=schemes, sample_weight=GIVEN, sampler=QUICK)
    for scheme, splits in {"loo": each_left_out(40), "folds": HALVES}.items():
        for model in models:
            values = point(result, model, scheme)
            assert_within_mcse(values, exact(splits, W / W.mean()))
            assert result.table.elpd[model, scheme] == pytest.approx(
                values.elpd.values @ W / W.mean()
            )
    pd.testing.assert_frame_equal(bcv.load(result.save(tmp_path / "r.nc")).table, result.table)


def test_built_in_estimators_take_weights():
    linear, ridge = bcv.BayesianLinear(3).fit(X, Y, GIVEN), Ridge(3).fit(X, Y, W)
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


class Unweighted(Model):
    def fit(self, training, seed):
        return Fit(training.target[training.rows].mean())

    def predict(self, fit, data, hold_out, needs):
        return Pointwise(prediction=np.full((len(hold_out.test), 1), fit.state))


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
        (CalibratedClassifierCV(KNeighborsClassifier()), Y > 0, W, "KNeighborsClassifier cannot"),
        (GridSearchCV(Ridge(), {}, scoring=lambda *_: 0), Y, W, "to its scoring"),
        (Unweighted(), Y, W, "takes_weights"),
        (conjugate_draws(X, Y), Y, W, "stored draws cannot take"),
        (conjugate_model(X, Y), Y, W[1:], "39 values for 40 rows"),
        (Ridge(), Y, -W, "none negative"),
        (Ridge(), labelled, labelled.abs()[::-1], "different order"),
    ]:
        with pytest.raises(bcv.InputError, match=message):
            bcv.compare({"m": model}, X, y, sample_weight=weights)


def test_the_weights_of_a_final_test_set_reach_no_fit():
    models = {"ridge": Ridge(30), "pymc": conjugate_model(X, Y)}
    options = {"cv": 2, "test": np.arange(40) >= 30, "sampler": QUICK}
    light, heavy = (
        bcv.compare(models, X, Y, sample_weight=weights, **options)
        for weights in (GIVEN, GIVEN * np.where(options["test"], 1024, 1))
    )
    np.testing.assert_allclose(light.table[["elpd", "mse"]], heavy.table[["elpd", "mse"]])
    alone = Ridge(30).fit(X[:30], Y[:30], GIVEN[:30] / GIVEN[:30].mean())
    np.testing.assert_allclose(heavy.fits["ridge"].coef_, alone.coef_)


def test_weights_that_only_test_rows_have_change_no_other_scheme():
    is_test, models = np.arange(40) >= 33, {"m": bcv.BayesianLinear()}
    plain, weighted = (
        bcv.compare(models, X, Y, test=is_test, sample_weight=weights).table
        for weights in (None, 1 + 2 * is_test)
    )
    pd.testing.assert_frame_equal(weighted, plain)
