"""The headline of a PLS calibration, against a plain double loop."""

import html
import re
from functools import cache

import numpy as np
import pytest
from sklearn.compose import TransformedTargetRegressor
from sklearn.cross_decomposition import PLSRegression
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bayescv as bcv
from bayescv.report import figures

GRID = {"n_components": [1, 2, 3, 4, 5]}
SEARCH = GridSearchCV(PLSRegression(), GRID, cv=KFold(3), scoring="neg_mean_squared_error")
FAMILY = bcv.family(PLSRegression(), GRID)
RNG = np.random.default_rng(0)
AMOUNTS = RNG.normal(size=(48, 3))
X = AMOUNTS * [1, 3, 9] @ RNG.normal(size=(3, 20)) + RNG.normal(0, 0.1, (48, 20))
Y = AMOUNTS + RNG.normal(0, 0.2, (48, 3))


@pytest.fixture
def lead_of(tmp_path, monkeypatch):
    monkeypatch.setattr(figures, "draw_figures", lambda *_: [])

    def read(result):
        page = result.report(tmp_path / "r.html").read_text(encoding="utf-8")
        section = re.search("<section.*?</section>", page, re.S)[0]
        return [html.unescape(line) for line in re.findall("<p.*?>(.*)</p>", section)]

    return read


def compare(models, y=Y[:, 0], **options):
    return bcv.compare(models, X, y, cv=KFold(4), n_jobs=1, **options)


def assert_states(sentence, errors):
    rmse, bias = re.search(r"RMSE\w+ ([\d.]+), bias ([-+\d.]*\d)", sentence).groups()
    rounding = 0.51 * 10.0 ** -len(rmse.split(".")[1])
    expected = np.sqrt(np.mean(errors**2)), errors.mean()
    np.testing.assert_allclose([float(rmse), float(bias)], expected, atol=rounding)


@cache
def double_loop():
    errors = cross_val_predict(SEARCH, X, Y[:, 0], cv=KFold(4)) - Y[:, 0]
    return SEARCH.fit(X, Y[:, 0]).best_params_["n_components"], errors


@pytest.mark.parametrize("kind", ["select", "search", "beside its family"])
def test_the_errors_are_those_of_the_outer_loop(kind, lead_of, tmp_path):
    models = {"a": SEARCH if kind == "search" else bcv.Select(FAMILY, cv=KFold(3))}
    result = compare({"b": FAMILY} | models if kind == "beside its family" else models)
    (count, errors), (headline, *details) = double_loop(), lead_of(result)
    assert headline.startswith(f"PLS with {count} components: RMSECV")
    assert_states(headline, errors)
    assert "outer loop" in details[0]
    headline, *details = lead_of(bcv.load(result.save(tmp_path / "r.nc")))
    assert_states(headline, errors)
    assert "from all rows" not in " ".join(details)


def test_a_single_loop_is_called_optimistic_and_a_test_set_gives_rmsep(lead_of):
    grid = {"plsregression__n_components": [1, 3]}
    family = bcv.family(make_pipeline(StandardScaler(), PLSRegression()), grid)
    headline, *details = lead_of(compare({"a": family}, test=np.arange(36, 48)))
    assert headline.startswith("PLS with 3 components")
    assert "optimistic" in details[1]
    predicted = PLSRegression(3).fit(X[:36], Y[:36, 0]).predict(X[36:])
    assert_states(details[-1], predicted - Y[36:, 0])


def test_each_output_has_its_own_errors(lead_of):
    headline, *details = lead_of(compare({"a": PLSRegression(3)}, Y))
    assert headline == "PLS with 3 components, for 3 outputs."
    errors = cross_val_predict(PLSRegression(3), X, Y, cv=KFold(4)) - Y
    for sentence, own in zip(details, errors.T, strict=False):
        assert_states(sentence, own)


@pytest.mark.parametrize(
    "models",
    [
        {"pls[n_components=3]": Ridge()},
        {"pls": PLSRegression(1), "ridge": Ridge()},
        {"pls": make_pipeline(PLSRegression(3), Ridge())},
        {"pls": TransformedTargetRegressor(SEARCH, transformer=StandardScaler())},
    ],
    ids=["label", "beaten", "step", "hidden search"],
)
def test_other_models_keep_the_verdict(models, lead_of):
    result = compare(models)
    assert lead_of(result)[0] == result.verdict.headline
