"""Sampling weights reach every part of a pipeline, a search or a wrapper."""

import numpy as np
import pytest
import sklearn
from sklearn import ensemble
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    TunedThresholdClassifierCV,
    cross_val_predict,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import bayescv as bcv
from tests.support import (
    point,
    regression,
)

X, Y = regression(40)
GIVEN = np.random.default_rng(1).gamma(1, 5, 40)
W = GIVEN / GIVEN.mean()
HALVES = list(KFold(2).split(X))


def predictions(model, y=Y):
    result = bcv.compare({"m": model}, X, y, cv=HALVES, sample_weight=GIVEN, n_jobs=1)
    return point(result).prediction.values


ALPHAS = list(np.geomspace(0.1, 100, 12))
AROUND_REGRESSORS = {
    "search by score": lambda inner, name: GridSearchCV(inner, {name: ALPHAS}, cv=2),
    "search by several": lambda inner, name: GridSearchCV(
        inner, {name: ALPHAS}, cv=2, scoring=["r2", "explained_variance"], refit="r2"
    ),
    "bagging": lambda inner, _: ensemble.BaggingRegressor(inner, 3, random_state=0),
    "stacking": lambda inner, _: ensemble.StackingRegressor([("a", inner)], Ridge(), cv=2),
    "stacking by default": lambda inner, _: ensemble.StackingRegressor([("a", inner)], cv=2),
    "noise": lambda inner, _: bcv.WithNoise(inner, KFold(2)),
}


@pytest.mark.parametrize("name", AROUND_REGRESSORS)
def test_a_pipeline_inside_a_wrapper_is_weighted_as_its_bare_estimator_is(name):
    wrap = AROUND_REGRESSORS[name]
    bare = np.empty(40)
    for train, test in HALVES:
        fitted = wrap(Ridge(5), "alpha").fit(X[train], Y[train], sample_weight=W[train])
        bare[test] = fitted.predict(X[test])
    np.testing.assert_allclose(predictions(wrap(Ridge(5), "alpha")), bare)
    np.testing.assert_allclose(predictions(wrap(make_pipeline(Ridge(5)), "ridge__alpha")), bare)


def test_estimators_in_a_grid_and_boosting_are_weighted():
    weighted = {"cv": HALVES, "params": {"sample_weight": W}}
    search = GridSearchCV(Pipeline([("last", Ridge())]), {"last": [Ridge(a) for a in ALPHAS]}, cv=2)
    twin = GridSearchCV(Ridge(), {"alpha": ALPHAS}, cv=2)
    np.testing.assert_allclose(predictions(search), cross_val_predict(twin, X, Y, **weighted))
    boosting = ensemble.AdaBoostRegressor(n_estimators=3, random_state=0)
    expected = cross_val_predict(boosting, X, Y, **weighted)
    np.testing.assert_allclose(predictions(make_pipeline("passthrough", boosting)), expected)


@pytest.mark.parametrize("wrap", [OneVsRestClassifier, TunedThresholdClassifierCV])
def test_wrappers_that_need_routing_get_it(wrap):
    options = {"cv": HALVES, "params": {"sample_weight": W}, "method": "predict_proba"}
    expected = cross_val_predict(LogisticRegression(), X, Y > 0, **options)[:, 1]
    np.testing.assert_allclose(predictions(wrap(LogisticRegression()), Y > 0), expected)


@pytest.mark.parametrize("is_wanted", [True, False])
def test_a_step_gets_the_weights_if_it_asks(is_wanted):
    with sklearn.config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight=is_wanted)
        ridge = Ridge(9).set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        columns = make_pipeline(make_column_transformer((scaler, [0, 1])), ridge)
        search = GridSearchCV(make_pipeline(scaler, ridge), {"ridge__alpha": ALPHAS}, cv=2)
        for model in (make_pipeline(scaler, ridge), columns, search):
            expected = cross_val_predict(model, X, Y, cv=HALVES, params={"sample_weight": W})
            np.testing.assert_allclose(predictions(model), expected)
