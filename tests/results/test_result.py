import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge

import bayescv as bcv
from bayescv.findings import CODES
from tests.showcase import NASTY, X, showcase
from tests.support import ROOT, point, regression, stored


def constant(values):
    return stored(np.tile(values, (100, 1)))


@pytest.mark.parametrize(
    ("mean", "spread", "winner"),
    [(0.1, 0.3, "a"), (0.1, 3, None), (0.005, 0.001, None), (0, 0, None)],
)
def test_a_winner_needs_a_gap_that_is_both_sure_and_large(mean, spread, winner):
    gaps = mean + spread * np.tile([1, -1], 200)
    verdict = bcv.compare({"b": constant(-9 - gaps), "a": constant(-9 + 0 * gaps)}).verdict
    assert verdict.winner == winner
    assert ("cannot be told apart" in str(verdict)) == (winner is None)


def test_printing_ranks_the_models_and_the_table_keeps_their_order():
    models = {"mean": DummyRegressor(), "ridge": Ridge(), "twin": bcv.BayesianLinear(3)}
    result = bcv.compare(models, *regression(200))
    assert list(result.table.index.unique("model")) == list(models)
    assert set(result.verdict.contenders) == {"ridge", "twin"}
    text = str(result)
    assert text.splitlines()[4].startswith("mean ")
    assert f"{result.table.elpd['twin', 'loo']:.1f} ±" in text
    assert "'mean' is worse" in " ".join(text.split())
    gaps = result.differences(metric="mse", reference="mean")
    assert gaps.clear.to_dict() == {"ridge": True, "twin": True, "mean": False}
    assert (gaps.high - gaps["diff"] >= 1.96 * gaps.se).all()


def test_the_verdict_says_when_mse_and_elpd_disagree():
    class Overconfident(bcv.WithNoise):
        def predict(self, X, return_std=False):
            mean, std = super().predict(X, return_std=True)
            return (mean, std / 4) if return_std else mean

    models = {"sharp": Overconfident(Ridge()), "vague": bcv.WithNoise(DummyRegressor())}
    verdict = bcv.compare(models, *regression(300), cv=5).verdict
    assert verdict.winner == "vague"
    assert "'sharp' leads 'vague', beyond the noise: the measures disagree" in str(verdict)


def test_totals_are_sums_of_pointwise_values():
    result = showcase()
    for pair, row in result.table.iterrows():
        values = point(result, *pair)
        np.testing.assert_allclose(row.elpd, values.elpd.sum(skipna=False))
        np.testing.assert_allclose(row.mse, values.squared_error.mean(skipna=False))
        assert row.n_refit == (values.source == "refit").sum()
    assert (point(result, "nested", "waic").source == "").all()


def test_scores_by_segment():
    result = showcase()
    table, best = result.by("side", "loo"), result.select("loo", "mse", "min")
    squares = result.pointwise.squared_error.sel(cv="loo").to_pandas().T[X.side == 1]
    row = table.loc[1, NASTY]
    assert (row.n_scored, row.mse) == pytest.approx((20, squares[NASTY].mean()))
    assert row.mse_diff_se == pytest.approx(stats.sem(squares[NASTY] - squares[best]))
    pd.testing.assert_frame_equal(result.by(X.side[::-1], "loo"), table)
    assert result.by(X.side.where(X.side > 0), "loo").n_scored.sum() == table.n_scored.sum()
    with pytest.raises(bcv.InputError, match="3 values for 40 rows"):
        result.by([1, 2, 3])


def test_coverage_is_nominal_for_the_true_model_only():
    X, y = regression(2000)
    models = {"m": bcv.BayesianLinear()}
    right = bcv.compare(models, X, y).calibration().loc["m"]
    assert right.coverage_90 == pytest.approx(0.9, abs=4 * np.sqrt(0.09 / 2000))
    assert right.uniformity_p > 0.001
    wrong = bcv.compare(models, X, y**3).calibration().loc["m"]
    assert wrong.coverage_50 > 0.6
    assert wrong.uniformity_p < 0.001


def test_weights_and_arviz_take_any_model_with_a_density():
    result = showcase()
    assert list(result.weights("kfold").index) == list(
        result.table.elpd.dropna().index.unique("model")
    )
    converted = result.to_arviz("loo")[NASTY]
    assert converted.elpd_i.sum() == pytest.approx(result.table.elpd[NASTY, "loo"])
    assert not converted.warning


def test_the_glossary_explains_every_code():
    glossary = (ROOT / "docs" / "findings.md").read_text()
    assert [code for code in CODES if f"`{code}`" not in glossary] == []


@pytest.mark.parametrize("name", ["squared_error", "pit", "pareto_k", "flagged", "output"])
def test_a_metric_cannot_take_the_name_of_a_pointwise_value(name):
    with pytest.raises(bcv.InputError, match="Rename"):
        bcv.compare({"m": Ridge()}, *regression(20), metrics={name: lambda y, p: y - p})


def test_an_error_while_reading_a_model_names_it():
    class Unreadable(Ridge):
        def get_params(self, deep=True):
            raise KeyError("the real cause")

    with pytest.raises(bcv.InputError, match=r"'m' cannot be read.*the real cause") as raised:
        bcv.compare({"m": Unreadable()}, *regression(20))
    assert isinstance(raised.value.__cause__, KeyError)
