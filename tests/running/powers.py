"""A user's code that raises X to a power, and scikit-learn's answer for each power."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import bayescv as bcv

X = np.linspace(0.5, 3, 24)[:, None]
Y = X[:, 0] ** 3 + np.random.default_rng(0).normal(size=24)
CV = KFold(4, shuffle=True, random_state=0)

ESTIMATOR = """
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import Ridge

POWER = 1

class Refusal(Exception):
    def __str__(self):
        return f"not with power {POWER}"

class Powered(RegressorMixin, BaseEstimator):
    def __init__(self, alpha=1.0):
        self.alpha = alpha

    def fit(self, X, y):
        if self.alpha < 0:
            raise Refusal
        self.ridge_ = Ridge(self.alpha).fit(X**POWER, y)
        return self

    def predict(self, X):
        return self.ridge_.predict(X**POWER)
"""


def notebook(source, **names):
    """Run code as a script or a notebook would, and give its globals."""
    scope = {"__name__": "__main__", **names}
    exec(source, scope)
    return scope


def after(function):
    return make_pipeline(FunctionTransformer(function), Ridge())


def assert_power(power, model, **options):
    predicted = bcv.compare({"m": model}, X, Y, cv=CV, **options).pointwise.prediction
    expected = cross_val_predict(Ridge(), X**power, Y, cv=CV, n_jobs=1)
    assert predicted.values.ravel() == pytest.approx(expected)
