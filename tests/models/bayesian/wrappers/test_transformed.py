import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayescv as bcv
from tests.support import (
    assert_within_mcse,
    codes,
    conjugate_covariance,
    conjugate_draws,
    conjugate_model,
    each_left_out,
    exact_scores,
    point,
    regression,
    with_outlier,
)


def test_a_normal_on_log_y_equals_a_lognormal_on_y_refits_included():
    X, log_y = with_outlier()
    with pm.Model() as lognormal:
        pm.LogNormal("y", X @ pm.Normal("beta", 0, 3, shape=2), 1, observed=np.exp(log_y))
    models = {"m": bcv.Bayes(conjugate_model(X, log_y), transform="log"), "lognormal": lognormal}
    result = bcv.compare(models, y=np.exp(log_y), cv=bcv.LOO())
    elpd, _, pit = exact_scores(conjugate_covariance(X), log_y, each_left_out(20))
    assert point(result).source[-1] == "refit"
    for label in models:
        assert_within_mcse(point(result, label), elpd - log_y)
        np.testing.assert_allclose(point(result, label).pit, pit, atol=0.02)
    ours, theirs = (point(result, label).prediction[:-1] for label in models)
    np.testing.assert_allclose(ours, theirs, rtol=0.06)


@pytest.mark.parametrize("from_draws", [False, True])
def test_a_users_own_decreasing_transform(from_draws):
    X, z = regression(30, 2)
    cube = bcv.Transform(forward=lambda y: -np.cbrt(y), inverse=lambda z: -(z**3))
    model = conjugate_draws(X, z) if from_draws else conjugate_model(X, z)
    result = bcv.compare({"m": bcv.Bayes(model, transform=cube)}, y=-(z**3), cv=bcv.LOO())
    covariance = conjugate_covariance(X)
    elpd, mean, pit = exact_scores(covariance, z, each_left_out(30))
    variance = 1 / np.diag(np.linalg.inv(covariance))
    assert_within_mcse(point(result), elpd - np.log(3 * z**2))
    np.testing.assert_allclose(point(result).pit, 1 - pit, atol=0.04)
    expected = -stats.norm(mean, np.sqrt(variance)).moment(3)
    np.testing.assert_allclose(point(result).prediction, expected, rtol=0.1, atol=0.4)


@pytest.mark.parametrize(
    "transform", ["log", bcv.Transform(lambda y: -np.log(y), lambda z: np.exp(-z))]
)
def test_the_exponential_of_a_student_t_has_no_mean(transform):
    with pm.Model() as model:
        pm.StudentT("y", 30, mu=pm.Normal("mu"), sigma=0.1, observed=np.linspace(-0.2, 0.2, 9))
    result = bcv.compare({"m": bcv.Bayes(model, transform=transform)}, cv=bcv.LOO())
    assert np.isnan(result.table.mse.item())
    assert "no_mean" in codes(result)


def test_a_transform_that_does_not_undo_itself_is_refused(no_sampling):
    model = conjugate_model(*regression(10, 2))
    with pytest.raises(bcv.InputError, match="to y and back"):
        bcv.compare({"m": bcv.Bayes(model, transform=bcv.Transform(np.sqrt, np.square))})
