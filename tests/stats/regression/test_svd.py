"""Linear models reuse an SVD, and average before they predict, with no change in any number."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

import bayescv as bcv
from bayescv.estimation.effects import level_means
from bayescv.stats.regression import svd
from tests.support import point, regression

X, Y = regression(40)


@pytest.mark.parametrize(
    ("base", "cv", "n_svds"),
    [(Ridge(), bcv.LOO(), 1), (bcv.BayesianLinear(), bcv.LOO(), 2), (bcv.BayesianLinear(), 3, 4)],
)
def test_penalties_share_an_svd_and_score_as_they_do_alone(base, cv, n_svds, monkeypatch):
    members = bcv.family(base, {"alpha": [0.1, 3, 50]})
    alone = {k: point(bcv.compare({"m": model}, X, Y, cv=cv)) for k, model in members.items()}
    calls, decompose = [], svd._decomposed
    monkeypatch.setattr(svd, "_decomposed", lambda *both: calls.append(1) or decompose(*both))
    together = bcv.compare(members, X, Y, cv=cv)
    assert len(calls) == n_svds
    for label, own in alone.items():
        for name in ("elpd", "prediction"):
            np.testing.assert_array_equal(point(together, label)[name], own[name])


def test_a_matrix_that_differs_in_one_entry_gets_its_own_svd():
    other = X.copy()
    other[-1, -1] += 1e-6
    with svd.reusing_svd():
        for matrix in (X, other, X[:-1], X):
            left, singular, right = svd.graded_svd(matrix, np.linalg.norm(matrix, axis=0))
            np.testing.assert_allclose(left * singular @ right, matrix, rtol=0, atol=1e-12)


@pytest.mark.parametrize("weights", [None, 1 + np.arange(40) % 3])
def test_an_effect_from_averaged_features_equals_the_average_over_rows(weights, monkeypatch):
    frame = pd.DataFrame({"x": X[:, 0], "arm": np.arange(40) % 2})
    model = make_pipeline(PolynomialFeatures(interaction_only=True), bcv.BayesianLinear())
    result = bcv.compare({"m": model}, frame, Y, cv=2, sample_weight=weights)
    quick = result.effect("arm", among=frame.x > 0)
    monkeypatch.setattr(level_means, "LinearMean", ())
    pd.testing.assert_frame_equal(quick, result.effect("arm", among=frame.x > 0), rtol=1e-9)
