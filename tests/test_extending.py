"""A repair, a metric, a scheme and a model from outside the package, as the manual describes."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_predict

import bayescv as bcv
from bayescv.data.dataset import HoldOut
from bayescv.estimation import evaluation
from bayescv.estimation.case import Improvement
from bayescv.estimation.repairs import REPAIRS
from bayescv.metrics import BUILT_IN
from bayescv.metrics.base import Metric, Scale
from bayescv.models.protocol import Fit, Model
from bayescv.schemes.base import Scheme
from bayescv.schemes.folds import plan_folds
from bayescv.stats.pointwise import Pointwise
from tests.support import (
    codes,
    conjugate_covariance,
    conjugate_draws,
    each_left_out,
    exact_scores,
    point,
    regression,
    with_outlier,
)

X, Y = regression(30)


def test_a_repair(monkeypatch, tmp_path):
    design, y = with_outlier()
    exact = exact_scores(conjugate_covariance(design), y, each_left_out(20))[0]

    def look_up(case, values, doubt):
        better = {}
        for unit in doubt.units:
            places, _ = case.units.held_out(unit)
            found = replace(values.take(places), elpd=exact[case.posterior.rows[places]])
            better[unit] = found.from_source("looked_up")
        return Improvement(better)

    monkeypatch.setattr(evaluation, "REPAIRS", [look_up, *REPAIRS])
    result = bcv.compare({"m": conjugate_draws(design, y)}, cv=bcv.LOO())
    outlier = point(bcv.load(result.save(tmp_path / "result.nc"))).sel(obs=19)
    assert (outlier.source, outlier.elpd, outlier.flagged) == ("looked_up", exact[19], True)
    assert outlier.elpd_first > exact[19] + 1
    assert "unrepaired" not in codes(result)


class Hits(Metric):
    scale = Scale(higher_is_better=True)

    def score(self, values, data, rows):
        return (abs(values.prediction - data.target[rows]) < 1)[:, 0] * 1.0


def test_a_metric(monkeypatch, tmp_path):
    monkeypatch.setitem(BUILT_IN, "hits", Hits())
    models = {"mean": DummyRegressor(), "m": Ridge()}
    result = bcv.compare(models, X, Y, cv=each_left_out(30), metrics=["hits", {"same": Hits()}])
    hits = abs(cross_val_predict(Ridge(), X, Y, cv=30) - Y) < 1
    row = result.table.loc["m", "kfold"]
    assert (row.hits, row.same, row.hits_se) == pytest.approx([*[hits.mean()] * 2, stats.sem(hits)])
    assert bcv.load(result.save(tmp_path / "result.nc")).select(metric="same") == "m"
    assert bcv.Select(models, each_left_out(30), metric="hits").fit(X, Y).best_label_ == "m"


class OddAndEven(Scheme):
    def plan(self, data, seed):
        halves = [HoldOut(data.rows[start::2]) for start in (0, 1)]
        return replace(plan_folds(data, halves, "odd against even rows"), label="halves")


def test_a_scheme(tmp_path):
    result = bcv.compare({"m": Ridge(), "mean": DummyRegressor()}, X, Y, cv=OddAndEven())
    odd, even = np.arange(1, 30, 2), np.arange(0, 30, 2)
    expected = cross_val_predict(Ridge(), X, Y, cv=[(odd, even), (even, odd)])
    np.testing.assert_allclose(point(result, cv="halves").prediction, expected)
    assert result.verdict.cv == "halves"
    assert "odd against even rows" in result.report(tmp_path / "report.md").read_text()


class Median(Model):
    def fit(self, training, seed):
        return Fit(np.median(training.target[training.rows], axis=0))

    def predict(self, fit, data, hold_out, needs):
        return Pointwise(prediction=np.tile(fit.state, (len(hold_out.test), 1)))


def test_a_model():
    models = {"m": Median(), "twin": DummyRegressor(strategy="median")}
    models["nested"] = bcv.Select({"only": Median()})
    result = bcv.compare(models, X, Y, cv={"k": 4, "loo": bcv.LOO(), "lfo": bcv.LFO(20)})
    for label in ("m", "nested"):
        np.testing.assert_array_equal(result.table.mse[label], result.table.mse["twin"])
    assert result.fits["m"] == np.median(Y)
