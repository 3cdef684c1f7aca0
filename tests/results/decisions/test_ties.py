"""Level scores, infinite scores, and a lead that is only the luck of a pick."""

import numpy as np
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import bayescv as bcv
from tests.support import regression


def both_orders(models, *data, **options):
    return [
        bcv.compare(dict(order(models.items())), *data, **options) for order in (iter, reversed)
    ]


def test_level_scores_give_way_to_the_next_proper_score():
    X, y = regression(300, 1)
    models = {"a": LogisticRegression(class_weight="balanced"), "b": LogisticRegression()}
    for result in both_orders(models, X, y > 1.5, cv=3, rank_by="roc_auc"):
        assert result.differences()["diff"].tolist() == [0, 0]
        assert (result.verdict.winner, result.select()) == (None, "b")


def test_in_a_family_of_twins_the_simplest_is_best():
    twins = bcv.family(LinearRegression(), {"n_jobs": [2, 10, 1]})
    assert bcv.compare(twins, *regression(), cv=3).select(rule="min") == "n_jobs=2"


@pytest.mark.parametrize("strategy", ["prior", "most_frequent"])
def test_an_infinite_elpd_decides_only_on_request(strategy):
    X, y = regression(300, 1, noise=0.3)
    labels = (y > 0) ^ (np.arange(300) == X[:, 0].argmax())
    models = {"blind": DummyClassifier(strategy=strategy), "near": KNeighborsClassifier()}
    for result in both_orders(models, X, labels, cv=3):
        assert result.table.elpd["near"].item() == -np.inf
        assert (result.verdict.metric, result.verdict.winner) == ("mse", "near")
        assert "ELPD does not decide" in str(result.verdict)
    for result in both_orders(models, X, labels, cv=3, rank_by="elpd"):
        assert result.select() == ("blind" if strategy == "prior" else "near")


def take(X, column):
    return X[:, [column]]


PIPELINE = make_pipeline(FunctionTransformer(take), LinearRegression())
GRID = {"functiontransformer__kw_args": [{"column": column} for column in range(6)]}


@pytest.mark.parametrize(
    "chooser",
    [
        bcv.Select(
            bcv.family(PIPELINE, GRID), cv=2, metric={"worst": lambda y, p: -((y - p) ** 2)}
        ),
        GridSearchCV(PIPELINE, GRID, cv=2, scoring=lambda model, X, y: -model.score(X, y)),
    ],
)
def test_a_member_never_beats_the_choice_among_its_own_grid(chooser):
    # These choose badly on purpose, so that any seed gives the gap that luck sometimes does.
    X, y = regression(200, 6)
    y += 2 * X[:, 0]
    models = {"grid": bcv.family(PIPELINE, GRID), "chooser": chooser}
    verdict = bcv.compare(models, X, y, cv=KFold(2)).verdict
    assert verdict.winner is None
    assert verdict.contenders[1:] == ("chooser",)
    assert "is its luck" in str(verdict)
    assert bcv.compare(models | {"other": Ridge()}, X, y, cv=KFold(2)).verdict.winner == "other"


def test_steps_ahead_of_a_choice_belong_to_its_candidates():
    grid = {"alpha": [1e6, 1]}
    models = {
        "same": bcv.family(lambda alpha: make_pipeline(StandardScaler(), Ridge(alpha)), grid),
        "unscaled": Ridge(1),
        "chooser": make_pipeline(StandardScaler(), bcv.Select(bcv.family(Ridge(), grid))),
    }
    members = bcv.compare(models, *regression(), cv=2)._record.settings["members"]
    assert members == {"chooser": ["same[alpha=1000000.0]", "same[alpha=1]"]}


def test_the_verdict_says_when_the_chosen_metric_cannot_decide():
    models = {"a": bcv.BayesianLinear(), "b": bcv.BayesianLinear(alpha=100)}
    verdict = bcv.compare(models, *regression(40, 2), cv=bcv.WAIC(), rank_by="mse").verdict
    assert verdict.metric == "elpd"
    assert "MSE cannot decide" in " ".join(str(verdict).split())
