"""Thresholds, their curves, and pooled scores by segment, against scikit-learn in plain loops."""

import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from sklearn import metrics
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import (
    FixedThresholdClassifier,
    KFold,
    RepeatedStratifiedKFold,
    TunedThresholdClassifierCV,
    cross_val_score,
)
from sklearn.tree import DecisionTreeClassifier

import bayescv as bcv
from bayescv.results.tables.thresholds import threshold_table
from tests.support import FILES, regression

RNG = np.random.default_rng(0)
X = RNG.normal(size=(150, 2))
Y = (X @ [1.5, 1] + RNG.logistic(size=150) > 0).astype(int)
WEIGHTS = RNG.uniform(0.3, 2, 150)
WEIGHTS /= WEIGHTS.mean()
SPLITS = list(RepeatedStratifiedKFold(n_splits=3, n_repeats=2, random_state=0).split(X, Y))


def fits(model, y, weights):
    for train, test in SPLITS:
        yield clone(model).fit(X[train], y[train], sample_weight=weights[train]), test


@pytest.mark.parametrize(
    ("names", "positive", "wanted"),
    [
        ([0, 1], None, 1),
        (["no", "yes"], None, "yes"),
        ([1, 2], None, 1),
        (["$churn$", "stay"], "$churn$", "$churn$"),
        (["a", "b", "c"], "b", "b"),
    ],
)
def test_thresholds_equal_scikit_learn_on_each_repeats_predictions(
    names, positive, wanted, tmp_path
):
    y = np.array(names)[Y + (X[:, 0] > 0.5) * (len(names) - 2)]
    models = {"labels": RidgeClassifier(), "m": LogisticRegression()}
    result = bcv.compare(models, X, y, cv=SPLITS, sample_weight=WEIGHTS)
    result = bcv.load(result.save(tmp_path / "a.nc"))
    chances = np.concatenate(
        [
            fit.predict_proba(X[test])[:, names.index(wanted)]
            for fit, test in fits(models["m"], y, WEIGHTS)
        ]
    )
    rows = np.concatenate([test for _, test in SPLITS])
    arguments, weights = (y[rows] == wanted, chances), WEIGHTS[rows]
    precision, recall, cuts = metrics.precision_recall_curve(*arguments, sample_weight=weights)
    table = threshold_table(result._record, None, None, positive)
    np.testing.assert_allclose(table.index, cuts, atol=1e-9)
    np.testing.assert_allclose(table[["precision", "recall"]].T, [precision[:-1], recall[:-1]])
    np.testing.assert_allclose(table[["tp", "fp", "fn", "tn"]].sum(axis=1), 150)
    line, flagged = table.iloc[100], chances >= cuts[100]
    assert line.f1 == pytest.approx(metrics.f1_score(arguments[0], flagged, sample_weight=weights))
    assert line.accuracy == pytest.approx(np.average(flagged == arguments[0], weights=weights))

    x, height = result.plot.roc(positive=positive).lines[0].get_data()
    area = metrics.roc_auc_score(*arguments, sample_weight=weights)
    assert np.trapezoid(height, x) == pytest.approx(area)
    ax = result.plot.precision_recall(positive=positive)
    x, height = ax.lines[0].get_data()
    area = metrics.average_precision_score(*arguments, sample_weight=weights)
    assert np.diff(x) @ height[1:] == pytest.approx(area)
    ax.figure.canvas.draw()
    pyplot.close("all")
    with pytest.raises(bcv.InputError, match="need held-out probabilities"):
        threshold_table(result._record, "labels", None, positive)
    if positive is not None:
        with pytest.raises(bcv.InputError, match="Pass positive="):
            result.thresholds()


def test_thresholds_are_refused_where_leaving_out_would_reverse_the_order():
    arm = np.arange(60)[:, None] % 2
    for model in (DummyClassifier(), DecisionTreeClassifier()):
        with pytest.raises(bcv.InputError, match="rarer in training"):
            bcv.compare({"m": model}, arm, Y[:60], cv=bcv.LOO()).thresholds()
    with pytest.raises(bcv.InputError, match="need classifiers"):
        bcv.load(FILES / "format-1.nc").thresholds()


