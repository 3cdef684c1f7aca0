import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor

import bayescv as bcv
from bayescv.stats.patterns import response_lag
from tests.support import codes


def series(kind, n, seed=0):
    rng, t = np.random.default_rng(seed), np.arange(n)
    noise = rng.normal(size=n)
    values = {
        "noise": 10 + noise,
        "walk": 100 + noise.cumsum(),
        "seasonal": 50 + t / 10 + 9 * np.sin(t * np.pi / 6) + noise / 10,
        "growing": np.cumsum(1 + rng.exponential(size=n)),
        "counts": 1.0 + rng.poisson(4, n),
    }
    return pd.Series(values[kind])


KINDS = ["noise", "walk", "seasonal", "growing", "counts"]
IDIOMS = {
    "shift": (lambda y: y.shift(3), 3),
    "zeros first": (lambda y: y.shift(2, fill_value=0), 2),
    "mean first": (lambda y: y.shift(7).fillna(y.mean()), 7),
    "backfilled": (lambda y: y.shift(4).bfill(), 4),
    "single precision": (lambda y: (y.shift(14) / 3).astype("float32"), 14),
    "log": (lambda y: np.log(y.shift(2)), 2),
    "difference": (lambda y: y.diff().shift(2), 2),
    "seasonal difference": (lambda y: y.diff(12).shift(1).fillna(0), 1),
    "log return": (lambda y: np.log(y).diff().shift(3), 3),
    "rolling mean": (lambda y: y.shift(2).rolling(7).mean(), 2),
    "partial windows": (lambda y: y.shift(1).rolling(12, min_periods=1).sum(), 1),
    "exponential mean": (lambda y: y.shift(3).ewm(alpha=0.1, adjust=False).mean(), 3),
    "running total": (lambda y: y.cumsum().shift(2), 2),
}


@pytest.mark.parametrize("idiom", IDIOMS)
def test_a_column_made_from_earlier_responses_gives_its_nearest_lag(idiom):
    make, lag = IDIOMS[idiom]
    for kind in KINDS:
        for n in (60, 300):
            y = series(kind, n)
            X = np.column_stack([np.arange(n), make(y), series("walk", n, 99)])
            assert response_lag(X, y.to_numpy()) == lag, (kind, n)
            if n == 300:
                kept = ~np.isnan(X).any(axis=1)
                assert response_lag(X[kept], y.to_numpy()[kept]) == lag, kind


@pytest.mark.parametrize(
    ("make", "lag"),
    [
        (lambda y: 1 / y.shift(52) ** 3, 52),
        (lambda y: y.shift(2).clip(upper=y.median()), 2),
        (lambda y: y.shift(2).rank(), 2),
        (lambda y: y.shift(2).rolling(5).max(), 2),
        (lambda y: y.shift(2).rolling(28).mean().round(3), 2),
        (lambda y: y.shift(2).pct_change(), 2),
        (lambda y: y.shift(2).expanding().mean(), 2),
        (lambda y: y.shift(2).ewm(span=20).mean(), 2),
        (lambda y: y.groupby(y.index // 20).shift(3, fill_value=0), 3),
        (lambda y: pd.concat([y.shift(9), y.shift(4).rolling(3).mean()], axis=1), 4),
    ],
)
def test_other_functions_of_the_past(make, lag):
    y = series("noise", 200)
    assert response_lag(np.column_stack([make(y)]), y.to_numpy()) == lag


def test_a_lagged_class_is_found():
    y = pd.Series(np.random.default_rng(0).integers(0, 2, 80))
    assert response_lag(np.column_stack([y.shift(2)]), y.to_numpy()) == 2


@pytest.mark.parametrize("n", [12, 25, 60, 200])
def test_trends_seasons_and_ordinary_predictors_are_no_lags(n):
    rng, t = np.random.default_rng(0), np.arange(n)
    x = rng.normal(size=n)
    calendar = [t, t**2, np.log1p(t), t % 7, np.sin(t * np.pi / 6), np.cos(t * np.pi / 6)]
    others = [x, np.roll(x, 1), x.cumsum(), rng.poisson(4, n), np.full(n, np.nan), np.ones(n)]
    X = np.column_stack([*calendar, *others, np.eye(12)[t % 12], rng.normal(size=(n, 50))])
    responses = [series(kind, n, 1).to_numpy() for kind in KINDS]
    responses += [
        2.0 * t,
        np.sin(t * np.pi / 6),
        1.05**t,
        t + rng.normal(0, 0.001, n),
        np.sort(x),
        1.0 * (x > 0),
    ]
    responses += [x + rng.normal(0, 0.05, n), 20.0 * (t % 12 == 5) + rng.normal(size=n)]
    for number, y in enumerate(responses):
        assert response_lag(np.column_stack([X, y, y**3]), y) is None, number


def test_a_shifted_column_of_a_data_frame_is_reported():
    y = series("walk", 60)
    frame = pd.DataFrame({"recent": y.shift(1).rolling(3).mean()})
    model = HistGradientBoostingRegressor(max_iter=2)
    assert "lagged_response" in codes(bcv.compare({"m": model}, frame, y, cv=2))
