"""Models share a step only where it is the same."""

import functools

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import bayescv as bcv
from tests.support import exact_scores, point, regression

X, Y = regression(30)


def wrapping(shift):
    @functools.wraps(np.tanh)
    def shifted(X):
        return np.tanh(X + shift)

    return shifted


def with_attribute(power):
    def raised(X):
        return X**raised.power

    raised.power = power
    return raised


@pytest.mark.parametrize(
    "make",
    [
        lambda n: FunctionTransformer(wrapping(n)),
        lambda n: FunctionTransformer(with_attribute(n)),
        lambda n: FunctionTransformer(functools.partial(np.round, decimals=n - 1)),
        lambda n: FunctionTransformer(np.round, kw_args={"decimals": n - 1}),
        lambda n: make_column_transformer((FunctionTransformer(wrapping(n)), [0, 1])),
    ],
)
def test_steps_that_differ_only_in_their_code_stay_apart(make):
    models = {f"n={n}": make_pipeline(make(n), Ridge()) for n in (1, 2)}
    expected = [cross_val_predict(model, X, Y, cv=3) for model in models.values()]
    result = bcv.compare(models, X, Y, cv=KFold(3))
    np.testing.assert_allclose(result.pointwise.prediction[:, 0], expected)
    assert not np.allclose(*expected)


def test_so_do_steps_that_differ_only_in_their_output():
    by_name = make_column_transformer(("passthrough", ["a"]))
    models = {
        "plain": make_pipeline(StandardScaler(), Ridge()),
        "m": make_pipeline(StandardScaler().set_output(transform="pandas"), by_name, Ridge()),
    }
    frame = pd.DataFrame(X, columns=list("abc"))
    expected = cross_val_predict(models["m"], frame, Y, cv=3)
    np.testing.assert_allclose(
        point(bcv.compare(models, frame, Y, cv=KFold(3))).prediction, expected
    )


@pytest.mark.parametrize("alpha", [0.3, np.array([0.3])])
def test_a_gaussian_process_that_normalises_y_has_its_noise_on_that_scale(alpha):
    model, y = GaussianProcessRegressor(alpha=alpha, normalize_y=True), 9 * Y + 50
    values = point(bcv.compare({"m": model}, X, y, cv=KFold(3)))
    for train, test in KFold(3).split(X):
        kernel = model.fit(X[train], y[train]).kernel_(X)
        covariance = y[train].var() * (kernel + 0.3 * np.eye(30))
        exact = exact_scores(covariance, y - y[train].mean(), [(train, test)])[0]
        np.testing.assert_allclose(values.elpd[test], exact[test])
