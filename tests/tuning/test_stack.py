"""An average of models as a model, against a plain loop."""

import pickle

import numpy as np
import pytest
from scipy import optimize, special, stats
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import bayescv as bcv
from tests.support import (
    assert_within_mcse,
    conjugate_covariance,
    conjugate_model,
    exact_scores,
    point,
    regression,
    with_outlier,
)

X, Y = regression(60, 2)
FOLDS = list(KFold(3).split(X))


def on_column(number):
    return make_pipeline(FunctionTransformer(lambda X: X[:, [number]]), bcv.BayesianLinear())


@pytest.mark.parametrize("is_weighted", [False, True])
def test_least_squares_weights_equal_a_plain_loop(is_weighted):
    weights = np.random.default_rng(0).uniform(0.2, 2, 60) if is_weighted else np.ones(60)
    parts = {"flat": DummyRegressor(), "ridge": Ridge(1e-9)}
    y = Y + 3 * np.random.default_rng(1).normal(size=60)
    result = bcv.compare({"m": bcv.Stack(parts, KFold(4))}, X, y, cv=FOLDS, sample_weight=weights)
    for train, test in FOLDS:
        own = {"sample_weight": weights[train]}
        flat, line = (
            cross_val_predict(m, X[train], y[train], cv=4, params=own) for m in parts.values()
        )
        gaps = weights[train] * (line - flat)
        share = np.clip(gaps @ (y[train] - flat) / (gaps @ (line - flat)), 0, 1)
        flat, line = (m.fit(X[train], y[train], **own).predict(X[test]) for m in parts.values())
        np.testing.assert_allclose(
            point(result).prediction[test], flat + share * (line - flat), atol=5e-3
        )


@pytest.mark.parametrize("joint", [False, True])
def test_densities_are_mixed_by_weights_from_the_training_rows(joint):
    parts, groups = {"a": on_column(0), "b": on_column(1)}, np.arange(60) // 6 if joint else None
    y = np.where(np.arange(60) % 2, 3 * X[:, 0], 3 * X[:, 1]) + Y / 9
    cv = bcv.LOO(joint=True) if joint else FOLDS
    result = bcv.compare({"m": bcv.Stack(parts, bcv.LOO()), **parts}, X, y, cv=cv, groups=groups)
    for train, test in [(np.arange(6, 60), np.arange(6))] if joint else FOLDS:
        own = None if groups is None else groups[train]
        inner = bcv.compare(parts, X[train], y[train], cv=bcv.LOO(), groups=own).pointwise.elpd[
            :, 0
        ]
        share = optimize.minimize_scalar(
            lambda w, densities: -np.log([w, 1 - w] @ densities).sum(),
            args=(np.exp(inner.values),),
            bounds=(0, 1),
        ).x
        size, held_out = (
            6 if joint else 1,
            result.pointwise.isel(cv=0, obs=test).drop_sel(model="m"),
        )
        exact = (
            special.logsumexp(size * held_out.elpd.values.T, b=[share, 1 - share], axis=1) / size
        )
        np.testing.assert_allclose(point(result).elpd[test], exact, atol=1e-3)
        np.testing.assert_allclose(
            point(result).pit[test], [share, 1 - share] @ held_out.pit.values, atol=1e-3
        )


def test_it_beats_two_models_that_are_each_right_on_half_the_rows():
    features, noise = regression(300, 2, noise=1)[0], np.random.default_rng(1).normal(0, 0.3, 300)
    y = 3 * np.where(np.arange(300) % 2, *features.T) + noise
    parts = {"a": on_column(0), "b": on_column(1)}
    table = bcv.compare({"stack": bcv.Stack(parts), **parts}, features, y, cv=5).table
    assert (table.elpd.idxmax()[0], table.mse.idxmin()[0]) == ("stack", "stack")