def test_a_threshold_is_scored_honestly_by_tuning_it_in_each_training_set():
    tuned = TunedThresholdClassifierCV(LogisticRegression(), scoring="f1", cv=2, thresholds=10)
    models = {
        "tuned": tuned,
        "fixed": FixedThresholdClassifier(LogisticRegression(), threshold=0.2),
    }
    table = bcv.compare(models, X, Y, cv=SPLITS[:3], rank_by="f1").table
    loop = [cross_val_score(m, X, Y, cv=SPLITS[:3], scoring="f1").mean() for m in models.values()]
    np.testing.assert_allclose(table.f1, loop)


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
def test_scorers_by_segment_average_the_folds_that_have_both_classes(weights, tmp_path):
    y, names = np.array(["no", "yes"])[Y], ["roc_auc", "balanced_accuracy"]
    segment = np.where(X[:, 1] > 0, "high", "low")
    segment[np.flatnonzero(Y)[:6]] = "pure"
    segment[np.r_[np.flatnonzero(Y)[6:16], np.flatnonzero(Y == 0)[0]]] = "thin"
    models = {"logistic": LogisticRegression(), "margins": RidgeClassifier()}
    result = bcv.compare(models, X, y, cv=SPLITS, metrics=names, sample_weight=weights)
    table = result.by(segment)
    pd.testing.assert_frame_equal(bcv.load(result.save(tmp_path / "a.nc")).by(segment), table)
    masses = np.ones(150) if weights is None else weights
    for label, model in models.items():
        fitted = list(fits(model, y, masses))
        for name, part in [(n, s) for n in names for s in ("high", "low")] + [("roc_auc", "thin")]:
            scores, sizes = [], []
            for fit, test in fitted:
                rows = test[segment[test] == part]
                if len(set(y[rows])) == 2:
                    scorer = metrics.get_scorer(name)
                    scores.append(scorer(fit, X[rows], y[rows], sample_weight=masses[rows]))
                    sizes.append(1 if weights is None else masses[rows].sum())
            assert table.loc[(part, label), name] == pytest.approx(np.average(scores, None, sizes))
    assert table.loc["pure"].roc_auc.isna().all()
    whole = result.by(np.zeros(150))
    for column in ("roc_auc_se", "roc_auc_diff_se", "balanced_accuracy_se"):
        np.testing.assert_allclose(whole[column], result.table[column])
    assert (table.loc["low"].roc_auc_se > whole.roc_auc_se.to_numpy()).all()


def test_auc_by_segment_under_loo_comes_from_the_folds_for_ranks():
    result = bcv.compare({"m": DummyClassifier()}, X[:40], Y[:40], cv=bcv.LOO(), metrics="roc_auc")
    np.testing.assert_allclose(result.by(np.arange(40) % 2).roc_auc, 0.5)


def test_pooled_errors_by_segment_and_a_scorer_that_no_file_keeps(tmp_path):
    X, y = regression()
    own = metrics.make_scorer(lambda y, guess: np.corrcoef(y, guess)[0, 1])
    names = ["rmse", "r2", "sep", {"own": own}]
    result, side = bcv.compare({"m": Ridge()}, X, y, cv=KFold(3), metrics=names), X[:, 0] > 0
    guess, row = result.pointwise.prediction.values.ravel(), result.by(side).loc[True, "m"]
    assert row.rmse == pytest.approx(metrics.root_mean_squared_error(y[side], guess[side]))
    assert row.r2 == pytest.approx(metrics.r2_score(y[side], guess[side]))
    assert row.sep == pytest.approx((y - guess)[side].std(ddof=1))
    parts = [test[side[test]] for _, test in KFold(3).split(X)]
    assert row.own == pytest.approx(np.mean([np.corrcoef(y[at], guess[at])[0, 1] for at in parts]))
    for copy in (bcv.load(result.save(tmp_path / "a.nc")), pickle.loads(pickle.dumps(result))):
        with pytest.warns(bcv.BayesCVWarning, match="segments have no own"):
            assert copy.by(side).loc[True, "m"].sep == row.sep


def test_one_segment_of_overlapping_forecasts_is_the_whole():
    names = ["r2", "rpd", "explained_variance"]
    result = bcv.compare({"m": Ridge()}, *regression(25), cv=bcv.LFO(10, horizon=3), metrics=names)
    columns = [*names, *(f"{name}_se" for name in names)]
    np.testing.assert_allclose(result.by(np.zeros(25))[columns], result.table[columns])
