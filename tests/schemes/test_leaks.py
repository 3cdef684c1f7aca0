"""Time is read wherever it is given, and nothing that has seen a row is scored on it."""

import datetime
from itertools import product

import bambi as bmb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import BaseEstimator
from sklearn.decomposition import PCA
from sklearn.ensemble import VotingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, LogisticRegressionCV, Ridge
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer

import bayescv as bcv
from tests.support import codes, regression

X, Y = regression(24, 1)
FRAME = pd.DataFrame({"x": X[:, 0]})
MODEL = make_pipeline(FunctionTransformer(lambda X: np.asarray(X[["x"]])), LinearRegression())
START = pd.Timestamp("2024-01-01")
AS_TIMES = {
    "dates": lambda days: START + pd.to_timedelta(days, "D"),
    "zoned": lambda days: (START + pd.to_timedelta(days, "D")).tz_localize("Asia/Tokyo"),
    "periods": lambda days: pd.PeriodIndex.from_ordinals(days, freq="M"),
    "durations": lambda days: pd.to_timedelta(days, "D"),
    "objects": lambda days: pd.Index([datetime.date(2024, 1, 1 + int(day)) for day in days]),
    "text": lambda days: pd.Index([f"2024-01-{1 + day:02}" for day in days]),
    "categories": lambda days: pd.CategoricalIndex(START + pd.to_timedelta(days, "D")),
}
PLACES = {
    "groups": lambda times: {"X": FRAME, "groups": times},
    "index": lambda times: {"X": FRAME.set_axis(times)},
    "level": lambda times: {"X": FRAME.set_index([pd.Index(["shop"] * 24), times])},
    "column": lambda times: {"X": FRAME.assign(when=times)},
}


@pytest.mark.parametrize(
    ("kind", "place"),
    [pair for pair in product(AS_TIMES, PLACES) if pair != ("durations", "column")],
)
def test_forecasts_read_the_time_wherever_it_is(kind, place):
    def forecast(days, cv):
        return bcv.compare({"m": MODEL}, y=Y, cv=cv, **PLACES[place](AS_TIMES[kind](days)))

    for cv in (bcv.LFO(22), TimeSeriesSplit(2)):
        with pytest.raises(bcv.InputError, match="in time order"):
            forecast(np.arange(24)[::-1], cv)
    errors = [Y[t] - LinearRegression().fit(X[:t], Y[:t]).predict(X[[t]]) for t in (22, 23)]
    found = forecast(np.arange(24), bcv.LFO(22)).table.mse.item()
    assert found == pytest.approx(np.mean(np.square(errors)))


def test_numbers_ordered_categories_polars_and_bambi_give_times_too(no_sampling):
    falling, dates = np.arange(24)[::-1] // 2, AS_TIMES["dates"](np.arange(24)[::-1])
    named = pd.Categorical.from_codes(falling, list("lkjihgfedcba"), ordered=True)
    frame = FRAME.assign(y=Y, when=dates)
    for models, options in [
        ({"m": MODEL}, {"X": FRAME, "y": Y, "groups": 2000 + falling}),
        ({"m": MODEL}, {"X": FRAME, "y": Y, "groups": pd.Series(named)}),
        ({"m": MODEL}, {"X": pl.from_pandas(frame), "y": Y}),
        ({"m": bmb.Model("y ~ x", frame)}, {}),
    ]:
        with pytest.raises(bcv.InputError, match="in time order"):
            bcv.compare(models, cv=bcv.LFO(5), **options)


def test_an_index_of_times_outranks_a_column_and_shuffled_folds_warn_of_it():
    rising = AS_TIMES["dates"](np.arange(24))
    frame = PLACES["level"](rising)["X"].assign(born=rising[::-1])
    assert not codes(bcv.compare({"m": MODEL}, frame, Y, cv=bcv.LFO(22)))
    assert "time_order" in codes(bcv.compare({"m": MODEL}, frame, Y, cv=2))


class Stubborn(Ridge):
    def __sklearn_clone__(self):
        return self


def test_what_is_never_refitted_must_be_vouched_for():
    fitted, pca = Ridge().fit(X, Y), PCA(1).fit(X)
    for model in [
        FrozenEstimator(fitted),
        Stubborn().fit(X, Y),
        make_pipeline(FrozenEstimator(pca), Ridge()),
        make_pipeline(FunctionTransformer(pca.transform), Ridge()),
        make_pipeline(FrozenEstimator(pca), bcv.Select({"a": Ridge()})),
        bcv.Select({"a": bcv.WithNoise(FrozenEstimator(fitted))}),
        VotingRegressor([("a", FrozenEstimator(fitted))]),
        GridSearchCV(Pipeline([("last", Ridge())]), {"last": [FrozenEstimator(fitted)]}),
    ]:
        with pytest.raises(bcv.InputError, match="Pretrained"):
            bcv.compare({"m": model}, X, Y, cv=2)
    table = bcv.compare({"m": bcv.Pretrained(fitted)}, X, Y, cv=2).table
    assert table.mse.item() == pytest.approx(np.mean((Y - fitted.predict(X)) ** 2))


class Doubler(BaseEstimator):
    def fit_resample(self, X, y):
        return np.r_[X, X], np.r_[y, y]


class Resampling(Pipeline):
    """As imbalanced-learn's pipeline is: a subclass, which resamples only in fitting."""

    def fit(self, X, y):
        self[-1].fit(*self[0].fit_resample(X, y))
        return self

    def predict(self, X):
        return self[-1].predict(X)

    def predict_proba(self, X):
        return self[-1].predict_proba(X)


@pytest.mark.parametrize("groups", [None, np.arange(24) // 2])
def test_copies_of_a_row_are_never_on_both_sides_of_an_inner_split(groups):
    def after_doubling(last):
        return Resampling([("double", Doubler()), ("last", last)])

    grid, options = {"C": [1, 10]}, {"cv": 2, "groups": groups}
    for last in (
        GridSearchCV(LogisticRegression(), grid),
        LogisticRegressionCV(),
        bcv.Select(bcv.family(LogisticRegression(), grid)),
    ):
        with pytest.raises(bcv.InputError, match="copies of the rows"):
            bcv.compare({"m": after_doubling(last)}, X, Y > 0, **options)
    sound = GridSearchCV(after_doubling(LogisticRegression()), {"last__C": [1]}, cv=2)
    table = bcv.compare({"m": sound, "twin": LogisticRegression(C=2)}, X, Y > 0, **options).table
    assert table.mse["m"].item() == pytest.approx(table.mse["twin"].item(), rel=1e-3)
    with pytest.raises(bcv.InputError, match="cannot resample sample_weight"):
        bcv.compare({"m": sound}, X, Y > 0, sample_weight=1 + X[:, 0] ** 2, **options)