def test_on_pure_noise_it_does_not_beat_the_mean():
    parts = {f"{k} nearest": KNeighborsRegressor(k) for k in (1, 3, 9)} | {"ridge": Ridge()}
    models, ratios = {"stack": bcv.Stack(parts, 3), "mean": DummyRegressor()}, []
    for seed in range(8):
        noise = np.random.default_rng(seed).normal(size=(80, 6))
        mse = bcv.compare(models, noise[:, 1:], noise[:, 0], cv=3).table.mse
        ratios.append(mse.iloc[0] / mse.iloc[1])
    assert np.mean(ratios) > 1 - 2 * stats.sem(ratios)


def test_the_rows_of_sampled_parts_are_repaired_behind_steps_and_in_a_select():
    design, y = with_outlier()
    split = [(np.arange(15), np.arange(15, 20))]
    twins = bcv.Stack(
        {"a": conjugate_model(design, y), "b": conjugate_model(design, y)}, bcv.WAIC()
    )
    result = bcv.compare({"m": bcv.Select({"twins": twins}, 2, metric="elpd")}, cv=split)
    assert point(result).source[-1] == "refit"
    assert_within_mcse(point(result), exact_scores(conjugate_covariance(design), y, split)[0])


def test_as_an_estimator_and_through_the_result():
    stack = bcv.Stack({"line": bcv.BayesianLinear(), "near": bcv.WithNoise(KNeighborsRegressor())})
    result = bcv.compare({"m": make_pipeline(StandardScaler(), stack)}, X, Y + X[:, 0] ** 2, cv=2)
    pipeline = pickle.loads(pickle.dumps(result.fits["m"]))
    scaled, fitted = pipeline[0].transform(X), pipeline[-1]
    mean = sum(fitted.weights_[k] * part.predict(scaled) for k, part in fitted.estimators_.items())
    np.testing.assert_allclose(pipeline.predict(X), mean)
    np.testing.assert_allclose(result.predict(X)["mean"], mean)
    assert fitted.weights_.sum() == pytest.approx(1)

    labels = np.where(Y > 0, "up", "down")
    fitted = bcv.Stack({"a": LogisticRegression(), "b": GaussianNB()}).fit(X, labels)
    chances = sum(
        fitted.weights_[k] * part.predict_proba(X) for k, part in fitted.estimators_.items()
    )
    np.testing.assert_allclose(fitted.predict_proba(X), chances)
    assert fitted.score(X, labels) == np.mean(fitted.classes_[chances.argmax(axis=1)] == labels)


def test_refusals():
    with pytest.raises(bcv.InputError, match="'elpd' or 'mse'"):
        bcv.compare({"m": bcv.Stack({"a": Ridge()}, metric="mae")}, X, Y)
    with pytest.raises(bcv.InputError, match="no predictive density"):
        bcv.compare({"m": bcv.Stack({"a": Ridge()}, metric="elpd")}, X, Y)
    arms = np.c_[np.arange(60) % 2, X]
    result = bcv.compare({"m": bcv.Stack({"a": bcv.BayesianLinear()})}, arms, Y, cv=2)
    with pytest.raises(bcv.InputError, match="no one posterior"):
        result.effect(0)


@pytest.mark.parametrize("weights", [None, 1.0 + np.arange(60) % 3])
def test_an_inner_forecast_counts_all_its_rows(weights):
    rng = np.random.default_rng(0)
    columns = rng.normal(size=(60, 2))
    y = np.where(np.arange(60) % 4, columns[:, 1], columns[:, 0])
    last = Ridge() if weights is None else bcv.BayesianLinear()
    parts = {
        str(n): make_pipeline(make_column_transformer(("passthrough", [n])), last) for n in (0, 1)
    }
    stack = bcv.Stack(parts, cv=bcv.LFO(20, 4, 4)).fit(columns, y, sample_weight=weights)
    masses = np.ones(60) if weights is None else weights / weights.mean()
    first, second = (
        np.concatenate(
            [
                clone(last)
                .fit(columns[:t, [n]], y[:t], masses[:t])
                .predict(columns[t : t + 4, [n]])
                for t in range(20, 60, 4)
            ]
        )
        for n in (0, 1)
    )
    gap = first - second
    share = (masses[20:] * gap) @ (y[20:] - second) / (masses[20:] @ gap**2)
    assert stack.weights_["0"] == pytest.approx(share, abs=1e-5)
