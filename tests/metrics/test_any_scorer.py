"""Every scorer works on a response that suits it, or leaves a model without a score and says so."""

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor, Ridge
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_predict, cross_validate
from sklearn.multioutput import MultiOutputClassifier
from sklearn.svm import LinearSVC

import bayescv as bcv
from tests.support import finding, regression

X, Y = regression(60)
FOLDS = KFold(2)
LISTED = metrics.get_scorer_names()
OF_NUMBERS = [n for n in LISTED if "_regression" in metrics.get_scorer(n)._score_func.__module__]
OF_LABELS = [name for name in LISTED if name.endswith("_samples")]
OF_TWO = [name for name in LISTED if name not in (*OF_NUMBERS, *OF_LABELS)]
ONLY_OF_TWO = ("f1", "precision", "recall", "jaccard", "roc_auc")
OF_THREE = [n for n in OF_TWO if n not in ONLY_OF_TWO and not n.endswith("likelihood_ratio")]


def score(model, y, scorer, features=X, cv=FOLDS, **options):
    result = bcv.compare({"m": model}, features, y, cv=cv, metrics={"s": scorer}, **options)
    return result.table.iloc[0]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("model", "y", "names"),
    [
        # The built-in r2 pools the rows, where scikit-learn's averages over folds.
        (PoissonRegressor(), np.exp(Y / 2), [name for name in OF_NUMBERS if name != "r2"]),
        (PoissonRegressor(), np.floor(np.exp(Y / 2)), ["neg_mean_poisson_deviance"]),
        (LogisticRegression(), Y > 0, OF_TWO),
        (LogisticRegression(), 2 - (Y > 0.5), [n for n in OF_TWO if "likelihood" not in n]),
        (LogisticRegression(), np.digitize(Y, [-0.6, 0.6]), OF_THREE),
        (LogisticRegression(), 5 * (Y > 0), ["neg_mean_squared_error", "neg_mean_absolute_error"]),
        (MultiOutputClassifier(LogisticRegression()), X + Y[:, None] > 0, [*OF_LABELS, "accuracy"]),
    ],
)
def test_listed_scorers_equal_scikit_learns(model, y, names):
    features, y = X[:36], y[:36]
    row = bcv.compare({"m": model}, features, y, cv=FOLDS, metrics=names, n_jobs=1).table.iloc[0]
    fits = [(clone(model).fit(features[a], y[a]), features[b], y[b]) for a, b in FOLDS.split(y)]
    for name in names:
        expected = np.mean([metrics.get_scorer(name)(*fit) for fit in fits])
        assert row[name] == pytest.approx(expected), name
        assert np.isfinite(row[f"{name}_se"]), name


def test_a_scorer_of_margins_and_one_that_a_smaller_fold_would_break():
    def share_missed(y, label):
        return metrics.confusion_matrix(y, label)[1, 0] / len(y)

    hinge = metrics.make_scorer(metrics.hinge_loss, response_method="decision_function")
    y, cv = np.arange(60) % 10 == 0, StratifiedKFold(6)
    for model, scorer in [(LinearSVC(), hinge), (LinearSVC(), metrics.make_scorer(share_missed))]:
        expected = cross_validate(model, X, y, cv=cv, scoring=scorer)["test_score"].mean()
        assert score(model, y, scorer, cv=cv).s == pytest.approx(expected)


def test_a_scorer_that_fails_on_one_fold_leaves_the_model_without_it():
    features = np.r_[-30, np.linspace(0, 1, 59)][:, None]
    y, name = np.r_[3, 1 + 4 * features[1:, 0]], "neg_mean_gamma_deviance"
    models = {"line": LinearRegression(), "flat": Ridge(1e6)}
    result = bcv.compare(models, features, y, cv=KFold(3), rank_by=name)
    assert result.table[name].isna().tolist() == [True, False]
    assert "strictly positive" in finding(result, "no_score").message
    assert result.select() == "flat"


@pytest.mark.parametrize("name", ["neg_log_loss", "neg_brier_score", "top_k_accuracy"])
def test_a_fold_that_lacks_a_class_still_counts(name):
    y = np.where(np.isin(np.arange(60), [0, 1, 25]), 3, np.digitize(Y, [-0.6, 0.6]))
    chances = cross_val_predict(LogisticRegression(), X, y, cv=KFold(3), method="predict_proba")
    scorer = metrics.get_scorer(name)
    expected = scorer._sign * scorer._score_func(y, chances)
    assert score(LogisticRegression(), y, name, cv=KFold(3)).s == pytest.approx(expected)


@pytest.mark.parametrize("is_of_classes", [False, True])
def test_a_total_has_the_error_of_a_total(is_of_classes):
    def costs(y, guess):
        return np.abs(y - guess) * (1 + (y > guess))

    features, y = regression(400)
    model, y = (LogisticRegression(), (y > 0) * 1) if is_of_classes else (Ridge(), y)
    total = metrics.make_scorer(lambda y, guess: costs(y, guess).sum())
    row = score(model, y, total, features, KFold(5))
    by_row = costs(y, cross_val_predict(model, features, y, cv=KFold(5)))
    assert row.s == pytest.approx(80 * by_row.mean())
    assert row.s_se == pytest.approx(80 * stats.sem(by_row), rel=0.03)


@pytest.mark.parametrize(
    "options",
    [
        {"cv": 4},
        {"cv": bcv.Folds(2, repeats=2)},
        {"cv": 4, "groups": np.arange(6000) // 10},
        {"cv": 4, "sample_weight": np.random.default_rng(0).uniform(0.1, 3, 6000)},
    ],
)
def test_on_many_rows_a_scorer_takes_few_calls_and_keeps_its_errors(options):
    calls = []

    def own(y, guess, sample_weight=None):
        calls.append(len(y))
        return np.average(np.abs(y - guess), weights=sample_weight)

    features, y = regression(6000)
    y += 3 * np.random.default_rng(1).normal(size=600).repeat(10)
    scorers = ["mae", {"own": metrics.make_scorer(own, greater_is_better=False)}]
    models = {"a": Ridge(), "b": Ridge(3000)}
    table = bcv.compare(models, features, y, metrics=scorers, n_jobs=1, **options).table
    assert len(calls) < 1100
    np.testing.assert_allclose(-table.own, table.mae)
    # An error from 125 blocks is known to 6%.
    errors = table[["own_se", "own_diff_se"]], table[["mae_se", "mae_diff_se"]]
    np.testing.assert_allclose(*errors, rtol=0.25)


def test_what_is_unclear_or_impossible_is_refused():
    betas = [metrics.make_scorer(metrics.fbeta_score, beta=beta) for beta in (0.5, 2)]
    for y, options, message in [
        (Y > 0, {"metrics": betas}, "Two metrics have the name 'fbeta_score'"),
        (2 + (Y > 0), {"metrics": "f1"}, "could be 2 or 3"),
        (1 + (Y > 0), {"metrics": "positive_likelihood_ratio"}, "could be 1 or 2"),
        (Y > 0, {"metrics": "rand_score", "sample_weight": X[:, 0] ** 2}, "takes no sample_weight"),
        (Y > 0, {"metrics": "f1_samples"}, "cannot score this response"),
    ]:
        with pytest.raises(bcv.InputError, match=message):
            bcv.compare({"m": LogisticRegression()}, X, y, **options)
