import numpy as np
import pytest
from scipy import special, stats
from sklearn.base import BaseEstimator, RegressorMixin, TransformerMixin
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF
from sklearn.linear_model import BayesianRidge, LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold, LeaveOneOut, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, PolynomialFeatures, StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

import bayescv as bcv
from tests.support import (
    QUICK,
    assert_within_mcse,
    codes,
    each_left_out,
    exact_scores,
    finding,
    point,
    regression,
)

X, Y = regression(43)
FOLDS = KFold(5, shuffle=True, random_state=1)


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(StandardScaler(), "passthrough", make_pipeline(PCA(2), Ridge(solver="lsqr"))),
        RandomForestRegressor(5, random_state=0),
        GridSearchCV(KNeighborsRegressor(), {"n_neighbors": [1, 7]}, cv=3),
    ],
)
def test_predictions_equal_cross_val_predict(model):
    result = bcv.compare({"m": model}, X, Y, cv=FOLDS)
    expected = cross_val_predict(model, X, Y, cv=FOLDS)
    np.testing.assert_array_equal(point(result).prediction, expected)
    squares, row = (Y - expected) ** 2, result.table.iloc[0]
    by_fold = np.array([squares[test].mean() for _, test in FOLDS.split(X)])
    assert row.mse == pytest.approx(squares.mean())
    assert row.mse_se == pytest.approx(stats.sem(squares))
    assert (row.mse_fold_mean, row.mse_fold_se) == pytest.approx(
        (by_fold.mean(), stats.sem(by_fold))
    )
    assert np.isnan(row.elpd)
    np.testing.assert_array_equal(result.fits["m"].predict(X), model.fit(X, Y).predict(X))


def test_a_density_is_found_behind_a_search_and_a_pipeline():
    search = GridSearchCV(
        make_pipeline(StandardScaler(), BayesianRidge()), {"bayesianridge__tol": [1e-3]}
    )
    result = bcv.compare({"m": search, "dummy": DummyRegressor()}, X, Y, cv=FOLDS)
    for train, test in FOLDS.split(X):
        mean, std = search.estimator.fit(X[train], Y[train]).predict(X[test], return_std=True)
        np.testing.assert_allclose(point(result).elpd[test], stats.norm.logpdf(Y[test], mean, std))
    assert finding(result, "no_density").model == "dummy"


def test_a_gaussian_process_is_scored_with_its_noise():
    result = bcv.compare(
        {"m": GaussianProcessRegressor(RBF(2), alpha=0.8, optimizer=None)}, X, Y, cv=FOLDS
    )
    exact = exact_scores(RBF(2)(X) + 0.8 * np.eye(43), Y, FOLDS.split(X))[0]
    np.testing.assert_allclose(point(result).elpd, exact)


def test_scores_for_three_classes():
    y = np.array(["low", "mid", "high"])[np.digitize(Y, [-0.6, 0.6])]
    metrics = [
        "error_rate",
        "brier",
        "log_score",
        {"own": lambda y, p: 1 - p[np.arange(len(y)), y]},
    ]
    result = bcv.compare({"m": LogisticRegression(), "svc": SVC()}, X, y, cv=FOLDS, metrics=metrics)
    chance = cross_val_predict(LogisticRegression(), X, y, cv=FOLDS, method="predict_proba")
    truth, row = y[:, None] == np.unique(y), result.table.loc["m", "kfold"]
    np.testing.assert_allclose(point(result).prediction.sel(output="low"), chance[:, 1])
    assert row.mse == row.brier == pytest.approx(((chance - truth) ** 2).sum(axis=1).mean())
    assert (
        row.elpd == pytest.approx(np.log(chance[truth]).sum()) == pytest.approx(43 * row.log_score)
    )
    assert row.own == pytest.approx(1 - chance[truth].mean())
    wrong = [cross_val_predict(m, X, y, cv=FOLDS) != y for m in (LogisticRegression(), SVC())]
    assert result.table.error_rate.tolist() == pytest.approx(np.mean(wrong, axis=1))
    assert result.table.error_rate_diff_se.max() == pytest.approx(
        stats.sem(wrong[0] * 1.0 - wrong[1])
    )
    assert np.isnan(result.table.elpd["svc", "kfold"])


