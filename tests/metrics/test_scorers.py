"""AUC and scorers equal scikit-learn's, and their errors equal DeLong's or the row-wise ones."""

import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import (
    LeaveOneOut,
    RepeatedStratifiedKFold,
    StratifiedKFold,
    cross_val_predict,
    cross_val_score,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bayescv as bcv
from tests.support import codes, finding, regression

X, Y = regression(200)
LABELS = Y > 1
FOLDS = StratifiedKFold(3)
MODELS = {
    "logit": LogisticRegression(),
    "near": KNeighborsClassifier(),
    "margin": RidgeClassifier(),
}


@pytest.mark.parametrize(
    "cv", [FOLDS, RepeatedStratifiedKFold(n_splits=2, n_repeats=2, random_state=0)]
)
def test_scores_equal_cross_val_score_whatever_the_labels(cv):
    names, text = ["roc_auc", "f1", "balanced_accuracy"], np.where(LABELS, "yes", "no")
    own = {"f1_of_no": make_scorer(f1_score, pos_label="no")}
    table = bcv.compare(MODELS, X, text, cv=cv, metrics=[*names, own]).table
    for label, model in MODELS.items():
        for name in names:
            expected = cross_val_score(model, X, LABELS, cv=cv, scoring=name).mean()
            assert table[name][label].item() == pytest.approx(expected)
        expected = cross_val_score(model, X, text, cv=cv, scoring=own["f1_of_no"]).mean()
        assert table.f1_of_no[label].item() == pytest.approx(expected)


def test_scorers_of_many_classes_and_of_numbers():
    features, species = (values[::3] for values in load_iris(return_X_y=True))
    for model, data, name in [
        (GaussianNB(), (features[:, :2], species), "roc_auc_ovr"),
        (Ridge(), (X[:60], Y[:60]), "explained_variance"),
    ]:
        splits = [(np.arange(0, 50, 2), np.arange(1, 50, 2))]
        table = bcv.compare({"m": model}, *data, cv=splits, metrics=name).table
        assert table[name].item() == pytest.approx(
            cross_val_score(model, *data, cv=splits, scoring=name)[0]
        )
    with pytest.raises(bcv.InputError, match="roc_auc_ovr"):
        bcv.compare({"m": GaussianNB()}, features, species, metrics="roc_auc")
    with pytest.raises(bcv.InputError, match="cannot score this response"):
        bcv.compare({"m": Ridge()}, X, Y, metrics="f1")


def test_the_error_of_auc_and_of_a_difference_is_delongs():
    train, test = np.arange(60), np.arange(60, 200)
    models = {label: MODELS[label] for label in ("logit", "near")}
    table = bcv.compare(models, X, LABELS, cv=[(train, test)], metrics="roc_auc").table
    wins = []
    for model in models.values():
        chances = model.fit(X[train], LABELS[train]).predict_proba(X[test])[:, 1]
        wins.append(np.heaviside(chances[LABELS[test], None] - chances[~LABELS[test]], 0.5))

    def delong(pairs):
        return np.sqrt(sum(pairs.mean(axis).var(ddof=1) / pairs.shape[1 - axis] for axis in (0, 1)))

    # DeLong divides by one less than each class's rows, and not one less than all.
    assert table.roc_auc_se.tolist() == pytest.approx([delong(w) for w in wins], rel=0.015)
    assert table.roc_auc_diff_se.max() == pytest.approx(delong(wins[0] - wins[1]), rel=0.015)


def test_copies_and_repeats_add_no_certainty():
    def error(X, y, **options):
        result = bcv.compare({"m": LogisticRegression()}, X, y, metrics="roc_auc", **options)
        return result.table.roc_auc_se.item()

    once, copies = error(X, LABELS, cv=4), np.arange(200).repeat(4)
    assert error(X, LABELS, cv=bcv.Folds(4, repeats=5)) == pytest.approx(once, rel=0.15)
    assert error(X[copies], LABELS[copies], cv=4, groups=copies) == pytest.approx(once, rel=0.15)


def test_the_jackknife_gives_the_errors_that_are_known():
    features, y = regression(900)
    metrics = ["error_rate", "accuracy", "roc_auc", "roc_auc_ovr"]
    row = bcv.compare(
        {"m": LogisticRegression()}, features, y > 1, cv=2, metrics=metrics
    ).table.iloc[0]
    assert (row.accuracy, row.accuracy_se) == pytest.approx(
        (1 - row.error_rate, row.error_rate_se), rel=0.01
    )
    assert row.roc_auc_ovr_se == pytest.approx(row.roc_auc_se, rel=0.05)


@pytest.mark.parametrize("cv", [bcv.LOO(), LeaveOneOut()])
def test_a_constant_model_has_an_auc_of_one_half_under_leave_one_out(cv):
    models, data = {"constant": DummyClassifier(), "bayes": GaussianNB()}, (X[:40], LABELS[:40])
    result = bcv.compare(models, *data, cv=cv, metrics="f1", rank_by="roc_auc")
    assert result.table.roc_auc["constant"].item() == 0.5
    assert result.verdict.winner == "bayes"
    assert "stratified" in finding(result, "ranks_by_fold").message
    pooled = f1_score(data[1], cross_val_predict(GaussianNB(), *data, cv=LeaveOneOut()))
    assert result.table.f1["bayes"].item() == pytest.approx(pooled)


def test_select_chooses_by_auc_and_forecasts_have_none():
    select = bcv.Select({"constant": DummyClassifier(), "bayes": GaussianNB()}, metric="roc_auc")
    result = bcv.compare({"m": select}, X, LABELS, cv=bcv.LFO(197), metrics="roc_auc")
    assert set(result.choices.choice) == {"bayes"}
    assert result.table.roc_auc.isna().all()
    assert {"ranks_by_fold", "no_score"} <= codes(result)


def test_errors_hold_with_one_row_of_a_class_in_each_fold():
    y, splits, rng = np.arange(200) < 10, StratifiedKFold(10), np.random.default_rng(0)
    rows = [
        bcv.compare(
            {"m": LinearDiscriminantAnalysis(priors=[0.5, 0.5])},
            rng.normal(size=(200, 1)) + 1.5 * y[:, None],
            y,
            cv=splits,
            metrics="roc_auc",
            n_jobs=1,
        ).table.iloc[0]
        for _ in range(40)
    ]
    errors = [row.roc_auc_se for row in rows]
    # The spread of 40 values is known to 11%.
    spread = np.std([row.roc_auc for row in rows], ddof=1)
    assert np.sqrt(np.mean(np.square(errors))) == pytest.approx(spread, rel=0.35)

    features, model = rng.normal(size=(200, 1)) + y[:, None], GaussianNB(priors=[0.5, 0.5])
    table = bcv.compare({"m": model}, features, y, cv=splits, metrics="balanced_accuracy").table
    hits = cross_val_predict(model, features, y, cv=splits) == y
    binomial = np.hypot(*(hits[side].std(ddof=1) / np.sqrt(side.sum()) for side in (y, ~y))) / 2
    assert table.balanced_accuracy_se.item() == pytest.approx(binomial, rel=0.07)


def test_the_positive_class_is_never_guessed():
    text = np.where(LABELS, "churn", "stay")
    for name in ("f1", "average_precision"):
        with pytest.raises(bcv.InputError, match="could be 'churn' or 'stay'"):
            bcv.compare(MODELS, X, text, cv=FOLDS, metrics=name)
    assert bcv.compare(MODELS, X, text, cv=FOLDS, metrics="f1_macro").table.f1_macro.min() > 0.5


def test_select_follows_rank_by_unless_it_has_a_metric():
    # The heavy penalty ranks well, and has nearly constant probabilities.
    candidates = {"flat": LogisticRegression(C=1e-4), "near": KNeighborsClassifier()}
    models = {
        "alone": bcv.Select(candidates),
        "piped": make_pipeline(StandardScaler(), bcv.Select(candidates)),
        "own": bcv.Select(candidates, metric="mse"),
    }
    chosen = bcv.compare(models, X, LABELS, cv=2, rank_by="roc_auc").choices.groupby("model").choice
    assert chosen.agg(set).to_dict() == {"alone": {"flat"}, "piped": {"flat"}, "own": {"near"}}
    assert models["alone"].metric is None
    assert models["piped"][-1].metric is None


def test_a_few_rows_decide_no_error_rate():
    y = np.arange(120) % 2
    features = np.column_stack([y, np.where(np.arange(120) < 4, 1 - y, y)])
    models = {
        str(column): make_pipeline(make_column_transformer(("passthrough", [column])), GaussianNB())
        for column in (0, 1)
    }
    result = bcv.compare(models, features + 0.01 * X[:120, :2], y, cv=3, rank_by="error_rate")
    assert result.table.error_rate.tolist() == pytest.approx([0, 4 / 120])
    assert result.verdict.winner is None


@pytest.mark.parametrize("metric", ["error_rate", "balanced_accuracy"])
def test_noise_does_not_win_because_a_left_out_class_is_the_rarer(metric):
    noise, labels = np.random.default_rng(1).normal(size=(40, 2)), np.arange(40) % 2
    models = {"majority": DummyClassifier(), "noise": LinearDiscriminantAnalysis()}
    alone = bcv.compare(models, noise, labels, cv=bcv.LOO(), rank_by=metric)
    assert alone.table[metric]["majority"].item() == (metric == "error_rate")
    assert alone.verdict.winner is None
    assert "rarer in training" in str(alone.verdict)
    assert "e-1" not in str(alone)
    assert bcv.compare(models, noise, labels, rank_by=metric).verdict.cv == "kfold"


def test_auc_is_taken_from_folds_that_hold_groups_of_both_classes():
    groups = np.arange(120) % 12
    data, options = (X[:120], groups % 2), {"groups": groups, "metrics": "roc_auc"}
    model = {"m": LinearDiscriminantAnalysis()}
    expected = bcv.compare(model, *data, cv=6, **options)
    assert "ranks_by_fold" not in codes(expected)
    for cv in (10, bcv.LOO()):
        result = bcv.compare(model, *data, cv=cv, **options)
        assert result.table.roc_auc.item() == expected.table.roc_auc.item()
        assert "6-fold" in finding(result, "ranks_by_fold").message
    tests = [np.isin(groups, held_out) for held_out in ([0, 1], [2, 4])]
    own = bcv.compare(model, *data, cv=[(~test, test) for test in tests], **options)
    assert "1 of 2 folds" in finding(own, "ranks_by_fold").message


def test_two_rows_decide_no_f1():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(120, 3))
    labels = 1.5 * features[:, 0] + rng.logistic(size=120) > 0.8
    models = {"logit": LogisticRegression(), "naive": GaussianNB()}
    result = bcv.compare(models, features[:80], labels[:80], cv=3, rank_by="f1")
    first, second = result.pointwise.prediction.values[:, 0] > 0.5
    assert (first != second).sum() == 2
    assert result.verdict.winner is None


def test_scorers_read_labels_even_where_classes_are_scored_as_numbers():
    ratings, names = np.digitize(Y, [0, 2]), ["neg_mean_absolute_error", "neg_mean_squared_error"]
    model = LogisticRegression()
    table = bcv.compare({"m": model}, X, ratings, cv=FOLDS, response="numbers", metrics=names).table
    errors = cross_val_predict(model, X, ratings, cv=FOLDS) - ratings
    np.testing.assert_allclose(-table[names].iloc[0], [abs(errors).mean(), (errors**2).mean()])


def test_log_loss_of_several_labels_is_refused():
    with pytest.raises(bcv.InputError, match="log_score"):
        bcv.compare({"m": KNeighborsClassifier()}, X, X > 0, cv=2, metrics=["neg_log_loss"])
