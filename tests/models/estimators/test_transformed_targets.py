"""A `TransformedTargetRegressor` around a model with a density, against SciPy."""

import numpy as np
import pytest
from scipy import integrate, special, stats
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.linear_model import BayesianRidge, PoissonRegressor, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PowerTransformer, QuantileTransformer, StandardScaler

import bayescv as bcv
from bayescv.stats.distributions.predictives import StudentT
from bayescv.stats.distributions.warping import Warp, Warped
from tests.support import QUICK, codes, finding, point, regression

X, Z = regression(60, 2)
Y = np.exp(1 + Z / 2)
FOLDS = KFold(3)


def through(regressor, forward=np.log, inverse=np.exp):
    return TransformedTargetRegressor(regressor, func=forward, inverse_func=inverse)


def scored(model, y=Y, **options):
    return bcv.compare({"m": model}, X, y, **{"cv": FOLDS} | options)


def ridge(train, test, z):
    return BayesianRidge().fit(X[train], z[train]).predict(X[test], return_std=True)


def ridge_of_roots(train, test, z):
    return 2 * np.array(ridge(train, test, z / 2))


def process():
    return GaussianProcessRegressor(alpha=0.3, normalize_y=True, optimizer=None)


def process_by_hand(train, test, z):
    mean, std = process().fit(X[train], z[train]).predict(X[test], return_std=True)
    return mean, np.sqrt(std**2 + 0.3 * z[train].var())


def noisy_by_hand(train, test, z):
    residuals = z[train] - cross_val_predict(Ridge(), X[train], z[train], cv=2)
    return Ridge().fit(X[train], z[train]).predict(X[test]), np.sqrt(np.mean(residuals**2))


@pytest.mark.parametrize(
    ("model", "by_hand"),
    [
        (through(BayesianRidge()), ridge),
        (through(BayesianRidge(), lambda y: -np.log(y), lambda z: np.exp(-z)), ridge),
        (through(through(BayesianRidge()), np.sqrt, np.square), ridge_of_roots),
        (through(process()), process_by_hand),
        (through(make_pipeline(bcv.WithNoise(Ridge(), KFold(2)))), noisy_by_hand),
        (make_pipeline(GridSearchCV(through(BayesianRidge()), {}, cv=2)), ridge),
        (bcv.Select({"only": through(BayesianRidge())}, cv=2, metric="elpd"), ridge),
    ],
)
def test_a_normal_on_the_log_scale_is_a_lognormal(model, by_hand):
    result = scored(model, metrics="crps")
    values = point(result)
    for train, test in FOLDS.split(X):
        mean, std = by_hand(train, test, np.log(Y))
        exact, y = stats.lognorm(std, scale=np.exp(mean)), Y[test]
        np.testing.assert_allclose(values.elpd[test], exact.logpdf(y), atol=1e-7)
        np.testing.assert_allclose(values.prediction[test], exact.mean(), rtol=1e-9)
        np.testing.assert_allclose(values.pit[test], exact.cdf(y), atol=1e-9)
        score = (np.log(y) - mean) / std
        rest = special.ndtr(score - std) + special.ndtr(std / np.sqrt(2)) - 1
        crps = y * (2 * exact.cdf(y) - 1) - 2 * exact.mean() * rest
        np.testing.assert_allclose(values.crps[test], crps, rtol=2e-3)