def test_further_regression_scores():
    metrics = ["mae", "r2", "crps", {"under": lambda y, p: np.maximum(y - p, 0)}]
    result = bcv.compare({"m": BayesianRidge(), "point": Ridge()}, X, Y, cv=FOLDS, metrics=metrics)
    errors, row = Y - point(result).prediction.values, result.table.loc["m", "kfold"]
    assert (row.mae, row.mae_se) == pytest.approx((abs(errors).mean(), stats.sem(abs(errors))))
    assert row.under == pytest.approx(errors.clip(0).mean())
    assert row.r2 == pytest.approx(1 - (errors**2).mean() / Y.var())
    left_out = np.array([1 - (errors[t] ** 2).mean() / Y[t].var() for t, _ in each_left_out(43)])
    assert row.r2_se == pytest.approx(np.sqrt(42) * left_out.std(), rel=0.1)
    assert 0.5 * row.mae < row.crps < row.mae
    assert np.isnan(result.table.crps["point", "kfold"])


def test_several_outputs_are_averaged():
    both = np.column_stack([Y, X[:, 0] ** 2])
    result = bcv.compare({"m": Ridge()}, X, both, cv={"k": FOLDS, "loo": bcv.LOO()})
    for name, cv in (("k", FOLDS), ("loo", LeaveOneOut())):
        expected = ((cross_val_predict(Ridge(), X, both, cv=cv) - both) ** 2).mean()
        assert result.table.mse["m", name] == pytest.approx(expected)


class Fragile(RegressorMixin, BaseEstimator):
    def __init__(self, raises=True):
        self.raises = raises

    def fit(self, X, y):
        self.broken_ = Y[20] not in y
        if self.broken_ and self.raises:
            raise ZeroDivisionError("the real cause")
        return self

    def predict(self, X):
        return np.full(len(X), np.nan if self.broken_ else 0.0)


@pytest.mark.parametrize(("raises", "cause"), [(True, "the real cause"), (False, "NaN")])
def test_a_failed_fit_names_the_model_and_the_fold(raises, cause):
    with pytest.raises(bcv.FitError, match=f"'m' failed in fold 3 of 5.*{cause}"):
        bcv.compare({"m": Fragile(raises)}, X, Y, cv=KFold(5))


def lonely(X):
    """Add a column that gives the first row a leverage of 1."""
    return np.column_stack([X, np.arange(len(X)) == 0])


@pytest.mark.parametrize(
    ("model", "features", "sources"),
    [
        (LinearRegression(), X, {"closed_form"}),
        (LinearRegression(fit_intercept=False), np.hstack([X, X]), {"closed_form"}),
        (LinearRegression(), lonely(X), {"closed_form", "refit"}),
        (LinearRegression(), regression(43, 80)[0], {"refit"}),
        (Ridge(3), regression(43, 80)[0], {"closed_form"}),
        (Ridge(3, fit_intercept=False), lonely(X), {"closed_form"}),
        (
            make_pipeline(PolynomialFeatures(2), StandardScaler(), LinearRegression()),
            X,
            {"closed_form"},
        ),
        (make_pipeline(StandardScaler(), Ridge(30)), X, {"refit"}),
        (LinearRegression(positive=True), X, {"refit"}),
    ],
)
def test_press_equals_n_fits(model, features, sources):
    values = point(bcv.compare({"m": model}, features, Y, cv=bcv.LOO()))
    expected = cross_val_predict(model, features, Y, cv=LeaveOneOut())
    np.testing.assert_allclose(values.prediction, expected, atol=1e-8)
    assert set(values.source.values) == sources


def test_the_default_starts_no_more_than_500_fits():
    result = bcv.compare({"m": KNeighborsRegressor(), "ridge": Ridge()}, *regression(501))
    assert list(result.table.index) == [("m", "kfold"), ("ridge", "kfold"), ("ridge", "loo")]
    assert "501 fits" in finding(result, "not_computed").message


def evidence(X, y, alpha):
    """The marginal likelihood under BayesianLinear's prior, from the n by n covariance."""
    covariance, n = np.eye(len(y)) + X @ X.T / alpha, len(y)
    inverse = np.linalg.inv(covariance)
    total = inverse.sum()
    squares = y @ inverse @ y - (inverse @ y).sum() ** 2 / total
    log_det = np.linalg.slogdet(covariance)[1] + np.log(total)
    return special.gammaln((n - 1) / 2) - log_det / 2 - (n - 1) / 2 * np.log(np.pi * squares)


