"""Figures of merit, scores for each output and each repeat, and a test set of its own."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold, RepeatedKFold, cross_val_predict

import bayescv as bcv
from tests.support import codes, conjugate_model, finding, point, regression

X, Y = regression(80)
REPEATS = RepeatedKFold(n_splits=4, n_repeats=3, random_state=0)
MERITS = ["rmse", "bias", "sep", "rpd"]


def each_repeat(model, y):
    splits = list(REPEATS.split(X))
    return np.array([cross_val_predict(model, X, y, cv=splits[at : at + 4]) for at in (0, 4, 8)])


def merits(errors, y):
    sep = np.sqrt(errors.var() * len(y) / (len(y) - 1))
    return [np.sqrt(np.mean(errors**2)), errors.mean(), sep, y.std(ddof=1) / sep]


def test_figures_of_merit_use_every_repeats_predictions(tmp_path):
    result = bcv.compare({"m": Ridge()}, X, Y, cv=REPEATS, metrics=MERITS)
    predictions = each_repeat(Ridge(), Y)
    assert result.table[MERITS].iloc[0].tolist() == pytest.approx(merits(predictions - Y, Y))
    loaded = bcv.load(result.save(tmp_path / "r.nc"))
    np.testing.assert_allclose(point(loaded).prediction_by_repeat, predictions)
    assert "RMSE" in str(result)


def test_their_errors_equal_the_bootstraps():
    features, y = regression(400)
    result = bcv.compare({"m": Ridge()}, features, y, cv=KFold(5), metrics=MERITS)
    errors, rng = point(result).prediction.values - y, np.random.default_rng(0)
    again = [merits(errors[rows], y[rows]) for rows in rng.integers(400, size=(1000, 400))]
    stated = result.table[[f"{name}_se" for name in MERITS]].iloc[0]
    np.testing.assert_allclose(stated, np.std(again, axis=0), rtol=4 / np.sqrt(2 * 1000))


def test_bias_is_judged_by_its_size():
    offsets = {"low": -3, "near": 0.2, "high": 2}
    models = {
        k: DummyRegressor(strategy="constant", constant=Y.mean() + v) for k, v in offsets.items()
    }
    result = bcv.compare(models, X, Y, cv=4, rank_by="bias")
    assert result.table.bias.tolist() == pytest.approx([-3, 0.2, 2])
    assert result.differences()["diff"].to_dict() == pytest.approx(
        {"near": 0, "high": 1.8, "low": 2.8}
    )
    assert result.verdict.winner == result.select() == "near"


def test_each_named_output_has_its_scores_and_large_units_are_pointed_out():
    both = pd.DataFrame({"fat": Y, "protein": X[:, 1] - Y / 2})
    models = {"m": Ridge(), "mean": DummyRegressor()}
    assert "dominant_output" not in codes(bcv.compare(models, X, both, cv=REPEATS))
    both["protein"] *= 100
    result = bcv.compare(models, X, both, cv=REPEATS)
    assert "'protein'" in finding(result, "dominant_output").message
    for name, y in both.items():
        expected = merits(each_repeat(Ridge(), y) - y.to_numpy(), y.to_numpy())
        assert result.by_output().loc[(name, "m"), MERITS].tolist() == pytest.approx(expected)
    legend = result.plot.predictions().get_legend()
    assert [text.get_text() for text in legend.get_texts()] == list(both)


def test_a_flawless_test_score_claims_no_certainty():
    labels, features = Y > 1, np.sign(Y - 1)[:, None]
    test = (features[60:], labels[60:])
    result = bcv.compare(
        {"m": LogisticRegression()}, features[:60], labels[:60], cv=3, test=test, rank_by="roc_auc"
    )
    assert "on 20 rows that give no standard error" in str(result.verdict)


@pytest.mark.parametrize("table", [np.asarray, pd.DataFrame, pl.DataFrame])
def test_a_test_set_of_its_own_scores_the_chosen_model_and_ranks_nothing(table):
    # On the test rows, the model that lost would have won.
    models, y_test = {"ridge": Ridge(), "mean": DummyRegressor()}, -Y[60:]
    result = bcv.compare(models, table(X[:60]), Y[:60], cv=5, test=(table(X[60:]), y_test))
    expected = np.mean((Ridge().fit(X[:60], Y[:60]).predict(X[60:]) - y_test) ** 2)
    assert result.table.mse["ridge", "test"] == pytest.approx(expected)
    alone = bcv.compare(models, X[:60], Y[:60], cv=5)
    assert result.table.mse["ridge", "kfold"] == pytest.approx(alone.table.mse.iloc[0])
    assert result.select() == "ridge"
    assert "On the test set" in str(result.verdict)
    assert "disagree" not in str(result.verdict)
    assert "\nmean" not in str(result).split("\ntest:")[1].split("\n\n")[0]


def test_a_test_set_that_does_not_fit_is_refused(no_sampling):
    for options, message in [
        ({"test": (X[:5, :2], Y[:5])}, "same columns"),
        ({"test": (X[:5], Y[:6])}, "same rows"),
        ({"test": (X[:5], Y[:5]), "groups": np.arange(80) // 2}, "groups_test"),
        ({"test": (X[:2], Y[:2], [0, 99]), "groups": np.arange(80) // 2}, "cuts through groups"),
    ]:
        with pytest.raises(bcv.InputError, match=message):
            bcv.compare({"m": Ridge()}, X, Y, **options)
    with pytest.raises(bcv.InputError, match="Rebuild"):
        bcv.compare({"m": conjugate_model(X, Y)}, X, Y, test=(X[:5], Y[:5]))