def test_groups_reach_the_noise_inside():
    noisy, options = bcv.WithNoise(Ridge(), GroupKFold(2)), {"groups": np.arange(60) // 10}
    expected = point(scored(noisy, np.log(Y), cv=3, **options)).elpd - np.log(Y)
    found = point(scored(through(noisy), cv=3, **options)).elpd
    np.testing.assert_allclose(found, expected, atol=1e-7)


def test_select_goes_by_the_predictive_mean():
    model = through(BayesianRidge())
    select = bcv.Select({"only": model}, cv=FOLDS).fit(X, Y)
    assert select.scores_["only"] == pytest.approx(scored(model).table.mse.item())


@pytest.mark.filterwarnings("error::UserWarning:sklearn")
@pytest.mark.parametrize("method", ["box-cox", "yeo-johnson"])
def test_a_power_is_learned_on_the_training_rows(method):
    y = (3 + Z / 1.5) ** 1.5
    shift = 0 if method == "box-cox" else 1
    power = PowerTransformer(method, standardize=True)
    values = point(scored(TransformedTargetRegressor(BayesianRidge(), transformer=power), y))
    for train, test in FOLDS.split(X):
        (exponent,) = clone(power).fit(y[train, None]).lambdas_
        z = special.boxcox(y + shift, exponent)
        mean, std = ridge(train, test, (z - z[train].mean()) / z[train].std())
        normal = stats.norm(z[train].mean() + mean * z[train].std(), std * z[train].std())
        expected = normal.logpdf(z[test]) + (exponent - 1) * np.log(y[test] + shift)
        np.testing.assert_allclose(values.elpd[test], expected, atol=1e-7)
        # The mean is the area under the survival function, less that under the cdf below 0.
        grid = np.linspace(1e-9, 60, 6001)[:, None]
        area = integrate.trapezoid(normal.sf(special.boxcox(grid + shift, exponent)), grid, axis=0)
        if shift:
            below = normal.cdf(stats.yeojohnson(-grid, exponent))
            area -= integrate.trapezoid(below, grid, axis=0)
        np.testing.assert_allclose(values.prediction[test], area, atol=1e-3)


@pytest.mark.parametrize("options", [{}, {"cv": bcv.LOO(), "groups": np.arange(60) // 12}])
@pytest.mark.parametrize("offset", [0.0, 1e8])
def test_rescaling_y_changes_nothing_for_a_model_that_has_no_units(options, offset):
    model = TransformedTargetRegressor(bcv.BayesianLinear(), transformer=StandardScaler())
    y = np.r_[0.0, 1e-20, 50 * Z[2:]] + offset
    found = point(scored(model, y, metrics="crps", **options))
    plain = point(scored(bcv.BayesianLinear(), y, metrics="crps", **options))
    for name in ("elpd", "prediction", "pit"):
        np.testing.assert_allclose(found[name], plain[name], atol=1e-6, rtol=0)
    np.testing.assert_allclose(found.crps, plain.crps, rtol=2e-3)


def test_the_square_of_a_student_t_has_a_mean():
    values = point(scored(through(bcv.BayesianLinear(), np.sqrt, np.square)))
    for train, test in FOLDS.split(X):
        fitted = bcv.BayesianLinear().fit(X[train], np.sqrt(Y[train]))
        mean, std = fitted.predict(X[test], return_std=True)
        np.testing.assert_allclose(values.prediction[test], mean**2 + std**2)


@pytest.mark.parametrize(
    "inner", [bcv.BayesianLinear(), bcv.WithNoise(Ridge(), KFold(2), noise="student_t")]
)
def test_the_exponential_of_a_student_t_has_an_elpd_and_no_mean(inner):
    result = scored(through(inner), metrics="crps")
    expected = point(scored(inner, np.log(Y))).elpd - np.log(Y)
    np.testing.assert_allclose(point(result).elpd, expected, atol=1e-7)
    assert result.table[["mse", "crps"]].isna().all(axis=None)
    assert "exponential of a Student t" in finding(result, "no_mean").message
    with pytest.raises(bcv.InputError, match="exponential of a Student t"):
        scored(bcv.Select({"only": through(inner)}))


@pytest.mark.parametrize(
    "model",
    [
        through(BayesianRidge(), np.reciprocal, np.reciprocal),
        TransformedTargetRegressor(BayesianRidge(), transformer=PowerTransformer()),
    ],
)
def test_a_pole_within_reach_leaves_no_mean(model):
    result = scored(model, np.exp(Z / 1.5))
    assert np.isfinite(result.table.elpd.item())
    assert np.isnan(result.table.mse.item())
    assert "negative power" in finding(result, "no_mean").message


def test_a_pole_counts_only_where_predictions_can_reach_it():
    warp = Warp(lambda y: special.boxcox(y, -0.5), lambda z: special.inv_boxcox(z, -0.5), Y)
    # The pole is at z = 2.
    base = StudentT(np.array([1.0, 1.7, 5.0]), np.full(3, 0.1))
    with np.errstate(all="ignore"):
        means = Warped(base, warp).mean()
    exact = stats.norm(1, 0.1).expect(lambda z: (1 - z / 2) ** -2, lb=0.3, ub=1.7)
    np.testing.assert_allclose(means, [exact, np.nan, np.nan], rtol=1e-6)


@pytest.mark.filterwarnings("ignore:The provided functions")
@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (
            TransformedTargetRegressor(
                BayesianRidge(), transformer=QuantileTransformer(n_quantiles=20)
            ),
            "QuantileTransformer is not smooth",
        ),
        (through(BayesianRidge(), np.cos, np.abs), "not monotone"),
        (through(BayesianRidge(), lambda y: np.minimum(y, 3), np.positive), "not monotone"),
        (through(PoissonRegressor(), np.sqrt, np.square), "for counts"),
        (through(Ridge()), "no predictive density"),
    ],
)
def test_without_a_density_the_estimators_own_predictions_are_scored(model, cause):
    result = bcv.compare({"m": model, "other": BayesianRidge()}, X, Y, cv=FOLDS)
    assert np.isnan(point(result).elpd).all()
    np.testing.assert_allclose(point(result).prediction, cross_val_predict(model, X, Y, cv=FOLDS))
    (found,) = [one for one in result.findings if one.code == "no_density"]
    assert cause in found.message


def test_an_infinite_slope_at_some_y_leaves_the_mse():
    result = scored(through(BayesianRidge(), np.sqrt, np.square), np.floor(Y))
    assert (np.isnan(point(result).elpd) == (Y < 1)).all()
    assert np.isfinite(result.table.mse.item())
    assert "finite slope" in finding(result, "no_density").message


def test_a_frozen_process_keeps_the_noise_of_its_own_training_rows():
    train, test = np.arange(9), np.arange(60)
    frozen = bcv.Pretrained(through(process()).fit(X[train], Y[train]))
    mean, std = process_by_hand(train, test, np.log(Y))
    expected = stats.lognorm.logpdf(Y, std, scale=np.exp(mean))
    np.testing.assert_allclose(point(scored(frozen)).elpd, expected, atol=1e-7)


@pytest.mark.slow
def test_a_sampled_model_is_scored_from_its_draws():
    options = {"cv": [(np.arange(45), np.arange(45, 60))], "sampler": QUICK}
    found = point(scored(through(bcv.BayesianGLM()), **options))
    plain = scored(bcv.BayesianGLM(), np.log(Y), **options)
    np.testing.assert_allclose(found.elpd, point(plain).elpd - np.log(Y))
    np.testing.assert_allclose(found.pit, point(plain).pit)
    glm = bcv.BayesianGLM(sampler=QUICK).fit(X[:45], np.log(Y[:45]))
    mean, std = glm.predict(X[45:], return_std=True)
    # A mean of 1,000 replicates errs by about 2%, and the centre is 12% too low.
    ratios = found.prediction[45:] / np.exp(mean + std**2 / 2)
    assert abs(ratios - 1).max() < 0.09
    assert abs(ratios.mean() - 1) < 0.03
    robust = scored(through(bcv.BayesianGLM("student_t")), **options)
    assert np.isnan(robust.table.mse.item())
    assert "no_mean" in codes(robust)
