"""Every shortcut equals the long way, on awkward data too, and is taken on ordinary data."""

from decimal import Decimal, localcontext

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import KFold, LeaveOneOut, cross_val_predict
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import (
    FunctionTransformer,
    Normalizer,
    OneHotEncoder,
    PolynomialFeatures,
    SplineTransformer,
    StandardScaler,
)

import bayescv as bcv
from bayescv.data.alignment import Inputs, align
from bayescv.models.estimators.pipelines import changes_features
from tests.support import point, regression, shared

pytestmark = pytest.mark.filterwarnings("ignore::scipy.linalg.LinAlgWarning", "ignore:Singular")

FOLDS = KFold(3, shuffle=True, random_state=0)


def nanoseconds(rng, n, span=10**8):
    return (1.6e9 + rng.integers(0, span, n)) * 1e9


def with_period(Z, rng):
    start, duration = nanoseconds(rng, len(Z)), rng.integers(0, 10**6, len(Z)) * 1e9
    return np.column_stack([start, Z, start + duration, duration])


def with_levels(Z, rng):
    return np.column_stack([Z, np.eye(4)[np.arange(len(Z)) % 4], nanoseconds(rng, len(Z))])


AWKWARD = {
    "timestamp": lambda Z, rng: np.column_stack([Z, nanoseconds(rng, len(Z))]),
    "start, end and duration": with_period,
    "levels and a timestamp": with_levels,
    "tiny column": lambda Z, rng: Z * np.r_[1e-18, np.ones(Z.shape[1] - 1)],
    "tiny throughout": lambda Z, rng: Z * 1e-18,
    "graded": lambda Z, rng: Z * 10 ** rng.uniform(-9, 9, Z.shape[1]),
    "offset": lambda Z, rng: Z + 10 ** rng.uniform(3, 13),
    "huge constant": lambda Z, rng: np.column_stack([Z, np.full(len(Z), nanoseconds(rng, 1))]),
    "collinear": lambda Z, rng: np.column_stack([Z, Z[:, 0] + Z[:, 1]]) * 10 ** rng.uniform(0, 9),
    "nearly collinear": lambda Z, rng: Z[:, :1] + Z * 10 ** rng.uniform(-9, -3),
    "tied": lambda Z, rng: np.eye(6)[np.arange(len(Z)) % 6],
    "repeated rows": lambda Z, rng: Z[np.arange(len(Z)) % 9],
    "float32": lambda Z, rng: (Z + 1000).astype(np.float32),
    "float32 and flags": lambda Z, rng: (
        pd.DataFrame(Z + 1000, dtype=np.float32).rename(columns=str).assign(flag=Z[:, 0] > 0)
    ),
}
SHAPES = {"tall": (48, 3), "wide": (15, 30)}


def awkward(kind, shape):
    seed = 10
    Z, y = regression(*shape, seed=seed, noise=0.3)
    return AWKWARD[kind](Z, np.random.default_rng(seed)), y


def path_models():
    models = {}
    for k in (1, 3):
        models[f"pls {k}"] = PLSRegression(k)
        models[f"unscaled pls {k}"] = PLSRegression(k, scale=False)
        models[f"pcr {k}"] = make_pipeline(PCA(k), LinearRegression())
    for alpha in (1e-6, 1.0):
        models[f"ridge {alpha}"] = Ridge(alpha)
        models[f"svd ridge {alpha}"] = Ridge(alpha, solver="svd", fit_intercept=False)
    return models


def assert_same_predictions(found, expected, y, label):
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5 * y.std(), err_msg=label)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("kind", AWKWARD)
def test_scores_do_not_depend_on_what_else_is_in_the_call(kind, shape):
    X, y = awkward(kind, SHAPES[shape])
    together = bcv.compare(path_models(), X, y, cv=FOLDS, n_jobs=1)
    for label, model in path_models().items():
        alone = cross_val_predict(model, X, y, cv=FOLDS)
        assert_same_predictions(point(together, label).prediction, alone, y, label)


def lone_models():
    return [
        Ridge(),
        Ridge(1e-9, fit_intercept=False),
        Ridge(0.01, solver="svd"),
        LinearRegression(),
        LinearRegression(fit_intercept=False),
    ]


@pytest.mark.parametrize("kind", AWKWARD)
def test_one_linear_model_equals_its_own_fits(kind):
    X, y = awkward(kind, SHAPES["tall"])
    models = {str(number): model for number, model in enumerate(lone_models())}
    result = bcv.compare(models, X, y, cv=FOLDS, n_jobs=1)
    for label, model in models.items():
        own = cross_val_predict(model, X, y, cv=FOLDS)
        np.testing.assert_allclose(point(result, label).prediction, own, 1e-9, 1e-9, err_msg=label)