@pytest.mark.parametrize("p", [3, 70])
def test_bayesian_linear_equals_ratios_of_marginal_likelihoods(p):
    X, y = regression(24, p)
    models = {"m": bcv.BayesianLinear(2.0), "ridge": Ridge(2.0)}
    result = bcv.compare(models, X, y, cv={"loo": bcv.LOO(), "fits": LeaveOneOut(), "k": FOLDS})
    exact = [evidence(X, y, 2) - evidence(X[t], y[t], 2) for t, _ in each_left_out(24)]
    for cv in ("loo", "fits"):
        np.testing.assert_allclose(point(result, cv=cv).elpd, exact, rtol=1e-8)
    np.testing.assert_allclose(*result.pointwise.prediction, atol=1e-9)
    assert set(point(result, cv="loo").source.values) == {"closed_form"}

    groups = np.arange(24) // 4
    joint = bcv.compare(models, X, y, groups=groups, cv=bcv.LOO(joint=True))
    exact = [evidence(X, y, 2) - evidence(X[groups != g], y[groups != g], 2) for g in range(6)]
    np.testing.assert_allclose(np.bincount(groups, point(joint).elpd), exact, rtol=1e-8)


def test_bayesian_linear_waic_equals_waic_from_exact_draws():
    rng, design = np.random.default_rng(0), np.column_stack([np.ones(43), X])
    covariance = np.linalg.inv(design.T @ design + np.diag([0, 2, 2, 2]))
    centre = covariance @ design.T @ Y
    sigma = np.sqrt((Y @ Y - centre @ design.T @ Y) / rng.chisquare(42, (200_000, 1)))
    beta = centre + sigma * rng.multivariate_normal(np.zeros(4), covariance, 200_000)
    log_lik = stats.norm.logpdf(Y, beta @ design.T, sigma)
    values = point(bcv.compare({"m": bcv.BayesianLinear(2.0)}, X, Y, cv=bcv.WAIC()))
    np.testing.assert_allclose(values.p_eff, log_lik.var(axis=0), rtol=0.02)
    lppd = special.logsumexp(log_lik, axis=0) - np.log(200_000)
    np.testing.assert_allclose(values.elpd + values.p_eff, lppd, atol=0.01)


def test_with_noise_takes_its_scale_from_out_of_fold_residuals():
    nearest = KNeighborsRegressor(1)
    result = bcv.compare({"m": bcv.WithNoise(nearest, cv=KFold(3))}, X, Y, cv=FOLDS)
    for train, test in FOLDS.split(X):
        residuals = Y[train] - cross_val_predict(nearest, X[train], Y[train], cv=3)
        mean = nearest.fit(X[train], Y[train]).predict(X[test])
        expected = stats.norm.logpdf(Y[test], mean, np.sqrt((residuals**2).mean()))
        np.testing.assert_allclose(point(result).elpd[test], expected)


