"""Estimators of counts, and the distributions of `WithNoise`, against SciPy."""

import numpy as np
import pytest
from scipy import optimize, stats
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import BayesianRidge, PoissonRegressor, Ridge, TweedieRegressor
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

import bayescv as bcv
from bayescv.stats.distributions.noise import fit_dispersion, fit_floor, fit_student_t
from bayescv.stats.distributions.predictives import Counts
from tests.support import codes, finding, point

RNG = np.random.default_rng(0)
X = RNG.normal(size=(90, 2))
COUNTS = RNG.poisson(np.exp(0.5 + X[:, 0]) * RNG.gamma(2, 0.5, 90))
HEAVY = X[:, 0] + RNG.standard_t(3, 90)
FOLDS, INNER = KFold(3), KFold(2)


def crps_by_sum(distribution, y):
    support = np.arange(distribution.isf(1e-13).max() + y.max() + 1)[:, None]
    return np.square(distribution.cdf(support) - (support >= y)).sum(axis=0)


def assert_scores_counts(model, distribution_of, tolerance=1e-9):
    result = bcv.compare({"m": model}, X, COUNTS, cv=FOLDS, metrics="crps")
    (outcome,) = result._record.outcomes.values()
    for train, test in FOLDS.split(X):
        exact, y, values = distribution_of(train, test), COUNTS[test], outcome.values.take(test)
        for found, expected in [
            (values.elpd, exact.logpmf(y)),
            (values.prediction[:, 0], exact.mean()),
            (values.pit_low, exact.cdf(y - 1)),
            (values.pit_high, exact.cdf(y)),
            (outcome.of("crps").pointwise[test], crps_by_sum(exact, y)),
            (values.is_mass, 1),
        ]:
            np.testing.assert_allclose(found, expected, atol=tolerance, rtol=tolerance)


def scaled(last):
    return make_pipeline(StandardScaler(), last)


@pytest.mark.parametrize(
    "model",
    [
        scaled(PoissonRegressor()),
        scaled(TweedieRegressor(power=1)),
        GridSearchCV(scaled(TweedieRegressor()), {"tweedieregressor__power": [1]}, cv=2),
        bcv.Select({"only": scaled(PoissonRegressor())}, cv=2, metric="elpd"),
    ],
)
def test_poisson_regression_has_poisson_scores(model):
    def by_hand(train, test):
        fitted = scaled(PoissonRegressor()).fit(X[train], COUNTS[train])
        return stats.poisson(fitted.predict(X[test]))

    assert_scores_counts(model, by_hand)


def test_a_frozen_poisson_regression():
    fitted = PoissonRegressor().fit(X[:9], COUNTS[:9])
    assert_scores_counts(
        bcv.Pretrained(fitted), lambda _, test: stats.poisson(fitted.predict(X[test]))
    )


def test_rates_and_other_powers_keep_their_mse_and_have_no_elpd():
    for model, y, cause in [
        (PoissonRegressor(), COUNTS / 2, "y has other values"),
        (TweedieRegressor(power=1.5), COUNTS, "no predictive density"),
    ]:
        result = bcv.compare({"m": model, "other": bcv.BayesianLinear()}, X, y, cv=FOLDS)
        assert np.isnan(point(result).elpd).all()
        expected = cross_val_predict(model, X, y, cv=FOLDS)
        np.testing.assert_allclose(point(result).prediction, expected)
        assert cause in finding(result, "no_density").message


@pytest.mark.parametrize("alpha", [None, 0.3, 5.0, 1e7])
@pytest.mark.parametrize("mu", [1e-6, 0.7, 400.0])
def test_the_crps_of_counts_is_its_definition(mu, alpha):
    y = np.array([0, 1, 450])
    exact = stats.poisson(mu) if alpha is None else stats.nbinom(alpha, alpha / (alpha + mu))
    found = Counts(np.full(3, mu), alpha).crps(y)
    np.testing.assert_allclose(found, crps_by_sum(exact, y), rtol=1e-7, atol=1e-8)


def floor_by_search(y, predictions):
    def loss(floor):
        chances = stats.poisson.logpmf(y, np.maximum(predictions, floor))
        return -chances.sum(axis=-1) - np.squeeze(0.5 * np.log(floor) - floor)

    grid = np.geomspace(1e-3, 20, 500)
    best = loss(grid[:, None]).argmin()
    return optimize.fminbound(loss, grid[best - 1], grid[best + 1], xtol=1e-10)


@pytest.mark.parametrize("noise", ["poisson", "negative_binomial"])
@pytest.mark.parametrize("regressor", [Ridge(), DecisionTreeRegressor(random_state=0)])
def test_count_noise_around_predictions_of_zero_or_less(regressor, noise):
    def by_hand(train, test):
        y = COUNTS[train]
        inner = cross_val_predict(regressor, X[train], y, cv=INNER)
        assert (inner <= 0).any()
        floor = floor_by_search(y, inner)
        mean = np.maximum(regressor.fit(X[train], y).predict(X[test]), floor)
        if noise == "poisson":
            return stats.poisson(mean)
        inner = np.maximum(inner, floor)
        alpha = optimize.fminbound(
            lambda a: -stats.nbinom.logpmf(y, a, a / (a + inner)).sum(), 0.01, 100, xtol=1e-9
        )
        return stats.nbinom(alpha, alpha / (alpha + mean))

    assert_scores_counts(bcv.WithNoise(regressor, INNER, noise=noise), by_hand, tolerance=1e-4)