@pytest.mark.parametrize("model", lone_models())
def test_one_linear_model_needs_no_fit_of_its_own_on_ordinary_data(model, monkeypatch):
    X, y = regression(3500)
    X = X * [1, 30, 0.1] + [0, 500, 2]
    expected = cross_val_predict(model, X, y, cv=FOLDS)
    monkeypatch.setattr("bayescv.models.estimators.sharing.fit_predictor", None)
    found = point(bcv.compare({"m": model}, X, y, cv=FOLDS)).prediction
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-10)


def test_a_path_that_steps_aside_does_not_repeat_the_steps_before_it():
    sizes = []
    single = FunctionTransformer(lambda X: sizes.append(len(X)) or X.astype("float32"))
    bcv.compare({"m": make_pipeline(single, Ridge())}, *regression(30), cv=FOLDS)
    assert sizes == [20, 10] * 3


def test_a_path_does_not_pass_over_a_wrong_setting():
    with pytest.raises(bcv.FitError, match="fit_intercept"):
        bcv.compare({"m": Ridge(fit_intercept="no")}, *regression(30), cv=FOLDS)


@pytest.mark.parametrize("shape", [(10, 3), (7, 12)])
@pytest.mark.parametrize("kind", AWKWARD)
def test_loo_equals_a_fit_for_each_row(kind, shape):
    X, y = awkward(kind, shape)
    models = {
        "least squares": LinearRegression(),
        "scaled": make_pipeline(StandardScaler(), LinearRegression()),
        "ridge": Ridge(),
        "no tolerance": LinearRegression(tol=0),
        "svd ridge": Ridge(0.01, solver="svd", fit_intercept=False),
        "bayes": bcv.BayesianLinear(),
    }
    result = bcv.compare(models, X, y, cv={"loo": bcv.LOO(), "fits": LeaveOneOut()}, n_jobs=1)
    for label in models:
        loo, fits = point(result, label, "loo"), point(result, label, "fits")
        assert_same_predictions(loo.prediction, fits.prediction, y, label)
        np.testing.assert_allclose(loo.elpd, fits.elpd, atol=1e-5, err_msg=label)


def in_100_digits(X, y, X_test, alpha):
    """BayesianLinear's predictive distribution, from the covariance between rows."""
    with localcontext(prec=100):
        X, y, X_test, alpha = map(np.vectorize(Decimal), (X, y, X_test, alpha))
        n, x_mean, y_mean = len(y), X.sum(axis=0) / len(y), y.sum() / len(y)
        X, y, X_test = X - x_mean, y - y_mean, X_test - x_mean
        system = np.column_stack([X @ X.T + np.diag([alpha.item()] * n), y, X @ X_test.T])
        for i in range(n):
            pivot = system[i] / system[i, i]
            system -= np.outer(system[:, i], pivot)
            system[i] = pivot
        gains = system[:, n + 1 :]
        unexplained = (X_test**2).sum(axis=1) - (X @ X_test.T * gains).sum(axis=0)
        variance = y @ system[:, n] / (n - 1) * (unexplained + alpha * (n + 1) / n)
        return stats.t(n - 1, (y_mean + y @ gains).astype(float), variance.astype(float) ** 0.5)


@pytest.mark.parametrize("shape", [(20, 3), (15, 30)])
@pytest.mark.parametrize("kind", list(AWKWARD)[:8])
def test_bayesian_linear_equals_exact_arithmetic(kind, shape):
    X, y = awkward(kind, shape)
    train, test = np.arange(4, len(y)), np.arange(4)
    values = point(bcv.compare({"m": bcv.BayesianLinear(0.5)}, X, y, cv=[(train, test)]))
    exact = in_100_digits(X[train], y[train], X[test], 0.5)
    np.testing.assert_allclose(values.prediction[test], exact.mean(), rtol=1e-7, atol=1e-7)
    np.testing.assert_allclose(values.elpd[test], exact.logpdf(y[test]), atol=1e-7)


def test_a_timestamp_keeps_its_closed_forms_and_its_unit_makes_no_difference():
    X, y = awkward("timestamp", (600, 3))
    models = {"ridge": Ridge(), "bayes": bcv.BayesianLinear()}
    # Even in days, the column is too large for the penalty to touch.
    fine, coarse = (bcv.compare(models, X / [1, 1, 1, unit], y) for unit in (1, 864e11))
    assert (fine.pointwise.source.sel(cv="loo") == "closed_form").all()
    assert ("bayes", "waic") in fine.table.index
    np.testing.assert_allclose(fine.table[["elpd", "mse"]], coarse.table[["elpd", "mse"]], 1e-6)


@pytest.mark.parametrize("unit", [1e-18, 1e18])
def test_the_pls_path_takes_y_in_any_unit(unit):
    X, y = regression(30)
    models = {f"{k} {s}": PLSRegression(k, scale=s) for k in (1, 3) for s in (True, False)}
    together = bcv.compare(models, X, y * unit, cv=FOLDS)
    for label, model in models.items():
        alone = cross_val_predict(model, X, y * unit, cv=FOLDS)
        assert_same_predictions(point(together, label).prediction, alone, y * unit, label)