@parametrize_with_checks(
    [
        bcv.BayesianLinear(),
        bcv.BayesianGLM(sampler={"draws": 200, "tune": 200, "chains": 1, "max_treedepth": 6}),
        bcv.BayesianGLM("bernoulli", sampler={"draws": 200, "tune": 200, "chains": 1}),
    ],
    expected_failed_checks=lambda estimator: {
        f"check_sample_weight_equivalence_on_{kind}_data": "weights are no counts of replicates"
        for kind in ("dense", "sparse")
    },
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def glm_by_quadrature(family, x, y, train):
    """The last row's held-out density and mean, from the documented priors on a grid."""
    z = (x - x[train].mean()) / x[train].std()
    grid = np.linspace(-4, 4, 61)
    a, b, log_extra = np.meshgrid(grid / 2, grid / 1.5, grid / 1.5 - 1, sparse=True)
    extra, eta = np.exp(log_extra), a + b * z[:, None, None, None]
    log_post = -(a**2 + b**2) / 12.5 + log_extra - extra
    if family == "normal":
        mean = y[train].mean() + y[train].std() * eta
        log_lik = stats.norm.logpdf(y[:, None, None, None], mean, y[train].std() * extra)
    elif family == "bernoulli":
        mean = special.expit(eta)
        log_lik = stats.bernoulli.logpmf(y[:, None, None, None], mean)
    else:
        mean = (y[train].sum() + 0.5) / len(train) * np.exp(eta)
        counts = (
            stats.poisson(mean)
            if family == "poisson"
            else stats.nbinom(extra**-2, 1 / (1 + mean * extra**2))
        )
        log_lik = counts.logpmf(y[:, None, None, None])
    weights = special.softmax(log_post + log_lik[train].sum(axis=0))
    return np.log((weights * np.exp(log_lik[-1])).sum()), (weights * mean[-1]).sum()


@pytest.mark.parametrize("family", ["normal", "bernoulli", "poisson", "negative_binomial"])
def test_bayesian_glm_equals_quadrature(family):
    rng = np.random.default_rng(0)
    x = rng.normal(10, 3, 25)
    y = {"normal": 50 + x + rng.normal(0, 4, 25), "bernoulli": (x + rng.normal(0, 9, 25) > 10) * 1}
    y = y.get(family, rng.poisson(rng.gamma(3, 0.3, 25) * np.exp(x / 15)))
    split = [(np.arange(24), np.array([24]))]
    values = point(bcv.compare({"m": bcv.BayesianGLM(family)}, x[:, None], y, cv=split))
    elpd, mean = glm_by_quadrature(family, x, y, np.arange(24))
    assert_within_mcse(values, np.r_[np.full(24, np.nan), elpd])
    assert values.prediction[24] == pytest.approx(mean, rel=0.03)


def test_bayesian_glm_compiles_once_for_all_folds_and_candidates(compilations):
    y = np.r_[Y[:-1], 40]
    grid = {"polynomialfeatures__degree": [1, 2], "bayesianglm__prior_scale": [0.5, 2]}
    robust = bcv.family(make_pipeline(PolynomialFeatures(), bcv.BayesianGLM("student_t")), grid)
    result = bcv.compare(robust, X, y, cv={"k": 3, "loo": bcv.LOO()}, sampler=QUICK)
    assert len(compilations) == 1
    fitted = result.fits[next(iter(robust))][-1]
    np.testing.assert_allclose(fitted.coef_[1:], np.linalg.lstsq(X[:-1], Y[:-1])[0], atol=0.25)
    assert fitted.idata_["posterior"]["nu"].mean() < 4
    assert "psis" in result.pointwise.source.sel(cv="loo")


class Peeking(TransformerMixin, BaseEstimator):
    """Learns from y, without tags that say so."""

    def fit(self, X, y=None):
        self.best_ = 0 if y is None else np.argmax(X.T @ y)
        return self

    def transform(self, X):
        return X[:, [self.best_]]


@pytest.mark.parametrize("last", [bcv.BayesianLinear(), bcv.BayesianGLM(sampler=QUICK)])
def test_a_step_that_learns_from_y_gets_no_shortcut(last):
    result = bcv.compare({"m": make_pipeline(Peeking(), last)}, X[:12, ::-1], Y[:12])
    assert set(point(result, cv="loo").source.values) == {"refit"}
    assert ("m", "waic") not in result.table.index
    assert "not_computed" in codes(result)


@pytest.mark.parametrize("p", [6, 90])
@pytest.mark.parametrize(
    ("base", "grid"),
    [
        (PLSRegression(), {"n_components": [1, 3, 6], "scale": [True, False]}),
        (
            make_pipeline(StandardScaler(), PCA(whiten=True), LinearRegression()),
            {"pca__n_components": [5, 2]},
        ),
        (
            make_pipeline(StandardScaler(), Ridge()),
            {"ridge__alpha": [99, 1, 0.01], "ridge__fit_intercept": [True, False]},
        ),
    ],
)
def test_paths_equal_separate_fits(base, grid, p, monkeypatch):
    X, y = regression(40, p)
    X[:, 0] += 5
    members = bcv.family(base, grid)
    expected = [cross_val_predict(model, X, y, cv=FOLDS) for model in members.values()]
    last = type(base[-1] if hasattr(base, "steps") else base)
    fits, fit = [], last.fit
    monkeypatch.setattr(last, "fit", lambda self, X, y: fits.append(len(y)) or fit(self, X, y))
    result = bcv.compare(members, X, y, cv=FOLDS)
    np.testing.assert_allclose(result.pointwise.prediction[:, 0], expected, atol=1e-8)
    assert set(fits) == {40}


def test_a_shared_prefix_is_fitted_once_a_fold_and_cannot_be_spoiled(monkeypatch):
    def double_in_place(X):
        X *= 2
        return X

    scaled = make_pipeline(StandardScaler(), FunctionTransformer(), Ridge(30))
    members = bcv.family(scaled, {"functiontransformer__func": [double_in_place, None]})
    expected = [cross_val_predict(model, X, Y, cv=FOLDS) for model in members.values()]
    fits, fit = [], StandardScaler.fit
    monkeypatch.setattr(
        StandardScaler, "fit", lambda self, X, y: fits.append(len(y)) or fit(self, X)
    )
    result = bcv.compare(members, X, Y, cv=FOLDS)
    np.testing.assert_allclose(result.pointwise.prediction[:, 0], expected)
    assert sum(size < 43 for size in fits) == 5
