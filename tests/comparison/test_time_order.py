"""Schemes that train on the future are pointed out."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.model_selection import TimeSeriesSplit
from sklearn.pipeline import make_pipeline

import bayescv as bcv
from tests.support import (
    QUICK,
    codes,
    conjugate_model,
    regression,
)

X, Y = regression(40, 2)
Y[25:] += 5 * X[25:, 0]


def test_lagged_y_is_pointed_to_lfo():
    lagged, y = np.column_stack([np.ones(39), Y[:-1]]), Y[1:]
    for given in (
        {"models": {"m": conjugate_model(lagged, y)}},
        {"models": {"m": Ridge()}, "X": lagged},
    ):
        with pytest.warns(bcv.BayesCVWarning, match="Use cv=LFO"):
            bcv.compare(**given, y=y, cv=bcv.LOO(), sampler=QUICK)
        assert "lagged_response" not in codes(
            bcv.compare(**given, y=y, cv=bcv.LFO(30), sampler=QUICK)
        )


def test_time_indexed_rows_need_ordered_folds():
    y = pd.Series(Y, pd.date_range("2020-01-01", periods=40))
    schemes = {"k": 5, "rolling": TimeSeriesSplit(3, gap=2), "lfo": bcv.LFO(20)}
    result = bcv.compare({"m": Ridge()}, X, y, cv=schemes)
    assert [f.cv for f in result.findings if f.code == "time_order"] == ["k"]
    with pytest.raises(bcv.InputError, match="time order"):
        bcv.compare({"m": Ridge()}, X, y[::-1], cv=bcv.LFO(20))
    with pytest.raises(bcv.InputError, match="Lower min_train"):
        bcv.compare({"m": Ridge()}, X, y, cv=bcv.LFO(40))


def dated(dates, **columns):
    """Give a model that drops the dates, and features that have them."""
    model = make_pipeline(make_column_transformer(("passthrough", ["x"])), Ridge())
    return {"m": model}, pd.DataFrame({"x": X[:, 0], "date": dates, **columns}), Y


def test_a_time_in_a_column_is_not_cut_in_two():
    given = dated(pd.date_range("2020", periods=10).repeat(4))
    with pytest.raises(bcv.InputError, match="share a time"):
        bcv.compare(*given, cv=bcv.LFO(20))
    schemes = {"days": bcv.LFO(20, 4, 4), "whole": TimeSeriesSplit(4), "cut": TimeSeriesSplit(3)}
    result = bcv.compare(*given, cv=schemes)
    assert [f.cv for f in result.findings if f.code == "time_order"] == ["cut"]
    finer = dated(given[1].date, hour=pd.date_range("2020", periods=40, freq="6h"))
    assert bcv.compare(*finer, cv=bcv.LFO(20)).table.n_scored.item() == 20


def test_a_date_that_all_rows_have_hides_no_disorder():
    given = dated(pd.date_range("2020", periods=40)[::-1], loaded=pd.Timestamp("2021"))
    with pytest.raises(bcv.InputError, match="time order"):
        bcv.compare(*given, cv=bcv.LFO(20))


def test_a_model_that_reads_a_lag_sees_more_of_a_long_test_set():
    lagged = np.column_stack([Y[:-1], X[1:]])
    plain = make_pipeline(make_column_transformer(("passthrough", [1, 2])), Ridge())
    result = bcv.compare({"lag": Ridge(), "plain": plain}, lagged, Y[1:], cv=TimeSeriesSplit(3))
    assert "one_step_ahead" in codes(result)
