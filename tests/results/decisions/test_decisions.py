"""What the verdict rests on, and what `select` returns."""

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import (
    KFold,
    RepeatedKFold,
    ShuffleSplit,
    TimeSeriesSplit,
    cross_val_predict,
)
from sklearn.neighbors import KNeighborsRegressor

import bayescv as bcv
from tests.support import codes, finding, regression, stored

X, Y = regression(600)
LABELS = Y > 0


def test_labels_are_not_ranked_against_probabilities_but_by_their_error_rate(tmp_path):
    # The hedging classifier has the lower MSE only because it hedges.
    models = {"labels": RidgeClassifier(), "chances": DummyClassifier()}
    y = LABELS ^ (np.random.default_rng(0).random(600) < 0.15)
    result = bcv.compare(models, X, y, cv=KFold(5))
    assert result.table.mse["labels", "kfold"] > result.table.mse["chances", "kfold"]
    assert result.table.mse_diff.isna().all()
    wrong = [np.mean(cross_val_predict(m, X, y, cv=KFold(5)) != y) for m in models.values()]
    assert result.table.error_rate.tolist() == pytest.approx(wrong)
    assert (result.verdict.winner, result.verdict.metric) == ("labels", "error_rate")
    assert result.select() == "labels"
    assert finding(result, "labels_only").model == "labels"
    assert result.differences(metric="error_rate").clear["chances"]
    assert "By error rate" in result.report(tmp_path / "report.html").read_text()
    with pytest.raises(bcv.InputError, match="metric='error_rate'"):
        result.select(metric="mse")

    nested = bcv.compare({"m": bcv.Select(models)}, X, y, cv=3)
    assert set(nested.choices.choice) == {"labels"}
    with pytest.raises(bcv.InputError, match="metric='error_rate'"):
        bcv.compare({"m": bcv.Select(models, metric="mse")}, X, y, cv=3)


def test_classifiers_that_all_give_labels_are_ranked_by_their_error_rate():
    models = {"weak": RidgeClassifier(class_weight={0: 1, 1: 50}), "sound": RidgeClassifier()}
    result = bcv.compare(models, X, LABELS, cv=5)
    assert (result.verdict.winner, result.verdict.metric) == ("sound", "error_rate")
    assert "labels_only" not in codes(result)


def test_select_never_gives_a_baseline_that_is_clearly_worse():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(40_000, 1))
    y = rng.random(40_000) < 0.01 * np.exp(0.6 * x[:, 0])
    result = bcv.compare({"dummy": DummyClassifier(), "logit": LogisticRegression()}, x, y, cv=5)
    row = result.table.loc["dummy", "kfold"]
    assert row.mse_diff < row.mse_se
    assert result.verdict.winner == "logit"
    for options in (
        {},
        {"metric": "elpd"},
        {"rule": "one_se"},
        {"rule": "one_se", "metric": "elpd"},
    ):
        assert result.select(**options) == "logit"


def test_by_default_the_one_se_rule_applies_only_within_a_family():
    ridges = bcv.family(Ridge(), {"alpha": [1e5, 60, 1]})
    result = bcv.compare({"first": Ridge(50), "ridge": ridges}, X, Y, cv=5)
    assert result.select(rule="min") == "ridge[alpha=1]"
    assert result.select() == "ridge[alpha=60]"
    assert result.select(rule="one_se") == "first"
    assert bcv.compare({"first": Ridge(50), "best": Ridge()}, X, Y, cv=5).select() == "best"


@pytest.mark.parametrize("sign", ["index", "lag"])
def test_a_forward_scheme_decides_where_a_shuffled_one_leaks(sign):
    rng = np.random.default_rng(0)
    walk = rng.normal(size=121).cumsum()
    features, y = np.arange(120.0)[:, None], pd.Series(walk[1:])
    if sign == "index":
        y.index = pd.date_range("2020", periods=120)
    else:
        features = np.column_stack([features, walk[:-1]])
    models = {
        "near": KNeighborsRegressor(2),
        "line": Ridge(),
        "draws": stored(rng.normal(-1, 0.1, (200, 120))),
        "dense": bcv.BayesianLinear(),
    }
    schemes = {"loo": bcv.LOO(), "shuffled": 5, "forward": TimeSeriesSplit(5)}
    result = bcv.compare(models, features, y, cv=schemes)
    assert result.verdict.cv == "forward"
    assert "Do not act" not in str(result.verdict)
    pd.testing.assert_frame_equal(
        result.differences(metric="mse"), result.differences("forward", "mse")
    )
    del schemes["forward"]
    assert "Do not act" in str(bcv.compare(models, features, y, cv=schemes).verdict)


def test_random_splits_get_the_intervals_of_repeated_folds():
    models = {"mean": DummyRegressor(), "m": Ridge()}
    schemes = {"random": ShuffleSplit(50), "folds": RepeatedKFold(n_splits=10, n_repeats=5)}
    result = bcv.compare(models, X, Y, cv=schemes)
    random, folds = (result.differences(cv, "mse").loc["mean"] for cv in schemes)
    # The error over 50 folds, which may set the width, is itself good to 10%.
    assert random.high - random.low == pytest.approx(folds.high - folds.low, rel=0.25)


def test_a_small_sample_is_pointed_out():
    models = {"mean": DummyRegressor(), "m": Ridge()}
    assert (
        "99 independent"
        in finding(bcv.compare(models, X[:99], Y[:99], cv=3), "small_sample").message
    )
    assert "small_sample" not in codes(bcv.compare(models, X[:100], Y[:100], cv=3))