def test_the_floor_stays_positive_and_leaves_large_counts_alone():
    assert fit_floor(np.zeros(9), np.zeros(9), np.ones(9)) == pytest.approx(0.05)
    assert fit_floor(COUNTS + 100, 100 + np.exp(X[:, 0]), np.ones(len(X))) == 0.5


def test_counts_with_no_excess_variance_get_a_poisson():
    assert fit_dispersion(np.array([2, 3, 4] * 9), np.full(27, 3.0), np.ones(27)) > 1e5


@pytest.mark.parametrize("unit", [1.0, 1e-9])
def test_student_t_noise(unit):
    model = bcv.WithNoise(Ridge(), INNER, noise="student_t")
    values = point(bcv.compare({"m": model}, X, HEAVY * unit, cv=FOLDS))
    for train, test in FOLDS.split(X):
        residuals = HEAVY[train] - cross_val_predict(Ridge(), X[train], HEAVY[train], cv=INNER)
        df, _, scale = stats.t.fit(residuals, floc=0)
        if df < 2:
            df, _, scale = stats.t.fit(residuals, fdf=2, floc=0)
        exact = stats.t(df, Ridge().fit(X[train], HEAVY[train]).predict(X[test]), scale)
        expected = exact.logpdf(HEAVY[test]) - np.log(unit)
        np.testing.assert_allclose(values.elpd[test], expected, atol=1e-3)
        np.testing.assert_allclose(values.pit[test], exact.cdf(HEAVY[test]), atol=1e-3)


def test_a_student_t_at_its_limits():
    assert fit_student_t(RNG.uniform(-1, 1, 200), np.ones(200))[1] == pytest.approx(1e4)
    assert fit_student_t(RNG.standard_cauchy(200), np.ones(200))[1] == pytest.approx(2)
    mostly_exact = (np.arange(90) % 5 == 0) * HEAVY
    model = bcv.WithNoise(DummyRegressor(strategy="median"), noise="student_t")
    result = bcv.compare({"m": model}, X, mostly_exact, cv=FOLDS)
    assert "scale is 0" in finding(result, "no_density").message


def test_the_standard_deviation_is_that_of_the_noise():
    t = bcv.WithNoise(Ridge(), noise="student_t").fit(X, HEAVY)
    np.testing.assert_allclose(t.predict(X, True)[1], stats.t.std(t.df_, scale=t.scale_))
    wide = bcv.WithNoise(Ridge(), noise="negative_binomial").fit(X, COUNTS)
    mean, std = wide.predict(X, return_std=True)
    np.testing.assert_allclose(std, stats.nbinom.std(wide.alpha_, 1 / (1 + mean / wide.alpha_)))


@pytest.mark.parametrize(("noise", "message"), [("poisson", "needs counts"), ("t", "one of")])
def test_unsuitable_noise_is_refused(noise, message):
    with pytest.raises(bcv.InputError, match=message):
        bcv.compare({"m": scaled(bcv.WithNoise(Ridge(), noise=noise))}, X, HEAVY)


@pytest.mark.parametrize(
    "of_counts",
    [
        scaled(PoissonRegressor()),
        bcv.WithNoise(Ridge(), noise="negative_binomial"),
        bcv.BayesianGLM("poisson"),
        GridSearchCV(bcv.WithNoise(Ridge()), {"noise": ["normal", "poisson"]}),
    ],
)
def test_select_never_ranks_probabilities_against_densities(of_counts, no_sampling):
    select = bcv.Select({"counts": of_counts, "normal": BayesianRidge()}, metric="elpd")
    with pytest.raises(bcv.InputError, match="probabilities and others densities"):
        bcv.compare({"m": select}, X, COUNTS, cv=FOLDS)


def test_select_ranks_models_of_counts_and_needs_counts_to_do_so():
    wide = bcv.WithNoise(PoissonRegressor(), noise="negative_binomial")
    select = bcv.Select({"poisson": PoissonRegressor(), "wide": wide}, cv=2, metric="elpd")
    assert select.fit(X, COUNTS).best_label_ == "wide"
    with pytest.raises(bcv.InputError, match="y has other values"):
        select.fit(X, COUNTS / 2)


def test_probabilities_and_densities_are_not_mixed_silently():
    models = {"poisson": PoissonRegressor(), "normal": BayesianRidge()}
    result = bcv.compare(models, X, COUNTS, cv=FOLDS)
    assert "mixed_measures" in codes(result)
    assert result.verdict.metric == "mse"
    twins = {
        "normal": bcv.WithNoise(DummyRegressor(strategy="constant", constant=2)),
        "poisson": bcv.WithNoise(DummyRegressor(strategy="constant", constant=3), noise="poisson"),
    }
    y = np.repeat([0, 3, 4], 30)
    result = bcv.compare({"m": bcv.Select(twins, cv=2)}, X, y, cv=FOLDS)
    assert "do not add up" in finding(result, "mixed_measures").message
