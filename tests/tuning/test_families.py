import itertools
import json

import numpy as np
import pytest
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import bayescv as bcv
from tests.support import FILES, QUICK, codes, conjugate_model, regression, shared

X, Y = regression(30, 4)
CURVES = json.loads((FILES / "pls_r.json").read_text())["curves"]


@pytest.mark.parametrize(
    "curve", CURVES, ids=lambda c: f"{c['method']}-{c['validation']}-{c['scale']}"
)
def test_gasoline_curves_equal_r(curve):
    data = shared("gasoline")

    def model(n):
        if curve["method"] == "plsr":
            return PLSRegression(n, scale=curve["scale"])
        return make_pipeline(StandardScaler(with_std=curve["scale"]), PCA(n), LinearRegression())

    cv = bcv.LOO() if curve["validation"] == "LOO" else KFold(10)
    result = bcv.compare(
        {"f": bcv.family(model, {"n": range(1, 11)})}, data.iloc[:, 1:], data.octane, cv=cv
    )
    np.testing.assert_allclose(result.curve().rmse, curve["rmsecv"], atol=1e-8, rtol=0)


def test_a_two_way_table_with_training_error():
    grid = {"n_neighbors": [9, 3], "weights": ["uniform", "distance"]}
    result = bcv.compare({"knn": bcv.family(KNeighborsRegressor(), grid)}, X, Y, cv=KFold(3))
    assert result.table.index[1] == ("knn[n_neighbors=9, weights=distance]", "kfold")
    curve = result.curve()
    for k, weights in itertools.product(*grid.values()):
        model = KNeighborsRegressor(k, weights=weights)
        held_out = np.mean((cross_val_predict(model, X, Y, cv=3) - Y) ** 2)
        assert curve.mse.unstack().loc[k, weights] == pytest.approx(held_out)
        assert curve.train_mse[k, weights] == pytest.approx(
            np.mean((model.fit(X, Y).predict(X) - Y) ** 2)
        )
    assert "selection_bias" in codes(result)


@pytest.mark.parametrize(("metric", "sign"), [("mse", 1), ("elpd", -1)])
def test_the_two_rules(metric, sign):
    rng = np.random.default_rng(3)
    x = rng.uniform(-2, 2, (80, 1))
    y = x[:, 0] ** 2 + 0.15 * x[:, 0] ** 3 + rng.normal(0, 0.7, 80)
    poly = bcv.family(
        lambda degree: make_pipeline(PolynomialFeatures(degree), bcv.BayesianLinear(0.1)),
        {"degree": range(1, 7)},
    )
    result = bcv.compare({"poly": poly, "ridge": Ridge()}, x, y)
    curve = result.curve("poly", "loo").set_index("model")
    loss = sign * curve[metric]
    within = loss.index[loss <= loss.min() + curve[f"{metric}_se"][loss.idxmin()]]
    assert result.select("loo", metric, "min") == loss.idxmin() != within[0]
    assert result.select("loo", metric, "one_se", family="poly") == within[0] == "poly[degree=2]"


def test_a_family_of_pymc_models():
    models = bcv.family(lambda p: conjugate_model(X[:, :p], Y), {"p": [1, 2]})
    curve = bcv.compare({"f": models}, cv=3, sampler=QUICK).curve()
    for p in (1, 2):
        fitted = Ridge(1 / 9, fit_intercept=False).fit(X[:, :p], Y).predict(X[:, :p])
        assert curve.train_mse[p] == pytest.approx(np.mean((fitted - Y) ** 2), rel=0.01)


@pytest.mark.parametrize(
    ("base", "grid", "message"),
    [
        (Ridge(), {}, "not empty"),
        (Ridge(), {"alpha": []}, "is empty"),
        (Ridge(), {"alpha": 1}, "list of values"),
        (Ridge(), {"alpha": {1, 2}}, "no order"),
        (Ridge(), {"alpha": [1, 1]}, "List each once"),
        (Ridge(), {"alfa": [1]}, "alfa"),
        (lambda degree: Ridge(), {"degre": [1]}, "degre"),
        (Ridge(), {"alpha": range(10**6), "tol": range(10**6)}, "past the limit"),
        (Ridge(), {"alpha": itertools.count()}, "past the limit"),
    ],
)
def test_bad_grids_are_refused(base, grid, message):
    with pytest.raises(bcv.InputError, match=message):
        bcv.family(base, grid)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (bcv.family(PLSRegression(), {"n_components": [1, 20]}), "n_components=20.*20 rows"),
        (bcv.Select(bcv.family(PLSRegression(), {"n_components": [1, 12]}), cv=2), "12.*10 rows"),
        (GridSearchCV(PLSRegression(), {"n_components": [12]}, cv=2), "12.*10 rows"),
        (GridSearchCV(Ridge(), {"alfa": [1]}), "alfa"),
        (KNeighborsRegressor(25), "n_neighbors=25"),
        (bcv.BayesianGLM("poisson"), "needs counts"),
        (bcv.BayesianGLM("gamma"), "family must be"),
        (bcv.Select({"a": Ridge()}, metric="elpd"), "no predictive density"),
        (bcv.Select({"a": Ridge()}, rule="best"), "rule must be"),
    ],
)
def test_what_the_folds_cannot_support_is_refused(model, message):
    with pytest.raises(bcv.InputError, match=message):
        bcv.compare({"m": model}, *regression(30, 50), cv=3)


@pytest.mark.parametrize("model", [bcv.BayesianLinear(), bcv.BayesianGLM()])
def test_a_window_of_one_row_is_refused_before_any_fit(model):
    with pytest.raises(bcv.InputError, match="wider window"):
        bcv.compare({"m": model}, *regression(30), cv=bcv.LFO(20, window=1))


def test_a_step_is_not_taken_to_keep_its_columns_by_its_name():
    class SquaresScaler(PolynomialFeatures): ...

    X, y = regression(30, 2)
    models = {"m": make_pipeline(SquaresScaler(), PLSRegression(4))}
    plain = {"m": make_pipeline(PolynomialFeatures(), PLSRegression(4))}
    tables = [bcv.compare(given, X, y, cv=3).table for given in (models, plain)]
    assert tables[0].mse.item() == pytest.approx(tables[1].mse.item())
