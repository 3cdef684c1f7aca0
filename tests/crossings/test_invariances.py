"""What must leave scores, effects and the verdict alone, and what the unit of y must do."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import bayescv as bcv
from tests.crossings.cells import N_FURTHER

pytestmark = [
    pytest.mark.parametrize("seed", range(4 + N_FURTHER // 10)),
    pytest.mark.filterwarnings("ignore"),
]
N = 72


def on_columns(columns, model):
    return make_pipeline(make_column_transformer(("passthrough", columns)), model)


def study(seed, n_classes=None):
    """Draw the arguments of a comparison. Each pair of seeds has numbers and classes."""
    rng = np.random.default_rng(seed)
    n_classes = [0, 2, 0, 3][seed % 4] if n_classes is None else n_classes
    X = np.column_stack([rng.permutation(N) % 2, rng.normal(size=(N, 2))])
    y = 4 + X @ [0.7, rng.choice([0, 0.5, 2]), 0.5] + rng.standard_t(5, N)
    models = {
        "linear": bcv.BayesianLinear(),
        "part": on_columns([0, 2], bcv.BayesianLinear(3)),
        "search": GridSearchCV(Ridge(), {"alpha": [0.1, 30]}, cv=2),
        "mean": DummyRegressor(),
    }
    if n_classes:
        y = np.digitize(y, np.quantile(y, [0.4, 0.7][: n_classes - 1]))
        models = {
            "logit": LogisticRegression(tol=1e-10),
            "part": on_columns([0, 2], LogisticRegression(tol=1e-10)),
            "prior": DummyClassifier(),
            "other": [DecisionTreeClassifier(max_depth=2), RidgeClassifier()][rng.integers(2)],
        }
    kept = rng.permutation(list(models))[: rng.integers(2, 5)].tolist()
    groups = rng.permutation(N) // 3 if rng.random() < 0.4 else None
    schemes = [3, bcv.Folds(2, repeats=2), {"kfold": 4, "waic": bcv.WAIC()}]
    return {
        "models": {label: models[label] for label in dict.fromkeys([*kept, next(iter(models))])},
        "X": X,
        "y": y,
        "groups": groups,
        "sample_weight": rng.lognormal(0, 0.6, N) if rng.random() < 0.5 else None,
        "cv": schemes[rng.integers(3)],
        "seed": seed,
        "n_jobs": 1,
    }


def conclusion(result):
    verdict = result.verdict
    return verdict.winner, verdict.contenders, verdict.recommended, verdict.strength, verdict.cv


def assert_alike(result, other, columns=slice(None)):
    table = result.table.loc[:, columns]
    pd.testing.assert_frame_equal(table, other.table.loc[table.index, columns], atol=1e-6)
    assert conclusion(result) == conclusion(other)
    if "linear" in result.fits:
        pd.testing.assert_frame_equal(result.effect(0, "linear"), other.effect(0, "linear"))


def test_the_unit_of_the_weights(seed):
    weights, options = np.random.default_rng(seed).lognormal(0, 0.6, N), study(seed)
    options["metrics"] = "f1_macro" if "logit" in options["models"] else "explained_variance"
    small, large = (bcv.compare(**options | {"sample_weight": k * weights}) for k in (2**-20, 2**9))
    assert_alike(small, large)
    equal, none = (bcv.compare(**options | {"sample_weight": w}) for w in (np.full(N, 7), None))
    assert_alike(equal, none)


def test_rows_of_weight_zero(seed):
    options, kept = study(seed), np.random.default_rng(seed).random(N) < 0.85
    weights = np.ones(N) if options["sample_weight"] is None else options["sample_weight"]
    by_row = ("X", "y", "groups", "sample_weight")
    cut = {name: options[name][kept] for name in by_row if options[name] is not None}
    with_zeros = bcv.compare(**options | {"sample_weight": weights * kept})
    assert_alike(with_zeros, bcv.compare(**options | cut))


def test_the_names_of_classes(seed):
    options = study(seed, n_classes=2 + seed % 2)
    # Ties between classes, which trees and weightless priors have, go by their order.
    options["models"] = {k: m for k, m in options["models"].items() if k in ("logit", "part")}
    options["metrics"] = ["accuracy", "f1_macro", "roc_auc_ovr", "neg_log_loss"]
    names = [["b", "a", "c"], ["c", "b", "a"], [7, -1, 3]]
    if seed % 2 == 0:
        options["metrics"] += ["f1", "average_precision"]
        names = [[False, True], ["no", "yes"], [2, 1], ["unsure", "positive"]]
    coded = bcv.compare(**options)
    for labels in names:
        assert_alike(coded, bcv.compare(**options | {"y": np.array(labels)[options["y"]]}))


def absolute_errors(y, guess):
    return np.abs(y - guess)


SPELLINGS = [
    (0, "mse", "neg_mean_squared_error", metrics.get_scorer("neg_mean_squared_error")),
    (
        2,
        "error_rate",
        "accuracy",
        metrics.make_scorer(metrics.zero_one_loss, greater_is_better=False),
    ),
    (0, "mae", "neg_mean_absolute_error", absolute_errors),
    (2, "roc_auc", metrics.get_scorer("roc_auc")),
    (3, "f1_macro", metrics.make_scorer(metrics.f1_score, average="macro")),
    (2, "f1", metrics.make_scorer(metrics.f1_score)),
]


def test_the_spelling_and_the_name_of_a_metric(seed):
    for n_classes, built_in, *others in (SPELLINGS * 2)[2 * seed % 6 :][:2]:
        options = study(seed, n_classes)
        first = bcv.compare(**options, rank_by=built_in)
        for name, spelling in zip(["sep", "roc_auc_of_mine"], others, strict=False):
            other = bcv.compare(**options, metrics={name: spelling}, rank_by=name)
            assert conclusion(other) == conclusion(first)
            gaps = [one.differences().eval("high - low") for one in (first, other)]
            pd.testing.assert_series_equal(*gaps)


def test_the_order_of_the_models(seed):
    options = study(seed)
    label, model = next(iter(options["models"].items()))
    options["models"]["twin of " + label] = model
    options["rank_by"] = "error_rate" if "logit" in options["models"] else None
    forwards = bcv.compare(**options)
    backwards = bcv.compare(**options | {"models": dict(reversed(options["models"].items()))})
    assert_alike(forwards, backwards)
    assert str(forwards.verdict) == str(backwards.verdict)


def test_a_further_model(seed):
    options = study(seed, [0, 2, 2, 3][seed % 4])
    options["metrics"] = ["accuracy", "f1_macro"] if "logit" in options["models"] else ["r2"]
    further = {"further": DummyClassifier() if seed % 4 == 3 else Ridge()}
    together = bcv.compare(**options | {"models": options["models"] | further}).table
    alone = [
        bcv.compare(**options).table,
        bcv.compare(**options | {"models": further, "metrics": None}).table,
    ]
    for table in alone:
        own = [name for name in table if "diff" not in name]
        pd.testing.assert_frame_equal(table[own], together.loc[table.index, own])


def test_the_unit_of_y(seed):
    options, factor = study(seed, 0), [2.0**-20, 2.0**20][seed % 2]

    def closeness(y, guess, sample_weight=None):
        return -(np.average(np.abs(y - guess) ** 1.5, weights=sample_weight) ** (1 / 1.5))

    options["metrics"] = ["mae", "r2", {"own": metrics.make_scorer(closeness)}]
    options["rank_by"] = [None, "own", "mae"][seed % 3]
    plain, scaled = (bcv.compare(**options | {"y": k * options["y"]}) for k in (1, factor))
    for name, power in {"mse": 2, "mse_diff_se": 2, "mae": 1, "own": 1, "r2": 0}.items():
        np.testing.assert_allclose(scaled.table[name] / factor**power, plain.table[name], atol=1e-7)
    np.testing.assert_allclose(scaled.table.elpd, plain.table.elpd - N * np.log(factor))
    assert conclusion(plain) == conclusion(scaled)
    effects = [result.effect(0, "linear") for result in (plain, scaled)]
    in_units = ["mean", "diff", "low", "high", "expected_loss", "observed"]
    effects[1][in_units] /= factor
    pd.testing.assert_frame_equal(*effects)
