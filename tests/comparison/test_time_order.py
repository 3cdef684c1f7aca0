"""Schemes that train on the future are pointed out."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import TimeSeriesSplit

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