@pytest.mark.parametrize(
    ("base", "grid"),
    [
        (PLSRegression(), {"n_components": range(1, 21), "scale": [False]}),
        (make_pipeline(PCA(), LinearRegression()), {"pca__n_components": range(1, 31)}),
        (Ridge(), {"alpha": np.logspace(-10, 2, 7)}),
    ],
)
def test_spectra_take_the_paths(base, grid, monkeypatch):
    gasoline = shared("gasoline")
    X, y = gasoline.filter(like="nm_").to_numpy(), gasoline.octane.to_numpy()
    members = bcv.family(base, grid)
    label, last_member = list(members.items())[-1]
    expected = cross_val_predict(last_member, X, y, cv=FOLDS)
    last = type(base[-1] if hasattr(base, "steps") else base)
    fits, fit = [], last.fit
    monkeypatch.setattr(last, "fit", lambda self, X, y: fits.append(len(y)) or fit(self, X, y))
    result = bcv.compare(members, X, y, cv=FOLDS, n_jobs=1)
    assert_same_predictions(point(result, label).prediction, expected, y, label)
    assert set(fits) <= {len(y)}


X, Y = regression(12, 2)
FRAME = pd.DataFrame(np.exp(X), columns=["a", "b"]).assign(
    site=list("uuuuvvvvwwww"), lone=list("uvuvuvuvuvuw")
)


def columns(*parts, **options):
    return make_column_transformer(*parts, sparse_threshold=0, **options)


def encoder(**options):
    return OneHotEncoder(handle_unknown="ignore", sparse_output=False, **options)


NUMBERS = columns(("passthrough", ["a", "b"]))


@pytest.mark.parametrize(
    ("steps", "n_fits", "has_waic"),
    [
        ([NUMBERS, PolynomialFeatures(), Normalizer()], 0, True),
        ([NUMBERS, make_union(FunctionTransformer(np.log), FunctionTransformer())], 0, True),
        ([columns((encoder(), ["site"]), ("drop", ["lone"]), remainder=Normalizer())], 0, True),
        ([columns((encoder(), make_column_selector("site")), (encoder(), []))], 0, True),
        ([columns((encoder(categories=[list("uvw")]), ["lone"]))], 0, True),
        ([columns((make_pipeline(FunctionTransformer(), encoder()), ["lone"]))], 1, True),
        ([columns(("drop", ["a", "b"]), remainder=encoder())], 1, True),
        ([columns((encoder(min_frequency=4), ["site"]))], 12, True),
        ([NUMBERS, SimpleImputer(), StandardScaler(), SplineTransformer()], 12, True),
        ([NUMBERS, FunctionTransformer(lambda X: X / X.max(axis=0))], 12, False),
        ([columns((PCA(1), ["a", "b"]))], 12, False),
        ([NUMBERS, KNNImputer()], 12, False),
        ([NUMBERS, SelectKBest(f_regression, k=1)], 12, False),
    ],
)
def test_closed_forms_follow_only_steps_that_allow_them(steps, n_fits, has_waic):
    schemes = {"loo": bcv.LOO(), "fits": LeaveOneOut(), "waic": bcv.WAIC()}
    result = bcv.compare({"m": make_pipeline(*steps, bcv.BayesianLinear())}, FRAME, Y, cv=schemes)
    loo = point(result, cv="loo")
    np.testing.assert_allclose(loo.elpd, point(result, cv="fits").elpd)
    assert (loo.source == "refit").sum() == result.table.n_fits["m", "loo"] == n_fits
    assert (("m", "waic") in result.table.index) == has_waic


@pytest.mark.parametrize(("group_size", "fixed"), [(2, True), (4, False)])
def test_a_level_must_recur_in_another_group(group_size, fixed):
    data = align(Inputs(FRAME, Y, np.arange(12) // group_size), {}, {"m": False})
    assert changes_features([columns((encoder(), ["site"]))], data).any() != fixed


def test_one_hot_columns_keep_the_closed_form_of_ready_made_dummies():
    rng = np.random.default_rng(0)
    arms = pd.DataFrame({"arm": rng.choice(["a", "b", "c"], 3000)})
    y = (arms.arm == "a") + rng.normal(size=3000)
    encoded = make_pipeline(OneHotEncoder(), bcv.BayesianLinear())
    ours = bcv.compare({"m": encoded}, arms, y, cv=bcv.LOO()).table
    dummies = bcv.compare({"m": bcv.BayesianLinear()}, pd.get_dummies(arms), y, cv=bcv.LOO()).table
    assert ours.n_fits.item() == 0
    np.testing.assert_allclose(ours[["elpd", "mse"]], dummies[["elpd", "mse"]], rtol=1e-10)
